"""The mean of a response, given that it lies in an interval.

A closed form is used where its rounding error is small. Other elements are summed or integrated.
Bounds and parameters are scalars or have shape (rows,).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, PyTree
from brmx.families import tails
from brmx.families.arguments import FamilyArguments
from brmx.families.bisection import find_root
from brmx.families.compaction import apply_where
from brmx.families.elementary import LogTails
from brmx.families.family import Family
from brmx.families.far_tails import REFERENCE_PROBABILITY_KEY
from brmx.families.quadrature import integrate_decreasing
from brmx.families.special import compute_log_mass

ROW_DATA = ("trials", "se", "rate")  # the data that a distribution can depend on
ROUNDING_ERROR = 2e-15  # the relative error of one log-probability
TOLERANCE = 1e-7  # relative to the mean's distance from the nearer bound, or to the distribution's scale
NEGLIGIBLE_PROBABILITY = 1e-13  # in each tail that a sum over counts omits
MAX_TERMS = 4096


@dataclass(frozen=True)
class Interval:
    """A family restricted to low < Y <= high, with its log tail probabilities at both bounds."""

    family: Family
    given: FamilyArguments
    low: Array
    high: Array
    at_low: LogTails
    at_high: LogTails
    log_mass: Array

    @property
    def limits(self) -> tuple[Array, Array]:
        """The smallest and the largest possible value."""
        support = self.family.support
        upper = self.given["trials"] if self.family.has_trials else support.upper
        first = self.low + 1 if support.discrete else self.low
        return jnp.maximum(first, support.lower), jnp.minimum(self.high, upper)

    def compute_log_density(self, y: Array) -> Array:
        """Return the log-density of `y` within the interval."""
        return tails.compute_log_density(self.family, self.given, y) - self.log_mass

    def compute_log_tail(self, y: Array, is_upper: Array) -> Array:
        """Return log P(Y > y) within the interval where `is_upper`, and log P(Y <= y) elsewhere."""
        at_y = tails.compute_log_tails(self.family, self.given, y)
        bounds = jax.tree.map(
            partial(jnp.where, is_upper), (y, self.high, at_y, self.at_high), (self.low, y, self.at_low, at_y)
        )
        return tails.subtract_tails(self.family, self.given, *bounds) - self.log_mass


def compute_interval_mean(family: Family, given: FamilyArguments, low: Array, high: Array) -> Array:
    """Return E[Y | low < Y <= high]. Either bound may be infinite."""
    if family.interval_mean:
        return given.call(family.interval_mean, low=low, high=high)
    if family.support.discrete:
        low, high = jnp.floor(low), jnp.floor(high)
    at_low, at_high = (tails.compute_log_tails(family, given, bound) for bound in (low, high))
    bounds = low, high, at_low, at_high
    interval = Interval(family, given, *bounds, tails.subtract_tails(family, given, *bounds))
    minimum, maximum = interval.limits

    mean, error = _evaluate_closed_form(interval)
    scale = jnp.minimum(mean - minimum, maximum - mean)
    if family.support.discrete:
        scale = jnp.maximum(scale, jnp.minimum(mean, 1.0))
    is_accurate = error <= TOLERANCE * scale + 10 * ROUNDING_ERROR * abs(mean)
    is_accurate &= jnp.isfinite(error) | ~jnp.isfinite(maximum - minimum)
    is_active = ~is_accurate & (interval.log_mass > -jnp.inf)
    links = {name: link for name, (link, _) in given.linear.items()}

    def compute_block(arguments: tuple[PyTree, ...]) -> Array:
        values, predictors, *fields = arguments
        linear = {name: (links[name], predictor) for name, predictor in predictors.items()}
        return _compute_numerical_mean(Interval(family, FamilyArguments(values, linear), *fields))

    names = [name for name in (*(dpar.name for dpar in family.dpars), *ROW_DATA) if name in given]
    values = {name: given[name] for name in names}
    predictors = {name: predictor for name, (_, predictor) in given.linear.items()}
    values[REFERENCE_PROBABILITY_KEY] = jnp.exp(interval.log_mass)
    arguments = values, predictors, *bounds, interval.log_mass
    is_active = jnp.broadcast_to(is_active, jnp.broadcast_shapes(*map(jnp.shape, jax.tree.leaves(arguments))))
    return jnp.clip(apply_where(compute_block, arguments, is_active, mean), minimum, maximum)


def average_interval_means(
    components: Iterable[tuple[Array, Family, FamilyArguments]], low: Array, high: Array
) -> Array:
    """Return a mixture's E[Y | low < Y <= high], from each component's log weight, family and arguments."""
    log_masses, means = [], []
    for log_weight, family, given in components:
        log_masses.append(log_weight + tails.compute_log_interval_probability(family, given, low, high))
        means.append(compute_interval_mean(family, given, low, high))
    weights = jax.nn.softmax(jnp.stack(jnp.broadcast_arrays(*log_masses)), axis=0)
    return sum(
        jnp.where(weight == 0, 0.0, weight * mean) for weight, mean in zip(weights, means, strict=True)
    )


def _evaluate_closed_form(interval: Interval) -> tuple[Array, Array]:
    """Return the mean and a bound on its rounding error. Both are NaN if the family has no closed form."""
    family, given, log_mass = interval.family, interval.given, interval.log_mass
    bounds = interval.low, interval.high
    if family.mean is None or not (family.log_partial_means or family.log_excess):
        unknown = jnp.full(jnp.shape(log_mass), jnp.nan)
        return unknown, unknown
    log_tail = jnp.minimum(interval.at_high[0], interval.at_low[1])
    mass_error = ROUNDING_ERROR * (1 + abs(log_tail)) * jnp.exp(log_tail - log_mass)
    if family.log_partial_means:
        at_low, at_high = (tails.compute_log_partial_means(family, given, bound) for bound in bounds)
        log_moment, log_term = compute_log_mass(at_low, at_high), jnp.minimum(at_high[0], at_low[1])
        moment_error = ROUNDING_ERROR * (1 + abs(log_term)) * jnp.exp(log_term - log_moment)
        mean = jnp.exp(log_moment - log_mass)
        return mean, mean * (mass_error + moment_error)
    log_terms = [tails.compute_log_excess(family, given, bound) - log_mass for bound in bounds]
    low_term, high_term = map(jnp.exp, log_terms)
    untruncated = given.call(family.mean)
    error = ROUNDING_ERROR * abs(untruncated) + mass_error * (low_term + high_term)
    return untruncated + low_term - high_term, error


def _compute_numerical_mean(interval: Interval) -> Array:
    """Return the median, plus the area under the survival function, minus the area under the CDF.

    Both integrands are monotone and bounded, so that neither a narrow mode nor a pole can be missed.
    The interval's arrays have shape (elements,).
    """
    is_discrete = interval.family.support.discrete
    unit = 1 if is_discrete else 0  # the spacing of possible values
    minimum, maximum = interval.limits

    # The three rows are a lower quantile, the median and an upper quantile.
    outer_probability = NEGLIGIBLE_PROBABILITY if is_discrete else 0.25
    log_levels = np.log([[outer_probability], [0.5], [outer_probability]])
    is_last = np.array([[False], [False], [True]])
    first, median, last = find_root(
        lambda y: (interval.compute_log_tail(y, is_last) < log_levels) != is_last,
        jnp.tile(minimum - unit, (3, 1)),
        jnp.tile(maximum, (3, 1)),
        is_discrete,
        # Continuous quantiles only set the origin and the scale of the integration, so they can be inexact.
        lambda low, high: not is_discrete and ((high - low).max(0) < (low[2] - high[0]) / 4),
    )
    is_upper = np.array([[False], [True]])

    def compute_tail(distance: Array) -> Array:
        y = jnp.where(is_upper, median + distance, median - distance)
        if not is_discrete:
            return jnp.exp(interval.compute_log_tail(y, is_upper))
        # A count plus uniform noise on (-1/2, 1/2) has the same mean, and a continuous CDF.
        count = jnp.clip(jnp.round(y), minimum, maximum)
        fraction = 0.5 + jnp.where(is_upper, count - y, y - count)
        outer_tail = jnp.exp(interval.compute_log_tail(count - 1 + np.where(is_upper, 1, 0), is_upper))
        return outer_tail + fraction * jnp.exp(interval.compute_log_density(count))

    is_summed = is_discrete & (last - first < MAX_TERMS)
    scale = jnp.maximum((last - first) / (MAX_TERMS if is_discrete else 1), 1e-300 + 1e-15 * abs(median))
    below, above = integrate_decreasing(
        compute_tail,
        abs(jnp.where(is_upper, maximum, minimum) - median) + 0.5 * unit,
        scale=scale,
        rounding_error=ROUNDING_ERROR * (abs(median) + scale * abs(interval.log_mass)),
        is_active=~is_summed,
        tolerance=TOLERANCE,
        min_area=scale / MAX_TERMS,
    )
    if not is_discrete:
        return median + above - below
    summed = _sum_counts(interval.compute_log_density, first, jnp.minimum(last + 1, maximum), is_summed)
    return jnp.where(is_summed, summed, median + above - below)


def _sum_counts(log_density: Callable[[Array], Array], first: Array, last: Array, is_active: Array) -> Array:
    """Return the mean of the counts from `first` to `last`."""

    def add_term(offset: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        probability = jnp.where(first + offset <= last, jnp.exp(log_density(first + offset)), 0.0)
        return sums[0] + offset * probability, sums[1] + probability

    term_count = jnp.where(is_active, last - first + 1, 0).max().astype(int)
    moment, mass = jax.lax.fori_loop(0, term_count, add_term, (jnp.zeros_like(first),) * 2)
    return first + moment / mass
