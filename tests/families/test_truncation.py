"""Truncated means, densities and draws in narrow, far and one-sided intervals, against SciPy's densities."""

from functools import cache

import jax
import numpy as np
import pytest
from families.helpers import compile_float64, evaluate_float64, fit_constant_model
from families.references import BASIC_REFERENCES, SCALAR_REFERENCES
from scipy import special, stats
from support import create_small_data, sample_from_prior

import brmx
from brmx.families.arguments import FamilyArguments
from brmx.families.registry import as_family
from brmx.families.truncation import add_truncation

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROW_COUNT = 12  # every case is padded to this shape, so that the cases of a family share one executable


def integrate_density(log_density, lb, ub):
    """Return the log-probability of [lb, ub] and the mean within it, from the density alone."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    offsets = np.geomspace(1e-40, 1e40, 1500)
    # The density of asym_laplace is not differentiable at 1.
    anchors = [anchor for anchor in (lb, ub, 0.0, 1.0) if np.isfinite(anchor)]
    edges = np.concatenate([anchor + sign * offsets for anchor in anchors for sign in (-1, 1)])
    edges = np.unique(np.clip(edges, lb, ub))
    widths = np.diff(edges)[:, None]
    y = edges[:-1, None] + widths * (nodes + 1) / 2
    log_terms = np.nan_to_num(log_density(y), nan=-np.inf, posinf=-np.inf) + np.log(widths * weights / 2)
    return special.logsumexp(log_terms), (special.softmax(log_terms) * y).sum()


def sum_density(log_density, lb, ub):
    y = np.arange(max(lb, 0), min(ub, max(lb, 0) + 200_000) + 1)
    log_terms = log_density(y)
    return special.logsumexp(log_terms), special.softmax(log_terms) @ y


@cache
def compile_mean_and_density(name):
    """Compile once per family, because compiling takes most of these tests' time."""
    family = add_truncation(as_family(name))

    def compute_mean_and_density(values):
        given = FamilyArguments(values)
        return given.call(family.mean), given.call(family.log_density)

    return compile_float64(compute_mean_and_density)


def assert_truncation_is_exact(name, values, log_density, bounds):
    is_discrete = as_family(name).support.discrete
    compute_expected = sum_density if is_discrete else integrate_density
    rows = [(*interval, *compute_expected(log_density, *interval)) for interval in bounds]
    assert len(rows) <= ROW_COUNT
    lb, ub, log_mass, expected = np.resize(rows, (ROW_COUNT, 4)).T
    y = np.round(expected) if is_discrete else expected

    mean, log_lik = compile_mean_and_density(name)(values | {"lb": lb, "ub": ub, "y": y})
    assert np.all((lb <= mean) & (mean <= ub))
    scale = np.minimum(expected - lb, ub - expected)
    np.testing.assert_array_less(abs(mean - expected), 1e-6 * scale + 1e-12 * abs(expected))
    np.testing.assert_allclose(log_lik, log_density(y) - log_mass, atol=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(BASIC_REFERENCES.keys() - {"geometric", "exponential", "lognormal"}))
def test_truncated_mean_and_density_match_scipy(name):
    values, reference = BASIC_REFERENCES[name]
    low, median, high = *reference.ppf([1e-9, 0.5]), reference.isf(1e-12)
    if hasattr(reference, "pmf"):
        far = high - 1 if "trials" in values else 10 * high
        bounds = [(1, np.inf), (-np.inf, 1), (2, 5), (far, np.inf), (far, far + 1)]
        assert_truncation_is_exact(name, values, reference.logpmf, bounds)
        return
    bounds = [(-np.inf, low), (high, np.inf), (median, np.inf), (-np.inf, median), (low, high)]
    bounds += [
        (point, point + width * abs(point)) for point in (low, median) for width in (1e-3, 1e-6, 1e-11)
    ]
    bounds += [(high, high * (1 + 1e-8))]
    assert_truncation_is_exact(name, values, reference.logpdf, bounds)


def compute_hurdle_log_density(y):
    return np.log(0.75) + stats.lognorm.logpdf(y, 5)


def compute_mixture_log_density(y):
    return np.logaddexp(
        np.log(0.3) + stats.norm.logpdf(y, 1, 1e-3), np.log(0.7) + stats.norm.logpdf(y, 90, 9)
    )


MIXTURE = {"mu1": 1, "sigma1": 1e-3, "mu2": 90, "sigma2": 9, "theta1": 0.3, "theta2": 0.7}
EXTREME_CASES = [
    ("gaussian", {"mu": 0, "sigma": 1}, stats.norm.logpdf, [(40, 41), (3000, np.inf), (-np.inf, -500)]),
    ("gaussian", {"mu": 5, "sigma": 1e9}, stats.norm(5, 1e9).logpdf, [(0, 1), (-3, 1e4)]),
    ("lognormal", {"mu": 3, "sigma": 60}, stats.lognorm(60, 0, np.e**3).logpdf, [(1, 1000), (1e-9, 2)]),
    ("weibull", {"mu": special.gamma(51), "shape": 0.02}, stats.weibull_min(0.02).logpdf, [(1, 1000)]),
    ("Gamma", {"mu": 1e-12, "shape": 1e-14}, stats.gamma(1e-14, 0, 100).logpdf, [(1, np.inf), (1, 500)]),
    ("exponential", {"mu": 1e17}, stats.expon(0, 1e17).logpdf, [(0, 1), (5, 6)]),
    ("Beta", {"mu": 1e-13, "phi": 3}, stats.beta(3e-13, 3).logpdf, [(0.01, 0.9), (0.5, 1)]),
    ("von_mises", *SCALAR_REFERENCES["von_mises"][:1], stats.vonmises(2, 1).logpdf, [(-3, 0), (2, 2 + 1e-9)]),
    ("poisson", {"mu": 1e7}, stats.poisson(1e7).logpmf, [(0, 10), (3, 100_000)]),
    ("poisson", {"mu": 1e-30}, stats.poisson(1e-30).logpmf, [(1, np.inf), (0, 4), (3, 5)]),
    ("negbinomial", {"mu": 9e-13, "shape": 1e-13}, stats.nbinom(1e-13, 0.1).logpmf, [(1, np.inf), (2, 30)]),
    ("hurdle_poisson", *SCALAR_REFERENCES["hurdle_poisson"], [(0, 4), (1, np.inf), (60, np.inf)]),
    (
        "hurdle_lognormal",
        {"mu": 0, "sigma": 5, "hu": 0.25},
        compute_hurdle_log_density,
        [(1, np.inf), (2, 3)],
    ),
    (
        "mixture(gaussian, gaussian)",
        MIXTURE,
        compute_mixture_log_density,
        [(0, np.inf), (1, 100), (200, 201)],
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", EXTREME_CASES, ids=lambda case: case[0])
def test_truncation_is_exact_at_extreme_parameters(case):
    assert_truncation_is_exact(*case)


@pytest.mark.slow
def test_custom_family_with_a_heavy_tail_has_its_truncated_mean():
    family = brmx.custom_family(
        "lomax",
        type="positive",
        log_density=lambda y, mu: jax.numpy.log(mu) - (mu + 1) * jax.numpy.log1p(y),
        log_survival=lambda y, mu: -mu * jax.numpy.log1p(y),
    )
    mean = evaluate_float64(
        lambda values: FamilyArguments(values).call(add_truncation(family).mean), {"mu": 1.2, "lb": 4}
    )
    assert mean == pytest.approx(5 * 1.2 / 0.2 - 1, rel=1e-6)


@pytest.mark.slow
def test_predictions_of_a_wide_lognormal_stay_within_the_bounds():
    data = {"y": [2, 7], "lb": [1, 7], "ub": [1000, 7 + 1e-11]}
    fit = fit_constant_model(3, "y | trunc(lb, ub)", data, "lognormal", sigma=1e4)
    np.testing.assert_allclose(fit.posterior_epred()[0], [999 / np.log(1000), 7], rtol=1e-6)
    draws = fit.posterior_predict(seed=1)
    assert np.all((draws >= data["lb"]) & (draws <= data["ub"]))
    assert stats.kstest(draws[:, 0], stats.loguniform(1, 1000).cdf).pvalue > 0.001


@pytest.mark.parametrize(("name", "values"), [("hurdle_poisson", {}), ("hurdle_negbinomial", {"shape": 2})])
def test_hurdle_mean_is_accurate_where_mu_underflows_and_hu_rounds_to_one(name, values):
    def compute_mean(values, log_mu, logit_hu):
        natural = {"mu": jax.numpy.exp(log_mu), "hu": jax.nn.sigmoid(logit_hu)}
        linear = {"mu": ("log", log_mu), "hu": ("logit", logit_hu)}
        return FamilyArguments(values | natural, linear).call(as_family(name).mean)

    mean = evaluate_float64(compute_mean, values, np.array([-30, -800]), 50)
    np.testing.assert_allclose(mean, special.expit(-50), rtol=1e-9)


@pytest.mark.parametrize("terms", ["me(x, se)", "mo(t) + s(x, k = 4)"])
def test_truncated_predictions_with_terms_that_have_matrix_inputs(terms):
    data = create_small_data().assign(se=0.1)
    prior = "prior(normal(0, 1), class = b)"
    if terms.startswith("me"):
        prior += "+ prior(normal(0, 1), class = meanme) + prior(exponential(1), class = sdme)"
    draws = sample_from_prior(f"y | trunc(lb = 0) ~ {terms}", data, prior=prior).posterior_predict(seed=1)
    assert draws.shape == (400, len(data))
    assert draws.min() >= 0
