"""Stan's distributions, in Stan's parameterisation.

Sampling needs only the unnormalised log-density, which compiles much faster than the normalised one.
SciPy's equivalent distribution provides normalising constants, quantiles and draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import jax.numpy as jnp
from jax.nn import softplus
from jax.scipy.special import log_ndtr

from brmx.arrays import Array, Scalar


@dataclass(frozen=True)
class Distribution:
    """A univariate distribution. Its `log_kernel` is elementwise, so arguments of any shape broadcast."""

    arguments: tuple[str, ...]
    log_kernel: Callable[..., Array]  # (x, *arguments)
    scipy: Callable[..., Any]  # (scipy.stats, *arguments)
    support: Callable[..., tuple[float, float]] = lambda *_: (-inf, inf)


# All other arguments must be positive.
REAL_ARGUMENTS = {"location", "lower", "upper", "skew"}
LOCATION_SCALE = ("location", "scale")


def _get_positive_support(*_: float) -> tuple[float, float]:
    return 0.0, inf


def _get_unit_support(*_: float) -> tuple[float, float]:
    return 0.0, 1.0


def _log_normal_kernel(x: Array, location: Scalar, scale: Scalar) -> Array:
    return -0.5 * ((x - location) / scale) ** 2


def _log_student_kernel(x: Array, df: Scalar, location: Scalar, scale: Scalar) -> Array:
    return -0.5 * (df + 1) * jnp.log(df + ((x - location) / scale) ** 2)


def _log_gamma_kernel(x: Array, shape: Scalar, rate: Scalar) -> Array:
    return (shape - 1) * jnp.log(x) - rate * x


def _log_inverse_gamma_kernel(x: Array, shape: Scalar, scale: Scalar) -> Array:
    return -(shape + 1) * jnp.log(x) - scale / x


def _log_weibull_kernel(x: Array, shape: Scalar, scale: Scalar) -> Array:
    return (shape - 1) * jnp.log(x) - (x / scale) ** shape


def _log_beta_kernel(x: Array, alpha: Scalar, beta: Scalar) -> Array:
    return (alpha - 1) * jnp.log(x) + (beta - 1) * jnp.log1p(-x)


DISTRIBUTIONS = {
    "normal": Distribution(LOCATION_SCALE, _log_normal_kernel, lambda stats, m, s: stats.norm(m, s)),
    "std_normal": Distribution((), lambda x: _log_normal_kernel(x, 0, 1), lambda stats: stats.norm()),
    "student_t": Distribution(
        ("df", *LOCATION_SCALE), _log_student_kernel, lambda stats, df, m, s: stats.t(df, m, s)
    ),
    "cauchy": Distribution(
        LOCATION_SCALE,
        lambda x, m, s: _log_student_kernel(x, 1, m, s),
        lambda stats, m, s: stats.cauchy(m, s),
    ),
    "logistic": Distribution(
        LOCATION_SCALE,
        lambda x, m, s: (x - m) / s - 2 * softplus((x - m) / s),
        lambda stats, m, s: stats.logistic(m, s),
    ),
    "double_exponential": Distribution(
        LOCATION_SCALE, lambda x, m, s: -jnp.abs(x - m) / s, lambda stats, m, s: stats.laplace(m, s)
    ),
    "gumbel": Distribution(
        LOCATION_SCALE,
        lambda x, m, s: (m - x) / s - jnp.exp((m - x) / s),
        lambda stats, m, s: stats.gumbel_r(m, s),
    ),
    "skew_normal": Distribution(
        (*LOCATION_SCALE, "skew"),
        lambda x, m, s, a: _log_normal_kernel(x, m, s) + log_ndtr(a * (x - m) / s),
        lambda stats, m, s, a: stats.skewnorm(a, m, s),
    ),
    "von_mises": Distribution(
        ("location", "concentration"),
        lambda x, m, k: k * jnp.cos(x - m),
        lambda stats, m, k: stats.vonmises_line(k, m),
        lambda m, k: (m - jnp.pi, m + jnp.pi),
    ),
    "uniform": Distribution(
        ("lower", "upper"),
        lambda x, a, b: 0 * x,
        lambda stats, a, b: stats.uniform(a, b - a),
        lambda a, b: (a, b),
    ),
    "exponential": Distribution(
        ("rate",), lambda x, r: -r * x, lambda stats, r: stats.expon(0, 1 / r), _get_positive_support
    ),
    "gamma": Distribution(
        ("shape", "rate"),
        _log_gamma_kernel,
        lambda stats, a, r: stats.gamma(a, 0, 1 / r),
        _get_positive_support,
    ),
    "chi_square": Distribution(
        ("df",),
        lambda x, df: _log_gamma_kernel(x, df / 2, 0.5),
        lambda stats, df: stats.chi2(df),
        _get_positive_support,
    ),
    "inv_gamma": Distribution(
        ("shape", "scale"),
        _log_inverse_gamma_kernel,
        lambda stats, a, s: stats.invgamma(a, 0, s),
        _get_positive_support,
    ),
    "inv_chi_square": Distribution(
        ("df",),
        lambda x, df: _log_inverse_gamma_kernel(x, df / 2, 0.5),
        lambda stats, df: stats.invgamma(df / 2, 0, 0.5),
        _get_positive_support,
    ),
    "scaled_inv_chi_square": Distribution(
        ("df", "scale"),
        lambda x, df, s: _log_inverse_gamma_kernel(x, df / 2, df * s**2 / 2),
        lambda stats, df, s: stats.invgamma(df / 2, 0, df * s**2 / 2),
        _get_positive_support,
    ),
    "lognormal": Distribution(
        LOCATION_SCALE,
        lambda x, m, s: _log_normal_kernel(jnp.log(x), m, s) - jnp.log(x),
        lambda stats, m, s: stats.lognorm(s, 0, jnp.e**m),
        _get_positive_support,
    ),
    "weibull": Distribution(
        ("shape", "scale"),
        _log_weibull_kernel,
        lambda stats, a, s: stats.weibull_min(a, 0, s),
        _get_positive_support,
    ),
    "frechet": Distribution(
        ("shape", "scale"),
        lambda x, a, s: _log_weibull_kernel(x, -a, s),
        lambda stats, a, s: stats.invweibull(a, 0, s),
        _get_positive_support,
    ),
    "rayleigh": Distribution(
        ("scale",),
        lambda x, s: jnp.log(x) + _log_normal_kernel(x, 0, s),
        lambda stats, s: stats.rayleigh(0, s),
        _get_positive_support,
    ),
    "pareto": Distribution(
        ("minimum", "shape"),
        lambda x, m, a: -(a + 1) * jnp.log(x),
        lambda stats, m, a: stats.pareto(a, 0, m),
        lambda m, a: (m, inf),
    ),
    "beta": Distribution(
        ("alpha", "beta"), _log_beta_kernel, lambda stats, a, b: stats.beta(a, b), _get_unit_support
    ),
    "beta_proportion": Distribution(
        ("mean", "concentration"),
        lambda x, m, k: _log_beta_kernel(x, m * k, (1 - m) * k),
        lambda stats, m, k: stats.beta(m * k, (1 - m) * k),
        lambda m, k: (0.0, 1.0 if m < 1 else 0.0),
    ),
}
