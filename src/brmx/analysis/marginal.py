"""Expectations averaged over the distribution of group effects.

For any number of factors and slopes, the effects add one normal vector to a row's linear predictors.
The integral therefore has one dimension per linear predictor that varies by group, usually one in total.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Unpack

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.analysis.normal_integral import get_tolerance, integrate_normal
from brmx.arrays import Array, Values, iterate_cholesky_columns
from brmx.calls import public_api, validate_names
from brmx.errors import BrmxError, warn
from brmx.families.arguments import FamilyArguments
from brmx.latent.problem import ModelArrays
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import PROBS, Estimates
from brmx.posterior.responses import select_parameter, select_single_response
from brmx.prediction.evaluators import build_expectation_evaluator, validate_dpar
from brmx.prediction.pointwise import Evaluator, build_evaluator, map_rows
from brmx.prediction.reductions import get_category_labels, summarise_rows
from brmx.prediction.selection import PredictionInputs, PredictionOptions, build_prediction_inputs
from brmx.terms.base import Design, Term
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.groups import GroupLevelTerm

type GroupNames = str | Sequence[str] | None

# The family arguments that this module adds.
COVARIANCE_KEY = "marginal_covariance"
SHIFT_KEY = "shift_predictors"


@dataclass(frozen=True)
class MarginalizedEffects(Term):
    """A replacement for group terms that outputs the covariance they add to each row's linear predictors."""

    groups: tuple[GroupLevelTerm, ...]
    resp: str

    @property
    def varying_predictor_names(self) -> list[str]:
        """The linear predictors of the response `resp` that vary by group."""
        predictors = [effect.predictor for term in self.groups for effect in term.effects]
        return list(dict.fromkeys(predictor.name for predictor in predictors if predictor.resp == self.resp))

    def build_design(self, frame: pd.DataFrame) -> Design:
        data = {}
        for term in self.groups:
            columns = term.build_columns(frame, _get_response_mask(term, self.resp))
            filled = [np.ones(len(frame)) if column is None else column for column in columns]
            data[_get_design_key(term)] = np.column_stack(filled)
        return Design(data=data)

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        """Return the covariance, with shape (rows, predictors, predictors)."""
        names, covariances = self.varying_predictor_names, []
        for term in self.groups:
            mask = _get_response_mask(term, self.resp)
            incidence = np.array(
                [[effect.predictor.name == name for effect in term.effects] for name in names]
            )
            design = context.data[_get_design_key(term)][:, None] * incidence[:, mask]
            factor = design @ term.compute_cholesky_factor(context.values)[mask]
            covariances.append(factor @ jnp.swapaxes(factor, 1, 2))
        return TermOutputs({COVARIANCE_KEY: sum(covariances[1:], covariances[0])})


def _get_response_mask(term: GroupLevelTerm, resp: str) -> np.ndarray:
    """Return whether each effect of `term` belongs to the response `resp`."""
    return np.array([effect.predictor.resp == resp for effect in term.effects])


def _get_design_key(term: GroupLevelTerm) -> str:
    return f"marginal_design:{term.name}"


class MarginalSpecification(ModelSpecification):
    """A specification whose family arguments can be recomputed with shifted linear predictors.

    The argument `SHIFT_KEY` is a function from shifts, by predictor name, to the new family arguments.
    """

    def compute_family_arguments(
        self, values: Values, predictors: Sequence[Array], data: Values
    ) -> FamilyArguments:
        def shift_predictors(shifts: Values) -> FamilyArguments:
            shifted = [
                predictor + shifts.get(name, 0.0)
                for name, predictor in zip(self.predictor_names, predictors, strict=True)
            ]
            return ModelSpecification.compute_family_arguments(self, values, shifted, data)

        return shift_predictors({}).with_values(**{SHIFT_KEY: shift_predictors})


def _select_group_terms(specification: ModelSpecification, over: GroupNames) -> dict[str, GroupLevelTerm]:
    """Return the validated group terms that `over` names, by name."""
    available = {
        term.name: term for term in specification.groups if _get_response_mask(term, specification.resp).any()
    }
    names = list(available) if over is None else np.ravel(over).tolist()
    validate_names("group", names, available)
    if not names:
        raise BrmxError("There are no group effects to average over. Use fitted() or posterior_epred().")
    for name in names:
        if not available[name].is_exchangeable_normal:
            raise BrmxError(
                f"brmx averages only over exchangeable normal levels, which those of '{name}' are not. "
                "Omit it from over=, or average posterior_epred() over many new levels."
            )
    return {name: available[name] for name in names}


def _marginalize_groups(fit: Posterior, over: GroupNames) -> tuple[Posterior, list[str]]:
    """Return the fit with a `MarginalizedEffects` term replacing the group terms in `over`.

    Ordinary predictions from that fit have those effects at zero. Also return the names of the linear
    predictors that the effects shift.
    """
    original = fit.specification
    selected = _select_group_terms(original, over)
    marginalized = MarginalizedEffects(tuple(selected.values()), original.resp)
    terms = [term for term in original.terms if not any(term is group for group in marginalized.groups)]
    effects = tuple(
        array
        for term, array in zip(original.groups, fit.samples.effects, strict=True)
        if term.name not in selected
    )
    field_values = {field.name: getattr(original, field.name) for field in fields(ModelSpecification)}
    specification = replace(MarginalSpecification(**field_values), terms=(*terms, marginalized))
    marginal_fit = replace(fit, specification=specification, samples=replace(fit.samples, effects=effects))
    return marginal_fit, marginalized.varying_predictor_names


def _build_target(specification: ModelSpecification, dpar: str | None) -> Callable[[FamilyArguments], Array]:
    """Return the function to average: the parameter `dpar`, or the family's mean if that is None."""
    if dpar is not None:
        validate_dpar(specification, dpar)
        return lambda arguments: arguments.broadcast_rows(arguments[dpar])
    family = specification.family
    compute_mean = family.mean
    if compute_mean is None:
        raise BrmxError(f"The {family.name} family has no mean to average. Define one, or pass dpar=.")
    return lambda arguments: arguments.broadcast_rows(arguments.call(compute_mean))


def _build_average_evaluator(
    specification: ModelSpecification, predictor_names: list[str], inputs: PredictionInputs, dpar: str | None
) -> Evaluator:
    compute_target, dimension_count = _build_target(specification, dpar), len(predictor_names)

    def integrate(arguments: FamilyArguments) -> tuple[Array, Array]:
        factor = jnp.stack(list(iterate_cholesky_columns(arguments[COVARIANCE_KEY])), axis=-1)

        def evaluate_integrand(points: Array) -> Array:
            shifts = (factor * points[:, None]).sum(-1)  # (rows, predictors), like `points`
            return compute_target(arguments[SHIFT_KEY](dict(zip(predictor_names, shifts.T, strict=True))))

        return integrate_normal(evaluate_integrand, len(factor), dimension_count)

    evaluate_with_errors = build_evaluator(specification, inputs, integrate, is_expensive=True)

    def evaluate(rows: ModelArrays, rng: np.random.Generator) -> np.ndarray:
        averages, errors = evaluate_with_errors(rows, rng)
        if errors.max() > get_tolerance(dimension_count):
            warn(
                "The average over groups did not converge in some draws, with a relative error of up to "
                f"{errors.max():.1g}. The group sds are very large, or the mean does not exist."
            )
        return averages

    return evaluate


def prepare_marginal_prediction(
    fit: Posterior, newdata: Any, over: GroupNames, dpar: str | None, options: PredictionOptions
) -> tuple[PredictionInputs, Evaluator]:
    """Return the inputs and the evaluator of `marginal_epred`."""
    marginal_fit, predictor_names = _marginalize_groups(fit, over)
    inputs = build_prediction_inputs(marginal_fit, newdata, options)
    return inputs, _build_average_evaluator(marginal_fit.specification, predictor_names, inputs, dpar)


@public_api
def marginal_epred(
    fit: Posterior,
    newdata: Any = None,
    *,
    over: GroupNames = None,
    dpar: str | None = None,
    resp: str | None = None,
    nlpar: str | None = None,
    **options: Unpack[PredictionOptions],
) -> np.ndarray:
    """Return draws of the expected response, averaged over the distribution of group effects.

    Args:
        fit: The fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        over: The grouping factors to average over. The default is all of them.
        dpar: The distributional parameter to average instead of the expected response.
        resp: The response to predict. It is required if the model has several.
        nlpar: The non-linear parameter to average instead of the expected response.
        **options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `posterior_epred`.

    Returns:
        An array of shape (draws, rows), or (draws, rows, categories).
    """
    fit = select_single_response(fit, resp, "marginal_epred")
    fit, dpar = select_parameter(fit, None, dpar, nlpar, "marginal_epred")
    return map_rows(*prepare_marginal_prediction(fit, newdata, over, dpar, options)).swapaxes(0, 1)


@public_api
def marginal_fitted(
    fit: Posterior,
    newdata: Any = None,
    *,
    over: GroupNames = None,
    dpar: str | None = None,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
    nlpar: str | None = None,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame:
    """Summarise the expected response for a typical group, and averaged over groups.

    Args:
        fit: The fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        over: The grouping factors to average over. The default is all of them.
        dpar: The distributional parameter to summarise instead of the expected response.
        robust: Whether to use the median and MAD instead of the mean and standard deviation.
        probs: The probabilities of the quantiles to report.
        resp: The response to predict. It is required if the model has several.
        nlpar: The non-linear parameter to summarise instead of the expected response.
        **options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `posterior_epred`.

    Returns:
        A table with two sets of columns: "typical", with the effects in `over` at zero, and "average",
        which summarises `marginal_epred`. A response with categories adds a column level for them.
    """
    fit = select_single_response(fit, resp, "marginal_fitted")
    fit, dpar = select_parameter(fit, None, dpar, nlpar, "marginal_fitted")
    marginal_fit, predictor_names = _marginalize_groups(fit, over)
    inputs, estimates = build_prediction_inputs(marginal_fit, newdata, options), Estimates(robust, probs)
    evaluators = {
        "typical": build_expectation_evaluator(marginal_fit.specification, inputs, dpar),
        "average": _build_average_evaluator(marginal_fit.specification, predictor_names, inputs, dpar),
    }
    summaries = np.stack([summarise_rows(inputs, evaluate, estimates) for evaluate in evaluators.values()], 1)
    category_levels = [get_category_labels(fit)] if summaries.ndim > 3 else []
    columns = pd.MultiIndex.from_product([list(evaluators), *category_levels, estimates.columns])
    return pd.DataFrame(summaries.reshape(len(summaries), -1), inputs.frame.index, columns)
