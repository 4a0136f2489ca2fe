"""Each optimisation must preserve the posterior of the plain NumPyro model.

The sampler's density at a point must equal the plain model's at the parameters that the point maps
to, times the map's Jacobian, which automatic differentiation finds independently here.
"""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density

import brmx
from brmx.compilation.padding import compute_padded_size
from brmx.inference import density
from brmx.inference.approximation.pirls import PirlsSolver
from brmx.inference.density import DensityInputs, build_whitened_density, compute_omitted_constant
from brmx.inference.likelihood import ParameterValues, RowChunks, build_log_likelihood, partition_by_censoring
from brmx.inference.partition import BlockPartition
from brmx.inference.solvers.base import DenseBlockSolver, DenseDraw
from brmx.inference.transforms.hyperparameters import HyperparameterTransform
from brmx.latent.compression import compress_rows
from brmx.latent.priors import transform_to_log_gamma
from brmx.model.lowering import build_problem


def simulate_data():
    rng = np.random.default_rng(0)
    size = 300
    data = pd.DataFrame({"x": rng.integers(3, size=size) - 1.0, "w": rng.integers(1, 4, size)})
    for name, levels in {"levels_5": 5, "levels_70": 70, "levels_90": 90, "levels_200": 200}.items():
        data[name] = rng.integers(levels, size=size)
    data["y"] = np.round(data.x + rng.normal(size=5)[data.levels_5] + rng.normal(size=size))
    data["b"] = (data.y > 0).astype(int)
    data["k"] = rng.poisson(np.exp(0.3 * data.y))
    for name, levels in {"levels_11": 11, "other_levels_5": 5, "other_levels_70": 70}.items():
        data[name] = rng.integers(levels, size=size)
    return data.assign(f=data.levels_11 % 2, odd=data.levels_70 % 2)


def make_known_covariance():
    loadings = np.random.default_rng(3).normal(size=(90, 100))
    return {"A": pd.DataFrame(loadings @ loadings.T / 30)}


BOUNDED = "prior(normal(0, 2), class = b, lb = 0, ub = 5) + prior(constant(0.5), coef = w)"
# The last entry is (dense factors, sparse factors, is conjugate, solver of the dense block).
MODELS = {
    "compressed rows": ("b ~ x", "bernoulli", None, (0, 0, False, "FixedSolver")),
    "cross-products": ("y ~ x + offset(w)", "gaussian", None, (0, 0, True, "DenseSolver")),
    "correlated slopes": ("k ~ x + (x | levels_5)", "poisson", None, (0, 1, False, "SchurSolver")),
    "integrated slopes": ("y ~ x + (x + w | levels_5)", "gaussian", None, (0, 1, True, "SchurSolver")),
    "integrated, weighted": (
        "y | weights(w) ~ x + (1 | levels_200)",
        "gaussian",
        None,
        (0, 1, True, "FixedSolver"),
    ),
    "crossed": (
        "b ~ (1 | levels_5) + (1 | levels_70) + (x || levels_90)",
        "bernoulli",
        None,
        (1, 2, False, "DenseSolver"),
    ),
    "integrated, crossed": (
        "y ~ x + (x | levels_5) + (x | levels_70) + (1 | levels_90) + (1 | levels_200)",
        "gaussian",
        None,
        (1, 3, True, "DenseSolver"),
    ),
    "bounded coefficients": ("y ~ x + w + (1 | levels_5)", "gaussian", BOUNDED, (0, 1, True, "SchurSolver")),
    "two formulas": (
        "bf(y ~ (1 | p | levels_5), sigma ~ x + (1 | p | levels_5))",
        "student",
        None,
        (0, 1, False, "SchurSolver"),
    ),
    "dense membership, strata, Student-t and known covariance": (
        "y ~ (1 + mmc(x, w) | mm(levels_5, other_levels_5)) "
        "+ (x | gr(levels_11, by = f, cov = A, dist = 'student'))",
        "gaussian",
        None,
        (2, 0, True, "DenseSolver"),
    ),
    "sparse membership, crossed": (
        "y ~ (1 | mm(levels_70, other_levels_70, weights = cbind(w, k))) + (1 | levels_90)",
        "gaussian",
        None,
        (0, 2, False, "SandwichSolver"),
    ),
    "integrated strata and Student-t": (
        "y ~ (x | gr(levels_11, by = f, dist = 'student'))",
        "gaussian",
        None,
        (0, 1, True, "SchurSolver"),
    ),
    "integrated known covariance": (
        "y | weights(w) ~ x + (1 | gr(levels_70, cov = A, by = odd)) + (1 | gr(levels_90, cov = A))",
        "gaussian",
        None,
        (0, 2, True, "SandwichSolver"),
    ),
    "known covariance beside Student-t": (
        "k ~ (1 | gr(levels_70, cov = A)) + (0 + x | gr(levels_70, dist = 'student'))",
        "poisson",
        None,
        (0, 1, False, "SandwichSolver"),
    ),
}


def convert_to_numpyro_sites(specification, draw, factors, mixing):
    """The plain model's sites, and their free entries as one vector."""
    sites, free = {}, []
    for parameter in specification.parameters:
        value = draw.values[parameter.name]
        if value.ndim == 2:
            sites[parameter.name] = value
            free.append(value[np.tril_indices(len(value), -1)])
        else:
            sites |= dict(zip(parameter.labels, value, strict=True))
            free.append(value[np.array([prior.name != "constant" for prior in parameter.priors])])
    for index, (groups, factor) in enumerate(zip(specification.groups, factors, strict=True)):
        effects, prior = draw.effects[index][:, : factor.level_count], factor.prior
        scale = prior.select_scales(groups.compute_cholesky_factor(draw.values))
        if prior.has_auxiliary_variables:
            shape = groups.get_degrees_of_freedom(draw.values) / 2
            w = jnp.exp(transform_to_log_gamma(shape, mixing[: factor.level_count])[0])
            sites[f"w_{groups.name}"], effects = w, effects * w ** (0.5 * prior.is_student_t[:, None])
            free.append(w)
        by_level = jnp.moveaxis(scale, -1, 0) if scale.ndim == 3 else scale
        v = jnp.linalg.solve(by_level, effects.T[..., None])[..., 0].T
        if prior.covariance is not None:
            cholesky_factor, is_related = prior.covariance
            v = jnp.where(is_related[:, None], v @ np.linalg.inv(cholesky_factor).T, v)
        sites[f"z_{groups.name}"] = v
        free.append(v.ravel())
    return sites, jnp.concatenate(free)


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "family", "prior", "expected_route"), MODELS.values(), ids=MODELS)
def test_whitened_density_is_the_plain_one_times_the_jacobian(formula, family, prior, expected_route):
    model = brmx.Model(formula, simulate_data(), family, prior, data2=make_known_covariance())
    with jax.enable_x64(True):
        problem = build_problem(model.specification, model.rows)
        partition = BlockPartition.from_problem(problem)
        rows, counts = compress_rows(problem.rows)
        row_sets = (
            ()
            if partition.is_conjugate
            else (RowChunks.from_rows(rows, counts, 1 if partition.dense_factors else 4),)
        )
        solver, origin = (
            PirlsSolver(problem, partition, rows, counts),
            problem.parameters.initial_hyperparameters,
        )
        approximation = solver.find_conditional_mode(origin, solver.create_initial_estimate())
        data = jax.device_put(DensityInputs.from_approximation(approximation, row_sets))
        block_counts = len(partition.dense_factors), len(partition.sparse_factors)
        assert (*block_counts, partition.is_conjugate, type(data.dense_solver).__name__) == expected_route
        transform = HyperparameterTransform.from_parameters(problem.parameters, origin)
        unpadded_indices = np.flatnonzero(partition.build_unpadded_mask(problem))

        def map_to_sites(point):
            x = jnp.zeros(partition.sampled_size + partition.integrated_size).at[unpadded_indices].set(point)
            hyper, z, noise = jnp.split(x, [partition.hyperparameter_count, partition.sampled_size])
            unconstrained, log_jacobian = transform(hyper)
            value, draw = build_whitened_density(problem, partition, data)(unconstrained, z, noise)
            sites, free = convert_to_numpyro_sites(
                model.specification, draw, problem.factors, x[partition.coupled_size :]
            )
            return free, (value + log_jacobian - noise @ noise / 2, sites, draw)

        with_jacobian = jax.jit(jax.jacfwd(map_to_sites, has_aux=True))
        gaps = []
        for point in np.random.default_rng(1).normal(0, 0.7, (4, len(unpadded_indices))):
            jacobian, (value, sites, draw) = with_jacobian(point)
            plain = log_density(model.numpyro_model, (), {}, sites)[0]
            gaps.append(float(value - plain) - np.linalg.slogdet(jacobian)[1])
            priors = sum(
                parameter.compute_log_density(np.asarray(draw.values[parameter.name])[..., None])
                for parameter in model.specification.parameters
            )
            joint = float(draw.log_density) + compute_omitted_constant(problem, partition) + priors.item()
            assert joint == pytest.approx(float(plain), abs=1e-6)
    assert np.ptp(gaps) < 1e-6


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DiagonalSolver(DenseBlockSolver):
    """A solver defined outside the package, to show that one needs only a class and a selection rule."""

    scale: np.ndarray

    @classmethod
    def setup(cls, approximation, factors):
        return cls(np.linalg.norm(approximation.equations.covariance_factor, axis=1))

    def transform(self, conditioning, z):
        free = conditioning.origin.free + self.scale * z
        return DenseDraw(conditioning.build_dense_vector(free), free, 0.0, -jnp.log(self.scale).sum())


@pytest.mark.slow
def test_a_new_solver_needs_only_a_class_and_a_selection_rule(monkeypatch):
    monkeypatch.setattr(density, "select_dense_solver", lambda problem, partition: DiagonalSolver)
    data, prior = simulate_data(), "prior(normal(0, 1))"
    fit = brmx.brm("bf(y ~ 0 + x + w, sigma = 1)", data, prior=prior, seed=1)
    design = data[["x", "w"]].to_numpy(float)
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    expected_sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(fit.fixef()["Est.Error"], expected_sd, rtol=0.05)
    np.testing.assert_allclose(
        fit.fixef()["Estimate"], covariance @ design.T @ data.y, atol=0.08 * expected_sd.max()
    )


@pytest.mark.slow
def test_chunks_of_rows_give_the_whole_likelihoods_value_and_gradient():
    model = brmx.Model("bf(k | weights(w) ~ x + (x | levels_5), shape ~ x)", simulate_data(), "negbinomial")
    with jax.enable_x64(True):
        problem = build_problem(model.specification, model.rows)
        rows, counts = compress_rows(problem.rows)
        rng = np.random.default_rng(1)
        values = problem.parameters.constrain(
            problem.parameters.initial_hyperparameters, problem.parameters.prior_parameters
        ).values
        point = ParameterValues(values, rng.normal(size=4), (rng.normal(size=(2, 8)),))

        def evaluate_unchunked(point):
            predictors = problem.rows.predictors(point.coefficients, point.effects)
            return problem.likelihood.log_density(point.values, predictors, problem.rows.data).sum()

        evaluate_chunked = build_log_likelihood(problem, jax.device_put(RowChunks.from_rows(rows, counts, 8)))
        expected, actual = (
            jax.jit(jax.value_and_grad(function))(point)
            for function in (evaluate_unchunked, evaluate_chunked)
        )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-10), actual, expected)


@pytest.mark.slow
def test_rows_split_by_censoring_give_the_whole_likelihood():
    data = simulate_data().assign(c=np.resize([0, 1, 0, -1, 0, 2, 0], 300), top=lambda data: data.y + 1)
    formula = "bf(y | cens(c, top) + weights(w) ~ x) + bf(k | cens(b) ~ x) + set_rescor(FALSE)"
    model, included = brmx.Model(formula, data), np.arange(300) % 5 > 0
    with jax.enable_x64(True):
        problem = replace(build_problem(model.specification, model.rows), included=included)
        values = problem.parameters.constrain(
            problem.parameters.initial_hyperparameters, problem.parameters.prior_parameters
        ).values
        point = ParameterValues(values, np.random.default_rng(1).normal(size=4), ())
        censored, plain = partition_by_censoring(problem)
        actual = sum(
            build_log_likelihood(problem, jax.device_put(RowChunks.from_rows(*part, 1)))(point)
            for part in (censored, plain)
        )
        predictors = problem.rows.predictors(point.coefficients, ())
        by_row = problem.likelihood.log_density(values, predictors, problem.rows.data)
        assert float(actual) == pytest.approx(float(by_row[included].sum()), rel=1e-12)
    assert not [name for name in plain[0].data if name.startswith("cens")]
    assert plain[1].sum() == (included & (data.c == 0) & (data.b == 0)).sum()


def test_a_series_is_never_cut_into_chunks():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 2)), columns=["x", "y"])
    for formula, expected in (("y ~ x", 2), ("y ~ x + ar()", 1)):
        model = brmx.Model(formula, data, "student")
        problem = build_problem(model.specification, model.rows)
        assert BlockPartition.from_problem(problem).count_chunks(compute_padded_size(len(data))) == expected
