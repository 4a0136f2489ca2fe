"""Families for ordered categories. Their inverse link is the distribution function at each threshold.

Rows are the last axis of every intermediate array, so that the operations vectorize over rows.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.calls import validate_names
from brmx.families.arguments import FamilyArguments
from brmx.families.categorical import make_choice_functions
from brmx.families.custom import custom_family
from brmx.families.dpars import make_mu
from brmx.families.elementary import LogTails
from brmx.families.family import Family, FamilyFunction, Thresholds
from brmx.families.links import CDF_LINKS, LINKS
from brmx.families.special import compute_log_mass
from brmx.families.supports import Support

ORDINAL = Support(
    "ordered labels or positive integers", lambda y: y >= 1, discrete=True, kind="ordinal", first_code=1
)
ORDINAL_FROM_ZERO = Support(
    "ordered labels or non-negative integers", lambda y: y >= 0, discrete=True, kind="ordinal", first_code=0
)
LOG_ZERO = -1e4  # -inf would make the gradients of the other categories NaN


def _compute_cutpoints(given: FamilyArguments, index: Array | None = None) -> tuple[Array, Array]:
    """Return disc * (threshold - eta), and whether the row has that threshold, as (thresholds, rows).

    `index`, of shape (rows,), selects one zero-based threshold per row. The results are then (rows,).
    """
    thresholds, exists = given["thresholds"] - given.get("category_specific", 0.0), given["has_threshold"]
    if index is None:
        thresholds, exists = thresholds.T, exists.T
    else:
        clipped_index = jnp.clip(index, 0, thresholds.shape[1] - 1).astype(int)[:, None]
        thresholds, exists = (
            jnp.take_along_axis(array, clipped_index, 1, mode="promise_in_bounds")[:, 0]
            for array in (thresholds, exists)
        )
        exists &= index == clipped_index[:, 0]
    _, eta = given.linear["mu"]
    return given["disc"] * (thresholds - eta), exists


def _compute_tails(given: FamilyArguments, index: Array | None = None, is_mirrored: bool = False) -> LogTails:
    """Return the logs of F(c) and 1 - F(c) at the cutpoints c, or of 1 - F(-c) and F(-c) if `is_mirrored`."""
    link_name, _ = given.linear["mu"]
    link = LINKS[link_name]
    assert link.log and link.log_complement
    cutpoints, exists = _compute_cutpoints(given, index)
    if is_mirrored:
        below, above = link.log_complement(-cutpoints), link.log(-cutpoints)
    else:
        below, above = link.log(cutpoints), link.log_complement(cutpoints)
    return jnp.where(exists, below, 0.0), jnp.where(exists, above, LOG_ZERO)


def _prepend_constant(array: Array, value: float = 0.0) -> Array:
    return jnp.pad(array, ((1, 0), (0, 0)), constant_values=value)


def _append_constant(array: Array, value: float = 0.0) -> Array:
    return jnp.pad(array, ((0, 1), (0, 0)), constant_values=value)


def _compute_cumulative_log_probabilities(given: FamilyArguments) -> Array:
    below, above = _compute_tails(given)
    at_low = _prepend_constant(below, -np.inf), _prepend_constant(above)
    at_high = _append_constant(below), _append_constant(above, -np.inf)
    return compute_log_mass(at_low, at_high)


def _compute_cumulative_log_density(y: Array, given: FamilyArguments) -> Array:
    """Evaluate only the two thresholds adjacent to `y`, which is cheaper than evaluating every category."""
    below, above = _compute_tails(given, y - 2)
    at_low = jnp.where(y > 1, below, -np.inf), jnp.where(y > 1, above, 0.0)
    return compute_log_mass(at_low, _compute_tails(given, y - 1))


def _compute_adjacent_log_probabilities(given: FamilyArguments) -> Array:
    log_lower, log_upper = _compute_tails(given, is_mirrored=True)
    count = len(log_lower)
    return jax.nn.log_softmax(np.tri(count + 1, count, -1) @ (log_upper - log_lower), axis=0)


def _compute_hurdle_log_probabilities(given: FamilyArguments) -> Array:
    log_nonzero = given["log1m_hu"] + _compute_cumulative_log_probabilities(given)
    return jnp.vstack([jnp.broadcast_to(given["log_hu"], log_nonzero.shape[1]), log_nonzero])


def _compute_hurdle_log_density(y: Array, log_hu: Array, log1m_hu: Array, given: FamilyArguments) -> Array:
    return jnp.where(y == 0, log_hu, log1m_hu + _compute_cumulative_log_density(jnp.maximum(y, 1), given))


def _build_sequential_family(name: str, is_mirrored: bool) -> Family:
    def compute_log_probabilities(given: FamilyArguments) -> Array:
        log_stop, log_continue = _compute_tails(given, is_mirrored=is_mirrored)
        return _prepend_constant(log_continue.cumsum(0)) + _append_constant(log_stop)

    def compute_log_density(y: Array, given: FamilyArguments) -> Array:
        log_stop, log_continue = _compute_tails(given, is_mirrored=is_mirrored)
        steps = np.arange(1, len(log_stop) + 1)[:, None]
        return jnp.where(steps < y, log_continue, jnp.where(steps == y, log_stop, 0.0)).sum(0)

    return _build_ordinal_family(name, compute_log_probabilities, compute_log_density, is_ordered=False)


def _build_ordinal_family(
    name: str,
    compute_log_probabilities: Callable[[FamilyArguments], Array],
    log_density: FamilyFunction | None = None,
    *,
    is_ordered: bool,
    support: Support = ORDINAL,
    extra_dpars: tuple[str, ...] = (),
) -> Family:
    """Return a family from its log-probabilities, of shape (categories, rows).

    `log_density` is an optional faster implementation. `is_ordered` constrains the thresholds to increase.
    """

    def bind_categories(family: Family, labels: tuple[str, ...]) -> Family:
        threshold = str(family.options["threshold"])
        validate_names("kind of threshold", [threshold], ("flexible", "equidistant"))
        last_code = len(labels) + support.first_code - 1

        def get_separation_direction(y: Array) -> Array:
            if last_code > 1 and support is ORDINAL:
                return 1.0 * (y == last_code) - (y == 1)
            return 0 * y

        return replace(
            family,
            thresholds=Thresholds(last_code - 1, is_ordered, equidistant=threshold == "equidistant"),
            separation_direction=get_separation_direction,
        )

    functions = make_choice_functions(compute_log_probabilities, support.first_code)
    if log_density:
        functions["log_density"] = log_density
    family = custom_family(name, [make_mu(CDF_LINKS), *extra_dpars, "disc"], support=support, **functions)
    return replace(family, options={"threshold": "flexible"}, bind_categories=bind_categories)


cumulative = _build_ordinal_family(
    "cumulative", _compute_cumulative_log_probabilities, _compute_cumulative_log_density, is_ordered=True
)
sratio = _build_sequential_family("sratio", is_mirrored=False)
cratio = _build_sequential_family("cratio", is_mirrored=True)
acat = _build_ordinal_family("acat", _compute_adjacent_log_probabilities, is_ordered=False)
hurdle_cumulative = _build_ordinal_family(
    "hurdle_cumulative",
    _compute_hurdle_log_probabilities,
    _compute_hurdle_log_density,
    is_ordered=True,
    support=ORDINAL_FROM_ZERO,
    extra_dpars=("hu",),
)
