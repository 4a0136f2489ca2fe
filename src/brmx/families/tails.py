"""A family's density and tail probabilities at any value, including values outside its support.

The family's functions are only evaluated inside the support. All array arguments are scalars or have shape
(rows,), optionally with leading axes.
"""

import jax
import jax.numpy as jnp

from brmx.arrays import Array, PyTree
from brmx.families.arguments import FamilyArguments
from brmx.families.bisection import find_root
from brmx.families.elementary import LogTails
from brmx.families.family import Family, FamilyFunction
from brmx.families.special import compute_log_mass

LOG_NARROW_FRACTION = -11.5  # an interval with under 1e-5 of its tail's probability loses 5 digits
TAIL_ERROR = 1e-12  # the relative error of a tail's log-probability


def compute_log_density(family: Family, given: FamilyArguments, y: Array) -> Array:
    """Return the log-density of `y`, which is -inf outside the support."""
    is_inside = given.call(family.support.contains, y=y)
    log_density = given.call(family.log_density, y=jnp.where(is_inside, y, family.support.interior_point))
    return jnp.where(is_inside, log_density, -jnp.inf)


def compute_log_cdf(family: Family, given: FamilyArguments, y: Array) -> Array:
    """Return log P(Y <= y)."""
    return _evaluate_extended(family.log_cdf, family, given, y, below=-jnp.inf, above=0.0)


def compute_log_survival(family: Family, given: FamilyArguments, y: Array) -> Array:
    """Return log P(Y > y)."""
    return _evaluate_extended(family.log_survival, family, given, y, below=0.0, above=-jnp.inf)


def compute_log_tails(family: Family, given: FamilyArguments, y: Array) -> LogTails:
    """Return log P(Y <= y) and log P(Y > y)."""
    if family.log_tails is None:
        return compute_log_cdf(family, given, y), compute_log_survival(family, given, y)
    return _evaluate_extended(
        family.log_tails, family, given, y, below=(-jnp.inf, 0.0), above=(0.0, -jnp.inf)
    )


def compute_log_excess(family: Family, given: FamilyArguments, y: Array) -> Array:
    """Return log E[(Y - mean) 1(Y > y)]."""
    return _evaluate_extended(family.log_excess, family, given, y, below=-jnp.inf, above=-jnp.inf)


def compute_log_partial_means(family: Family, given: FamilyArguments, y: Array) -> LogTails:
    """Return log E[Y 1(Y <= y)] and log E[Y 1(Y > y)], for a family on the positive numbers."""
    assert family.log_partial_means
    is_inside = (y > 0) & (y < jnp.inf)
    safe_y = jnp.where(is_inside, y, family.support.interior_point)
    below, above = given.call(family.log_partial_means, y=safe_y)
    total = jnp.logaddexp(below, above)
    return (
        jnp.where(is_inside, below, jnp.where(y > 0, total, -jnp.inf)),
        jnp.where(is_inside, above, jnp.where(y > 0, -jnp.inf, total)),
    )


def compute_log_interval_probability(
    family: Family, given: FamilyArguments, low: Array | None, high: Array | None
) -> Array:
    """Return log P(low < Y <= high). A bound that is None is infinite and is not evaluated."""
    if high is None:
        return jnp.zeros(()) if low is None else compute_log_survival(family, given, low)
    if low is None:
        return compute_log_cdf(family, given, high)
    at_low, at_high = compute_log_tails(family, given, low), compute_log_tails(family, given, high)
    return subtract_tails(family, given, low, high, at_low, at_high)


def subtract_tails(
    family: Family, given: FamilyArguments, low: Array, high: Array, at_low: LogTails, at_high: LogTails
) -> Array:
    """Return log P(low < Y <= high) from the log tails at both bounds."""
    log_difference = compute_log_mass(at_low, at_high)
    if family.support.discrete:
        return log_difference

    # In a narrow interval the tails cancel. The midpoint rule replaces their difference where the two agree
    # to within the difference's rounding error, so it is never much worse, and is usually exact.
    is_bounded = (low < high) & jnp.isfinite(high - low)
    width = jnp.where(is_bounded, high - low, 1.0)
    midpoint = jnp.where(is_bounded, low + width / 2, family.support.interior_point)
    log_midpoint_rule = compute_log_density(family, given, midpoint) + jnp.log(width)
    log_tail = jnp.minimum(at_high[0], at_low[1])
    discrepancy = abs(jnp.exp(log_midpoint_rule - log_tail) - jnp.exp(log_difference - log_tail))
    is_narrow = is_bounded & (log_difference - log_tail < LOG_NARROW_FRACTION)
    is_narrow &= discrepancy < TAIL_ERROR * (1 + abs(log_tail))
    return jnp.where(is_narrow, log_midpoint_rule, log_difference)


def compute_quantile(family: Family, given: FamilyArguments, p: Array) -> Array:
    """Return the smallest value whose CDF is at least `p`. The result has the shape of `p`."""
    infinity = jnp.full(p.shape, jnp.inf, float)
    return find_root(
        lambda y: compute_log_cdf(family, given, y) < jnp.log(p), -infinity, infinity, family.support.discrete
    )


def _evaluate_extended(
    function: FamilyFunction | None,
    family: Family,
    given: FamilyArguments,
    y: Array,
    below: PyTree,
    above: PyTree,
) -> PyTree:
    """Return `function` at `y` inside the support, and the constants `below` and `above` outside it."""
    assert function
    support = family.support
    if support.discrete:
        y = jnp.floor(y)
    is_below = y < support.lower if support.includes_lower else y <= support.lower
    is_above = y >= (given["trials"] if family.has_trials else support.upper)
    inside = given.call(function, y=jnp.where(is_below | is_above, support.interior_point, y))
    return jax.tree.map(
        lambda low, high, value: jnp.where(is_below, low, jnp.where(is_above, high, value)),
        below,
        above,
        inside,
    )
