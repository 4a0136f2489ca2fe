"""The optional behaviour of a term, as one protocol for each capability.

A term has a capability if it defines the protocol's members. Methods that take `values` or a `TermContext`
see one draw and are traced by JAX, unless their docstring gives other shapes.
"""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from brmx.arrays import Values
from brmx.families.family import Family
from brmx.parameters.base import Parameter
from brmx.terms.base import Design, LinearPredictor, Term
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.series.time_index import TimeIndex


@runtime_checkable
class DerivesParameters(Protocol):
    def compute_derived_parameters(self, values: Values) -> Values:
        """Return values that are stored with the draws. They must be linear in the free coefficients."""


@runtime_checkable
class TransformsParameters(Protocol):
    def transform_parameter(self, parameter: Parameter) -> Parameter:
        """Return the parameter that is sampled in place of any term's `parameter`."""


@runtime_checkable
class HasTrainingDesign(Protocol):
    def build_training_design(self, frame: pd.DataFrame) -> Design:
        """Return the design of the training rows, which replaces that of `build_design` for them."""


@runtime_checkable
class DrawsNewRows(Protocol):
    def draw_new_rows(self, frame: pd.DataFrame, values: Values, rng: np.random.Generator) -> Values:
        """Return (rows, draws) entries of `TermContext.data`, for `values` with a last axis of draws."""


@runtime_checkable
class AddsToPredictors(Protocol):
    def compute_predictor_terms(self, context: TermContext) -> Values:
        """Return what the term adds to each linear predictor, by name, besides its design columns."""


@runtime_checkable
class ProvidesConstants(Protocol):
    def compute_family_constants(self, values: Values) -> Values:
        """Return arguments of the family that are the same in all rows."""


@runtime_checkable
class ProvidesOutputs(Protocol):
    def compute_outputs(self, context: TermContext) -> TermOutputs:
        """Return family inputs, latent covariates and log-densities that may differ between rows."""


@runtime_checkable
class TransformsFamily(Protocol):
    def transform_family(self, family: Family) -> Family:
        """Return the family that replaces that of the term's response."""


@runtime_checkable
class DeclaresLinearity(Protocol):
    @property
    def is_linear_in_training(self) -> bool:
        """Whether the term acts on the training rows only through design columns and offsets."""


@runtime_checkable
class CouplesRows(Protocol):
    """A training row's density reads other rows, so the sampler evaluates all rows together."""

    @property
    def predictor(self) -> LinearPredictor: ...

    @property
    def response(self) -> str: ...

    @property
    def time_index(self) -> TimeIndex: ...

    @property
    def positions_key(self) -> str:
        """The key of the rows' positions in the training design, which predictions remove."""

    def condition_rows(
        self, values: Values, inputs: Values, positions: np.ndarray, rng: np.random.Generator
    ) -> Values:
        """Return the (rows, draws) data with which each row can be evaluated without the others."""


@runtime_checkable
class HasAuxiliaryDraws(Protocol):
    def get_auxiliary_draws(self, values: Values) -> Values:
        """Return (draws,) variables that the draws include and the summary omits, by brms's names."""


@runtime_checkable
class HasCovariates(Protocol):
    @property
    def covariate_names(self) -> list[str]:
        """The columns read outside any `Matrix`. Conditional effects show them, singly and in pairs."""


@runtime_checkable
class HasReferenceValues(Protocol):
    def get_reference_values(self, frame: pd.DataFrame) -> dict[str, object]:
        """Return the value that conditional effects give each column whose mean would be invalid."""


def is_linear_term(term: Term) -> bool:
    """Return whether the sampler may assume that `term` acts only through design columns and offsets.

    A capability that could violate this makes the term non-linear, unless the term declares otherwise.
    """
    if isinstance(term, DeclaresLinearity):
        return term.is_linear_in_training
    return not isinstance(term, (AddsToPredictors, ProvidesOutputs, TransformsFamily, CouplesRows))


def build_term_design(term: Term, frame: pd.DataFrame, is_training: bool) -> Design:
    """Return the design of `term`. `is_training` says that `frame` holds the training rows."""
    if is_training and isinstance(term, HasTrainingDesign):
        return term.build_training_design(frame)
    return term.build_design(frame)


def evaluate_terms(terms: Iterable[Term], values: Values, predictors: Values, data: Values) -> TermContext:
    """Evaluate `terms` in order for one draw. `predictors` holds the (rows,) linear parts, by name."""
    context = TermContext(values, data, dict(predictors))
    for term in terms:
        if isinstance(term, AddsToPredictors):
            for name, addition in term.compute_predictor_terms(context).items():
                context.predictors[name] = context.predictors[name] + addition
        if isinstance(term, ProvidesConstants):
            context.add_outputs(TermOutputs(term.compute_family_constants(values)))
        if isinstance(term, ProvidesOutputs):
            context.add_outputs(term.compute_outputs(context))
    return context
