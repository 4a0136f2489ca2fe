"""Build a `ModelSpecification` from parsed formulas, data, families and priors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from brmx.errors import BrmxError
from brmx.families.continuous import gaussian
from brmx.families.family import Family
from brmx.families.registry import as_family
from brmx.formula import Call, Formulas, parse
from brmx.model.model_terms import build_model_terms
from brmx.model.multivariate import resolve_residual_correlation
from brmx.model.response import ResponseModel
from brmx.model.specification import ModelSpecification
from brmx.priors.rows import PriorLike, as_priors
from brmx.priors.table import PriorTable
from brmx.terms.covariance import apply_covariance_prior
from brmx.terms.queries import HasConstantDpar
from brmx.terms.shrinkage import build_shrinkage_terms
from brmx.terms.smooth_function import Knots

type FamilyLike = Family | str | Sequence[Family | str] | None


def resolve_families(formulas: Formulas, family: FamilyLike) -> dict[str, Family]:
    """Return the family of each response. One in the response's formula overrides `family`."""
    count = len(formulas.by_response)
    candidates: Sequence[Any] = [family] * count
    if isinstance(family, list | tuple):
        candidates = family
    elif isinstance(family, str):
        call = parse(family)
        if isinstance(call, Call) and call.function in ("list", "c"):
            candidates = call.args
    if len(candidates) != count:
        noun = "responses" if count > 1 else "response"
        raise BrmxError(f"The formula has {count} {noun}, so give one family for all, or a list of {count}.")
    pairs = zip(formulas.by_response.items(), candidates, strict=True)
    return {resp: as_family(formula.family or candidate or gaussian) for (resp, formula), candidate in pairs}


def convert_counts_to_trials(formulas: Formulas, families: dict[str, Family]) -> Formulas:
    """Read `cbind(successes, failures)` as a count with trials, unless the family takes a matrix."""
    by_response = {
        resp: formula if families[resp].support.kind == "matrix" else formula.with_counts_as_trials()
        for resp, formula in formulas.by_response.items()
    }
    return replace(formulas, by_response=by_response)


def copy_data2(data2: Mapping[str, pd.DataFrame] | None) -> dict[str, pd.DataFrame]:
    if data2 is None:
        return {}
    if not isinstance(data2, Mapping) or not all(isinstance(item, pd.DataFrame) for item in data2.values()):
        raise BrmxError(
            "data2 must be a dict of DataFrames, each with the levels as its index, "
            "as in data2={'A': matrix}."
        )
    return {name: matrix.copy() for name, matrix in data2.items()}


def build_specification(
    formulas: Formulas,
    families: dict[str, Family],
    frame: pd.DataFrame,
    data2: dict[str, pd.DataFrame],
    knots: Knots,
) -> ModelSpecification:
    """Return the specification with default priors."""
    responses = tuple(
        ResponseModel.from_data(resp, formulas.by_response[resp], family, frame)
        for resp, family in families.items()
    )
    has_correlated_residuals = resolve_residual_correlation(formulas, families)
    predictors, terms = build_model_terms(formulas, responses, has_correlated_residuals, frame, data2, knots)
    defaults = {row.key: row for term in terms for row in term.get_default_priors()}
    return ModelSpecification(
        formulas.lines,
        responses,
        tuple(predictors),
        tuple(terms),
        PriorTable(tuple(defaults.values()), ()),
        has_correlated_residuals,
        data2,
        knots or None,
    )


def apply_priors(specification: ModelSpecification, prior: PriorLike, row_count: int) -> ModelSpecification:
    """Return the specification with the user's priors, and with the terms that those priors imply."""
    priors = specification.priors.with_user_rows(as_priors(prior))
    priors.warn_about_unused_rows()
    constant_dpars = [term.name for term in specification.terms if isinstance(term, HasConstantDpar)]
    terms = tuple(apply_covariance_prior(term, priors, constant_dpars) for term in specification.terms)
    parameters = [parameter for term in terms for parameter in term.build_parameters(priors)]
    specification = replace(
        specification,
        terms=(*build_shrinkage_terms(specification.linear_predictors, parameters, row_count), *terms),
        priors=priors,
    )
    has_parameters = any(
        len(parameter.initial_unconstrained) or parameter.is_free.any() for parameter in parameters
    )
    if not (specification.groups or has_parameters):
        formula = specification.formula_lines[0]
        raise BrmxError(f"The model '{formula}' has nothing to estimate. Add an intercept or a term.")
    return specification
