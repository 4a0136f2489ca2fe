"""`loo` and `kfold` at their defaults in difficult cases, against closed forms and grids.

Each case must be accurate, give no warning, and report a Monte Carlo error that covers its actual error.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import comb, expit, logsumexp

import brmx

pytestmark = pytest.mark.filterwarnings("ignore:.*diverged:brmx.BrmxWarning")

FLAT_PRIORS = 'prior("", class = Intercept) + prior("", class = sigma)'
INTERCEPT_SD = 3.0
INTERCEPT_PRIOR = f"prior(normal(0, {INTERCEPT_SD}), class = Intercept)"


def assert_is_exact(result, expected):
    assert not result.warning
    errors = np.abs(result.elpd_i.values - expected)
    np.testing.assert_array_less(errors, 0.03 + 5 * result.mcse_i.values)
    assert errors.max() < 0.5
    assert result.elpd == pytest.approx(np.sum(expected), abs=min(0.1 + 4 * result.mcse, 1.0))


def get_unit_masks(labels):
    return [labels == label for label in pd.unique(labels)]


# Regression with flat priors: a left-out row has a Student-t distribution.


def make_regression_data(row_count, **changes):
    rng = np.random.default_rng(row_count)
    data = pd.DataFrame({"x": rng.normal(size=row_count)})
    data["y"] = 1 + data["x"] + rng.normal(size=row_count)
    for name, values in changes.items():
        data.loc[: len(values) - 1, name] = values
    return data


def compute_t_scores(x, y, folds):
    design, scores = np.column_stack([np.ones(len(x)), x]), np.empty(len(y))
    for is_test in get_unit_masks(folds):
        train_design, test_design = design[~is_test], design[is_test]
        coefficients, (squares,), *_ = np.linalg.lstsq(train_design, y[~is_test])
        degrees, leverages = (
            len(train_design) - 3,
            (test_design @ np.linalg.inv(train_design.T @ train_design) * test_design).sum(1),
        )
        scale = np.sqrt(squares / degrees * (1 + leverages))
        scores[is_test] = stats.t.logpdf(y[is_test], degrees, test_design @ coefficients, scale)
    return scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "changes"),
    [
        (30, {"y": [8.0]}),
        (30, {"y": [40.0]}),
        (30, {"y": [-999_999.0]}),
        (30, {"y": [30.0, -25.0]}),
        (30, {"x": [60.0]}),
        (30, {"x": [60.0], "y": [61.0]}),
        (8, {}),
        (500, {"y": [300.0]}),
    ],
)
def test_regression_with_outliers(row_count, changes):
    data = make_regression_data(row_count, **changes)
    expected = compute_t_scores(data["x"], data["y"].to_numpy(), np.arange(row_count))
    assert_is_exact(brmx.brm("y ~ x", data, prior=FLAT_PRIORS, seed=1).loo(), expected)


@pytest.mark.slow
def test_lognormal_regression_with_an_outlier():
    data = make_regression_data(30, y=[25.0])
    fit = brmx.brm("y ~ x", data.assign(y=np.exp(data["y"])), "lognormal", FLAT_PRIORS, seed=1)
    assert_is_exact(fit.loo(), compute_t_scores(data["x"], data["y"].to_numpy(), np.arange(30)) - data["y"])


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"x": [60.0]}, {"x": [60.0], "y": [50.0]}, {"x": [8.0], "y": [-30.0]}])
def test_left_out_means_with_an_influential_row(changes):
    data = make_regression_data(30, **changes)
    design, y = np.column_stack([np.ones(30), data["x"]]), data["y"].to_numpy()
    residual_maker = np.eye(30) - design @ np.linalg.pinv(design)
    residuals = residual_maker @ y
    errors = residuals / np.diag(residual_maker)
    variances = (residuals @ residuals - residuals * errors) / 26 / np.diag(residual_maker)
    weights = np.random.default_rng(0).dirichlet(np.ones(30), 2000)
    r_squared = [max(1 - np.cov(errors, aweights=w) / np.cov(y, aweights=w), -1) for w in weights]

    fit = brmx.brm("y ~ x", data, prior=FLAT_PRIORS, seed=1)
    np.testing.assert_allclose(fit.loo_pit(seed=1), stats.t.cdf(errors / np.sqrt(variances), 26), atol=0.04)
    assert fit.loo_R2().loc["R2", "Estimate"] == pytest.approx(np.mean(r_squared), abs=0.03)


@pytest.mark.slow
def test_warning_advises_no_refit_where_none_is_possible():
    data = make_regression_data(30, y=[40.0]).assign(time=np.arange(30) % 3, g=np.arange(30) // 3)
    fit = brmx.brm("y ~ x + cosy(time, g)", data, seed=1)
    with pytest.warns(brmx.BrmxWarning, match="cannot be refitted"):
        assert fit.loo().warning


@pytest.mark.slow
def test_kfold_with_an_outlier():
    data, folds = make_regression_data(30, y=[40.0]), np.arange(30) % 3
    result = brmx.brm("y ~ x", data, prior=FLAT_PRIORS, seed=1).kfold(folds=folds)
    assert_is_exact(result, compute_t_scores(data["x"], data["y"].to_numpy(), folds))


@pytest.mark.slow
def test_one_of_two_responses_with_an_outlier():
    data = make_regression_data(30, y=[40.0]).assign(w=np.sin(np.arange(30)))
    prior = FLAT_PRIORS.replace(")", ", resp = y)")
    fit = brmx.brm("bf(y ~ x) + bf(w ~ 1) + set_rescor(FALSE)", data, prior=prior, seed=1)
    assert_is_exact(fit.loo(resp="y"), compute_t_scores(data["x"], data["y"].to_numpy(), np.arange(30)))


# Normal models with known variances: the rows are jointly normal.


def make_grouped_data(group_size, group_count=12):
    rng, g = np.random.default_rng(group_size), np.repeat(np.arange(group_count), group_size)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "w": rng.normal(size=len(g))})
    return data.assign(inner=np.arange(len(g)), h=rng.permutation(len(g)) % 3, half=g % 2, other=(g + 1) % 12)


def compare_levels(labels):
    return np.equal.outer(np.asarray(labels), np.asarray(labels)).astype(float)


def build_phylogeny(group_count=12):
    return 0.7 ** np.abs(np.subtract.outer(np.arange(group_count), np.arange(group_count)))


def build_membership_covariance(data):
    weights = (np.eye(12)[data["g"]] + np.eye(12)[data["other"]]) / 2
    return weights @ weights.T


COVARIANCES = {
    "(1 | g)": lambda data: compare_levels(data["g"]),
    "(1 + x || g)": lambda data: compare_levels(data["g"]) * (1 + np.outer(data["x"], data["x"])),
    "(1 + x + w || g)": lambda data: compare_levels(data["g"]) * (1 + data[["x", "w"]] @ data[["x", "w"]].T),
    "(1 | g) + (1 | inner)": lambda data: compare_levels(data["g"]) + np.eye(len(data)),
    "(1 | g) + (1 | h)": lambda data: compare_levels(data["g"]) + compare_levels(data["h"]),
    "(1 | gr(g, by = half))": lambda data: compare_levels(data["g"]),
    "(1 | gr(g, cov = A))": lambda data: build_phylogeny()[np.ix_(data["g"], data["g"])],
    "(1 | mm(g, other))": build_membership_covariance,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "group_size", "sigma", "outlier", "group"),
    [
        ("(1 | g)", 1, 0.01, 0, None),
        ("(1 | g)", 2, 0.1, 3, None),
        ("(1 | g)", 2, 0.1, 40, None),
        ("(1 | g)", 2, 0.1, 0, "g"),
        ("(1 | g)", 1, 0.1, 30, "g"),
        ("(1 + x || g)", 2, 0.05, 0, None),
        ("(1 + x || g)", 2, 0.05, 0, "g"),
        ("(1 + x + w || g)", 3, 0.05, 0, None),
        ("(1 + x + w || g)", 3, 0.05, 0, "h"),
        ("(1 | g) + (1 | inner)", 2, 0.05, 0, None),
        ("(1 | g) + (1 | inner)", 2, 0.05, 0, "g"),
        ("(1 | g) + (1 | h)", 2, 0.2, 0, None),
        ("(1 | gr(g, by = half))", 1, 0.05, 0, None),
        ("(1 | gr(g, cov = A))", 1, 0.05, 0, None),
        ("(1 | gr(g, cov = A))", 1, 0.05, 0, "half"),
        ("(1 | mm(g, other))", 1, 0.05, 0, None),
    ],
)
def test_jointly_normal_rows(terms, group_size, sigma, outlier, group):
    data = make_grouped_data(group_size)
    covariance = np.asarray(INTERCEPT_SD**2 + COVARIANCES[terms](data) + sigma**2 * np.eye(len(data)))
    y = np.linalg.cholesky(covariance) @ np.random.default_rng(0).normal(size=len(data))
    y[0] += outlier
    prior = f"{INTERCEPT_PRIOR} + prior(constant(1), class = sd) + prior(constant({sigma}), class = sigma)"
    data2 = {"A": pd.DataFrame(build_phylogeny())} if "cov" in terms else None
    fit = brmx.brm(f"y ~ {terms}", data.assign(y=y), prior=prior, data2=data2, seed=1)
    labels = data[group or "inner"].to_numpy()
    expected = [
        stats.multivariate_normal(cov=covariance).logpdf(y)
        - stats.multivariate_normal(cov=covariance[np.ix_(~is_test, ~is_test)]).logpdf(y[~is_test])
        for is_test in get_unit_masks(labels)
    ]
    assert_is_exact(fit.loo(group=labels if group else None), expected)


# Models with one or two parameters, on a grid.


def compute_grid_scores(log_prior, log_likelihoods):
    """`log_likelihoods` has a first axis of the units that are left out, and then the grid's axes."""
    return np.array(
        [
            logsumexp(log_prior + log_likelihoods.sum(0))
            - logsumexp(log_prior + np.delete(log_likelihoods, index, axis=0).sum(0))
            for index in range(len(log_likelihoods))
        ]
    )


COUNTS = np.array([3, 5, 4, 6, 2, 5, 7, 4, 3, 5])
ONE_PARAMETER_CASES = {
    "poisson": ("y ~ 1", [*COUNTS, 400], lambda y, eta: stats.poisson.logpmf(y, np.exp(eta))),
    "exponential": ("y ~ 1", [*COUNTS, 5000], lambda y, eta: stats.expon.logpdf(y, scale=np.exp(eta))),
    "binomial": (
        "y | trials(200) ~ 1",
        [*COUNTS, 190],
        lambda y, eta: stats.binom.logpmf(y, 200, expit(eta)),
    ),
    "bernoulli": ("y ~ 1", [0] * 20 + [1], lambda y, eta: stats.bernoulli.logpmf(y, expit(eta))),
}


@pytest.mark.slow
@pytest.mark.parametrize("family", ONE_PARAMETER_CASES)
def test_one_parameter_with_an_outlier(family):
    formula, y, log_density = ONE_PARAMETER_CASES[family]
    grid = np.linspace(-20, 12, 20_001)
    expected = compute_grid_scores(stats.norm.logpdf(grid, 0, INTERCEPT_SD), log_density(np.c_[y], grid))
    assert_is_exact(brmx.brm(formula, {"y": y}, family, INTERCEPT_PRIOR, seed=1).loo(), expected)


@pytest.mark.slow
def test_count_that_bounds_an_identity_link():
    x, y = np.array([-3.0, -1, -0.5, 0, 0.5, 1, 1.5, 1.5]), np.array([0, 2, 2, 5, 6, 9, 11, 13])
    fit = brmx.brm(
        "y ~ 0 + Intercept + x", {"x": x, "y": y}, "poisson(identity)", "prior(normal(0, 10))", seed=1
    )
    intercept, slope = np.meshgrid(np.linspace(0, 12, 500), np.linspace(-2, 9, 500))
    log_likelihoods = stats.poisson.logpmf(y[:, None, None], intercept + slope * x[:, None, None])
    expected = compute_grid_scores(-(intercept**2 + slope**2) / 200, np.fmax(log_likelihoods, -np.inf))
    assert_is_exact(fit.loo(), expected)


@pytest.mark.slow
def test_maximum_of_a_uniform_distribution():
    def log_density(y, mu):
        return jnp.where(y < 3 * mu, -jnp.log(3 * mu), -jnp.inf)

    y, grid = np.array([0.1, 0.25, 0.3, 0.4, 0.45, 0.5, 0.7]), np.linspace(-3, 6, 90_001)
    family = brmx.custom_family("uniform", "mu", links="log", lb=0, log_density=log_density)
    log_likelihoods = stats.uniform.logpdf(y[:, None], 0, 3 * np.exp(grid))
    expected = compute_grid_scores(stats.norm.logpdf(grid, 0, INTERCEPT_SD), log_likelihoods)
    assert_is_exact(brmx.brm("y ~ 1", {"y": y}, family, INTERCEPT_PRIOR, seed=1).loo(), expected)


@pytest.mark.slow
def test_well_separated_classes():
    x = 3 * np.random.default_rng(0).normal(size=200)
    y = 1 * (np.random.default_rng(1).random(200) < expit(8 * x))
    fit = brmx.brm("y ~ 0 + x", {"x": x, "y": y}, "bernoulli", "prior(normal(0, 10))", seed=1)
    grid = np.linspace(0, 60, 2001)
    assert_is_exact(
        fit.loo(), compute_grid_scores(-(grid**2) / 200, -np.logaddexp(0, np.c_[(1 - 2 * y) * x] * grid))
    )


# Group effects with an unknown standard deviation, on a grid of the intercept, that and one effect.

SUCCESS_COUNTS = np.r_[[0] * 8, [10] * 8, 1, 4, 6, 9]


def integrate_groups(effect_distribution=stats.norm):
    """Return the log-prior and each group's log marginal likelihood over (intercept, log sd)."""
    intercept, log_sd = np.meshgrid(np.linspace(-9, 9, 25), np.linspace(-1, 4, 31))
    z, step = np.linspace(-12, 12, 2401, retstep=True)
    success = expit(intercept[..., None] + np.exp(log_sd[..., None]) * z)
    weights = effect_distribution.pdf(z) * step
    by_count = {k: np.log((success**k * (1 - success) ** (10 - k)) @ weights) for k in set(SUCCESS_COUNTS)}
    log_prior = stats.norm.logpdf(intercept, 0, INTERCEPT_SD) + stats.t.logpdf(np.exp(log_sd), 3, 0, 2.5)
    return log_prior + log_sd, np.array([by_count[k] for k in SUCCESS_COUNTS])


@pytest.mark.slow
def test_binary_groups_that_are_all_zero_or_all_one():
    g = np.repeat(np.arange(20), 10)
    y = 1 * (np.tile(np.arange(10), 20) < SUCCESS_COUNTS[g])
    result = brmx.brm("y ~ (1 | g)", {"y": y, "g": g}, "bernoulli", INTERCEPT_PRIOR, seed=1).loo(group=g)
    log_prior, log_likelihoods = integrate_groups()
    expected = compute_grid_scores(log_prior, log_likelihoods)
    assert_is_exact(result, expected)
    log_posterior = log_prior + log_likelihoods.sum(0)
    in_sample = logsumexp(log_posterior + log_likelihoods, (1, 2)) - logsumexp(log_posterior)
    assert result.p == pytest.approx((in_sample - expected).sum(), abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["gaussian", "student"])
def test_binomial_rows_that_are_all_zero_or_all_one(distribution):
    prior = INTERCEPT_PRIOR + (
        " + prior(constant(6), class = df, group = g)" if distribution == "student" else ""
    )
    formula = f"y | trials(10) ~ (1 | gr(g, dist = '{distribution}'))"
    fit = brmx.brm(formula, {"y": SUCCESS_COUNTS, "g": np.arange(20)}, "binomial", prior, seed=1)
    grids = integrate_groups(stats.t(6) if distribution == "student" else stats.norm)
    assert_is_exact(fit.loo(), compute_grid_scores(*grids) + np.log(comb(10, SUCCESS_COUNTS)))
