"""The thresholds of an ordinal model, which replace its intercept."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.design import Grouping
from brmx.design.variable import read_numeric_column
from brmx.errors import BrmxError, format_names
from brmx.families.dpars import UNIT_PRIOR
from brmx.families.family import Family
from brmx.families.links import LINKS
from brmx.formula import Call, bind_arguments
from brmx.parameters.base import Parameter
from brmx.parameters.cutpoints import Cutpoints, compute_cutpoint_centre
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, LinearPredictor, Term
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.population import Population
from brmx.terms.variables import SummaryVariable

MAX_CATEGORIES = 500


class ThresholdSet(NamedTuple):
    """The thresholds of one level of `thres(gr = )`, or of the whole model."""

    level: str
    name: str  # of the thresholds' parameter
    delta_name: str  # of the distance between equidistant thresholds
    initial_values: np.ndarray

    @property
    def subscripts(self) -> list[str]:
        """The end of each threshold's name, such as "[2]" or "[a,2]"."""
        prefix = f"{self.level}," if self.level else ""
        return [f"[{prefix}{index + 1}]" for index in range(len(self.initial_values))]


@dataclass(frozen=True)
class Thresholds(Term):
    """One set of thresholds, or one for each level of `grouping`.

    Each set's centre, or the first of equidistant thresholds, also enters the design, negated, so that the
    sampler sees its correlation with other effects. `compute_predictor_terms` cancels that column.
    """

    population: Population
    grouping: Grouping | None
    initial_values: tuple[np.ndarray, ...]  # by set
    ordered: bool
    equidistant: bool

    @classmethod
    def from_data(
        cls, population: Population, family: Family, call: Call | None, frame: pd.DataFrame, y: np.ndarray
    ) -> Thresholds:
        """Build the term from the `call` of `thres()`, if any, and the categories `y`, coded from 1."""
        assert family.thresholds
        arguments = bind_arguments(call, "x", "gr") if call else {}
        grouping = Grouping.from_data((arguments["gr"],), frame) if "gr" in arguments else None
        set_indices = grouping.encode_rows(frame)[0] if grouping else np.zeros(len(y), int)
        declared_counts = read_threshold_counts(call, frame)
        link, initial_values = LINKS[family.get_dpar("mu").link], []
        for index in range(set_indices.max() + 1):
            categories = y[(set_indices == index) & (y > 0)].astype(int)
            min_count = categories.max(initial=0) - 1
            if declared_counts is not None:
                location = f" for the level '{grouping.levels[index]}'" if grouping else ""
                count = _validate_count(call, declared_counts[set_indices == index], min_count, location)
            else:
                count = min_count if grouping else family.thresholds.count
            if count < 1:
                raise BrmxError(
                    "Each set of thresholds needs responses above the lowest category. "
                    "Merge groups, or give thres(k)."
                )
            frequencies = np.bincount(categories, minlength=count + 2)[1:] + 0.5
            initial_values.append(link.forward(frequencies.cumsum()[:-1] / frequencies.sum()))
        options = family.thresholds
        return cls(population, grouping, tuple(initial_values), options.ordered, options.equidistant)

    @property
    def predictor(self) -> LinearPredictor:
        return self.population.predictor

    @property
    def response(self) -> str:
        return self.predictor.resp

    @property
    def threshold_counts(self) -> list[int]:
        return list(map(len, self.initial_values))

    @property
    def _set_index_key(self) -> str:
        return self.predictor.qualify_name("threshold_set")

    @property
    def _sets(self) -> list[ThresholdSet]:
        sets = []
        for index, level in enumerate(self.grouping.levels if self.grouping else ("",)):
            suffix = self.predictor.add_suffix("") + (f"_{index + 1}" if level else "")
            sets.append(
                ThresholdSet(level, f"Intercept{suffix}", f"delta{suffix}", self.initial_values[index])
            )
        return sets

    def get_default_priors(self) -> list[Prior]:
        get_key = self.predictor.get_prior_key
        rows = [Prior(UNIT_PRIOR, get_key("Intercept"))]
        for threshold_set, count in zip(self._sets, self.threshold_counts, strict=True):
            level = threshold_set.level
            if level:
                rows.append(Prior("", get_key("Intercept", group=level)))
            if self.equidistant:
                rows.append(Prior("", get_key("delta", group=level), lb=0.0 if self.ordered else None))
            else:
                rows += [Prior("", get_key("Intercept", str(index + 1), level)) for index in range(count)]
        return rows

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        return [
            parameter
            for threshold_set in self._sets
            for parameter in self._build_set_parameters(threshold_set, priors)
        ]

    def _build_set_parameters(self, threshold_set: ThresholdSet, priors: PriorTable) -> list[Parameter]:
        level, name, delta_name, initial_values = threshold_set
        get_key, count = self.predictor.get_prior_key, len(initial_values)
        labels = tuple(self.predictor.add_suffix("Intercept") + end for end in threshold_set.subscripts)
        if self.equidistant:
            first_prior = priors.resolve_scalar(get_key("Intercept", group=level))
            delta_prior = priors.resolve_scalar(get_key("delta", group=level))
            initial_delta = np.array([np.ptp(initial_values) / max(count - 1, 1) or 1.0])
            return [
                Scalars(name, labels[:1], (first_prior,), initial_values[:1], np.ones(1), is_linear=True),
                Scalars(delta_name, (delta_name,), (delta_prior,), initial_delta, np.ones(1)),
            ]
        keys = (get_key("Intercept", str(index + 1), level) for index in range(count))
        set_priors, scales = tuple(map(priors.resolve_scalar, keys)), np.ones(count)
        return [
            Cutpoints(name, labels, set_priors, initial_values, scales, is_linear=True, ordered=self.ordered)
        ]

    def build_design(self, frame: pd.DataFrame) -> Design:
        set_indices, data = np.zeros(len(frame), np.int32), {}
        if self.grouping:
            set_indices, new_levels = self.grouping.encode_rows(frame)
            if new_levels:
                raise BrmxError(
                    f"There are no thresholds for the new levels {format_names(new_levels)} of "
                    f"'{self.grouping.name}'."
                )
            data[self._set_index_key] = set_indices
        columns = {
            threshold_set.name: (self.predictor.name, -1.0 * (set_indices[:, None] == index))
            for index, threshold_set in enumerate(self._sets)
        }
        return Design(columns, data=data)

    def _compute_centred_thresholds(self, values: Values) -> list[Array]:
        """Return each set's thresholds for the centred design, with any last axis of draws."""
        by_set = []
        for threshold_set, count in zip(self._sets, self.threshold_counts, strict=True):
            thresholds = values[threshold_set.name]
            if self.equidistant:
                thresholds = (
                    thresholds + (values[threshold_set.delta_name][0][..., None] * np.arange(count)).T
                )
            by_set.append(thresholds)
        return by_set

    def compute_predictor_terms(self, context: TermContext) -> Values:
        coefficients = jnp.stack(
            [
                thresholds[0] if self.equidistant else compute_cutpoint_centre(thresholds)
                for thresholds in self._compute_centred_thresholds(context.values)
            ]
        )
        by_row = coefficients[context.data.get(self._set_index_key, 0)]
        return {self.predictor.name: by_row + self.population.compute_centring_shift(context.values)}

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        max_count = max(self.threshold_counts)
        by_set = self._compute_centred_thresholds(context.values)
        padded = jnp.stack([jnp.pad(thresholds, (0, max_count - len(thresholds))) for thresholds in by_set])
        has_threshold: Array = np.arange(max_count) < np.array(self.threshold_counts)[:, None]
        if self.grouping:
            set_indices = context.data[self._set_index_key]
            padded, has_threshold = padded[set_indices], jnp.asarray(has_threshold)[set_indices]
        shift = self.population.compute_centring_shift(context.values)
        return TermOutputs(
            family_inputs={
                self.predictor.qualify_name("thresholds"): padded + shift,
                self.predictor.qualify_name("has_threshold"): has_threshold,
            }
        )

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        variables, shift = [], self.population.compute_centring_shift(values)
        for threshold_set, thresholds in zip(
            self._sets, self._compute_centred_thresholds(values), strict=True
        ):
            for subscript, value in zip(threshold_set.subscripts, thresholds, strict=True):
                label = self.predictor.add_prefix("Intercept") + subscript
                name = self.predictor.add_suffix("Intercept") + subscript
                variables.append(SummaryVariable(f"b_{label}", "b_Intercept", label, value + shift))
                variables.append(SummaryVariable(name, "Intercept", name, value))
            if self.equidistant:
                name = threshold_set.delta_name
                variables.append(SummaryVariable(name, "dpar", name, values[name][0]))
        return variables


def read_threshold_counts(call: Call | None, frame: pd.DataFrame) -> np.ndarray | None:
    """Return each row's number of thresholds, if the call of `thres()` gives one."""
    expression = bind_arguments(call, "x", "gr").get("x") if call else None
    if expression is None:
        return None
    counts = read_numeric_column(expression, "in thres()", frame).evaluate(frame).ravel()
    if not ((counts >= 1) & (counts < MAX_CATEGORIES) & (counts % 1 == 0)).all():
        raise BrmxError(f"'{call}' must give a whole number of thresholds, from 1 to {MAX_CATEGORIES - 1}.")
    return counts.astype(int)


def _validate_count(call: Call | None, row_counts: np.ndarray, min_count: int, location: str) -> int:
    """Return the number of thresholds that all rows of one set declare."""
    count, *others = np.unique(row_counts).tolist()
    if others:
        raise BrmxError(
            f"'{call}' gives both {count} and {others[0]} thresholds{location}. "
            "Give one number for each level of gr, as in thres(k, gr)."
        )
    if count < min_count:
        raise BrmxError(f"'{call}' must give a whole number of thresholds, from {min_count}{location}.")
    return count
