"""R's model matrix for a list of terms, with R's and brms's column names."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from brmx.design.contrasts import Coding, create_contrast_coding, create_indicator_coding
from brmx.design.frames import check_size
from brmx.design.labels import make_labels_unique
from brmx.design.variable import Variable
from brmx.errors import BrmxError, format_names, warn
from brmx.formula import Expression, TermList

BRMS_SPELLING = str.maketrans(
    {"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"}
    | dict.fromkeys(" ()[],\"'?`", "")
)


class TermVariable(NamedTuple):
    """One variable of a term, before it is coded."""

    variable_index: int
    uses_contrasts: bool


@dataclass(frozen=True)
class Matrix:
    """The specification of a model matrix, which `build` evaluates on any data.

    Attributes:
        intercept: Whether column 0 is a column of ones.
        terms: For each term, pairs of an index into `variables` and that variable's coding.
        r_names: R's column names.
        names: brms's column names.
    """

    intercept: bool
    variables: tuple[Variable, ...]
    terms: tuple[tuple[tuple[int, Coding], ...], ...]
    r_names: tuple[str, ...]
    names: tuple[str, ...]

    @classmethod
    def from_data(
        cls, terms: TermList, frame: pd.DataFrame, known_variables: Mapping[Expression, Variable] = {}
    ) -> Matrix:
        """Code `terms` for the training `frame`. Expressions in `known_variables` are not evaluated again."""
        expressions = dict.fromkeys(expression for term in terms.terms for expression in term)
        variables = tuple(
            known_variables.get(expression) or Variable.from_data(expression, frame)
            for expression in expressions
        )
        uncoded_terms = _assign_contrasts(terms, variables)
        if uncoded_terms:
            widths = [
                math.prod(_count_columns(variables[index], uses_contrasts) for index, uses_contrasts in term)
                for term in uncoded_terms
            ]
            widest_term = terms.terms[widths.index(max(widths))]
            check_size(len(frame), int(terms.intercept) + sum(widths), ":".join(map(str, widest_term)))

        coded_terms = tuple(
            tuple((index, _create_coding(variables[index], uses_contrasts)) for index, uses_contrasts in term)
            for term in uncoded_terms
        )
        r_names = ["(Intercept)"] if terms.intercept else []
        for term in coded_terms:
            parts = [
                [f"{variables[index].expression}{label}" for label in coding.labels] for index, coding in term
            ]
            r_names += [":".join(reversed(names)) for names in product(*reversed(parts))]
        return cls(terms.intercept, variables, coded_terms, tuple(r_names), _convert_to_brms_names(r_names))

    def build(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the matrix, of shape (rows, names). A row with a missing value is NaN in every column."""
        if self.names:
            check_size(len(frame), len(self.names), self.r_names[-1])
        values = [variable.evaluate(frame) for variable in self.variables]
        matrix = np.empty((len(frame), len(self.names)))
        start = 0
        if self.intercept:
            matrix[:, 0] = 1
            start = 1
        for term in self.terms:
            block = reduce(
                compute_row_kronecker, (coding.build_columns(values[index]) for index, coding in term)
            )
            matrix[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        for value in values:
            matrix[np.isnan(value if value.ndim == 1 else value[:, 0])] = np.nan
        return matrix

    def split_by_term(self) -> list[Matrix]:
        """Return a matrix for the intercept and for every term. Each reads only the variables of its term."""
        parts, start = [], 0
        if self.intercept:
            parts.append(Matrix(True, (), (), self.r_names[:1], self.names[:1]))
            start = 1
        for term in self.terms:
            variables = tuple(self.variables[index] for index, _ in term)
            codings = [coding for _, coding in term]
            span = slice(start, start + math.prod(len(coding.labels) for coding in codings))
            parts.append(
                Matrix(False, variables, (tuple(enumerate(codings)),), self.r_names[span], self.names[span])
            )
            start = span.stop
        return parts


def _assign_contrasts(terms: TermList, variables: tuple[Variable, ...]) -> list[list[TermVariable]]:
    """Apply R's rule: a factor uses contrasts if the rest of its term is empty or within an earlier term.

    Without an intercept, the first factor that would use contrasts keeps all its levels instead.
    """
    index_by_expression = {variable.expression: index for index, variable in enumerate(variables)}
    earlier_terms: set[frozenset[int]] = {frozenset()}
    spans_intercept = terms.intercept
    result = []
    for expressions in terms.terms:
        indices = [index_by_expression[expression] for expression in expressions]
        term = []
        for index in indices:
            rest = frozenset(indices) - {index}
            is_factor = variables[index].levels is not None
            is_reducible = is_factor and (
                rest in earlier_terms or any(rest <= other for other in earlier_terms)
            )
            term.append(TermVariable(index, is_reducible and spans_intercept))
            spans_intercept = spans_intercept or is_reducible
        earlier_terms.add(frozenset(indices))
        result.append(term)
    return result


def _count_columns(variable: Variable, uses_contrasts: bool) -> int:
    if variable.levels is None:
        return len(variable.column_labels) or 1
    return len(variable.levels) - 1 if uses_contrasts else len(variable.levels)


def _create_coding(variable: Variable, uses_contrasts: bool) -> Coding:
    levels = variable.levels
    if levels is None:
        return Coding(variable.column_labels if len(variable.column_labels) > 1 else ("",))
    if len(levels) < 2:
        raise BrmxError(
            f"'{variable.expression}' has only one level ({format_names(levels)}) in the rows used, "
            "so it has no effect to estimate. Remove it from the formula."
        )
    if uses_contrasts:
        return create_contrast_coding(variable.expression, levels, variable.contrast, variable.base)
    return create_indicator_coding(levels)


def compute_row_kronecker(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply all pairs of columns: (rows, a) and (rows, b) to (rows, a * b). `left` varies fastest."""
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), right.shape[1] * left.shape[1])


def _convert_to_brms_names(r_names: list[str]) -> tuple[str, ...]:
    translated_names = [name.translate(BRMS_SPELLING) for name in r_names]
    names = make_labels_unique(translated_names)
    for r_name, translated, name in zip(r_names, translated_names, names, strict=True):
        if name != translated:
            warn(f"Two coefficients would be named '{translated}', so the later one, {r_name}, is '{name}'.")
    return names
