"""Apply `weights()`, `se()`, `rate()` and `cens()` to any family. Their row data are passed by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp

from brmx.arrays import Array
from brmx.families import tails
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family, FamilyFunction

DISTRIBUTION_FUNCTIONS = (
    *("log_density", "mean", "sample", "random", "log_cdf", "log_survival", "log_tails"),
    *("log_excess", "log_partial_means", "interval_mean"),
)
CENSORING_INDICATORS = ("cens_left", "cens_right", "cens_interval")


def override_arguments(
    family: Family, compute_overrides: Callable[[FamilyArguments], Mapping[str, Array]]
) -> Family:
    """Return a family whose functions receive the arguments that `compute_overrides` replaces or adds."""

    def wrap_function(function: FamilyFunction) -> FamilyFunction:
        return lambda given: given.call(function, **compute_overrides(given))

    functions: dict[str, Any] = {
        name: wrap_function(getattr(family, name)) for name in DISTRIBUTION_FUNCTIONS if getattr(family, name)
    }
    return replace(family, **functions, conjugate=None, precision=None)


def mask_separation_direction(family: Family, is_included: FamilyFunction) -> FamilyFunction | None:
    """Return the family's `separation_direction`, set to 0 in rows where `is_included` is false."""
    direction = family.separation_direction
    if direction is None:
        return None
    return lambda given: given.call(is_included) * given.call(direction)


def add_weights(family: Family) -> Family:
    """Return a family that multiplies each row's log-density by `weights`."""

    def compute_log_density(weights: Array, given: FamilyArguments) -> Array:
        return jnp.where(weights == 0, 0.0, weights * given.call(family.log_density))

    def compute_conjugate_form(weights: Array, given: FamilyArguments) -> tuple[Array, Array, Array]:
        assert family.conjugate
        response, weight, power = given.call(family.conjugate)
        return response, weight, power * weights

    return replace(
        family,
        log_density=compute_log_density,
        conjugate=compute_conjugate_form if family.conjugate else None,
        separation_direction=mask_separation_direction(family, lambda weights: weights > 0),
    )


def add_standard_error(family: Family, adds_sigma: bool) -> Family:
    """Return a family whose scale is sqrt(sigma^2 + se^2) if `adds_sigma`, and otherwise `se`."""

    def combine_scales(given: FamilyArguments) -> dict[str, Array]:
        variance = given["sigma"] ** 2 + given["se"] ** 2
        return {"sigma": variance.__array_namespace__().sqrt(variance)}  # XLA's powers are slow

    if adds_sigma:
        return override_arguments(family, combine_scales)

    def compute_conjugate_form(se: Array, given: FamilyArguments) -> tuple[Array, Array, Array]:
        assert family.conjugate and family.precision
        response, weight, power = given.call(family.conjugate)
        return response, weight * given.call(family.precision, sigma=se), power

    is_conjugate = family.conjugate and family.precision and len(family.dpars) == 2
    return replace(
        override_arguments(family, lambda given: {"sigma": given["se"]}),
        dpars=tuple(replace(dpar, fixed=0.0) if dpar.name == "sigma" else dpar for dpar in family.dpars),
        conjugate=compute_conjugate_form if is_conjugate else None,
    )


def add_rate(family: Family) -> Family:
    """Return a family whose parameters describe one unit of exposure, of which a row has `rate`."""
    return override_arguments(
        family, lambda given: {name: given[name] * given["rate"] for name in family.scales_with_rate}
    )


def add_censoring(family: Family) -> Family:
    """Return a family in which `y` is a bound for the rows that one of `CENSORING_INDICATORS` selects.

    The data contain an indicator only if it selects some row, so unused kinds of censoring cost nothing.
    """
    log_probabilities: dict[str, FamilyFunction] = {
        "cens_left": lambda y, given: tails.compute_log_cdf(family, given, y),
        "cens_right": lambda y, given: tails.compute_log_survival(family, given, y),
        "cens_interval": lambda y, y2, given: tails.compute_log_interval_probability(family, given, y, y2),
    }

    def compute_log_density(given: FamilyArguments) -> Array:
        indicators = [indicator for indicator in CENSORING_INDICATORS if indicator in given]
        if not indicators:
            return given.call(family.log_density)
        # A bound can lie outside the support, where the unused density would have a NaN gradient.
        is_inside = given.call(family.support.contains) & jnp.isfinite(given["y"])
        safe_y = jnp.where(is_inside, given["y"], family.support.interior_point)
        result = given.call(family.log_density, y=safe_y)
        for indicator in indicators:
            result = jnp.where(given[indicator] == 1, given.call(log_probabilities[indicator]), result)
        return result

    def is_uncensored(given: FamilyArguments) -> Array:
        return sum(given.get(indicator, 0) for indicator in CENSORING_INDICATORS) == 0

    return replace(
        family,
        log_density=compute_log_density,
        conjugate=None,
        separation_direction=mask_separation_direction(family, is_uncensored),
    )
