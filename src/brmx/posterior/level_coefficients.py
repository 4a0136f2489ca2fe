"""Express group effects in the coding of the population-level coefficients.

A group term can order an interaction or code a factor differently from the population-level part, so
columns are matched as functions of their variables, not by name. This needs no training data.
"""

from functools import reduce

import numpy as np

from brmx.design import Matrix, Variable
from brmx.design.contrasts import Coding
from brmx.design.labels import make_labels_unique
from brmx.formula import Expression, Name
from brmx.posterior.container import Posterior
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.queries import HasPopulationCoefficients, HasThresholds

# A product of numeric columns and of indicators of any level but the first. The empty product is 1.
type Monomial = frozenset[tuple[Expression, int]]
type Polynomial = dict[Monomial, float]

CONSTANT: Polynomial = {frozenset(): 1.0}
MIRRORED_FAMILIES = ("acat", "cratio")  # these apply the link to `eta - threshold`
DECIMALS = 12


def compute_coefficient_shifts(
    fit: Posterior, groups: GroupLevelTerm, deviations: dict[str, np.ndarray]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Return the signs of population-level coefficients where they matter, and what each level adds.

    An effect that the population-level columns cannot express keeps its label.
    """
    populations = {
        term.predictor.name: term
        for term in fit.specification.terms
        if isinstance(term, HasPopulationCoefficients)
    }
    population_labels = [entry.label for entry in fit.population]
    shifts: dict[str, np.ndarray] = {}
    for member in groups.components:
        population = populations.get(member.predictor.name)  # None for the slope of a special term
        basis = _expand_matrix(population.matrix) if population else {}
        for name, column in _expand_matrix(member.matrix).items():
            label = member.predictor.add_prefix(name)
            weights = {
                member.predictor.add_prefix(key): value
                for key, value in _solve_weights(basis, column).items()
            }
            if not weights:
                weights = {
                    make_labels_unique([label], taken=population_labels)[0] if name in basis else label: 1.0
                }
            for target, weight in weights.items():
                shifts[target] = shifts.get(target, 0.0) + weight * deviations[label]

    signs: dict[str, float] = {}
    for term in fit.specification.terms:
        if (
            isinstance(term, HasThresholds)
            and (intercept := term.predictor.add_prefix("Intercept")) in shifts
        ):
            family = (
                fit.specification.select_response(term.response) if term.response else fit.specification
            ).family
            sign = -1.0 if family.name in MIRRORED_FAMILIES else 1.0
            labels = [label for label in population_labels if label.startswith(f"{intercept}[")]
            signs |= dict.fromkeys(labels, sign)
            shifts |= dict.fromkeys(labels, -sign * shifts.pop(intercept))
    return signs, shifts


def _expand_matrix(matrix: Matrix) -> dict[str, Polynomial]:
    """Return each column, by name, as a polynomial in the variables."""
    columns = [CONSTANT] if matrix.intercept else []
    for term in matrix.terms:
        factors = (_expand_variable(matrix.variables[index], coding) for index, coding in term)
        columns += reduce(_multiply_columns, factors)
    return dict(zip(matrix.names, columns, strict=True))


def _expand_variable(variable: Variable, coding: Coding) -> list[Polynomial]:
    expression = variable.expression
    if expression == Name("Intercept"):
        return [CONSTANT]
    if variable.levels is None:
        return [{frozenset({(expression, index)}): 1.0} for index in range(len(coding.labels))]
    columns = []
    for values in np.asarray(coding.build_columns(np.arange(len(variable.levels))), float).T:
        column = {
            frozenset({(expression, int(level))}): values[level] - values[0]
            for level in np.flatnonzero(values != values[0])
        }
        columns.append(column | {frozenset(): values[0]} if values[0] else column)
    return columns


def _multiply_columns(left: list[Polynomial], right: list[Polynomial]) -> list[Polynomial]:
    """Return every product of two columns, with the left one varying fastest."""
    return [
        {a | b: first[a] * second[b] for a in first for b in second} for second in right for first in left
    ]


def _solve_weights(basis: dict[str, Polynomial], column: Polynomial) -> dict[str, float]:
    """Return the non-zero weights of `basis` that sum to `column`, or none if it is outside their span."""
    for name, candidate in basis.items():
        if candidate == column:
            return {name: 1.0}
    monomials = dict.fromkeys(monomial for polynomial in basis.values() for monomial in polynomial)
    if not column.keys() <= monomials.keys():
        return {}
    design = np.array([[polynomial.get(key, 0.0) for polynomial in basis.values()] for key in monomials])
    target = np.array([column.get(key, 0.0) for key in monomials])
    weights = np.linalg.lstsq(design, target)[0].round(DECIMALS)
    if not np.allclose(design @ weights, target):
        return {}
    return {name: weight for name, weight in zip(basis, weights, strict=True) if weight}
