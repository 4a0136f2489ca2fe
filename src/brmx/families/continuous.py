"""Families for continuous responses on the whole real line."""

from math import log, pi

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.families import dist
from brmx.families.arguments import FamilyArguments
from brmx.families.custom import custom_family
from brmx.families.dpars import make_mu
from brmx.families.elementary import (
    LogTails,
    compute_normal_tails,
    log_rising_factorial,
    with_custom_derivatives,
)
from brmx.families.links import CDF_LINKS, REAL_LINKS
from brmx.families.quadrature import compute_log_integral
from brmx.families.special import complete_tails, compute_beta_tails, log_diff_exp
from brmx.latent.problem import SMOOTHING_WIDTH_KEY

NEGLIGIBLE_LOG_RATIO = 36.0  # a density this far below its maximum is lost to rounding


def _compute_normal_log_density(z: Array) -> Array:
    return -(z**2 + log(2 * pi)) / 2


gaussian = custom_family(
    "gaussian",
    [make_mu(REAL_LINKS + CDF_LINKS), "sigma"],
    lambda mu, sigma: dist.Normal(mu, sigma),
    log_tails=lambda y, mu, sigma: compute_normal_tails((y - mu) / sigma),
    log_excess=lambda y, mu, sigma: jnp.log(sigma) + _compute_normal_log_density((y - mu) / sigma),
    random=lambda rng, mu, sigma: mu + sigma * rng.standard_normal(mu.shape),
    supports_se=True,
    conjugate=lambda y: (y, 1.0, 1.0),
    precision=lambda sigma: sigma**-2,
)


def _compute_student_log_density(y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
    """Replace NumPyro's density, which loses precision at a large `nu` and is slow to import."""
    constant = log_rising_factorial(nu / 2, 0.5) - jnp.log(nu * pi) / 2 - jnp.log(sigma)
    return constant - (nu + 1) / 2 * jnp.log1p(((y - mu) / sigma) ** 2 / nu)


def _compute_student_tails(y: Array, mu: Array, sigma: Array, nu: Array) -> LogTails:
    t = (y - mu) / sigma
    t += jnp.where(t == 0, 1e-30, 0.0)  # keeps the logarithm below, and so the gradient, finite
    ratio = t**2 / nu
    outside, _ = compute_beta_tails(nu / 2, 0.5, -jnp.log1p(ratio), jnp.log(ratio) - jnp.log1p(ratio))
    return complete_tails(outside - log(2), t > 0)


def _compute_student_log_excess(y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
    log_factor = jnp.log((nu * sigma**2 + (y - mu) ** 2) / (nu - 1))
    return log_factor + _compute_student_log_density(y, mu, sigma, nu)


student = custom_family(
    "student",
    [make_mu(REAL_LINKS + CDF_LINKS), "sigma", "nu"],
    lambda mu, sigma, nu: dist.StudentT(nu, mu, sigma),
    log_density=_compute_student_log_density,
    log_tails=_compute_student_tails,
    log_excess=_compute_student_log_excess,
    random=lambda rng, mu, sigma, nu: mu + sigma * rng.standard_t(nu),
    supports_se=True,
    precision=lambda sigma, nu: (nu + 1) / (nu + 3) * sigma**-2,
)


def _compute_skew_location_scale(mu: Array, sigma: Array, alpha: Array) -> tuple[Array, Array]:
    """Return the location and scale of the skew normal with mean `mu` and standard deviation `sigma`."""
    standard_mean = (2 / pi) ** 0.5 * alpha / (1 + alpha**2) ** 0.5
    scale = sigma / (1 - standard_mean**2) ** 0.5
    return mu - scale * standard_mean, scale


def _compute_standard_skew_log_density(z: Array, alpha: Array) -> Array:
    return log(2) + _compute_normal_log_density(z) + compute_normal_tails(alpha * z)[0]


def _compute_skew_log_density(y: Array, mu: Array, sigma: Array, alpha: Array) -> Array:
    location, scale = _compute_skew_location_scale(mu, sigma, alpha)
    return _compute_standard_skew_log_density((y - location) / scale, alpha) - jnp.log(scale)


def _compute_skew_tails(y: Array, mu: Array, sigma: Array, alpha: Array) -> LogTails:
    """Integrate the density outwards, since the formula with Owen's T cancels in the short tail."""
    location, scale = _compute_skew_location_scale(mu, sigma, alpha)
    is_upper = y > location
    z = jnp.where(is_upper, location - y, y - location) / scale
    alpha = jnp.where(is_upper, -alpha, alpha)
    squared_range = 2 * NEGLIGIBLE_LOG_RATIO / (1 + jnp.maximum(alpha, 0) ** 2)
    width = jax.lax.stop_gradient(squared_range / (jnp.sqrt(z**2 + squared_range) - z))
    log_tail = compute_log_integral(lambda x: _compute_standard_skew_log_density(x, alpha), z, z - width)
    return complete_tails(log_tail, is_upper)


def _compute_skew_log_excess(y: Array, mu: Array, sigma: Array, alpha: Array) -> Array:
    """Integrate by parts, which gives the density minus the mean times a difference of two tails."""
    location, scale = _compute_skew_location_scale(mu, sigma, alpha)
    z, standard_mean = (y - location) / scale, (mu - location) / scale
    log_density = _compute_standard_skew_log_density(z, alpha)
    below, above = _compute_skew_tails(y, mu, sigma, alpha)
    log_normal_tail = compute_normal_tails(abs(z) * jnp.sqrt(1 + alpha**2))[1]
    log_tail = jnp.where(z > 0, above, below)
    difference = jnp.exp(log_normal_tail - log_density) - jnp.exp(log_tail - log_density)
    return jnp.log(scale) + log_density + jnp.log1p(jnp.where(z > 0, 1, -1) * standard_mean * difference)


def _transform_normals_to_skew(normals: Array, mu: Array, sigma: Array, alpha: Array) -> Array:
    location, scale = _compute_skew_location_scale(mu, sigma, alpha)
    return location + scale * (alpha * abs(normals[0]) + normals[1]) / (1 + alpha**2) ** 0.5


def _compute_skew_precision(sigma: Array, alpha: Array) -> Array:
    """Return the Fisher information about `mu`, with the approximation of Bayes and Branco (2007)."""
    _, scale = _compute_skew_location_scale(0.0, sigma, alpha)
    return (1 + 2 * alpha**2 / (pi**2 + 8 * alpha**2) ** 0.5) / scale**2


skew_normal = custom_family(
    "skew_normal",
    [make_mu(REAL_LINKS + CDF_LINKS), "sigma", "alpha"],
    log_density=_compute_skew_log_density,
    log_tails=_compute_skew_tails,
    log_excess=_compute_skew_log_excess,
    mean=lambda mu: mu,
    sample=lambda key, mu, sigma, alpha: _transform_normals_to_skew(
        jax.random.normal(key, (2, *mu.shape)), mu, sigma, alpha
    ),
    random=lambda rng, mu, sigma, alpha: _transform_normals_to_skew(
        rng.standard_normal((2, *mu.shape)), mu, sigma, alpha
    ),
    supports_se=True,
    precision=_compute_skew_precision,
)


def _compute_exgaussian_log_density(y: Array, mu: Array, sigma: Array, beta: Array) -> Array:
    z, ratio = (y - mu + beta) / sigma, sigma / beta
    return ratio * (ratio / 2 - z) + compute_normal_tails(z - ratio)[0] - jnp.log(beta)


def _compute_exgaussian_tails(y: Array, mu: Array, sigma: Array, beta: Array) -> LogTails:
    below, above = compute_normal_tails((y - mu + beta) / sigma)
    log_correction = jnp.log(beta) + _compute_exgaussian_log_density(y, mu, sigma, beta)
    return log_diff_exp(below, log_correction), jnp.logaddexp(above, log_correction)


def _compute_exgaussian_log_excess(y: Array, mu: Array, sigma: Array, beta: Array) -> Array:
    z = (y - mu + beta) / sigma
    log_normal = _compute_normal_log_density(z)
    log_product = jnp.log(abs(z) * beta) + _compute_exgaussian_log_density(y, mu, sigma, beta)
    return jnp.log(sigma) + jnp.where(
        z > 0, jnp.logaddexp(log_normal, log_product), log_diff_exp(log_normal, log_product)
    )


def _sample_exgaussian(key: Array, mu: Array, sigma: Array, beta: Array) -> Array:
    normal_key, exponential_key = jax.random.split(key)
    return (
        mu
        + sigma * jax.random.normal(normal_key, mu.shape)
        + beta * (jax.random.exponential(exponential_key, mu.shape) - 1)
    )


exgaussian = custom_family(
    "exgaussian",
    [make_mu(REAL_LINKS), "sigma", "beta"],
    log_density=_compute_exgaussian_log_density,
    log_tails=_compute_exgaussian_tails,
    log_excess=_compute_exgaussian_log_excess,
    mean=lambda mu: mu,
    sample=_sample_exgaussian,
    random=lambda rng, mu, sigma, beta: rng.normal(mu - beta, sigma) + rng.exponential(beta),
    precision=lambda sigma, beta: 1 / (sigma * jnp.hypot(sigma, beta)),
)


@with_custom_derivatives
def _compute_smooth_abs(u: Array, width: Array) -> tuple[Array, Array, Array]:
    """Return abs(u), smoothed within `width` of 0 so that the mean difference from abs(u) is 0."""
    t = jnp.maximum(1 - abs(u) * (1 / (width + 1e-300)), 0)
    return abs(u) + width * t**3 * (5 * t - 4) / 8, jnp.sign(u) * (1 - t**2 * (5 * t - 3) / 2), 0.0


def _compute_laplace_log_density(
    y: Array, mu: Array, sigma: Array, quantile: Array, given: FamilyArguments
) -> Array:
    u = (y - mu) * (1 / sigma)
    distance = _compute_smooth_abs(u, given[SMOOTHING_WIDTH_KEY]) if SMOOTHING_WIDTH_KEY in given else abs(u)
    return jnp.log(quantile * (1 - quantile) / sigma) - distance / 2 - (quantile - 0.5) * u


def _compute_laplace_tails(y: Array, mu: Array, sigma: Array, quantile: Array) -> LogTails:
    u = (y - mu) / sigma
    log_tail = jnp.where(u > 0, jnp.log1p(-quantile) - quantile * u, jnp.log(quantile) + (1 - quantile) * u)
    return complete_tails(log_tail, u > 0)


def _compute_laplace_log_excess(y: Array, mu: Array, sigma: Array, quantile: Array) -> Array:
    u = (y - mu) / sigma
    below, above = _compute_laplace_tails(y, mu, sigma, quantile)
    distance = abs(u) + 1 / jnp.where(u > 0, 1 - quantile, quantile)
    return jnp.log(sigma * distance) + jnp.where(u > 0, above, below)


def _draw_laplace(rng: np.random.Generator, mu: Array, sigma: Array, quantile: Array) -> Array:
    return mu + rng.exponential(sigma / quantile) - rng.exponential(sigma / (1 - quantile))


asym_laplace = custom_family(
    "asym_laplace",
    [make_mu(REAL_LINKS), "sigma", "quantile"],
    lambda mu, sigma, quantile: dist.AsymmetricLaplaceQuantile(mu, sigma, quantile),
    log_density=_compute_laplace_log_density,
    log_tails=_compute_laplace_tails,
    log_excess=_compute_laplace_log_excess,
    is_nonsmooth=True,
    random=_draw_laplace,
    precision=lambda sigma, quantile: quantile * (1 - quantile) / sigma**2,
)
