"""The state that a model derives from its training data, which suffices to evaluate it on any rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import compress

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.compilation import cache
from brmx.errors import make_unknown_name_error
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family
from brmx.families.links import LINKS
from brmx.families.multivariate import build_joint_family
from brmx.formula.nodes import format_plain_label
from brmx.latent.problem import ModelArrays, RandomEffectDesign
from brmx.model.designs import stack_designs
from brmx.model.multivariate import build_joint_data
from brmx.model.response import ResponseModel
from brmx.parameters.base import Parameter
from brmx.priors.table import PriorTable
from brmx.terms.base import LinearPredictor, Term, add_response_suffix
from brmx.terms.capabilities import (
    CouplesRows,
    DerivesParameters,
    TransformsFamily,
    TransformsParameters,
    build_term_design,
    evaluate_terms,
)
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.latent import LatentTerm
from brmx.terms.smooth_function import Knots
from brmx.terms.variables import SummaryVariable, sort_summary_variables

DRAW_BATCH_SIZE = 16  # limits memory, because each draw may need a large matrix


@dataclass(frozen=True)
class ModelSpecification:
    """The responses, linear predictors, terms and priors of a model.

    A univariate model is a model with one response. `select_response` restricts a multivariate model to one
    response, which gives a specification that behaves like a univariate one.
    """

    formula_lines: tuple[str, ...]  # as summaries print them
    responses: tuple[ResponseModel, ...]
    linear_predictors: tuple[LinearPredictor, ...]  # of all responses, also after `select_response`
    terms: tuple[Term, ...]
    priors: PriorTable
    has_correlated_residuals: bool = False
    data2: dict[str, pd.DataFrame] = field(default_factory=dict)
    knots: Knots | None = None  # the user's `knots` argument
    parent: ModelSpecification | None = None  # the model on which `select_response` was called

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached properties, which hold closures that cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_multivariate(self) -> bool:
        return len(self.responses) > 1

    @property
    def response(self) -> ResponseModel:
        """The only response. Call `select_response` first if the model may be multivariate."""
        (response,) = self.responses
        return response

    @property
    def resp(self) -> str:
        """The label of the response that `select_response` selected, or "" for a full model."""
        return self.response.label if self.parent else ""

    @property
    def full_model(self) -> ModelSpecification:
        """The specification with all responses."""
        return self.parent or self

    @property
    def response_labels(self) -> list[str]:
        """The suffixes of the responses' variables. That of a univariate model is ""."""
        return [response.label for response in self.responses]

    @property
    def response_name(self) -> str:
        """The left side of the formula, without addition terms."""
        names = ", ".join(response.name for response in self.responses)
        return f"mvbind({names})" if self.is_multivariate else names

    @property
    def category_labels(self) -> tuple[str, ...]:
        """The labels of the only response's categories, if any, or else those of the responses."""
        if self.is_multivariate:
            return tuple(self.response_labels)
        return self.response.categories.labels if self.response.categories else ()

    @property
    def declared_families(self) -> tuple[Family, ...]:
        return tuple(response.declared_family for response in self.responses)

    def get_response(self, label: str) -> ResponseModel:
        return self.responses[self.response_labels.index(label)]

    def select_response(self, resp: str) -> ModelSpecification:
        """Restrict the model to the response `resp`, whose parameters and data then have no suffix."""
        if not self.is_multivariate:
            if resp in (self.resp, self.response.name, format_plain_label(self.response.name)):
                return self
            raise make_unknown_name_error("response", resp, [self.response.name])
        label = format_plain_label(str(resp))
        if label not in self.response_labels:
            raise make_unknown_name_error("response", resp, self.response_labels)
        return replace(
            self,
            responses=(self.get_response(label),),
            terms=tuple(term for term in self.terms if term.response in ("", label)),
            parent=self,
        )

    def split_by_response(self) -> list[ModelSpecification]:
        """Return the result of `select_response` for each response."""
        return [self.select_response(label) for label in self.response_labels]

    @cached_property
    def family(self) -> Family:
        """The joint family of all responses, with the changes that addition terms and other terms make."""
        if self.is_multivariate:
            families = {part.resp: part.family for part in self.split_by_response()}
            return build_joint_family(families, self.has_correlated_residuals)
        family = self.response.build_family()
        for term in self.terms:
            if isinstance(term, TransformsFamily):
                family = term.transform_family(family)
        return family

    def read_response_values(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the coded response. A multivariate model has one column for each response."""
        columns = [response.read_values(frame) for response in self.responses]
        return np.column_stack(columns) if self.is_multivariate else columns[0]

    def build_response_data(self, frame: pd.DataFrame, observed: bool) -> dict[str, np.ndarray]:
        """Return the columns of the addition terms and, if `observed`, the response as "y"."""
        if self.is_multivariate:
            return build_joint_data(self.responses, self.family.components, frame, observed)
        return self.response.build_data(frame, self.family, observed)

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The parameters of all terms. Those that multiply design columns are in the columns' order."""
        parameters = [parameter for term in self.terms for parameter in term.build_parameters(self.priors)]
        for term in self.terms:
            if isinstance(term, TransformsParameters):
                parameters = list(map(term.transform_parameter, parameters))
        return parameters

    @cached_property
    def groups(self) -> list[GroupLevelTerm]:
        return [term for term in self.terms if isinstance(term, GroupLevelTerm)]

    @cached_property
    def latents(self) -> list[LatentTerm]:
        return [term for term in self.terms if isinstance(term, LatentTerm)]

    @cached_property
    def predictor_names(self) -> list[str]:
        return [predictor.name for predictor in self.linear_predictors]

    @cached_property
    def _predictors_by_parameter(self) -> dict[str, LinearPredictor]:
        """The linear predictors of the parameters that have a formula."""
        return {
            predictor.parameter if self.resp else predictor.name: predictor
            for predictor in self.linear_predictors
            if not predictor.latent_name and self.resp in ("", predictor.resp)
        }

    @property
    def predicted_dpars(self) -> list[str]:
        """The family's parameters that have a formula."""
        return [name for name, predictor in self._predictors_by_parameter.items() if not predictor.is_nlpar]

    @property
    def nlpars(self) -> list[str]:
        return [predictor.dpar for predictor in self._predictors_by_parameter.values() if predictor.is_nlpar]

    @property
    def couples_rows(self) -> bool:
        return any(isinstance(term, CouplesRows) for term in self.terms)

    def compute_derived_parameters(self, values: Values) -> Values:
        """Return one draw's parameters together with the values that terms derive from them."""
        for term in self.terms:
            if isinstance(term, DerivesParameters):
                values = values | term.compute_derived_parameters(values)
        return values

    def compute_derived_draws(self, values: Values) -> Values:
        """Apply `compute_derived_parameters` to arrays whose last axis is draws."""
        if not any(isinstance(term, DerivesParameters) for term in self.terms):
            return values
        with jax.enable_x64(True):
            by_draw = {name: np.moveaxis(array, -1, 0) for name, array in values.items()}
            derived = cache.run_compiled(
                lambda draws: jax.lax.map(self.compute_derived_parameters, draws, batch_size=DRAW_BATCH_SIZE),
                by_draw,
            )
        return {name: np.moveaxis(array, 0, -1) for name, array in derived.items()}

    def build_arrays(
        self,
        frame: pd.DataFrame,
        factors: Sequence[RandomEffectDesign],
        data: Values,
        is_fitted: bool = False,
    ) -> ModelArrays:
        """Return the arrays of `frame`, which `is_fitted` marks as the training data.

        `data` is the result of `build_response_data`.
        """
        frames = {"": frame} | {
            response.label: response.replace_rows_outside_subset(frame) for response in self.responses
        }
        designs = [build_term_design(term, frames[term.response], is_fitted) for term in self.terms]
        columns, offsets = stack_designs(designs, self.predictor_names, len(frame))
        for design in designs:
            data = data | design.data
        if self.resp and (imputed_key := add_response_suffix("y", self.resp)) in data:
            data["y"] = data[imputed_key]
        return ModelArrays(columns, offsets, tuple(factors), data)

    def build_training_arrays(self, frame: pd.DataFrame) -> ModelArrays:
        """Return the arrays of the training data, with the factors of `groups` before those of `latents`."""
        factors = [
            self.build_group_design(
                groups, frame, groups.grouping.encode_rows(frame)[0], np.ones(len(groups.effects), bool)
            )
            for groups in self.groups
        ]
        factors += [
            self.build_latent_design(latent, latent.get_level_indices(frame)) for latent in self.latents
        ]
        return self.build_arrays(
            frame, factors, self.build_response_data(frame, observed=True), is_fitted=True
        )

    def build_group_design(
        self, groups: GroupLevelTerm, frame: pd.DataFrame, index: np.ndarray, is_included: np.ndarray
    ) -> RandomEffectDesign:
        """`index` holds each row's level, and `is_included` is a mask of the term's effects."""
        effects = compress(groups.effects, is_included)
        predictors = tuple(self.predictor_names.index(effect.predictor.name) for effect in effects)
        return RandomEffectDesign(index, tuple(groups.build_columns(frame, is_included)), predictors)

    def build_latent_design(self, latent: LatentTerm, index: np.ndarray) -> RandomEffectDesign:
        """Rows whose `index` is negative share an extra level, which has no effect on them."""
        column = None if (index >= 0).all() else 1.0 * (index >= 0)
        predictors = tuple(
            self.predictor_names.index(predictor.name) for predictor in latent.latent_predictors
        )
        index = np.where(index < 0, latent.level_count - 1, index).astype(np.int32)
        return RandomEffectDesign(index, (column,) * len(predictors), predictors)

    def compute_coefficient_blocks(self, values: Values) -> list[Array]:
        """Return the blocks of the vector that multiplies the design columns."""
        linear = (parameter for parameter in self.parameters if len(parameter.is_free))
        return [
            parameter.get_coefficients(values[parameter.derived_name or parameter.name])
            for parameter in linear
        ]

    def compute_family_arguments(
        self, values: Values, predictors: Sequence[Array], data: Values
    ) -> FamilyArguments:
        """Return the family's parameters and data in one draw. Each of `predictors` is (rows,)."""
        context = evaluate_terms(
            self.terms, values, dict(zip(self.predictor_names, predictors, strict=True)), data
        )
        linear = {}
        for name, predictor in self._predictors_by_parameter.items():
            link = "identity" if predictor.is_nlpar else self.family.get_dpar(name).link
            linear[name] = (link, context.get_predictor(predictor))
        natural = {name: LINKS[link].inverse(eta) for name, (link, eta) in linear.items()}
        arguments = FamilyArguments(
            FamilyArguments(context.data).select_response(self.resp) | natural, linear, context.log_densities
        )
        if self.family.compute_derived_values:
            arguments.update(arguments.call(self.family.compute_derived_values))
        return arguments

    def compute_log_density(self, arguments: FamilyArguments) -> Array:
        """Return the log-density of each row's response, including imputed values."""
        return self._apply_parameter_bounds(arguments, arguments.call(self.family.log_density))

    def compute_fitted_log_density(self, arguments: FamilyArguments) -> Array:
        """Return each row's term of the log-posterior: the log-densities of its response and measurements."""
        return self.compute_log_density(arguments) + sum(arguments.term_log_densities.values())

    def compute_log_likelihood(self, arguments: FamilyArguments) -> Array:
        """Return the log-density of the observed part of each row's response, given all other values."""
        return self._apply_parameter_bounds(
            arguments, arguments.call(self.family.log_observed or self.family.log_density)
        )

    def _apply_parameter_bounds(self, arguments: FamilyArguments, log_density: Array) -> Array:
        """Set the log-density to -inf in the rows where a link takes a parameter outside its bounds."""
        for dpar in map(self.family.get_dpar, self.predicted_dpars):
            if dpar.can_leave_range:
                resp = dpar.name.rpartition("_")[2] if self.is_multivariate else self.resp
                is_valid = (dpar.lower <= arguments[dpar.name]) & (arguments[dpar.name] <= dpar.upper)
                is_ignored = self.get_response(resp).find_ignored_rows(arguments.select_response(resp))
                log_density = jnp.where(is_valid | is_ignored, log_density, -jnp.inf)
        return log_density

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        """Return all variables except the group effects, in brms's order."""
        variables = [variable for term in self.terms for variable in term.get_summary_variables(values)]
        return sort_summary_variables(variables)
