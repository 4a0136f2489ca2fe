"""Build the terms of all responses from their formulas and the data."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from brmx.design.labels import make_labels_unique
from brmx.errors import BrmxError, warn
from brmx.families.multivariate import SHARED_WHEN_CORRELATED
from brmx.formula import Call, Formulas
from brmx.model.categories import MAX_CATEGORIES
from brmx.model.response import ResponseModel
from brmx.model.response_terms import PredictorGroupTerm, ResponseTermBuilder
from brmx.terms.base import LinearPredictor, Term
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.imputation import Imputation
from brmx.terms.latent import LatentTerm
from brmx.terms.limits import MAX_CORRELATED_EFFECTS
from brmx.terms.measurement import build_measurement_terms, read_me_arguments
from brmx.terms.queries import HasConstantDpar, HasPopulationCoefficients
from brmx.terms.rescor import ResidualCorrelation
from brmx.terms.smooth_function import Knots
from brmx.terms.structured import build_group_term


def build_model_terms(
    formulas: Formulas,
    responses: Sequence[ResponseModel],
    has_correlated_residuals: bool,
    frame: pd.DataFrame,
    data2: Mapping[str, pd.DataFrame],
    knots: Knots,
) -> tuple[list[LinearPredictor], list[Term]]:
    """Return the linear predictors and the terms. Each term comes after those whose values it reads."""
    for response in responses:
        if (count := len(response.variable.column_labels)) > MAX_CATEGORIES:
            raise BrmxError(
                f"The response has {count:,} columns, past the limit of {MAX_CATEGORIES} categories. "
                "Merge some of them."
            )
    imputations = [
        _build_imputation(response, formulas, frame) for response in responses if response.is_imputed
    ]
    imputed = [imputation.variable.expression for imputation in imputations]
    terms: list[Term] = [*imputations, *_build_measurement_errors(formulas, frame)]
    predictors, group_terms = [], []
    for response in responses:
        builder = ResponseTermBuilder(formulas.by_response[response.label], response, frame, imputed, knots)
        terms += builder.build_terms()
        predictors += builder.linear_predictors
        group_terms += builder.group_terms
    if has_correlated_residuals:
        terms = [*_share_nu(terms), ResidualCorrelation(tuple(response.label for response in responses))]
    for term in terms:
        if isinstance(term, LatentTerm):
            predictors += term.latent_predictors
    return predictors, [*_make_names_unique(terms), *_build_group_level_terms(group_terms, frame, data2)]


def _build_imputation(response: ResponseModel, formulas: Formulas, frame: pd.DataFrame) -> Imputation:
    formula, family = formulas.by_response[response.label], response.build_family()
    return Imputation.from_data(
        response.label, response.variable, response.additions.variables, formula, family, frame
    )


def _build_measurement_errors(formulas: Formulas, frame: pd.DataFrame) -> list[Term]:
    inputs = (call for formula in formulas.by_response.values() for call in formula.iterate_inputs())
    calls = [call for call in inputs if isinstance(call, Call) and call.function == "me"]
    terms: list[Term] = list(build_measurement_terms(calls, formulas.mecor, frame))
    if formulas.mecor and len({read_me_arguments(call)[0] for call in calls}) > MAX_CORRELATED_EFFECTS:
        raise BrmxError(
            f"The formula has more correlated me() variables than the limit of {MAX_CORRELATED_EFFECTS}. "
            "Add set_mecor(FALSE)."
        )
    return terms


def _share_nu(terms: list[Term]) -> list[Term]:
    """Replace the `nu` of every response by one that they share, as a multivariate t requires."""
    others: list[Term] = []
    shared: list[Term] = []
    for term in terms:
        if not (isinstance(term, HasConstantDpar) and term.dpar == SHARED_WHEN_CORRELATED):
            others.append(term)
        elif not shared:
            shared.append(term.share_between_responses())
    return others + shared


def _make_names_unique(terms: list[Term]) -> Iterator[Term]:
    """Rename coefficients whose names collide, such as a column sigma_x and x in the formula of sigma."""
    taken: list[str] = []
    for term in terms:
        if isinstance(term, HasPopulationCoefficients):
            default_labels = [term.predictor.add_prefix(name) for name in term.matrix.names]
            labels = make_labels_unique(default_labels, taken=taken)
            taken += labels
            for default_label, label in zip(default_labels, labels, strict=True):
                if label != default_label:
                    warn(f"Two coefficients would be named '{default_label}', so the later one is '{label}'.")
            names = tuple(label.removeprefix(term.predictor.add_prefix("")) for label in labels)
            term = term.rename_coefficients(names)
        yield term


def _build_group_level_terms(
    group_terms: list[PredictorGroupTerm], frame: pd.DataFrame, data2: Mapping[str, pd.DataFrame]
) -> list[GroupLevelTerm]:
    by_group: dict[str, list[PredictorGroupTerm]] = {}
    group_by_id: dict[str, str] = {}
    for predictor, term in group_terms:
        by_group.setdefault(term.group, []).append((predictor, term))
        if term.id and group_by_id.setdefault(term.id, term.group) != term.group:
            raise BrmxError(
                f"The id '{term.id}' links terms of '{group_by_id[term.id]}' and of '{term.group}', but only "
                "terms of one grouping factor can be correlated. Use a different id for each grouping factor."
            )
    return [build_group_term(by_group[name], frame, data2) for name in sorted(by_group, key=str.lower)]
