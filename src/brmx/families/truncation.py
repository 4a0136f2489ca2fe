"""Apply `trunc()` to any family. The truncation range includes both of its bounds."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.families import tails
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family, FamilyFunction
from brmx.families.far_tails import REFERENCE_PROBABILITY_KEY
from brmx.families.interval_mean import compute_interval_mean

MAX_REJECTION_ROUNDS = 200
MIN_ACCEPTANCE_RATE = 0.002  # below this, inverting the CDF is cheaper than another round
INVERSION_BATCH_SIZE = 1024


def add_truncation(family: Family) -> Family:
    """Return `family` truncated to lb <= y <= ub. The row data may omit `lb` or `ub`."""
    support = family.support

    def get_bounds(given: FamilyArguments) -> tuple[Array | None, Array | None]:
        """Return the range in the half-open form low < y <= high."""
        lb, ub = given.get("lb"), given.get("ub")
        if lb is None:
            return None, ub
        if support.discrete:
            return jnp.ceil(lb) - 1, ub
        return jnp.where(lb <= support.lower, -jnp.inf, lb), ub

    def compute_log_mass(given: FamilyArguments) -> Array:
        return tails.compute_log_interval_probability(family, given, *get_bounds(given))

    def compute_log_density(y: Array, given: FamilyArguments) -> Array:
        is_valid = _is_within_bounds(y, given)
        return jnp.where(is_valid, given.call(family.log_density) - compute_log_mass(given), -jnp.inf)

    def compute_log_cdf(y: Array, given: FamilyArguments) -> Array:
        low, high = get_bounds(given)
        high = y if high is None else jnp.minimum(y, high)
        return tails.compute_log_interval_probability(family, given, low, high) - compute_log_mass(given)

    def compute_log_survival(y: Array, given: FamilyArguments) -> Array:
        low, high = get_bounds(given)
        low = y if low is None else jnp.maximum(y, low)
        return tails.compute_log_interval_probability(family, given, low, high) - compute_log_mass(given)

    def compute_mean(given: FamilyArguments) -> Array:
        low, high = get_bounds(given)
        mean = compute_interval_mean(
            family, given, -jnp.inf if low is None else low, jnp.inf if high is None else high
        )
        return jnp.clip(mean, given.get("lb"), given.get("ub"))

    def compute_quantile(given: FamilyArguments, p: Array) -> Array:
        reference = {REFERENCE_PROBABILITY_KEY: jnp.exp(compute_log_mass(given))}
        return tails.compute_quantile(truncated, given.with_values(**reference), p)

    def sample_response(key: Array, given: FamilyArguments) -> Array:
        return compute_quantile(given, 1 - jax.random.uniform(key, _get_draw_shape(family, given), float))

    @cache
    def get_compiled_quantile() -> FamilyFunction:
        return jax.jit(lambda values, p: compute_quantile(FamilyArguments(values), p))

    def draw_response(rng: np.random.Generator, given: FamilyArguments) -> Array:
        assert family.random
        shape = _get_draw_shape(family, given)
        return _draw_truncated(family.random, get_compiled_quantile(), rng, given, shape)

    truncated = replace(
        family,
        log_density=compute_log_density,
        log_cdf=compute_log_cdf,
        log_survival=compute_log_survival,
        mean=compute_mean,
        sample=sample_response,
        random=draw_response if family.random else None,
        log_tails=None,
        log_excess=None,
        log_partial_means=None,
        interval_mean=None,
        conjugate=None,
        separation_direction=None,
    )
    return truncated


def _is_within_bounds(y: Array, given: FamilyArguments) -> Array:
    return (y >= given.get("lb", -np.inf)) & (y <= given.get("ub", np.inf))


def _get_draw_shape(family: Family, given: FamilyArguments) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(given[dpar.name]) for dpar in family.dpars))


def _draw_truncated(
    draw_proposal: FamilyFunction,
    compute_quantile: FamilyFunction,
    rng: np.random.Generator,
    given: FamilyArguments,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Draw by rejection while enough proposals are accepted, and then by inverting the CDF."""
    # Arguments with further axes are the inputs of terms, which a scalar family does not read.
    values = {
        name: np.broadcast_to(value, shape).ravel()
        for name, value in given.items()
        if name != "rng" and np.ndim(value) <= len(shape)
    }
    draws = np.empty(shape).ravel()
    pending = np.arange(len(draws))
    for _ in range(MAX_REJECTION_ROUNDS):
        arguments = FamilyArguments(values)
        proposals = arguments.call(draw_proposal, rng=rng)
        draws[pending] = proposals
        is_rejected = ~(_is_within_bounds(proposals, arguments) | np.isnan(proposals))
        pending = pending[is_rejected]
        values = {name: value[is_rejected] for name, value in values.items()}
        max_pending_count = max(INVERSION_BATCH_SIZE, (1 - MIN_ACCEPTANCE_RATE) * len(is_rejected))
        if len(pending) == 0 or len(pending) > max_pending_count:
            break
    for start in range(0, len(pending), INVERSION_BATCH_SIZE):
        stop = min(start + INVERSION_BATCH_SIZE, len(pending))
        indices = np.resize(np.arange(start, stop), INVERSION_BATCH_SIZE)  # one shape needs one compilation
        batch = {name: value[indices] for name, value in values.items()}
        draws[pending[indices]] = compute_quantile(batch, 1 - rng.random(INVERSION_BATCH_SIZE))
    return draws.reshape(shape)
