"""Apply `mi()` and `subset()` to any family. The row data indicate the affected rows in `is_unobserved`."""

from dataclasses import replace

import jax.numpy as jnp

from brmx.arrays import Array
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family, FamilyFunction
from brmx.families.modifiers import mask_separation_direction

IMPUTATION_LOG_WEIGHT_KEY = "imputation_log_weight"  # supplied by the imputation term


def _mask_unobserved(function: FamilyFunction) -> FamilyFunction:
    return lambda is_unobserved, given: jnp.where(is_unobserved == 1, 0.0, given.call(function))


def restrict_to_subset(family: Family) -> Family:
    """Return a family whose log-density is 0 in unobserved rows."""
    return replace(
        family,
        log_density=_mask_unobserved(family.log_density),
        conjugate=None,
        separation_direction=mask_separation_direction(family, lambda is_unobserved: 1 - is_unobserved),
    )


def add_imputation(family: Family) -> Family:
    """Return a family that is fitted to imputed responses too, but whose `log_lik` is 0 for them."""

    def compute_log_density(given: FamilyArguments) -> Array:
        return given.call(family.log_density) + given.get(IMPUTATION_LOG_WEIGHT_KEY, 0.0)

    return replace(
        family,
        log_density=compute_log_density,
        log_observed=_mask_unobserved(family.log_density),
        conjugate=None,
        precision=None,
    )
