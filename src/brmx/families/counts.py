"""Families for counts and binary outcomes.

Their densities are implemented here, because NumPyro's take up to 50 times as long and are slow to import.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.families.arguments import FamilyArguments
from brmx.families.bounded import compute_beta_shapes, draw_beta
from brmx.families.custom import custom_family
from brmx.families.dpars import DPARS, make_mu
from brmx.families.elementary import LogTails, log_choose, log_gamma, log_power, log_rising_factorial
from brmx.families.family import Family
from brmx.families.links import COUNT_LINKS, PROBABILITY_LINKS
from brmx.families.modifiers import override_arguments
from brmx.families.recurrence import State, iterate_to_convergence
from brmx.families.special import compute_beta_tails, compute_gamma_tails
from brmx.families.supports import BINARY, COUNT, SUCCESSES

MAX_POISSON_MEAN = 1e18  # NumPy's limit, which draws from wide priors can exceed
PROBABILITY_MU = make_mu(PROBABILITY_LINKS, 0, 1)
COUNT_MU = make_mu(COUNT_LINKS, 0)

bernoulli = custom_family(
    "bernoulli",
    [PROBABILITY_MU],
    support=BINARY,
    log_density=lambda y, log_mu, log1m_mu: jnp.where(y == 1, log_mu, log1m_mu),
    mean=lambda mu: mu,
    sample=lambda key, mu: jax.random.bernoulli(key, mu).astype(int),
    random=lambda rng, mu: rng.random(mu.shape) < mu,
    separation_direction=lambda y: 2 * y - 1,
)


def _compute_binomial_log_density(y: Array, trials: Array, log_mu: Array, log1m_mu: Array) -> Array:
    return log_choose(trials, y) + log_power(log_mu, y) + log_power(log1m_mu, trials - y)


def _compute_binomial_log_excess(y: Array, trials: Array, log_mu: Array, given: FamilyArguments) -> Array:
    return jnp.log(trials - y) + log_mu + given.call(binomial.log_density)


binomial = custom_family(
    "binomial",
    [PROBABILITY_MU],
    support=SUCCESSES,
    log_density=_compute_binomial_log_density,
    log_tails=lambda y, trials, log_mu, log1m_mu: compute_beta_tails(
        jnp.maximum(trials - y, 1), y + 1, log1m_mu, log_mu
    ),
    log_excess=_compute_binomial_log_excess,
    mean=lambda mu, trials: mu * trials,
    sample=lambda key, mu, trials: jax.random.binomial(key, trials, mu),
    random=lambda rng, mu, trials: rng.binomial(trials.astype(int), mu),
    separation_direction=lambda y, trials: 1.0 * (y == trials) - (y == 0),
)


def _compute_beta_binomial_log_density(y: Array, trials: Array, phi: Array, given: FamilyArguments) -> Array:
    a, b = given.call(compute_beta_shapes)
    return (
        log_choose(trials, y)
        + log_rising_factorial(a, y)
        + log_rising_factorial(b, trials - y)
        - log_rising_factorial(phi, trials)
    )


def _add_beta_binomial_term(k: Array, state: State, last: Array, trials: Array, a: Array, b: Array) -> State:
    """Add P(Y = k + 1) to the state: the logs of the partial sum and its last term, relative to P(Y = 0)."""
    log_total, log_term = state
    is_added = k < last
    remaining = jnp.where(is_added, trials - k, 1.0)
    log_term += jnp.log(remaining * (k + a) / ((k + 1) * (remaining - 1 + b)))
    return jnp.where(is_added, jnp.logaddexp(log_total, log_term), log_total), log_term


def _compute_beta_binomial_tails(y: Array, trials: Array, given: FamilyArguments) -> LogTails:
    def compute_log_cdf(last: Array, a: Array, b: Array) -> Array:
        log_zero = log_rising_factorial(b, trials) - log_rising_factorial(a + b, trials)
        return log_zero + iterate_to_convergence(
            _add_beta_binomial_term, (0.0, 0.0), last, trials, a, b, min_steps=jnp.max(last)
        )

    a, b = given.call(compute_beta_shapes)
    return compute_log_cdf(y, a, b), compute_log_cdf(trials - y - 1, b, a)


def _compute_beta_binomial_log_excess(
    y: Array, trials: Array, mu: Array, phi: Array, given: FamilyArguments
) -> Array:
    return jnp.log((trials - y) * (mu + y / phi)) + given.call(beta_binomial.log_density)


def _sample_beta_binomial(key: Array, trials: Array, given: FamilyArguments) -> Array:
    binomial_key, beta_key = jax.random.split(key)
    return jax.random.binomial(
        binomial_key, trials, jax.random.beta(beta_key, *given.call(compute_beta_shapes))
    )


beta_binomial = custom_family(
    "beta_binomial",
    [PROBABILITY_MU, "phi"],
    support=SUCCESSES,
    log_density=_compute_beta_binomial_log_density,
    log_tails=_compute_beta_binomial_tails,
    log_excess=_compute_beta_binomial_log_excess,
    mean=binomial.mean,
    sample=_sample_beta_binomial,
    random=lambda rng, mu, phi, trials: rng.binomial(trials.astype(int), draw_beta(rng, mu, phi)),
    separation_direction=binomial.separation_direction,
)


def _draw_poisson(rng: np.random.Generator, mu: Array) -> Array:
    return np.where(mu < MAX_POISSON_MEAN, rng.poisson(np.minimum(mu, MAX_POISSON_MEAN)), mu)


poisson: Family = custom_family(
    "poisson",
    [COUNT_MU],
    support=COUNT,
    log_density=lambda y, mu, log_mu: log_power(log_mu, y) - mu - log_gamma(y + 1),
    log_tails=lambda y, log_mu: compute_gamma_tails(y + 1, log_mu)[::-1],
    log_excess=lambda log_mu, given: log_mu + given.call(poisson.log_density),
    mean=lambda mu: mu,
    sample=lambda key, mu: jax.random.poisson(key, mu),
    random=_draw_poisson,
    scales_with_rate=("mu",),
    separation_direction=lambda y: -1.0 * (y == 0),
)


def _compute_negbinomial_log_density(
    y: Array, mu: Array, log_mu: Array, shape: Array, log_shape: Array
) -> Array:
    log_coefficient = log_rising_factorial(shape, y) - log_gamma(y + 1)
    return log_coefficient + log_power(log_mu - log_shape, y) - (y + shape) * jnp.log1p(mu / shape)


def _compute_negbinomial_tails(y: Array, mu: Array, shape: Array) -> LogTails:
    return compute_beta_tails(shape, y + 1, -jnp.log1p(mu / shape), -jnp.log1p(shape / mu))


def _compute_negbinomial_log_excess(y: Array, mu: Array, shape: Array, given: FamilyArguments) -> Array:
    return jnp.log(mu * (1 + y / shape)) + given.call(_compute_negbinomial_log_density)


def _sample_negbinomial(key: Array, mu: Array, shape: Array) -> Array:
    poisson_key, gamma_key = jax.random.split(key)
    return jax.random.poisson(poisson_key, mu / shape * jax.random.gamma(gamma_key, shape, mu.shape))


negbinomial = custom_family(
    "negbinomial",
    [COUNT_MU, replace(DPARS["shape"], prior="inv_gamma(0.4, 0.3)")],
    support=COUNT,
    log_density=_compute_negbinomial_log_density,
    log_tails=_compute_negbinomial_tails,
    log_excess=_compute_negbinomial_log_excess,
    mean=poisson.mean,
    sample=_sample_negbinomial,
    random=lambda rng, mu, shape: _draw_poisson(rng, rng.gamma(shape, mu / shape)),
    scales_with_rate=("mu", "shape"),
    separation_direction=poisson.separation_direction,
)

# The geometric family is a negative binomial whose shape is 1 per unit of exposure.
geometric = replace(
    override_arguments(negbinomial, lambda given: {"shape": given.get("rate", 1.0)}),
    name="geometric",
    dpars=(COUNT_MU,),
    scales_with_rate=("mu",),
)
