"""A bijection from the real line to an interval whose bounds differ by row and may be infinite."""

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array


def constrain_to_bounds(x: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Map `x` into the bounds. Return the result and the log of its absolute derivative."""
    xp = jnp if any(isinstance(array, jax.Array) for array in (x, lower)) else np
    has_lower, has_upper = xp.isfinite(lower), xp.isfinite(upper)
    is_bounded, has_both = has_lower | has_upper, has_lower & has_upper
    length = xp.where(has_both, upper, 1.0) - xp.where(has_both, lower, 0.0)
    log_normalizer = xp.where(has_both, xp.logaddexp(0.0, x), 0.0)
    distance = length * xp.exp(xp.where(is_bounded, x, 0.0) - log_normalizer)
    y = xp.where(has_lower, lower + distance, xp.where(has_upper, upper - distance, x))
    return xp.minimum(y, upper), xp.where(is_bounded, xp.log(length) + x - 2 * log_normalizer, 0.0)


def unconstrain_from_bounds(
    y: np.ndarray, lower: np.ndarray, upper: np.ndarray, min_fraction: float = 0.0
) -> np.ndarray:
    """Invert `constrain_to_bounds`, with `y` kept at least `min_fraction` of the interval from its ends."""
    has_lower, has_upper, limits = np.isfinite(lower), np.isfinite(upper), np.finfo(float)
    min_distance = np.maximum(min_fraction * np.where(has_lower & has_upper, upper - lower, 0), limits.tiny)
    y = np.clip(y, -limits.max / 2, limits.max / 2)
    above, below = (np.log(np.maximum(distance, min_distance)) for distance in (y - lower, upper - y))
    return np.where(has_lower, above - np.where(has_upper, below, 0), np.where(has_upper, below, y))
