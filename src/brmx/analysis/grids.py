"""Prediction grids, in which one or two predictors vary and the others have reference values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brmx.calls import validate_names
from brmx.design import Matrix, Variable, as_frame, get_column_names
from brmx.design.inspection import find_instances
from brmx.design.labels import format_label, make_labels_unique
from brmx.design.values import NUMBER, TEXT, get_value_kind, read_labels
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Name
from brmx.posterior.container import Posterior
from brmx.terms.base import Term
from brmx.terms.capabilities import HasCovariates, HasReferenceValues
from brmx.terms.groups import GroupLevelTerm

type Effect = tuple[str, ...]  # the names of one or two columns
# By column name: the values on a grid, or a function from the training data's column to them.
type GridValues = Mapping[str, ArrayLike | Callable[[pd.Series], ArrayLike]]

MAX_GRID_ROWS = 1_000_000
FACTOR_FUNCTIONS = ("factor", "as.factor", "ordered", "as.ordered", "interaction")


@dataclass(frozen=True)
class PredictorColumns:
    """The columns of a fit's training data, classified by how the model uses them."""

    data: pd.DataFrame
    names: tuple[str, ...]  # the columns that any term reads
    discrete_names: frozenset[str]
    grouping_only_names: frozenset[str]
    default_effects: tuple[Effect, ...]
    reference_values: dict[str, object]  # only those that a term specifies

    @classmethod
    def from_fit(cls, fit: Posterior) -> PredictorColumns:
        data, terms = _escape_text_columns(fit.get_training_data()), fit.specification.terms
        variables = list(find_instances(terms, Variable))
        predictor_names = get_column_names(variables)
        grouping_names = get_grouping_columns(fit)
        grouping_only_names = frozenset(grouping_names) - frozenset(predictor_names)
        reference_values = {
            name: value
            for term in terms
            if isinstance(term, HasReferenceValues)
            for name, value in term.get_reference_values(data).items()
        }
        discrete_names = grouping_only_names.union(reference_values, _find_discrete_columns(data, variables))
        return cls(
            data=data,
            names=tuple(dict.fromkeys([*predictor_names, *grouping_names])),
            discrete_names=discrete_names,
            grouping_only_names=grouping_only_names,
            default_effects=_find_default_effects(terms, discrete_names),
            reference_values=reference_values,
        )

    def parse_effects(self, texts: str | Sequence[str] | None) -> list[Effect]:
        """Parse texts such as "x" and "x:z". None gives the default effects."""
        if texts is None:
            if not self.default_effects:
                raise BrmxError(
                    "The model has no population-level predictor to vary. Name a column in effects=, "
                    "or see each group with coef() or plot_forest()."
                )
            return list(self.default_effects)
        effects = []
        for text in map(str, np.ravel(texts).tolist() or [""]):
            names = [text] if text in self.names else [name.strip(" `") for name in text.split(":")]
            validate_names("predictor column", names, self.names)
            if len(names) > 2 or len(set(names)) < len(names):
                raise BrmxError(
                    f"The effect '{text}' must be one column, or two as in 'x:z'. "
                    "Pass other columns in conditions=."
                )
            effects.append(tuple(names))
        return list(dict.fromkeys(effects))

    def get_levels(self, name: str) -> list[object]:
        """Return a discrete column's distinct values, in the order of its levels."""
        observed = self.data[name].dropna()
        _, first_indices = np.unique(read_labels(observed).data, return_index=True)
        return observed.iloc[first_indices].tolist()

    def get_reference_value(self, name: str) -> object:
        """Return a column's first level or mean. A grouping factor gets None, which denotes a new level."""
        if name in self.reference_values:
            return self.reference_values[name]
        if name in self.grouping_only_names:
            return None
        if name in self.discrete_names:
            return self.get_levels(name)[0]
        return self.data[name].astype(float).mean()

    def get_grid_values(self, name: str, resolution: int | None) -> ArrayLike:
        """Return a discrete column's levels, or `resolution` values across a continuous column's range.

        If `resolution` is None, a continuous column gets its mean and one standard deviation to either side.
        """
        if name in self.discrete_names:
            return self.get_levels(name)
        x = self.data[name].astype(float)
        if resolution is None:
            return x.mean() + x.std() * np.arange(-1, 2)
        validate_grid_size([name], resolution)
        return np.linspace(x.min(), x.max(), resolution)

    def build_conditions(self, conditions: Any) -> pd.DataFrame:
        """Return a frame with one row per condition, and a unique label in the column `cond__`."""
        if conditions is None or (isinstance(conditions, Mapping) and not conditions):
            return pd.DataFrame({"cond__": ["1"]})
        if isinstance(conditions, Mapping) and not any(map(np.ndim, conditions.values())):
            conditions = {name: [value] for name, value in conditions.items()}
        frame = as_frame(conditions).reset_index(drop=True)
        validate_names("column in conditions", frame.columns, [*self.data.columns, "cond__"])
        labels = frame.get("cond__")
        if labels is None:
            labels = [
                " & ".join(f"{name} = {format_value(value)}" for name, value in row.items())
                for row in frame.to_dict("records")
            ]
        return frame.assign(cond__=make_labels_unique(list(map(str, labels))))

    def build_grid(
        self, effect: Effect, conditions: pd.DataFrame, grid_values: GridValues, resolution: int
    ) -> pd.DataFrame:
        """Cross `conditions` with the values of the effect's columns, which `grid_values` can override."""
        axes = []
        for name, axis_resolution in zip(effect, (resolution, None), strict=False):
            values = grid_values[name] if name in grid_values else self.get_grid_values(name, axis_resolution)
            axis = pd.Series(values(self.data[name]) if callable(values) else values, name=name)
            if axis.empty or axis.isna().any():
                raise BrmxError(
                    f"int_conditions must give '{name}' one or more values, none of them missing."
                )
            axes.append(axis.drop_duplicates())
        validate_grid_size(effect, len(conditions) * prod(map(len, axes)))
        grid = conditions.drop(columns=list(effect), errors="ignore")
        for axis in axes:
            grid = grid.merge(axis, how="cross")
        grid = grid.assign(**{name: self.get_reference_value(name) for name in self.data if name not in grid})
        other_names = [name for name in self.data if name not in effect]
        return grid[[*effect, *other_names, "cond__"]]


def validate_grid_size(names: Iterable[str], row_count: int) -> None:
    if row_count > MAX_GRID_ROWS:
        raise BrmxError(
            f"The grid for '{':'.join(names)}' would exceed the limit of {MAX_GRID_ROWS:,} rows. "
            "Lower resolution=, or give fewer conditions."
        )


def get_grouping_columns(fit: Posterior) -> list[str]:
    return [name for term in fit.specification.groups for name in term.grouping.columns]


def format_value(value: object) -> str:
    """Format a value for a label, with four significant digits if it is fractional."""
    return f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else format_label(value)


def _escape_text_columns(data: pd.DataFrame) -> pd.DataFrame:
    """Escape surrogates, from which pandas cannot build a grid. The escaped labels name the same levels."""
    names = [name for name in data if data[name].dtype == object and get_value_kind(data[name]) == TEXT]
    return data.assign(**{name: data[name].map(format_label, na_action="ignore") for name in names})


def _find_discrete_columns(data: pd.DataFrame, variables: Iterable[Variable]) -> set[str]:
    """Return the non-numeric columns and those used as factors: x in `factor(x)`, but not in `I(x > 3)`."""
    names = {name for name in data if get_value_kind(data[name]) != NUMBER}
    for variable in variables:
        names.update(_find_factor_columns(variable.expression))
        if levels := variable.levels:
            names.update(name for name in variable.state.kinds if data[name].nunique() == len(levels))
    return names


def _find_factor_columns(expression: Expression) -> Iterator[str]:
    """Yield the columns that `expression` reads as labels, whatever their type."""
    if isinstance(expression, Call):
        if expression.function in FACTOR_FUNCTIONS:
            yield from (argument.name for argument in expression.args if isinstance(argument, Name))
        for child in expression.children:
            yield from _find_factor_columns(child)


def _find_default_effects(terms: Sequence[Term], discrete_names: frozenset[str]) -> tuple[Effect, ...]:
    """Return the main effects, then the two-way interactions with any continuous column first."""
    population_terms = [term for term in terms if not isinstance(term, GroupLevelTerm)]
    candidates = [
        get_column_names(submatrix.variables)
        for matrix in find_instances(population_terms, Matrix)
        for submatrix in matrix.split_by_term()
    ]
    for term in terms:
        if isinstance(term, HasCovariates):
            candidates += [*combinations(term.covariate_names, 1), *combinations(term.covariate_names, 2)]
    effects: dict[frozenset[str], Effect] = {}
    for names in candidates:
        if len(names) in (1, 2):
            effects.setdefault(
                frozenset(names), tuple(sorted(names, key=lambda name: name in discrete_names))
            )
    return tuple(sorted(effects.values(), key=len))
