"""The conditional mode of the coefficients and effects, against dense algebra and SciPy."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import brmx
from brmx.inference.approximation.pirls import PirlsSolver
from brmx.inference.partition import BlockPartition
from brmx.latent.compression import compress_rows
from brmx.model.lowering import build_problem

LEVEL_COUNT = 70
PRIOR = "prior(normal(0, 2), class = b) + prior(constant(0.5), class = sd)"
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(np.arange(LEVEL_COUNT), np.arange(LEVEL_COUNT)))


def simulate_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=280), "g": np.arange(280) % LEVEL_COUNT})
    return data.assign(y=rng.poisson(np.exp(1 + 0.5 * data.x + rng.normal(0, 0.5, LEVEL_COUNT)[data.g])))


def build_solver(formula, family, data2=None):
    model = brmx.Model(formula, simulate_data(), family, PRIOR, data2)
    problem = build_problem(model.specification, model.rows)
    solver = PirlsSolver(problem, BlockPartition.from_problem(problem), *compress_rows(problem.rows))
    return solver, problem.parameters.initial_hyperparameters


def find_mode(solver, hyperparameters):
    mode = solver.find_conditional_mode(hyperparameters, solver.create_initial_estimate()).mode
    return np.concatenate([mode.free, mode.effects[:LEVEL_COUNT]]), mode.standard_errors


def build_dense_design():
    data = simulate_data()
    return np.column_stack([np.ones(len(data)), data.x, np.eye(LEVEL_COUNT)[data.g]]), data.y.to_numpy()


@pytest.fixture(autouse=True)
def enable_float64():
    with jax.enable_x64(True):
        yield


def test_gaussian_mode_and_standard_errors_match_the_closed_form():
    formula = "bf(y ~ 0 + Intercept + x + (1 | gr(g, cov = A)), sigma = 2)"
    solver, hyperparameters = build_solver(formula, "gaussian", {"A": pd.DataFrame(COVARIANCE)})
    design, y = build_dense_design()
    precision = design.T @ design / 4 + np.diag(np.r_[0.25, 0.25, np.zeros(LEVEL_COUNT)])
    precision[2:, 2:] += np.linalg.inv(0.25 * COVARIANCE)
    mode, standard_errors = find_mode(solver, hyperparameters)
    np.testing.assert_allclose(mode, np.linalg.solve(precision, design.T @ y / 4), atol=1e-5)
    np.testing.assert_allclose(standard_errors, np.sqrt(np.diag(np.linalg.inv(precision))[:2]), rtol=1e-5)
    np.testing.assert_array_equal(find_mode(solver, hyperparameters)[0], mode)


def test_poisson_mode_matches_a_general_optimiser():
    design, y = build_dense_design()
    prior_precision = np.r_[0.25, 0.25, np.full(LEVEL_COUNT, 4.0)]

    def compute_loss(unknowns):
        eta = design @ unknowns
        loss = (np.exp(eta) - y * eta).sum() + prior_precision @ unknowns**2 / 2
        return loss, design.T @ (np.exp(eta) - y) + prior_precision * unknowns

    expected = optimize.minimize(compute_loss, np.zeros(design.shape[1]), jac=True)
    mode, _ = find_mode(*build_solver("y ~ 0 + Intercept + x + (1 | g)", "poisson"))
    assert compute_loss(mode)[0] - expected.fun < 0.05
