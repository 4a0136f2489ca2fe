"""Elementwise functions that densities call for every row, with inexpensive values and gradients.

JAX's `gammaln`, `betaln` and `log_ndtr` also support arguments that never occur here, at many times the cost.
"""

from collections.abc import Callable
from functools import wraps
from math import log, pi, sqrt

import jax
import jax.numpy as jnp
from jax.scipy.special import erfcx

from brmx.arrays import Array, PyTree, Scalar

type LogTails = tuple[Array, Array]  # log P(Y <= y) and log P(Y > y)

MAX_LOG_HAZARD = 700.0  # an overflow would give a NaN gradient even in rows that discard the result
STIRLING_SHIFT = 8  # for arguments of at least this size, the series below is accurate to 1e-14
STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)  # DLMF 5.11.1


def prevent_recomputation(array: Array) -> Array:
    """Return `array`, and prevent XLA from recomputing it inside each expression that uses it."""
    return jax.lax.optimization_barrier(array)


def with_custom_derivatives(function: Callable[..., tuple[PyTree, ...]]) -> Callable[..., PyTree]:
    """Decorate an elementwise function that returns its value and then its derivative in each argument.

    The decorated function returns only the value. Automatic differentiation would instead retrace every
    operation for each use of the derivative.
    """

    @jax.custom_jvp
    def compute_value(*arguments: Array) -> PyTree:
        return function(*arguments)[0]

    @compute_value.defjvp
    def compute_jvp(arguments: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[PyTree, PyTree]:
        def apply_chain_rule(*partials: Array) -> Scalar:
            return sum(map(jnp.multiply, partials, tangents, strict=True))

        value, *derivatives = function(*arguments)
        value, derivatives = jax.tree.map(prevent_recomputation, (value, derivatives))
        return value, jax.tree.map(apply_chain_rule, *derivatives)

    @wraps(function)
    def call_with_floats(*arguments: Scalar) -> PyTree:
        return compute_value(*(jnp.asarray(argument) * 1.0 for argument in arguments))

    return call_with_floats


def log1mexp(x: Array) -> Array:
    """Return log(1 - exp(x)) for x <= 0, accurately both near 0 and for very negative x."""
    is_near_zero = x > -0.693
    return jnp.where(
        is_near_zero,
        jnp.log(-jnp.expm1(jnp.where(is_near_zero, x, -1.0))),
        jnp.log1p(-jnp.exp(jnp.where(is_near_zero, -1.0, x))),
    )


def log_power(log_base: Array, exponent: Array) -> Array:
    """Return log(base ** exponent), which is 0 for an exponent of 0 even if the base is 0."""
    return jnp.where(exponent == 0, 0.0, exponent * log_base)


@with_custom_derivatives
def log_gamma(x: Array) -> tuple[Array, Array]:
    """Return the logarithm of the gamma function for x > 0."""
    shifted = x + STIRLING_SHIFT
    remainder, remainder_derivative = _compute_stirling_remainder(x)
    log_shifted = jnp.log(shifted)
    value = (shifted - 0.5) * log_shifted - shifted + log(2 * pi) / 2 + remainder
    return value, log_shifted + remainder_derivative


@with_custom_derivatives
def log_rising_factorial(a: Array, n: Array) -> tuple[Array, Array, Array]:
    """Return log_gamma(a + n) - log_gamma(a), without cancellation at a large `a`."""
    shifted = a + STIRLING_SHIFT
    low, low_derivative = _compute_stirling_remainder(a)
    high, high_derivative = _compute_stirling_remainder(a + n)
    log_ratio, log_sum = jnp.log1p(n / shifted), jnp.log(shifted + n)
    value = (shifted - 0.5) * log_ratio + n * (log_sum - 1) + high - low
    return value, log_ratio + high_derivative - low_derivative, log_sum + high_derivative


def log_choose(n: Array, k: Array) -> Array:
    """Return the logarithm of the binomial coefficient."""
    return log_rising_factorial(n - k + 1, k) - log_gamma(k + 1)


def _compute_stirling_remainder(x: Array) -> tuple[Array, Array]:
    """Return the remainders of log_gamma(x) and digamma(x), where s is `STIRLING_SHIFT`.

    The first is Stirling's series at x + s minus log(x (x + 1) ... (x + s - 1)). The second is
    digamma(x) - log(x + s).
    """
    inverse = 1 / (x + STIRLING_SHIFT)
    series: Scalar = 0.0
    derivative: Scalar = 0.0
    for k, coefficient in reversed(list(enumerate(STIRLING_SERIES))):
        series = series * inverse**2 + coefficient
        derivative = derivative * inverse**2 - (2 * k + 1) * coefficient
    is_moderate = x < 1e30  # for a larger x the product would overflow
    x = jnp.where(is_moderate, x, 1e30)
    pair = x * (x + 7)
    outer, inner = pair * (pair + 12), (pair + 6) * (pair + 10)
    product_derivative = jnp.where(is_moderate, 4 * x + 14, 0.0) * ((pair + 6) * inner + (pair + 8) * outer)
    return (
        series * inverse - jnp.log(outer * inner),
        (derivative * inverse - 0.5) * inverse - product_derivative / (outer * inner),
    )


def compute_hazard_tails(log_hazard: Array) -> LogTails:
    """Return the log tails of a variable whose cumulative hazard is exp(log_hazard)."""
    is_tiny = log_hazard < -40
    below = jnp.where(is_tiny, log_hazard, log1mexp(-jnp.exp(jnp.clip(log_hazard, -41, 7))))
    return below, -jnp.exp(jnp.minimum(log_hazard, MAX_LOG_HAZARD))


@with_custom_derivatives
def compute_logistic_tails(z: Array) -> tuple[LogTails, LogTails]:
    """Return the log tails of the standard logistic distribution at `z`."""
    is_positive = z > 0  # with abs() and maximum(), the second derivative at 0 would be wrong
    odds = jnp.exp(jnp.where(is_positive, -z, z))
    log_normalizer, larger_tail = jnp.log1p(odds), 1 / (1 + odds)
    return (
        (jnp.where(is_positive, 0.0, z) - log_normalizer, jnp.where(is_positive, -z, 0.0) - log_normalizer),
        (jnp.where(is_positive, odds, 1.0) * larger_tail, jnp.where(is_positive, -1.0, -odds) * larger_tail),
    )


@with_custom_derivatives
def compute_normal_tails(z: Array) -> tuple[LogTails, LogTails]:
    """Return the log tails of the standard normal distribution at `z`."""
    is_positive = z > 0
    scaled = prevent_recomputation(erfcx(jnp.where(is_positive, z, -z) / sqrt(2)) / 2)
    kernel = jnp.exp(-(z**2) / 2)
    smaller, larger = jnp.log(scaled) - z**2 / 2, jnp.log1p(-scaled * kernel)
    smaller_slope, larger_slope = 1 / (sqrt(2 * pi) * scaled), kernel / (sqrt(2 * pi) * (1 - scaled * kernel))
    return (
        (jnp.where(is_positive, larger, smaller), jnp.where(is_positive, smaller, larger)),
        (
            jnp.where(is_positive, larger_slope, smaller_slope),
            -jnp.where(is_positive, smaller_slope, larger_slope),
        ),
    )
