"""Build, for each kind of response, the inequalities under which no row's likelihood decreases."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from brmx.design.labels import make_labels_unique
from brmx.families.arguments import FamilyArguments
from brmx.formula.nodes import format_plain_label
from brmx.model.recession import Inequalities, LinearMap
from brmx.model.specification import ModelSpecification
from brmx.parameters.scalars import Scalars
from brmx.priors.scalar import ScalarPrior
from brmx.terms.queries import HasThresholdCoefficients, HasThresholds

ZERO = -1  # the index of the predictor that is always zero


class Coefficient(NamedTuple):
    label: str
    prior: ScalarPrior


class Block(NamedTuple):
    """The design matrix of one linear predictor, with a coefficient for each column."""

    matrix: np.ndarray
    coefficients: list[Coefficient]


class System(NamedTuple):
    inequalities: Inequalities
    coefficients: list[Coefficient]


def build_scalar_system(block: Block, signs: np.ndarray, is_informative: np.ndarray) -> System:
    """A row with a sign of 0 gives two inequalities, so its predictor cannot change."""
    rows, side = np.nonzero(np.column_stack([signs >= 0, signs <= 0]) & is_informative[:, None])
    predictor = LinearMap(block.matrix, np.eye(len(block.coefficients)))
    greater, lesser = np.where(side == 0, 0, ZERO), np.where(side == 0, ZERO, 0)
    return _create_system([predictor], rows, greater, lesser, block.coefficients)


def build_categorical_system(
    specification: ModelSpecification,
    data: FamilyArguments,
    blocks: Mapping[str, Block],
    is_informative: np.ndarray,
) -> System:
    """The predictor of each observed category must rise at least as much as that of any other."""
    assert specification.response.categories
    names = make_labels_unique(
        [f"mu{format_plain_label(label)}" for label in specification.response.categories.labels]
    )
    y = data["y"]
    is_observed = y > 0 if y.ndim > 1 else y[:, None] == np.arange(1, len(names) + 1)
    coefficients = [coefficient for block in blocks.values() for coefficient in block.coefficients]
    predictors, start = [], 0
    for block in blocks.values():
        predictors.append(LinearMap(block.matrix, np.eye(len(block.coefficients), len(coefficients), start)))
        start += len(block.coefficients)
    predictor_indices = np.array([list(blocks).index(name) if name in blocks else ZERO for name in names])

    # Comparing every category with the row's first observed one implies the other comparisons.
    first = is_observed.argmax(1)
    is_other = (np.arange(len(names)) != first[:, None]) & is_informative[:, None]
    (rows, others), (tied_rows, tied) = np.nonzero(is_other), np.nonzero(is_other & is_observed)
    greater = predictor_indices[np.append(first[rows], tied)]
    lesser = predictor_indices[np.append(others, first[tied_rows])]
    return _create_system(predictors, np.append(rows, tied_rows), greater, lesser, coefficients)


def build_ordinal_system(
    specification: ModelSpecification, data: FamilyArguments, block: Block, is_informative: np.ndarray
) -> System:
    """Predictor 0 is the latent mean, and predictor k is threshold k less its category-specific effects."""
    term = next(term for term in specification.terms if isinstance(term, HasThresholds))
    counts = np.array(term.threshold_counts)
    set_indices = data.get("threshold_set", np.zeros(len(is_informative), int))
    thresholds = _list_coefficients(term, specification)
    specific = [
        coefficient
        for other in specification.terms
        if isinstance(other, HasThresholdCoefficients)
        for coefficient in _list_coefficients(other, specification)
    ]
    coefficients = [*block.coefficients, *thresholds, *specific]
    identity, slope_count = np.eye(len(coefficients)), len(block.coefficients)
    # The sampler's columns for the thresholds' centres are replaced by a coefficient for each threshold.
    is_slope = np.array([coefficient not in thresholds for coefficient in block.coefficients])
    predictors = [LinearMap(block.matrix, identity[:slope_count] * is_slope[:, None])]

    selections = np.zeros((counts.max(), len(counts), len(coefficients)))  # by threshold and set
    start = slope_count
    for index, count in enumerate(counts):
        weights = np.vander(np.arange(count), 2, increasing=True) if term.equidistant else np.eye(count)
        selections[:count, index, start : start + weights.shape[1]] = weights
        start += weights.shape[1]
    matrix = np.hstack(
        [set_indices[:, None] == np.arange(len(counts)), data.get("cs_columns", block.matrix[:, :0])]
    )
    predictors += [
        LinearMap(matrix, np.vstack([selection, -identity[start + index :: counts.max()]]))
        for index, selection in enumerate(selections)
    ]

    y, ranks = data["y"][:, None], np.arange(1, counts.max() + 1)
    is_used = (ranks <= counts[set_indices, None]) & is_informative[:, None]
    if term.ordered:
        is_used &= (ranks == y) | (ranks == y - 1)
    elif specification.family.name != "acat":  # a sequential model stops at the observed category
        is_used &= ranks <= y
    rows, indices = np.nonzero(is_used)
    is_above = ranks[indices] >= data["y"][rows]
    greater, lesser = np.where(is_above, indices + 1, 0), np.where(is_above, 0, indices + 1)
    gaps = np.diff(selections, axis=0)[(ranks[1:, None] <= counts) & term.ordered]
    system = _create_system(predictors, rows, greater, lesser, coefficients, gaps)
    is_retained = np.append(is_slope, np.ones(len(coefficients) - slope_count, bool))
    retained = [coefficient for coefficient, flag in zip(coefficients, is_retained, strict=True) if flag]
    return System(system.inequalities.select_coefficients(is_retained), retained)


def _list_coefficients(
    term: HasThresholds | HasThresholdCoefficients, specification: ModelSpecification
) -> list[Coefficient]:
    return [
        Coefficient(label, prior)
        for parameter in term.build_parameters(specification.priors)
        if isinstance(parameter, Scalars)
        for label, prior in zip(parameter.labels, parameter.priors, strict=True)
    ]


def _create_system(
    predictors: Sequence[LinearMap],
    rows: np.ndarray,
    greater: np.ndarray,
    lesser: np.ndarray,
    coefficients: list[Coefficient],
    gaps: np.ndarray | None = None,
) -> System:
    """A coefficient that is bounded on one side can only move to the other, and `gaps` can only grow."""
    sides = np.array([1.0 * (prior.upper == np.inf) - (prior.lower == -np.inf) for _, prior in coefficients])
    bounded = np.flatnonzero(sides)
    bounds = sides * (bounded[:, None] == np.arange(len(sides)))
    bounds = bounds if gaps is None else np.vstack([bounds, gaps])
    return System(Inequalities(tuple(predictors), rows, greater, lesser, bounds), coefficients)
