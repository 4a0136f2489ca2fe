"""Log tail probabilities from a CDF, refined with the density where the CDF's rounding error dominates."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from brmx.arrays import Array
from brmx.families.arguments import FamilyArguments
from brmx.families.compaction import is_any_in_batch
from brmx.families.elementary import LogTails
from brmx.families.family import FamilyFunction
from brmx.families.quadrature import add_trailing_axes
from brmx.families.special import complete_tails
from brmx.families.supports import Support

# A caller that needs accuracy only relative to some larger probability passes that under this key.
REFERENCE_PROBABILITY_KEY = "reference_probability"
MIN_CDF_TAIL = 1e-7  # a smaller tail from the CDF has lost more than 7 digits
CDF_ERROR = 1e-15
GRID_STEP = 1 / 8
GRID = np.arange(-28, 37) * GRID_STEP  # the nodes of the double-exponential quadrature rule
TERM_COUNT = 128
NEGLIGIBLE_LOG_RATIO = 100.0  # terms this far below the largest log term are omitted


def compute_tails_from_cdf(
    cdf: Array, log_density: FamilyFunction, support: Support, given: FamilyArguments
) -> LogTails:
    """Return log P(Y <= y) and log P(Y > y). The results have the shape of `cdf`, which is P(Y <= y).

    The density is integrated only if some tail is small.
    """
    is_upper = cdf > 0.5
    tail = jnp.where(is_upper, 1 - cdf, cdf)
    is_small = jnp.maximum(tail, given.get(REFERENCE_PROBABILITY_KEY, 0.0)) < MIN_CDF_TAIL
    # A probability that rounds to 0 must not give a NaN gradient, because its row may not even use it.
    log_tail = jnp.where(tail > 0, jnp.log(jnp.where(tail > 0, tail, 1.0)), -jnp.inf)

    def evaluate_density(y: Array) -> Array:
        return given.call(log_density, y=y)

    def refine_tail() -> Array:
        y = jnp.broadcast_to(given["y"], tail.shape).astype(float)
        end = jnp.where(is_upper, given.get("trials", support.upper), support.lower)
        integrate = _sum_tail if support.discrete else _integrate_tail
        fine, coarse = integrate(evaluate_density, y, end, jnp.where(is_upper, 1.0, -1.0))
        is_converged = abs(fine - coarse) * jnp.exp(fine) <= CDF_ERROR
        is_consistent = abs(jnp.exp(fine) - tail) < 100 * CDF_ERROR
        return jnp.where(is_small & is_converged & is_consistent, fine, log_tail)

    return complete_tails(jax.lax.cond(is_any_in_batch(is_small), refine_tail, lambda: log_tail), is_upper)


def _evaluate_nodes(log_density: FamilyFunction, y: Array, nodes: Array, log_weights: Array) -> Array:
    """Return the log terms at `nodes`, of shape (nodes, *y.shape).

    Negligible terms are not differentiated, since their derivatives can overflow.
    """
    terms = jax.lax.stop_gradient(jax.vmap(log_density)(nodes) + log_weights)
    terms = jnp.where(jnp.isfinite(terms), terms, -jnp.inf)
    is_used = terms > terms.max(0) - NEGLIGIBLE_LOG_RATIO
    terms = jax.vmap(log_density)(jnp.where(is_used, nodes, y)) + log_weights
    return jnp.where(is_used, terms, jnp.finfo(terms.dtype).min)


def _integrate_tail(
    log_density: FamilyFunction, y: Array, end: Array, direction: Array
) -> tuple[Array, Array]:
    """Return the log-integral from `y` to `end` by the double-exponential rule, at one and two grid steps."""
    slope = jax.lax.stop_gradient(jax.jvp(log_density, (y,), (jnp.ones_like(y),))[1])
    grid, is_finite = add_trailing_axes(GRID, y.ndim), jnp.isfinite(end)
    length = jnp.where(is_finite, abs(jnp.where(is_finite, end, y + 1) - y), 1.0)
    scale = jnp.fmin(1 / abs(slope), jax.lax.stop_gradient(jnp.where(is_finite, length, abs(y) + 1e6)))
    distance = scale * np.exp(np.pi / 2 * np.sinh(grid))
    shrinkage = 1 / (1 + jnp.where(is_finite, distance / length, 0.0))
    anchor = jnp.where(is_finite, end, y)  # measuring from a finite end keeps the nodes near it distinct
    nodes = anchor + direction * jnp.where(is_finite, -length * shrinkage, distance)
    log_weights = jnp.log(distance * (GRID_STEP * np.pi / 2 * np.cosh(grid))) + 2 * jnp.log(shrinkage)
    terms = _evaluate_nodes(log_density, y, nodes, log_weights)
    return logsumexp(terms, 0), logsumexp(terms[::2], 0) + np.log(2)


def _sum_tail(log_density: FamilyFunction, y: Array, end: Array, direction: Array) -> tuple[Array, Array]:
    """Return the log-sum from `y` to `end` from all terms and from half, each with a geometric remainder."""
    first = y + (direction > 0)  # the upper tail excludes y
    counts = first + direction * add_trailing_axes(np.arange(TERM_COUNT), y.ndim)
    is_inside = direction * counts <= direction * end
    terms = _evaluate_nodes(
        log_density, y, jnp.where(is_inside, counts, y), jnp.where(is_inside, 0, -jnp.inf)
    )

    def add_remainder(terms: Array) -> Array:
        log_ratio = jnp.where(terms[-1] < terms[-2], terms[-1] - terms[-2], -1.0)
        return logsumexp(terms.at[-1].add(-jnp.log(-jnp.expm1(log_ratio))), 0)

    return add_remainder(terms), add_remainder(terms[: TERM_COUNT // 2])
