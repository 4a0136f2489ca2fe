"""Link functions, which map between a parameter and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, pi

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy import special

from brmx.arrays import Array
from brmx.families.elementary import (
    LogTails,
    compute_hazard_tails,
    compute_logistic_tails,
    compute_normal_tails,
)


@dataclass(frozen=True)
class Link:
    """An elementwise link function.

    Attributes:
        inverse: Maps a linear predictor to the parameter, in JAX.
        forward: Maps the parameter to a linear predictor, in NumPy.
        lower: The lower bound of `inverse`.
        upper: The upper bound of `inverse`.
        log: Returns log(inverse(x)), for links where computing it directly is more accurate.
        log_complement: Returns log(1 - inverse(x)), for links where computing it directly is more accurate.
    """

    inverse: Callable[[Array], Array]
    forward: Callable[[Array], Array]
    lower: float = -inf
    upper: float = inf
    log: Callable[[Array], Array] | None = None
    log_complement: Callable[[Array], Array] | None = None


def _make_cdf_link(
    inverse: Callable[[Array], Array], forward: Callable[[Array], Array], tails: Callable[[Array], LogTails]
) -> Link:
    return Link(inverse, forward, 0.0, 1.0, lambda x: tails(x)[0], lambda x: tails(x)[1])


def _approximate_probit_logit(x: Array) -> Array:
    return 0.07056 * x**3 + 1.5976 * x  # Bowling et al. (2009)


def _compute_cauchy_cdf(x: Array) -> Array:
    return jnp.arctan2(1.0, -x) / pi


def _invert_softplus(y: Array) -> Array:
    return y + np.log(-np.expm1(-y))


LINKS = {
    "identity": Link(lambda x: x, lambda y: y),
    "log": Link(jnp.exp, np.log, 0.0, log=lambda x: x),
    "logm1": Link(lambda x: 1 + jnp.exp(x), lambda y: np.log(y - 1), 1.0),
    "log1p": Link(jnp.expm1, np.log1p, -1.0),
    "inverse": Link(lambda x: 1 / x, lambda y: 1 / y),
    "1/mu^2": Link(jax.lax.rsqrt, lambda y: y**-2.0, 0.0),
    "sqrt": Link(jnp.square, np.sqrt, 0.0),
    "softplus": Link(jax.nn.softplus, _invert_softplus, 0.0),
    "squareplus": Link(jax.nn.squareplus, lambda y: y - 1 / y, 0.0),
    "tan_half": Link(lambda x: 2 * jnp.arctan(x), lambda y: np.tan(y / 2), -pi, pi),
    "logit": _make_cdf_link(jax.nn.sigmoid, special.logit, compute_logistic_tails),
    "probit": _make_cdf_link(ndtr, special.ndtri, compute_normal_tails),
    "probit_approx": _make_cdf_link(
        lambda x: jax.nn.sigmoid(_approximate_probit_logit(x)),
        special.ndtri,
        lambda x: compute_logistic_tails(_approximate_probit_logit(x)),
    ),
    "cauchit": _make_cdf_link(
        _compute_cauchy_cdf,
        lambda p: np.tan(pi * (p - 0.5)),
        lambda x: (jnp.log(_compute_cauchy_cdf(x)), jnp.log(_compute_cauchy_cdf(-x))),
    ),
    "cloglog": _make_cdf_link(
        lambda x: -jnp.expm1(-jnp.exp(x)), lambda p: np.log(-np.log1p(-p)), compute_hazard_tails
    ),
    "softit": _make_cdf_link(
        lambda x: 1 / (1 + 1 / jax.nn.softplus(x)),
        lambda p: _invert_softplus(p / (1 - p)),
        lambda x: (-jnp.log1p(1 / jax.nn.softplus(x)), -jnp.log1p(jax.nn.softplus(x))),
    ),
}

# The links that each kind of parameter accepts, default first.
CDF_LINKS = ("logit", "probit", "probit_approx", "cloglog", "cauchit", "softit")
PROBABILITY_LINKS = (*CDF_LINKS, "identity", "log")
POSITIVE_LINKS = ("log", "identity", "inverse", "softplus", "squareplus")
COUNT_LINKS = ("log", "identity", "sqrt", "softplus", "squareplus")
REAL_LINKS = ("identity", "log", "inverse", "softplus", "squareplus")
