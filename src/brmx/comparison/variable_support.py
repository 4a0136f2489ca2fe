"""Find rows that truncate the posterior, as a count does under an identity link.

Without such a row, the posterior covers values at which the row is impossible. The full posterior has
no draws there, so importance sampling is too optimistic whatever its Pareto k.
"""

from dataclasses import replace

import jax
import numpy as np

from brmx.families.registry import FAMILIES
from brmx.model.specification import ModelSpecification
from brmx.prediction.evaluators import build_log_likelihood_evaluator
from brmx.prediction.pointwise import PredictionInputs, map_rows

INFLATION = 1.25
MAX_IMPOSSIBLE_FRACTION = 0.03  # after inflation; the row then truncates about 1% of a normal posterior


def find_binding_rows(specification: ModelSpecification, inputs: PredictionInputs) -> np.ndarray:
    """Return a mask of the rows that become impossible when the draws' deviations grow by `INFLATION`."""
    if not _has_variable_support(specification):
        return np.zeros(len(inputs.rows), bool)

    def inflate_draws(draws: np.ndarray) -> np.ndarray:
        return draws + (INFLATION - 1) * (draws - draws.mean(-1, keepdims=True))

    values, coefficients, effects = jax.tree.map(
        inflate_draws, (inputs.values, inputs.coefficients, inputs.effects)
    )
    inflated = replace(inputs, values=values, coefficients=coefficients, effects=effects)
    fractions = map_rows(
        inflated,
        build_log_likelihood_evaluator(specification, inflated),
        lambda log_lik: 1 - np.isfinite(log_lik).mean(1),
    )
    # A parameter that leaves its valid range makes every row impossible.
    return fractions - fractions.min() > MAX_IMPOSSIBLE_FRACTION


def _has_variable_support(specification: ModelSpecification) -> bool:
    """Return whether valid parameters can give an observed response the density 0."""
    families = [
        component
        for family in specification.declared_families
        for component in family.components or (family,)
    ]
    is_custom = any(family.name not in FAMILIES for family in families)
    has_shift = any(dpar.name == "ndt" for family in families for dpar in family.dpars)
    return (
        is_custom
        or has_shift
        or any(specification.family.get_dpar(name).can_leave_range for name in specification.predicted_dpars)
    )
