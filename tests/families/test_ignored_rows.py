"""Rows with a weight of 0 or outside `subset()` affect neither the density nor its gradient."""

import jax
import numpy as np
import pandas as pd
import pytest

import brmx
from brmx.model.lowering import build_problem

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=30), "g": np.arange(30) % 3, "w": 1.0, "z": RNG.normal(size=30)})
DATA["y"] = 1 + RNG.poisson(np.exp(1 + 0.5 * DATA.x))
DATA.loc[0, ["x", "y", "w"]] = 9999.0, -5, 0.0
NO_RESCOR = " + set_rescor(FALSE)"


def evaluate_log_posterior(model):
    """Return the sampler's log-density and its gradient at a fixed point."""
    problem = build_problem(model.specification, model.rows)
    effects = [np.full((len(factor.columns), 3), 0.2) for factor in problem.rows.factors]

    def compute_log_posterior(hyperparameters, free, effects):
        hyper = problem.parameters.constrain(hyperparameters, problem.parameters.prior_parameters)
        values = problem.parameters.insert_coefficients(hyper.values, free)
        predictors = problem.rows.predictors(hyper.compute_coefficients(free), effects)
        log_lik = problem.likelihood.log_density(values, predictors, problem.rows.data)
        return log_lik.sum() + problem.parameters.log_prior(values, problem.parameters.prior_parameters)

    with jax.enable_x64(True):
        point = (
            np.full_like(problem.parameters.initial_hyperparameters, 0.1),
            problem.parameters.initial_coefficients + 0.3,
            effects,
        )
        result = jax.jit(jax.value_and_grad(compute_log_posterior, (0, 1, 2)))(*point)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result)])


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y | weights(w) ~ x + offset(x / 10) + (x | g)", "negbinomial"),
        ("bf(y | weights(w) + trunc(lb = 1) ~ 1, sigma ~ x)", "lognormal"),
        ("bf(y | weights(w) ~ a * exp(b * x), a + b ~ 1, nl = TRUE)", "gaussian"),
        ("y | weights(w) ~ I(-x)", "Gamma(identity)"),
    ],
)
def test_zero_weight_row_equals_a_dropped_row(formula, family):
    actual, expected = (
        evaluate_log_posterior(brmx.Model(formula, rows, family)) for rows in (DATA, DATA[1:])
    )
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("addition", ["subset(w)", "weights(w)"])
def test_row_that_one_response_ignores_still_counts_for_the_other(addition):
    formula = f"bf(y | {addition} ~ a * exp(b * x), a ~ 1, b ~ (x | p | g), nl = TRUE) + bf(z ~ (1 | p | g))"

    def evaluate_with(**changes):
        data = DATA.assign(**{name: [value, *DATA[name][1:]] for name, value in changes.items()})
        return evaluate_log_posterior(brmx.Model(formula + NO_RESCOR, data, ["poisson", "gaussian"]))

    actual = evaluate_with()
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, evaluate_with(x=0.5, y=3))
    assert abs(actual[0] - evaluate_with(z=30)[0]) > 10


@pytest.mark.slow
def test_zero_weight_row_does_not_inform_the_distribution_of_true_values():
    actual, expected = (
        brmx.brm("y | weights(w) ~ me(x, 0.2)", rows, "poisson", chains=2, seed=1).as_draws_df()
        for rows in (DATA, DATA[1:])
    )
    names = ["b_Intercept", "bsp_mex0.2", "meanme_mex", "sdme_mex"]
    np.testing.assert_allclose(actual[names].mean(), expected[names].mean(), atol=0.03)


def test_zero_weight_row_is_predicted_from_its_original_covariates():
    prior = "prior(constant(-1), class = b)"
    fit = brmx.brm("y | weights(w) ~ x", DATA, "Gamma(identity)", prior, sample_prior="only", iter=20, seed=1)
    np.testing.assert_allclose(fit.posterior_linpred()[:, 0], fit.as_draws_df().b_Intercept - 9999)
    np.testing.assert_array_equal(fit.log_lik()[:, 0], 0)
