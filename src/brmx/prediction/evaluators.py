"""Build the evaluator of each quantity that can be predicted, for one response or several."""

from collections.abc import Callable

import numpy as np

from brmx.errors import BrmxError
from brmx.families.arguments import FamilyArguments
from brmx.families.multivariate import FACTOR
from brmx.latent.problem import ModelArrays
from brmx.model.specification import ModelSpecification
from brmx.prediction.pointwise import Evaluator, build_evaluator
from brmx.prediction.selection import PredictionInputs
from brmx.terms.base import format_nlpar_name


def build_predictor_evaluator(
    specification: ModelSpecification, inputs: PredictionInputs, dpar: str
) -> Evaluator:
    """Return an evaluator of the linear predictor, or of the parameter itself if it has no formula."""
    if specification.is_multivariate:
        return _stack_response_evaluators(
            specification, lambda part: build_predictor_evaluator(part, inputs, dpar)
        )
    if dpar not in specification.predicted_dpars:
        return build_parameter_evaluator(specification, inputs, dpar)
    return build_evaluator(specification, inputs, lambda arguments: arguments.linear[dpar][1])


def build_parameter_evaluator(
    specification: ModelSpecification, inputs: PredictionInputs, dpar: str
) -> Evaluator:
    """Return an evaluator of the parameter `dpar` after its inverse link."""
    if specification.is_multivariate:
        return _stack_response_evaluators(
            specification, lambda part: build_parameter_evaluator(part, inputs, dpar)
        )
    validate_dpar(specification, dpar)
    return build_evaluator(specification, inputs, lambda arguments: arguments.broadcast_rows(arguments[dpar]))


def validate_dpar(specification: ModelSpecification, dpar: str) -> None:
    if dpar not in map(format_nlpar_name, specification.nlpars):
        specification.family.get_dpar(dpar)


def _stack_response_evaluators(
    specification: ModelSpecification, build_for_response: Callable[[ModelSpecification], Evaluator]
) -> Evaluator:
    """Return an evaluator of (rows, draws, responses) from one evaluator for each response."""
    evaluators = [build_for_response(part) for part in specification.split_by_response()]

    def evaluate(rows: ModelArrays, rng: np.random.Generator) -> np.ndarray:
        results = [evaluator(rows, rng) for evaluator in evaluators]
        if any(result.ndim > 2 for result in results):
            raise BrmxError("One response has a value for each category. Choose a response with resp=.")
        return np.stack(results, axis=-1)

    return evaluate


def build_expectation_evaluator(
    specification: ModelSpecification, inputs: PredictionInputs, dpar: str | None = None
) -> Evaluator:
    """Return an evaluator of the response's mean, or of the parameter `dpar` if that is given."""
    if dpar is not None:
        return build_parameter_evaluator(specification, inputs, dpar)
    if specification.is_multivariate:
        return _stack_response_evaluators(
            specification, lambda part: build_expectation_evaluator(part, inputs)
        )
    if (mean := specification.family.mean) is None:
        raise BrmxError(
            f"The {specification.family.name} family has no mean. Give it one, or use posterior_predict()."
        )
    return build_evaluator(
        specification, inputs, lambda arguments: arguments.broadcast_rows(arguments.call(mean))
    )


def build_simulation_evaluator(specification: ModelSpecification, inputs: PredictionInputs) -> Evaluator:
    """Return an evaluator that simulates one response for each row and draw."""
    family = specification.family
    if specification.is_multivariate and not family.sample:
        return _stack_response_evaluators(
            specification, lambda part: build_simulation_evaluator(part, inputs)
        )
    if random := family.random:
        evaluate_arguments = build_evaluator(
            specification,
            inputs,
            lambda arguments: {
                name: arguments.broadcast_rows(arguments[name])
                for name in arguments
                if name not in ("key", FACTOR)
            },
        )
        return lambda rows, rng: np.asarray(
            FamilyArguments(evaluate_arguments(rows, rng)).call(random, rng=rng), float
        )
    if sample := family.sample:
        return build_evaluator(
            specification,
            inputs,
            lambda arguments: arguments.broadcast_rows(arguments.call(sample)).astype(float),
        )
    raise BrmxError(f"The {family.name} family cannot be drawn from. Give it a distribution or a sampler.")


def build_log_likelihood_evaluator(specification: ModelSpecification, inputs: PredictionInputs) -> Evaluator:
    return build_evaluator(specification, inputs, specification.compute_log_likelihood)


def get_observed_response(specification: ModelSpecification, rows: ModelArrays) -> np.ndarray:
    """Return the response as (rows[, columns]), with NaN where it is imputed or outside its subset."""
    columns = []
    for resp in specification.response_labels:
        arguments = FamilyArguments(rows.data).select_response(resp)
        columns.append(np.where(arguments.get("is_unobserved", 0), np.nan, arguments["y"].T).T)
    return columns[0] if len(columns) == 1 else np.column_stack(columns)
