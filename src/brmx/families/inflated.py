"""Zero-inflated and hurdle families, which mix a base family with point masses."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.families import tails
from brmx.families.arguments import FamilyArguments
from brmx.families.bounded import Beta
from brmx.families.counts import beta_binomial, binomial, negbinomial, poisson
from brmx.families.custom import custom_family
from brmx.families.elementary import compute_hazard_tails
from brmx.families.family import Family, FamilyFunction
from brmx.families.interval_mean import average_interval_means, compute_interval_mean
from brmx.families.modifiers import override_arguments
from brmx.families.positive import Gamma, lognormal
from brmx.families.special import compute_log_mass, log_add_exp
from brmx.families.supports import BINARY, CLOSED_UNIT, NON_NEGATIVE, POSITIVE_COUNT, UNIT_FROM_ZERO, Support
from brmx.families.truncation import add_truncation

_ZERO = custom_family(
    "zero",
    [],
    support=replace(BINARY, contains=lambda y: y == 0, upper=0.0),
    log_density=lambda: 0.0,
    log_cdf=lambda: 0.0,
    mean=lambda: 0.0,
    interval_mean=lambda: 0.0,
    sample=lambda: 0.0,
    random=lambda: 0.0,
)

_ZERO_OR_ONE = custom_family(
    "zero_or_one",
    ["coi"],
    support=BINARY,
    log_density=lambda y, log_coi, log1m_coi: jnp.where(y == 1, log_coi, log1m_coi),
    log_tails=lambda log_coi, log1m_coi: (log1m_coi, log_coi),
    mean=lambda coi: coi,
    interval_mean=lambda low, high, coi: jnp.where(low >= 0, 1.0, jnp.where(high < 1, 0.0, coi)),
    sample=lambda key, mu, coi: jax.random.uniform(key, mu.shape) < coi,
    random=lambda rng, mu, coi: rng.random(mu.shape) < coi,
)


def _inflate_family(name: str, base: Family, weight: str, support: Support, points: Family = _ZERO) -> Family:
    """Return a family that draws from `points` with the probability named `weight`, and else from `base`."""

    def mix_components(compute_log_probability: FamilyFunction) -> FamilyFunction:
        return lambda y, given: log_add_exp(
            given[f"log_{weight}"] + compute_log_probability(points, given, y),
            given[f"log1m_{weight}"] + compute_log_probability(base, given, y),
        )

    def compute_disjoint_log_density(y: Array, given: FamilyArguments) -> Array:
        """Select one component, which is cheaper than a sum and valid if their supports are disjoint."""
        return jnp.where(
            points.support.contains(y),
            given[f"log_{weight}"] + given.call(points.log_density),
            given[f"log1m_{weight}"] + tails.compute_log_density(base, given, y),
        )

    def compute_mean(given: FamilyArguments) -> Array:
        assert points.mean and base.mean
        base_weight = jnp.exp(given[f"log1m_{weight}"])  # 1 - weight would cancel
        return given[weight] * given.call(points.mean) + base_weight * given.call(base.mean)

    def compute_mixed_interval_mean(low: Array, high: Array, given: FamilyArguments) -> Array:
        components = (given[f"log_{weight}"], points, given), (given[f"log1m_{weight}"], base, given)
        return average_interval_means(components, low, high)

    def sample_response(key: Array, mu: Array, given: FamilyArguments) -> Array:
        assert points.sample and base.sample
        keys = jax.random.split(key, 3)
        is_point = jax.random.uniform(keys[0], mu.shape) < given[weight]
        return jnp.where(
            is_point, given.call(points.sample, key=keys[1]), given.call(base.sample, key=keys[2])
        )

    def draw_response(rng: np.random.Generator, mu: Array, given: FamilyArguments) -> Array:
        assert points.random and base.random
        return np.where(
            rng.random(mu.shape) < given[weight], given.call(points.random), given.call(base.random)
        )

    is_disjoint = base.support != support
    return custom_family(
        name,
        [*base.dpars, weight, *points.dpars],
        support=support,
        log_density=compute_disjoint_log_density
        if is_disjoint
        else mix_components(tails.compute_log_density),
        log_cdf=mix_components(tails.compute_log_cdf),
        log_survival=mix_components(tails.compute_log_survival),
        mean=compute_mean,
        interval_mean=compute_mixed_interval_mean,
        sample=sample_response,
        random=draw_response,
        has_trials=base.has_trials,
        is_log_scale=base.is_log_scale,
        precision=base.precision,
        separation_direction=base.separation_direction,
    )


def _build_zero_inflated(base: Family) -> Family:
    return _inflate_family(f"zero_inflated_{base.name}", base, "zi", base.support)


def _build_hurdle(base: Family, log_hazard: FamilyFunction) -> Family:
    """Return the hurdle version of the count family `base`.

    `log_hazard` returns log(-log P(Y = 0)) under `base`, which stays accurate as that probability nears 1.
    """

    def compute_log_nonzero(given: FamilyArguments) -> Array:
        return compute_hazard_tails(given.call(log_hazard))[0]

    def compute_log_cdf(given: FamilyArguments) -> Array:
        assert base.log_cdf and base.log_survival
        at_y = given.call(base.log_cdf), given.call(base.log_survival)
        log_nonzero, log_zero = compute_hazard_tails(given.call(log_hazard))
        return compute_log_mass((log_zero, log_nonzero), at_y) - compute_log_nonzero(given)

    positive = replace(
        override_arguments(add_truncation(base), lambda _: {"lb": 1.0, "ub": np.inf}),
        support=POSITIVE_COUNT,
        log_density=lambda given: given.call(base.log_density) - compute_log_nonzero(given),
        log_cdf=compute_log_cdf,
        log_survival=lambda given: given.call(base.log_survival) - compute_log_nonzero(given),
        mean=lambda log_mu, given: jnp.exp(log_mu - compute_log_nonzero(given)),
        interval_mean=lambda low, high, given: compute_interval_mean(base, given, jnp.maximum(low, 0), high),
        separation_direction=lambda y: -1.0 * (y <= 1),
    )
    return _inflate_family(f"hurdle_{base.name}", positive, "hu", base.support)


def _compute_negbinomial_log_hazard(log_mu: Array, log_shape: Array) -> Array:
    log_ratio = log_mu - log_shape
    is_tiny = log_ratio < -40
    return jnp.where(is_tiny, log_mu, log_shape + jnp.log(jax.nn.softplus(jnp.maximum(log_ratio, -41))))


zero_inflated_poisson = _build_zero_inflated(poisson)
zero_inflated_negbinomial = _build_zero_inflated(negbinomial)
zero_inflated_binomial = _build_zero_inflated(binomial)
zero_inflated_beta_binomial = _build_zero_inflated(beta_binomial)
zero_inflated_beta = _inflate_family("zero_inflated_beta", Beta, "zi", UNIT_FROM_ZERO)
zero_one_inflated_beta = _inflate_family("zero_one_inflated_beta", Beta, "zoi", CLOSED_UNIT, _ZERO_OR_ONE)

hurdle_poisson = _build_hurdle(poisson, lambda log_mu: log_mu)
hurdle_negbinomial = _build_hurdle(negbinomial, _compute_negbinomial_log_hazard)
hurdle_gamma = _inflate_family("hurdle_gamma", Gamma, "hu", NON_NEGATIVE)
hurdle_lognormal = _inflate_family("hurdle_lognormal", lognormal, "hu", NON_NEGATIVE)
