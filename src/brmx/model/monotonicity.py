"""How each row's likelihood behaves as a linear predictor goes to either infinity."""

import numpy as np

from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family
from brmx.families.links import LINKS
from brmx.families.modifiers import CENSORING_INDICATORS
from brmx.model.specification import ModelSpecification

NON_MONOTONE_LINKS = ("inverse", "1/mu^2", "sqrt", "tan_half")
INFLATION_PARAMETERS = ("hu", "zi", "zoi")


def find_informative_rows(specification: ModelSpecification, data: FamilyArguments, dpar: str) -> np.ndarray:
    """Return which rows have a likelihood that depends on `dpar`, for a model of one response."""
    y, family = data["y"], specification.family
    is_informative = np.ones(len(y), bool)
    if specification.couples_rows:  # a row's predictor also enters the likelihood of the adjacent rows
        return is_informative
    is_informative &= (data.get("weights", 1) != 0) & (data.get("trials", 1) != 0)
    # The formula of another response may read an imputed value.
    if "is_unobserved" in data and not (specification.parent and specification.response.is_imputed):
        is_informative &= data["is_unobserved"] == 0
    is_inflation = _get_inflation_parameter(family) and dpar not in INFLATION_PARAMETERS
    is_base_parameter = is_inflation and dpar in (parameter.name for parameter in family.dpars)
    # Under zero inflation of counts, a zero can also come from the base distribution.
    is_disjoint = family.name.startswith("hurdle_") or not family.support.discrete
    if is_base_parameter and is_disjoint and not _is_truncated(data):
        is_informative &= find_censored_rows(data) | (_find_point_masses(family, y) == (dpar == "coi"))
    return is_informative


def find_censored_rows(data: FamilyArguments) -> np.ndarray:
    return sum((data.get(indicator, 0) for indicator in CENSORING_INDICATORS), np.zeros(len(data["y"]))) > 0


def compute_signs(specification: ModelSpecification, data: FamilyArguments, dpar: str) -> np.ndarray:
    """Return +1 (-1) where a row's likelihood stays above zero as the predictor rises (falls), else 0."""
    family, y = specification.family, data["y"]
    parameter = family.get_dpar(dpar)
    signs = np.zeros(len(y))
    if parameter.link in NON_MONOTONE_LINKS:
        return signs
    censoring_signs = (
        np.zeros(len(y)) if specification.couples_rows else _compute_censoring_signs(family, data)
    )
    is_censored = find_censored_rows(data)
    if dpar in family.locations:
        signs = np.where(is_censored, censoring_signs, _compute_location_signs(specification, data, dpar))
    elif dpar == "sigma" and family.name in ("gaussian", "student") and not _is_truncated(data):
        signs = np.abs(censoring_signs)
    elif (inflation := _get_inflation_parameter(family)) and not _is_truncated(data):
        if dpar == inflation:
            signs = np.where(_find_point_masses(family, y), 1.0, -1.0)
            signs = np.where(is_censored, 0.0 if dpar == "zoi" else -censoring_signs, signs)
        elif dpar == "coi":
            signs = np.where(is_censored, 0.0, 2.0 * y - 1)
    link = LINKS[parameter.link]
    leaves_range = np.where(signs > 0, link.upper > parameter.upper, link.lower < parameter.lower)
    return np.where(leaves_range, 0.0, signs)


def _compute_location_signs(
    specification: ModelSpecification, data: FamilyArguments, dpar: str
) -> np.ndarray | float:
    family, declared = specification.family, specification.response.declared_family
    if family.separation_direction:
        return data.call(family.separation_direction, dpar=dpar)
    if declared.separation_direction and _is_truncated(data) and not _get_inflation_parameter(family):
        lower = np.maximum(data.get("lb", 0.0), 0.0)
        upper = np.minimum(data.get("ub", np.inf), data.get("trials", np.inf))
        # A beta-binomial or negative binomial does not concentrate at an upper truncation point.
        return 1.0 * ((data["y"] == upper) & (family.name in ("poisson", "binomial"))) - (data["y"] == lower)
    return 0.0


def _compute_censoring_signs(family: Family, data: FamilyArguments) -> np.ndarray:
    """An interval that reaches an end of the support counts as censoring on that side."""
    is_interval = data.get("cens_interval", 0) == 1
    is_right = (data.get("cens_right", 0) == 1) | (is_interval & (data.get("y2", 0) == np.inf))
    reaches_lower = (data["y"] <= family.support.lower) & (not family.support.includes_lower)
    return 1.0 * is_right - ((data.get("cens_left", 0) == 1) | (is_interval & reaches_lower))


def _get_inflation_parameter(family: Family) -> str | None:
    if not family.name.startswith(("hurdle_", "zero_inflated_", "zero_one_inflated_")):
        return None
    return next((dpar.name for dpar in family.dpars if dpar.name in INFLATION_PARAMETERS), None)


def _find_point_masses(family: Family, y: np.ndarray) -> np.ndarray:
    return (y == 0) | ((y == 1) & (_get_inflation_parameter(family) == "zoi"))


def _is_truncated(data: FamilyArguments) -> bool:
    return "lb" in data or "ub" in data
