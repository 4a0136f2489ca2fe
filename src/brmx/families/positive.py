"""Families for positive continuous responses, such as durations."""

from math import log, pi

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from brmx.arrays import Array
from brmx.families import dist, tails
from brmx.families.custom import custom_family
from brmx.families.dpars import make_mu
from brmx.families.elementary import LogTails, compute_hazard_tails, compute_normal_tails, log_gamma
from brmx.families.interval_mean import compute_interval_mean
from brmx.families.links import POSITIVE_LINKS
from brmx.families.special import compute_gamma_tails, log_diff_exp
from brmx.families.supports import POSITIVE

POSITIVE_MU = make_mu(POSITIVE_LINKS, 0)
MIN_POSITIVE = np.finfo(float).tiny  # replaces draws that underflow to 0


def _compute_lognormal_log_partial_means(y: Array, mu: Array, sigma: Array) -> LogTails:
    below, above = compute_normal_tails((jnp.log(y) - mu) / sigma - sigma)
    return mu + sigma**2 / 2 + below, mu + sigma**2 / 2 + above


lognormal = custom_family(
    "lognormal",
    [make_mu(("identity", "inverse")), "sigma"],
    lambda mu, sigma: dist.LogNormal(mu, sigma),
    POSITIVE,
    log_tails=lambda y, mu, sigma: compute_normal_tails((jnp.log(y) - mu) / sigma),
    log_partial_means=_compute_lognormal_log_partial_means,
    random=lambda rng, mu, sigma: np.exp(mu + sigma * rng.standard_normal(mu.shape)),
    is_log_scale=True,
    conjugate=lambda y: (np.log(y), 1.0, 1.0),
    precision=lambda sigma: sigma**-2,
)

shifted_lognormal = custom_family(
    "shifted_lognormal",
    [*lognormal.dpars, "ndt"],
    support=POSITIVE,
    log_density=lambda y, ndt, given: tails.compute_log_density(lognormal, given, y - ndt),
    log_cdf=lambda y, ndt, given: tails.compute_log_cdf(lognormal, given, y - ndt),
    log_survival=lambda y, ndt, given: tails.compute_log_survival(lognormal, given, y - ndt),
    interval_mean=lambda low, high, ndt, given: (
        ndt + compute_interval_mean(lognormal, given, low - ndt, high - ndt)
    ),
    mean=lambda ndt, given: ndt + given.call(lognormal.mean),
    sample=lambda ndt, given: ndt + given.call(lognormal.sample),
    random=lambda ndt, given: ndt + given.call(lognormal.random),
    is_log_scale=True,
    precision=lognormal.precision,
)


def _compute_gamma_log_partial_means(y: Array, log_mu: Array, shape: Array) -> LogTails:
    below, above = compute_gamma_tails(shape + 1, jnp.log(y) + jnp.log(shape) - log_mu)
    return log_mu + below, log_mu + above


Gamma = custom_family(
    "Gamma",
    [POSITIVE_MU, "shape"],
    lambda mu, shape: dist.Gamma(shape, shape / mu),
    POSITIVE,
    log_tails=lambda y, log_mu, shape: compute_gamma_tails(shape, jnp.log(y) + jnp.log(shape) - log_mu),
    log_partial_means=_compute_gamma_log_partial_means,
    random=lambda rng, mu, shape: np.maximum(rng.gamma(shape, mu / shape), MIN_POSITIVE),
    precision=lambda shape: shape,
)

exponential = custom_family(
    "exponential",
    [POSITIVE_MU],
    lambda mu: dist.Exponential(1 / mu),
    POSITIVE,
    log_tails=lambda y, log_mu: compute_hazard_tails(jnp.log(y) - log_mu),
    log_partial_means=lambda y, log_mu: _compute_gamma_log_partial_means(y, log_mu, 1.0),
    random=lambda rng, mu: rng.exponential(mu),
)


# Weibull and Frechet variables are both multiples of E ** (1 / power), with E standard exponential.
def _compute_log_exponential(y: Array, log_mu: Array, power: Array) -> Array:
    return power * (jnp.log(y) - log_mu + log_gamma(1 + 1 / power))


def _compute_power_log_density(y: Array, log_mu: Array, power: Array) -> Array:
    log_e = _compute_log_exponential(y, log_mu, power)
    return jnp.log(abs(power)) - jnp.log(y) + log_e + compute_hazard_tails(log_e)[1]


def _compute_power_log_partial_means(y: Array, log_mu: Array, power: Array) -> LogTails:
    """Return the parts below and above `y` if `power` is positive, and in reverse order otherwise."""
    first, second = compute_gamma_tails(1 + 1 / power, _compute_log_exponential(y, log_mu, power))
    return log_mu + first, log_mu + second


def _sample_power(key: Array, log_mu: Array, power: Array) -> Array:
    return jnp.exp(log_mu - log_gamma(1 + 1 / power) - jax.random.gumbel(key, log_mu.shape) / power)


def _draw_power(rng: np.random.Generator, mu: Array, power: Array) -> Array:
    return np.maximum(
        mu * np.exp(-special.gammaln(1 + 1 / power) - rng.gumbel(size=mu.shape) / power), MIN_POSITIVE
    )


weibull = custom_family(
    "weibull",
    [POSITIVE_MU, "shape"],
    support=POSITIVE,
    log_density=lambda y, log_mu, shape: _compute_power_log_density(y, log_mu, shape),
    log_tails=lambda y, log_mu, shape: compute_hazard_tails(_compute_log_exponential(y, log_mu, shape)),
    log_partial_means=lambda y, log_mu, shape: _compute_power_log_partial_means(y, log_mu, shape),
    mean=lambda mu: mu,
    sample=lambda key, log_mu, shape: _sample_power(key, log_mu, shape),
    random=lambda rng, mu, shape: _draw_power(rng, mu, shape),
    precision=lambda shape: shape**2,
)

frechet = custom_family(
    "frechet",
    [POSITIVE_MU, "nu"],
    support=POSITIVE,
    log_density=lambda y, log_mu, nu: _compute_power_log_density(y, log_mu, -nu),
    log_tails=lambda y, log_mu, nu: compute_hazard_tails(_compute_log_exponential(y, log_mu, -nu))[::-1],
    log_partial_means=lambda y, log_mu, nu: _compute_power_log_partial_means(y, log_mu, -nu)[::-1],
    mean=lambda mu: mu,
    sample=lambda key, log_mu, nu: _sample_power(key, log_mu, -nu),
    random=lambda rng, mu, nu: _draw_power(rng, mu, -nu),
    precision=lambda nu: nu**2,
)


def _compute_wald_log_density(y: Array, mu: Array, shape: Array) -> Array:
    return (jnp.log(shape) - log(2 * pi) - 3 * jnp.log(y) - shape / y * (y / mu - 1) ** 2) / 2


def _compute_wald_terms(y: Array, mu: Array, shape: Array) -> tuple[Array, Array, Array]:
    """Return the logarithms of two normal tails and of their reflected term."""
    root = jnp.sqrt(shape / y)
    below, above = compute_normal_tails(root * (y / mu - 1))
    return below, above, 2 * shape / mu + compute_normal_tails(root * (y / mu + 1))[1]


def _compute_wald_tails(y: Array, mu: Array, shape: Array) -> LogTails:
    below, above, reflected = _compute_wald_terms(y, mu, shape)
    return jnp.logaddexp(below, reflected), log_diff_exp(above, reflected)


def _compute_wald_log_excess(y: Array, mu: Array, shape: Array) -> Array:
    return jnp.log(2 * mu) + _compute_wald_terms(y, mu, shape)[2]


inverse_gaussian = custom_family(
    "inverse.gaussian",
    [make_mu(("1/mu^2", *POSITIVE_LINKS), 0), "shape"],
    support=POSITIVE,
    log_density=_compute_wald_log_density,
    log_tails=_compute_wald_tails,
    log_excess=_compute_wald_log_excess,
    mean=lambda mu: mu,
    sample=lambda key, mu, shape: shape * jax.random.wald(key, mu / shape),
    random=lambda rng, mu, shape: rng.wald(mu, shape),
    precision=lambda shape: shape,
)
