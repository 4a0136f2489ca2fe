"""Build the term of a call such as `ar(time, g, p = 2)`."""

from collections.abc import Collection

import pandas as pd

from brmx.calls import validate_integer
from brmx.errors import BrmxError
from brmx.families.family import Family
from brmx.formula import Call, Expression, Formula, Literal, bind_arguments
from brmx.formula.arithmetic import evaluate_flag, evaluate_number
from brmx.terms.arguments import remove_null_arguments
from brmx.terms.base import LinearPredictor
from brmx.terms.series.base import AutocorrelationTerm
from brmx.terms.series.latent_residuals import LatentResiduals
from brmx.terms.series.observed_residuals import CorrelatedResiduals, LaggedResiduals
from brmx.terms.series.structures import Arma, CompoundSymmetry, CorrelationStructure, Unstructured
from brmx.terms.series.time_index import TimeIndex, compute_grid_extent

# For each ARMA function, the class of parameters whose order each of its arguments gives.
ORDER_ARGUMENTS = {"ar": {"p": "ar"}, "ma": {"q": "ma"}, "arma": {"p": "ar", "q": "ma"}}
FAMILIES_WITH_RESIDUALS = ("gaussian", "student")
MAX_ORDER = 50
MAX_COVARIANCE_LENGTH = 2000
MAX_UNSTRUCTURED_LENGTH = 40


def build_autocorrelation_term(
    predictor: LinearPredictor, calls: list[Call], formula: Formula, family: Family, frame: pd.DataFrame
) -> AutocorrelationTerm:
    """Build the term of the autocorrelation `calls` of one predictor, of which there must be one."""
    if len(calls) > 1 or predictor.parameter != "mu":
        raise BrmxError(
            f"'{calls[-1]}' must be the only autocorrelation term, and stand in the formula of mu. "
            "To have both ar() and ma(), use arma()."
        )
    (call,) = calls
    is_arma, is_unstructured = call.function in ORDER_ARGUMENTS, call.function == "unstr"
    arma_names = (*ORDER_ARGUMENTS[call.function], "cov") if is_arma else ()
    arguments = remove_null_arguments(
        bind_arguments(call, "time", "gr", *arma_names, required=2 if is_unstructured else 0)
    )
    time_index = TimeIndex.from_data(arguments.get("time"), arguments.get("gr"), is_unstructured, frame)
    shape, mask_count = compute_grid_extent(time_index.read_positions(frame))
    is_lagged = is_arma and not evaluate_flag(arguments.get("cov", Literal(False)))

    structure: CorrelationStructure
    if is_arma:
        structure = _build_arma(predictor, call, arguments, family, is_lagged)
    elif is_unstructured:
        _validate_length(call, len(time_index.times or ()), MAX_UNSTRUCTURED_LENGTH)
        structure = Unstructured(predictor, tuple(time_index.labels))
    else:
        structure = CompoundSymmetry(predictor)
    if not is_lagged:
        _validate_length(call, shape[1], MAX_COVARIANCE_LENGTH)

    if family.name not in FAMILIES_WITH_RESIDUALS:
        _validate_additions(call, formula, {"subset"})
        return LatentResiduals(
            predictor,
            structure,
            time_index,
            shape,
            len(frame),
            is_lagged,
            is_recursive=True,
            mask_count=mask_count,
        )
    if isinstance(structure, Arma) and is_lagged:
        _validate_additions(call, formula, {"subset", "se", "trunc"})
        if family.get_dpar("mu").link != "identity":
            raise BrmxError(f"'{call}' needs the identity link. With another, write cov = TRUE.")
        return LaggedResiduals(predictor, structure, time_index, shape, mask_count=mask_count)
    _validate_additions(call, formula, formula.additions)
    if "nu" in (*formula.predictors, *formula.nonlinear):
        raise BrmxError(f"With '{call}', a whole series shares one nu, so nu cannot have a formula.")
    return CorrelatedResiduals(predictor, structure, time_index, shape, mask_count=mask_count)


def _build_arma(
    predictor: LinearPredictor, call: Call, arguments: dict[str, Expression], family: Family, is_lagged: bool
) -> Arma:
    has_residuals, max_order = family.name in FAMILIES_WITH_RESIDUALS, MAX_ORDER if is_lagged else 1
    orders = {}
    for name, class_ in ORDER_ARGUMENTS[call.function].items():
        value = evaluate_number(arguments.get(name, Literal(1.0)))
        order = validate_integer(f"The order {name} of '{call}'", value, 0, max_order)
        if order > 0:
            orders[class_] = order
    if not orders and has_residuals:
        raise BrmxError(f"'{call}' needs an order above 0.")
    if not orders or ("ma" in orders and is_lagged and not has_residuals):
        raise BrmxError(
            f"'{call}' needs an order above 0, and for the {family.name} family ma needs cov = TRUE."
        )
    return Arma(predictor, orders, is_bounded=not (is_lagged and has_residuals))


def _validate_length(call: Call, length: int, max_length: int) -> None:
    if not 2 <= length <= max_length:
        raise BrmxError(
            f"'{call}' takes series of 2 to {max_length:,} time points, but has {length:,}. Check gr=, or "
            "use ar() without cov = TRUE, which takes any length."
        )


def _validate_additions(call: Call, formula: Formula, unsupported_names: Collection[str]) -> None:
    for name in formula.additions:
        if name in unsupported_names:
            raise BrmxError(f"brmx does not support '{call}' together with {name}(). Leave one of them out.")
