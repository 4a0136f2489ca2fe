"""Find the effects that can be integrated out of the likelihood of a block of rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from brmx.arrays import Values
from brmx.comparison.blocks import UniqueRows
from brmx.model.specification import ModelSpecification
from brmx.parameters.scalars import Scalars
from brmx.terms.conditionals import LevelConditionals
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.queries import HasPopulationCoefficients

MAX_LEVEL_ROWS = 500  # of one level that is integrated over
MIN_ROW_BUDGET = 8000  # the rows of all such levels may total this many,
BUDGET_PER_ROW = 4  # or this multiple of the number of unique rows, if that is larger


class IntegrableEffect(NamedTuple):
    """Effects with a normal prior, where each row depends on the effects of only one level."""

    level_indices: np.ndarray  # (unique rows,)
    level_sizes: np.ndarray  # (levels,): the number of fitted rows, or inf if a level cannot be integrated
    predictors: tuple[int, ...]  # the linear predictor of each of a level's effects
    columns: tuple[np.ndarray | None, ...]  # the design column of each, (unique rows,), or None for ones
    conditionals: LevelConditionals


def find_integrable_effects(
    specification: ModelSpecification, unique_rows: UniqueRows
) -> list[IntegrableEffect]:
    """Return the group effects and latent variables by increasing level count, then sparse coefficients."""
    if specification.couples_rows:  # an effect then also changes the likelihood of other rows
        return []
    inputs = unique_rows.inputs
    integrable_effects = []
    sources = (*specification.groups, *specification.latents)
    for term, factor, effects in zip(sources, inputs.rows.factors, inputs.effects, strict=True):
        if isinstance(term, GroupLevelTerm):
            if not _is_integrable(term, specification.resp, inputs.values):
                continue
            sizes = np.bincount(factor.index, unique_rows.counts)
            conditionals = term.compute_conditionals(inputs.values, effects, np.random.default_rng(0))
        elif specification.resp:  # a latent variable may also depend on a response that is not scored
            continue
        else:
            sizes = np.bincount(factor.index, unique_rows.counts)
            if factor.columns[0] is not None:
                sizes[-1] = np.inf  # the last level collects the rows that have no latent variable
            conditionals = LevelConditionals.from_scale(effects, np.eye(len(effects))[..., None])
        integrable_effects.append(
            IntegrableEffect(factor.index, sizes, factor.predictors, factor.columns, conditionals)
        )
    integrable_effects.sort(key=lambda effect: len(effect.level_sizes))
    return integrable_effects + _find_sparse_coefficients(specification, unique_rows)


def _is_integrable(term: GroupLevelTerm, resp: str, values: Values) -> bool:
    """Return whether the effects are conditionally normal, and uncorrelated with other responses' effects."""
    is_scored = [resp in ("", effect.predictor.resp) for effect in term.sd_effects]
    return term.has_normal_conditionals and all(
        is_scored[a] == is_scored[b] for a, b in term.get_correlations(values)
    )


def _find_sparse_coefficients(
    specification: ModelSpecification, unique_rows: UniqueRows
) -> list[IntegrableEffect]:
    """Represent each coefficient with a normal prior and a sparse column as one level: its nonzero rows."""
    inputs = unique_rows.inputs
    integrable_effects = []
    # The coefficients of other terms can also affect a row other than through their column.
    population_names = {
        term.name for term in specification.terms if isinstance(term, HasPopulationCoefficients)
    }
    priors = [
        parameter.priors[k] if isinstance(parameter, Scalars) and parameter.name in population_names else None
        for parameter in specification.parameters
        for k in range(len(parameter.is_free))
    ]
    columns = [(k, values) for k, matrix in enumerate(inputs.rows.columns) for values in matrix.T]
    for prior, (predictor, values), draws in zip(priors, columns, inputs.coefficients, strict=True):
        if prior and prior.name in ("normal", "std_normal") and prior.is_unbounded:
            is_nonzero = values != 0
            mean, sd = prior.arguments or (0.0, 1.0)
            if is_nonzero.mean() <= 0.5:
                sizes = np.array([np.inf, unique_rows.counts @ is_nonzero])
                effects = np.broadcast_to(draws - mean, (1, 2, len(draws)))
                conditionals = LevelConditionals.from_scale(effects, np.full((1, 1, 1), sd))
                integrable_effects.append(
                    IntegrableEffect(is_nonzero.view(np.int8), sizes, (predictor,), (values,), conditionals)
                )
    return integrable_effects


def find_smallest_levels(
    integrable_effects: list[IntegrableEffect], rows: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return those of `rows` that fit the row budget, in order, and the rows of each one's smallest level."""
    if not integrable_effects:
        return rows[:0], []
    sizes = np.array([effect.level_sizes[effect.level_indices[rows]] for effect in integrable_effects])
    sizes[sizes == 1] = np.inf
    rows_by_level = [
        pd.Series(effect.level_indices).groupby(effect.level_indices).indices for effect in integrable_effects
    ]
    selected_rows, level_rows = [], []
    budget = max(MIN_ROW_BUDGET, BUDGET_PER_ROW * len(integrable_effects[0].level_indices))
    for row, effect_index, size in zip(rows, sizes.argmin(0), sizes.min(0), strict=True):
        members = rows_by_level[effect_index][integrable_effects[effect_index].level_indices[row]]
        if np.isfinite(size) and len(members) <= min(MAX_LEVEL_ROWS, budget):
            budget -= len(members)
            selected_rows.append(row)
            level_rows.append(members)
    return np.array(selected_rows, int), level_rows
