"""The joint data and the residual correlation of a model with several responses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brmx.errors import BrmxError, warn
from brmx.families.family import Family
from brmx.families.multivariate import SHARED_WHEN_CORRELATED
from brmx.formula import Formulas
from brmx.model.response import ResponseModel
from brmx.terms.base import add_response_suffix


def build_joint_data(
    responses: Sequence[ResponseModel], families: Sequence[Family], frame: pd.DataFrame, observed: bool
) -> dict[str, np.ndarray]:
    """Return every response's columns with its label as a suffix, and "y" as (rows, responses)."""
    if not observed and any(response.subset for response in responses):
        raise BrmxError("With subset(), the responses have different rows. Choose one with resp=.")
    data = {
        add_response_suffix(name, response.label): column
        for response, family in zip(responses, families, strict=True)
        for name, column in response.build_data(frame, family, observed).items()
    }
    if observed:
        columns = [data[add_response_suffix("y", response.label)] for response in responses]
        data["y"] = np.nan_to_num(np.column_stack(columns))
    return data


def resolve_residual_correlation(formulas: Formulas, families: dict[str, Family]) -> bool:
    """Return whether residuals are correlated. Without `set_rescor`, they are wherever that is possible."""
    if len(families) == 1:
        return False
    requirement = _find_unmet_requirement(formulas, families)
    if formulas.rescor and requirement:
        raise BrmxError(f"Correlated residuals need {requirement}. Use set_rescor(FALSE).")
    if formulas.rescor is not None:
        return formulas.rescor
    if requirement:
        return False
    warn(
        "The responses' residuals are correlated by default. Say so with set_rescor(TRUE), "
        "or use set_rescor(FALSE)."
    )
    return True


def _find_unmet_requirement(formulas: Formulas, families: dict[str, Family]) -> str | None:
    """Describe the first requirement of correlated residuals that the model does not meet."""
    if {family.name for family in families.values()} not in ({"gaussian"}, {"student"}):
        return "responses that are all gaussian or all student"
    for formula in formulas.by_response.values():
        if unsupported := formula.additions.keys() - {"weights", "se"}:
            return f"responses without {min(unsupported)}()"
        if SHARED_WHEN_CORRELATED in (*formula.predictors, *formula.nonlinear, *formula.fixed):
            return "one nu for all responses, without a formula or a value"
        if any(predictor.autocorrelations for predictor in formula.predictors.values()):
            return "formulas without autocorrelation terms"
    if len({formula.additions.get("weights") for formula in formulas.by_response.values()}) > 1:
        return "the same weights for all responses"
    return None
