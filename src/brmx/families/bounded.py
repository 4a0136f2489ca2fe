"""Families for proportions and angles."""

from functools import reduce
from math import pi

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import i0e, i1e

from brmx.arrays import Array
from brmx.families import dist
from brmx.families.arguments import FamilyArguments
from brmx.families.custom import custom_family
from brmx.families.dpars import Dpar, make_mu
from brmx.families.elementary import LogTails, log_gamma
from brmx.families.links import PROBABILITY_LINKS
from brmx.families.quadrature import compute_log_integral
from brmx.families.special import compute_beta_tails, log_add_exp
from brmx.families.supports import ANGLE, UNIT


def compute_beta_shapes(mu: Array, log1m_mu: Array, phi: Array) -> tuple[Array, Array]:
    """Return the shapes of the beta distribution with mean `mu` and precision `phi`."""
    return mu * phi, jnp.exp(log1m_mu) * phi  # 1 - mu would round to 0


def draw_beta(rng: np.random.Generator, mu: Array, phi: Array) -> Array:
    """Draw beta variates that lie strictly between 0 and 1."""
    tiny, below_one = np.finfo(float).tiny, np.nextafter(1, 0)
    return np.clip(rng.beta(mu * phi + tiny, (1 - mu) * phi + tiny), tiny, below_one)


def _compute_beta_log_density(y: Array, phi: Array, given: FamilyArguments) -> Array:
    a, b = given.call(compute_beta_shapes)
    return (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-y) + log_gamma(phi) - log_gamma(a) - log_gamma(b)


def _compute_beta_tails(y: Array, given: FamilyArguments) -> LogTails:
    a, b = given.call(compute_beta_shapes)
    return compute_beta_tails(a, b, jnp.log(y), jnp.log1p(-y))


def _compute_beta_log_excess(y: Array, phi: Array, given: FamilyArguments) -> Array:
    return jnp.log(y * (1 - y) / phi) + given.call(Beta.log_density)


Beta = custom_family(
    "Beta",
    [make_mu(PROBABILITY_LINKS, 0, 1), "phi"],
    support=UNIT,
    log_density=_compute_beta_log_density,
    log_tails=_compute_beta_tails,
    mean=lambda mu: mu,
    sample=lambda key, given: jax.random.beta(key, *given.call(compute_beta_shapes)),
    log_excess=_compute_beta_log_excess,
    random=draw_beta,
    precision=lambda phi: phi + 2,
)


def _wrap_angle(angle: Array) -> Array:
    return (angle + pi) % (2 * pi) - pi


def _compute_von_mises_tails(y: Array, mu: Array, kappa: Array) -> LogTails:
    """Integrate from -pi to y and from y to pi, in segments along which the density decreases from a mode."""
    mode = _wrap_angle(mu)
    adjacent_mode = mode - jnp.where(mode > 0, 2 * pi, -2 * pi)
    segments = [(mode, mode - pi), (mode, mode + pi), (adjacent_mode, (mode + adjacent_mode) / 2)]

    def compute_log_kernel(x: Array) -> Array:
        return kappa * (jnp.cos(x - mu) - 1)

    def compute_log_area(low: Array, high: Array) -> Array:
        log_areas = (
            compute_log_integral(compute_log_kernel, jnp.clip(start, low, high), jnp.clip(stop, low, high))
            for start, stop in segments
        )
        return reduce(log_add_exp, log_areas) - jnp.log(2 * pi * i0e(kappa))

    return compute_log_area(-pi, y), compute_log_area(y, pi)


von_mises = custom_family(
    "von_mises",
    [Dpar("mu", ("tan_half", "identity"), intercept_prior="student_t(1, 0, 1)"), "kappa"],
    lambda mu, kappa: dist.VonMises(mu, kappa),
    ANGLE,
    log_tails=_compute_von_mises_tails,
    mean=lambda mu: mu,
    random=lambda rng, mu, kappa: rng.vonmises(mu, kappa),
    precision=lambda kappa: kappa * i1e(kappa) / i0e(kappa),
)
