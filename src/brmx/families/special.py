"""Log tail probabilities that are accurate in the far tails and differentiable in every argument.

JAX's incomplete beta and gamma functions underflow, and the former has no gradient in its shapes.
All functions are elementwise, and their arguments broadcast.
"""

import jax.numpy as jnp
from jax.lax import stop_gradient

from brmx.arrays import Array, Scalar
from brmx.families.elementary import (
    MAX_LOG_HAZARD,
    LogTails,
    log1mexp,
    log_gamma,
    log_rising_factorial,
    with_custom_derivatives,
)
from brmx.families.recurrence import State, iterate_to_convergence

# Below this shape, one tail is so near 1 that its complement would be rounding error. Its logarithm and the
# other tail are then proportional to the shape, to a relative error of about this size, and are scaled down.
MIN_SHAPE = 1e-7
INITIAL_FRACTION_STATE = (1.0, 0.0, 1.0)


def log_diff_exp(larger: Scalar, smaller: Array) -> Array:
    """Return log(exp(larger) - exp(smaller)), or -inf with a zero gradient unless that is positive."""
    is_positive = smaller < larger
    return jnp.where(is_positive, larger + log1mexp(jnp.where(is_positive, smaller - larger, -1.0)), -jnp.inf)


def log_add_exp(first: Array, second: Array) -> Array:
    """Return log(exp(first) + exp(second)), with a finite gradient where both arguments are -inf."""
    is_first = first > second
    larger, smaller = jnp.where(is_first, first, second), jnp.where(is_first, second, first)
    return larger + jnp.log1p(jnp.exp(jnp.where(smaller == -jnp.inf, -jnp.inf, smaller - larger)))


def compute_log_mass(at_low: LogTails, at_high: LogTails) -> Array:
    """Return the log-probability between two points, from the tail in which less cancellation occurs."""
    is_left = at_low[0] < at_high[1]
    return _subtract_log_probabilities(
        jnp.where(is_left, at_high[0], at_low[1]), jnp.where(is_left, at_low[0], at_high[1])
    )


@with_custom_derivatives
def _subtract_log_probabilities(larger: Array, smaller: Array) -> tuple[Array, Array, Array]:
    """Compute `log_diff_exp` at half the cost. A result within rounding error of 0 may be returned as 0."""
    fraction = jnp.where(smaller < larger, -jnp.expm1(smaller - larger), 0.0)
    inverse = jnp.where(fraction > 0, 1 / fraction, 0.0)
    return larger + jnp.log(fraction), inverse, (fraction - 1) * inverse


def complete_tails(log_tail: Array, is_upper: Array) -> LogTails:
    """Return both log tails from `log_tail`, which is the upper tail where `is_upper` and else the lower."""
    complement = log_diff_exp(0.0, log_tail)
    return jnp.where(is_upper, complement, log_tail), jnp.where(is_upper, log_tail, complement)


def compute_beta_tails(a: Scalar, b: Scalar, log_x: Array, log1m_x: Array) -> LogTails:
    """Return the log tails of Beta(a, b) at x, by the continued fraction DLMF 8.17.22."""
    is_upper = jnp.exp(log_x) > (a + 1) / (a + b + 2)
    clipped_a = jnp.maximum(a, MIN_SHAPE * jnp.minimum(stop_gradient(b), 1.0))
    clipped_b = jnp.maximum(b, MIN_SHAPE * jnp.minimum(stop_gradient(a), 1.0))
    ratio_a, ratio_b = a / clipped_a, b / clipped_b
    a, b = clipped_a, clipped_b
    smaller, larger = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    log_kernel = a * log_x + b * log1m_x + log_rising_factorial(larger, smaller) - log_gamma(smaller)

    # The upper tail is the lower tail of Beta(b, a) at 1 - x.
    a, b = jnp.where(is_upper, b, a), jnp.where(is_upper, a, b)
    x = jnp.exp(jnp.where(is_upper, log1m_x, log_x))
    fraction = iterate_to_convergence(_advance_beta_fraction, INITIAL_FRACTION_STATE, a, b, x)
    log_tail = log_kernel + jnp.log(fraction / a)
    ratio_a, ratio_b = jnp.where(is_upper, ratio_b, ratio_a), jnp.where(is_upper, ratio_a, ratio_b)
    return complete_tails(log_tail * ratio_a + jnp.log(ratio_b), is_upper)


def compute_gamma_tails(a: Scalar, log_x: Array) -> LogTails:
    """Return the log tails of Gamma(a, 1) at x, by the continued fractions DLMF 8.9.1 and 8.9.2."""
    x = jnp.exp(jnp.minimum(log_x, MAX_LOG_HAZARD))
    ratio, a = jnp.minimum(a / MIN_SHAPE, 1.0), jnp.maximum(a, MIN_SHAPE)
    is_upper = x > a + 1
    fraction = iterate_to_convergence(_advance_gamma_fraction, INITIAL_FRACTION_STATE, a, x)
    log_tail = a * log_x - x - log_gamma(a) + jnp.log(fraction / jnp.where(is_upper, x, a))
    return complete_tails(jnp.where(is_upper, log_tail + jnp.log(ratio), log_tail * ratio), is_upper)


def _advance_fraction(state: State, odd: Array, even: Array) -> State:
    """Add two terms to 1 / (1 + odd / (1 + even / (1 + ...))), and rescale to a denominator of 1."""
    value, numerator, denominator = state
    numerator, denominator = value + odd * numerator, 1 + odd * denominator
    scale = 1 / (denominator + even)
    return (numerator + even * value) * scale, numerator * scale, denominator * scale


def _advance_beta_fraction(m: Array, state: State, a: Array, b: Array, x: Array) -> State:
    factor = x / (a + 2 * m + 1)
    odd = -(a + m) * (a + b + m) * factor / (a + 2 * m)
    return _advance_fraction(state, odd, (m + 1) * (b - m - 1) * factor / (a + 2 * m + 2))


def _advance_gamma_fraction(m: Array, state: State, a: Array, x: Array) -> State:
    is_upper = x > a + 1
    factor = jnp.where(is_upper, 1 / x, x / (a + 2 * m + 1))
    odd = jnp.where(is_upper, m + 1 - a, -(a + m) / (a + 2 * m))
    return _advance_fraction(state, odd * factor, (m + 1) * factor / jnp.where(is_upper, 1.0, a + 2 * m + 2))
