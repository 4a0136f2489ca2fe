"""The root finder for quantiles: elementwise bisection over the whole range of floats."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from brmx.arrays import Array

MAX_STEPS = 100  # about 15 to bracket any float, 11 for its exponent and 53 for its mantissa


def find_root(
    is_too_low: Callable[[Array], Array],
    low: Array,
    high: Array,
    is_discrete: bool,
    is_precise: Callable[[Array, Array], Array | bool] = lambda low, high: False,
) -> Array:
    """Return the smallest integer or float in (low, high] at which `is_too_low` is false.

    `low`, `high` and the result have the same shape, and the bounds may be infinite. An element stops early
    once `is_precise` is true for its bracket.
    """
    limits = jnp.finfo(jnp.result_type(float))

    def choose_probe(low: Array, high: Array) -> Array:
        near, far = jnp.minimum(abs(low), abs(high)), jnp.maximum(abs(low), abs(high))
        outward = jnp.minimum((near + 1) * jnp.maximum(near / 256, 4), limits.max)
        geometric = jnp.sqrt(jnp.maximum(near, 1.0 if is_discrete else limits.tiny)) * jnp.sqrt(far)
        inward = jnp.where(far > 4 * near, geometric, near + (far - near) / 2)
        probe = jnp.where(high > 0, 1, -1) * jnp.where(jnp.isinf(far), outward, inward)
        probe = jnp.where((low < 0) & (high > 0), 0.0, probe)
        return jnp.floor(probe) if is_discrete else probe

    def is_unresolved(low: Array, probe: Array, high: Array) -> Array:
        return jnp.logical_not(is_precise(low, high)) & (low < probe) & (probe < high)

    def should_continue(state: tuple[Array, ...]) -> Array:
        step_count, low, probe, high = state
        return (step_count < MAX_STEPS) & is_unresolved(low, probe, high).any()

    def halve_bracket(state: tuple[Array, ...]) -> tuple[Array, ...]:
        step_count, low, probe, high = state
        is_active, is_low = is_unresolved(low, probe, high), is_too_low(probe)
        low, high = jnp.where(is_active & is_low, probe, low), jnp.where(is_active & ~is_low, probe, high)
        return step_count + 1, low, choose_probe(low, high), high

    low, high = jnp.asarray(low, float), jnp.asarray(high, float)
    initial_state: tuple[Array, ...] = (jnp.array(0), low, choose_probe(low, high), high)
    *_, root = jax.lax.while_loop(should_continue, halve_bracket, initial_state)
    return root
