"""Fixed Gauss-Legendre and adaptive Clenshaw-Curtis quadrature, applied elementwise.

An integrand receives points of shape (nodes, ...), where the other axes are those of the bounds.
"""

from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, Scalar

GAUSS_NODE_COUNT = 48
PANEL_NODE_COUNT = 17
MAX_PANELS = 2000


def add_trailing_axes(vector: np.ndarray, axis_count: int) -> np.ndarray:
    """Reshape (nodes,) to (nodes, 1, ..., 1), which broadcasts against arrays with `axis_count` axes."""
    return vector.reshape(-1, *[1] * axis_count)


@cache
def get_gauss_legendre_rule(node_count: int = GAUSS_NODE_COUNT) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights on (0, 1), both of shape (node_count,)."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return (nodes + 1) / 2, weights / 2


@cache
def get_clenshaw_curtis_rule(node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights on [0, 1]. Every second node belongs to the rule of half the order."""
    nodes = -np.cos(np.linspace(0, np.pi, node_count))
    polynomials = np.polynomial.legendre.legvander(nodes, node_count - 1)
    return (nodes + 1) / 2, np.linalg.solve(polynomials.T, np.eye(node_count)[0])


def compute_log_integral(log_integrand: Callable[[Array], Array], start: Array, stop: Array) -> Array:
    """Return the log-integral between `start` and `stop`, in either order, or -inf if they are equal.

    The integrand must have its maximum at or near `start`, where the nodes are concentrated.
    """
    log_peak, width = log_integrand(start), stop - start
    axis_count = max(jnp.ndim(log_peak), jnp.ndim(width))
    nodes, weights = (add_trailing_axes(vector, axis_count) for vector in get_gauss_legendre_rule())
    average = (3 * nodes**2 * weights * jnp.exp(log_integrand(start + width * nodes**3) - log_peak)).sum(0)
    return jnp.where(
        width == 0, -jnp.inf, log_peak + jnp.log(average * jnp.abs(jnp.where(width == 0, 1.0, width)))
    )


def integrate_decreasing(
    integrand: Callable[[Array], Array],
    length: Array,
    *,
    scale: Array,
    rounding_error: Array,
    is_active: Array,
    tolerance: float,
    min_area: Scalar,
) -> Array:
    """Integrate a decreasing function from 0 to `length`, with an adaptive step for each element.

    Args:
        integrand: The function of the distance from 0.
        length: The upper bound, which may be infinite. The other arrays broadcast to its shape.
        scale: The variable of integration is arcsinh(distance / scale), in which heavy tails decay
            exponentially.
        rounding_error: The absolute error that rounding makes unavoidable.
        is_active: The elements to integrate. The result is 0 for the others.
        tolerance: The error allowed in one panel, relative to the integral so far plus `min_area`.
        min_area: See `tolerance`.

    Returns:
        The integral, or NaN where it does not converge in `MAX_PANELS` panels.
    """
    nodes, weights = get_clenshaw_curtis_rule(PANEL_NODE_COUNT)
    error_weights = weights.copy()
    error_weights[::2] -= get_clenshaw_curtis_rule(PANEL_NODE_COUNT // 2 + 1)[1]
    nodes = add_trailing_axes(nodes, length.ndim)
    end = jnp.arcsinh(length / scale)

    def should_continue(state: tuple[Array, ...]) -> Array:
        panel_count, is_active, *_ = state
        return (panel_count < MAX_PANELS) & is_active.any()

    def add_panel(state: tuple[Array, ...]) -> tuple[Array, ...]:
        panel_count, is_active, start, step, total = state
        width = jnp.minimum(step, end - start)
        points = start + width * nodes
        heights = integrand(jnp.minimum(scale * jnp.sinh(points), length)) * (scale * jnp.cosh(points))
        area, error = (width * jnp.tensordot(rule, heights, 1) for rule in (weights, error_weights))
        max_error = tolerance * (total + abs(area) + min_area) + rounding_error
        is_accepted = is_active & (abs(error) <= max_error) & jnp.isfinite(area)
        is_finished = is_accepted & ((step >= end - start) | (heights[-1] < 1e-4 * max_error))
        growth = jnp.clip(0.8 * (max_error / abs(error)) ** 0.125, 0.25, 3.0)
        return (
            panel_count + 1,
            is_active & ~is_finished,
            jnp.where(is_accepted, start + width, start),
            width * jnp.where(is_accepted, growth, jnp.fmin(growth, 0.5)),
            jnp.where(is_accepted, total + area, total),
        )

    zeros = jnp.zeros_like(end)
    initial_state: tuple[Array, ...] = (jnp.array(0), is_active & (end > 0), zeros, zeros + 1, zeros)
    _, is_unfinished, _, _, total = jax.lax.while_loop(should_continue, add_panel, initial_state)
    return jnp.where(is_unfinished, jnp.nan, total)
