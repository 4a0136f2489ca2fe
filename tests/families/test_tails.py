"""Tail probabilities, against sums and integrals of SciPy's densities."""

import jax
import numpy as np
import pytest
from families.helpers import evaluate_float64
from families.references import BASIC_REFERENCES
from scipy import integrate, special

from brmx.families import elementary, tails
from brmx.families.arguments import FamilyArguments
from brmx.families.links import CDF_LINKS, LINKS
from brmx.families.registry import as_family

# A point in each tail. At most of them the probability underflows.
FAR_POINTS = {
    "gaussian": (-90, 90),
    "student": (-1e40, 1e40),
    "skew_normal": (-40, 130),
    "exgaussian": (-35, 2000),
    "asym_laplace": (-900, 4000),
    "lognormal": (1e-9, 1e10),
    "shifted_lognormal": (0.4 + 1e-6, 1e13),
    "Gamma": (1e-200, 1500),
    "exponential": (1e-200, 3000),
    "weibull": (1e-150, 250),
    "frechet": (0.8, 1e30),
    "inverse.gaussian": (0.003, 1500),
    "Beta": (1e-120, 1 - 1e-6),
    "binomial": (0, 11),
    "beta_binomial": (0, 11),
    "poisson": (0, 300),
    "negbinomial": (0, 2000),
    "geometric": (0, 3000),
}


def compute_expected_log_tail(reference, y, side):
    if hasattr(reference, "pmf"):
        return special.logsumexp(reference.logpmf(y + (np.arange(1, 500) if side > 0 else -np.arange(500))))
    end = reference.support()[1 if side > 0 else 0]
    unit = side * abs(y)  # this unit of distance suits both light and heavy tails
    result = integrate.tanhsinh(
        lambda t: np.fmax(reference.logpdf(y + unit * t), -1e300), 0, (end - y) / unit, log=True, minlevel=6
    )
    return result.integral.real + np.log(abs(y))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", BASIC_REFERENCES)
def test_far_tails_match_scipy(name):
    family, (values, reference), (low, high) = as_family(name), BASIC_REFERENCES[name], FAR_POINTS[name]

    def compute_tails(values, y):
        return tails.compute_log_tails(family, FamilyArguments(values), y)

    below, above = evaluate_float64(compute_tails, values, np.array([low, high]))
    assert below[0] == pytest.approx(compute_expected_log_tail(reference, low, -1), rel=1e-7)
    assert above[1] == pytest.approx(compute_expected_log_tail(reference, high, 1), rel=1e-7)


def vectorize_value_and_grad(function):
    return jax.vmap(jax.value_and_grad(function))


def test_log_gamma_matches_scipy():
    x = np.append(np.geomspace(1e-200, 1e200, 401), np.linspace(0.1, 20, 200))
    value, slope = evaluate_float64(vectorize_value_and_grad(elementary.log_gamma), x)
    np.testing.assert_allclose(value, special.gammaln(x), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(slope, special.digamma(x), rtol=1e-12, atol=1e-13)


def test_log_rising_factorial_is_accurate_at_any_magnitude():
    a = np.geomspace(1e-100, 1e100, 201)
    value, slope = evaluate_float64(
        vectorize_value_and_grad(lambda a: elementary.log_rising_factorial(a, 7.0)), a
    )
    factors = a[:, None] + np.arange(7)
    np.testing.assert_allclose(value, np.log(factors).sum(1), rtol=1e-13)
    np.testing.assert_allclose(slope, (1 / factors).sum(1), rtol=1e-12)


def test_normal_tails_match_scipy():
    z = np.linspace(-60, 37, 971)
    value, slope = evaluate_float64(
        vectorize_value_and_grad(lambda z: elementary.compute_normal_tails(z)[0]), z
    )
    np.testing.assert_allclose(value, special.log_ndtr(z), rtol=1e-12)
    np.testing.assert_allclose(slope, np.exp(-(z**2) / 2 - value) / np.sqrt(2 * np.pi), rtol=1e-11)


@pytest.mark.parametrize("name", CDF_LINKS)
def test_link_logs_and_their_derivatives_match_the_inverse_link(name):
    link, x = LINKS[name], np.arange(-3, 2.1, 0.5)
    (p, density), below, above = evaluate_float64(
        lambda x: [
            vectorize_value_and_grad(function)(x)
            for function in (link.inverse, link.log, link.log_complement)
        ],
        x,
    )
    np.testing.assert_allclose(below, [np.log(p), density / p], rtol=1e-9)
    np.testing.assert_allclose(above, [np.log1p(-p), -density / (1 - p)], rtol=1e-9)
