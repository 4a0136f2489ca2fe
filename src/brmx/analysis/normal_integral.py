"""Integrate over a standard normal vector, refining the rule until two successive results agree."""

from collections.abc import Callable, Iterator
from functools import cache

import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.special import ndtri

from brmx.arrays import Array

# By dimension count: the grid's radius, the ratio of successive steps, and the number of rules.
GRID_SETTINGS = {1: (7.5, 0.6, 15), 2: (6.5, 0.7, 9), 3: (5.5, 0.7, 6)}
SOBOL_EXPONENTS = range(10, 18)  # for dimension counts that GRID_SETTINGS omits


def get_tolerance(dimension_count: int) -> float:
    """Return the accepted difference between two rules, relative to the integral of the absolute value."""
    return {1: 1e-6, 2: 1e-4}.get(dimension_count, 1e-3)


def integrate_normal(
    integrand: Callable[[Array], Array], row_count: int, dimension_count: int
) -> tuple[Array, Array]:
    """Return each row's expectation of `integrand`, and an estimate of its relative error.

    `integrand` maps points of shape (rows, dimensions) to values of shape (rows, ...).
    """
    points, weights, offsets = map(jnp.asarray, _concatenate_rules(dimension_count))
    mode = _find_mode(integrand, row_count, dimension_count)
    zeros = jnp.zeros_like(integrand(mode))

    def add_node(index: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        weight = weights[index] * jnp.exp(-(mode * (points[index] + mode / 2)).sum(1))
        term = (weight * integrand(mode + points[index]).T).T
        return totals[0] + term, totals[1] + _sum_magnitudes(term)

    def apply_next_rule(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        level, previous, _ = state
        total, scale = lax.fori_loop(
            offsets[level], offsets[level + 1], add_node, (zeros, jnp.zeros(row_count))
        )
        # The error is NaN if the result is 0 or has overflowed, which no finer rule would change.
        error = jnp.nan_to_num(_sum_magnitudes(total - previous) / scale)
        return level + 1, total, jnp.where(level == 0, jnp.inf, error)

    def needs_refinement(state: tuple[Array, Array, Array]) -> Array:
        level, _, error = state
        return (level < len(offsets) - 1) & (error > get_tolerance(dimension_count)).any()

    initial = jnp.array(0), zeros, jnp.full(row_count, jnp.inf)
    return lax.while_loop(needs_refinement, apply_next_rule, initial)[1:]


def _sum_magnitudes(values: Array) -> Array:
    """Sum the absolute `values`, of shape (rows, ...), within each row."""
    return jnp.abs(values).reshape(len(values), -1).sum(1)


def _find_mode(integrand: Callable[[Array], Array], row_count: int, dimension_count: int) -> Array:
    """Return the weighted integrand's mode, of shape (rows, dimensions), by hill climbing on the integers.

    The rules are centred there, because a log link shifts the mode by one standard deviation.
    """
    steps = np.concatenate([np.eye(dimension_count), -np.eye(dimension_count)])

    def compute_objective(points: Array) -> Array:
        return jnp.log(_sum_magnitudes(integrand(points))) - (points**2).sum(1) / 2

    def try_step(state: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], Array]:
        points, objective = state
        new_objective = compute_objective(points + step)
        is_higher = new_objective > objective
        points = jnp.where(is_higher[:, None], points + step, points)
        return (points, jnp.where(is_higher, new_objective, objective)), is_higher.any()

    origin = jnp.zeros((row_count, dimension_count))
    initial = (origin, compute_objective(origin)), jnp.ones(len(steps), bool)
    (mode, _), _ = lax.while_loop(
        lambda state: state[1].any(), lambda state: lax.scan(try_step, state[0], steps), initial
    )
    return mode


@cache
def _concatenate_rules(dimension_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the points and weights of all rules, and the index at which each rule starts."""
    points, weights = zip(*_generate_rules(dimension_count), strict=True)
    return np.concatenate(points), np.concatenate(weights), np.cumsum([0, *map(len, weights)])


def _generate_rules(dimension_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield successively finer rules, as points of shape (nodes, dimensions) and weights of shape (nodes,).

    The trapezoid rule resolves a steep inverse link with far fewer points than Gauss-Hermite does.
    """
    if dimension_count not in GRID_SETTINGS:
        from scipy.stats.qmc import Sobol

        for exponent in SOBOL_EXPONENTS:
            points = ndtri(Sobol(dimension_count, bits=52, rng=exponent).random_base2(exponent))
            yield points, np.full(len(points), 1 / len(points))
        return
    radius, ratio, rule_count = GRID_SETTINGS[dimension_count]
    for step in ratio ** np.arange(rule_count):
        axis = step * np.arange(-(radius // step), radius // step + 1)
        points = np.stack(np.meshgrid(*[axis] * dimension_count), axis=-1).reshape(-1, dimension_count)
        points = points[(points**2).sum(1) <= radius**2]
        densities = np.exp(-(points**2).sum(1) / 2)
        yield points, densities / densities.sum()
