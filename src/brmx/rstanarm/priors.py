"""rstanarm's priors, with its automatic scaling, as rows of brmx's prior table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Literal, Name, bind_arguments, parse
from brmx.formula.arithmetic import evaluate_flag, evaluate_number, evaluate_numbers
from brmx.model.model import Model
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.priors.rows import Key, Prior
from brmx.rstanarm.prior_table import PriorArguments, RstanarmPriorTable
from brmx.terms.queries import HasPopulationCoefficients

DEFAULT = "default"
DEFAULT_SCALE = 2.5
PROBIT_FACTOR = 4 / np.sqrt(2 * np.pi)
DISTRIBUTIONS = {  # rstanarm's name: Stan's name, and the arguments before `autoscale`
    "normal": ("normal", ("location", "scale")),
    "student_t": ("student_t", ("df", "location", "scale")),
    "cauchy": ("cauchy", ("location", "scale")),
    "laplace": ("double_exponential", ("location", "scale")),
    "exponential": ("exponential", ("rate",)),
}


def apply_priors(model: Model, arguments: PriorArguments, overrides: Sequence[Prior] = ()) -> Model:
    """Return the model with the priors that `arguments` describe, except where `overrides` cover them."""
    overridden = {row.key for row in overrides}
    rows = [
        row
        for name, candidates in arguments.items()
        for row in translate_argument(model, name, candidates[0])
        if not {row.key, row.key._replace(coef="")} & overridden
    ]
    model = model.with_priors([*rows, *overrides])
    table = model.specification.priors
    model.specification = replace(
        model.specification,
        priors=RstanarmPriorTable(table.defaults, table.user_rows, arguments, tuple(overrides)),
    )
    return model


def translate_argument(model: Model | Posterior, name: str, value: str | None) -> list[Prior]:
    """Return the prior rows for `value`, the value of the rstanarm argument `name`."""
    if name == "prior_covariance":
        return _translate_covariance(model.specification, value)
    scaling = compute_scaling(model, name)
    texts = _format_priors(name, value, scaling)
    return [
        _create_row(text, key, _get_lower_bound(text) if name == "prior_aux" else None)
        for key, text in zip(scaling.keys, texts, strict=True)
    ]


class Scaling(NamedTuple):
    """The parameters that one argument covers, and how their priors depend on the model and the data."""

    keys: list[Key]
    units: np.ndarray  # shape (len(keys),): the factors that `autoscale` applies to the scales
    link_factor: float
    default: str
    default_scale: float = DEFAULT_SCALE

    def compute_factor(self, autoscale: bool) -> np.ndarray | float:
        """Return the factor that multiplies the scale of each prior."""
        return self.link_factor * (self.units if autoscale else 1.0)


def compute_scaling(model: Model | Posterior, name: str) -> Scaling:
    """Compute the scaling of `prior`, `prior_intercept` or `prior_aux`."""
    specification, frame = model.specification, model.data
    assert frame is not None
    link = specification.family.get_dpar("mu").link
    # Only a Gaussian response has units, which default priors then take from it.
    unit, centre = 1.0, 0.0
    if specification.family.name == "gaussian":
        y = specification.read_response_values(frame)
        unit = float(np.nanstd(y, ddof=1))
        centre = float(np.nanmean(y)) if link == "identity" else 0.0
    if name == "prior_aux":
        keys = [Key(dpar) for dpar in _get_auxiliary_names(specification)]
        return Scaling(keys, np.full(len(keys), unit), 1.0, "exponential(autoscale = TRUE)", 1.0)

    link_factor = PROBIT_FACTOR if link == "probit" else 1.0
    population = next(term for term in specification.terms if isinstance(term, HasPopulationCoefficients))
    has_intercept = population.means is not None
    if name == "prior_intercept":
        keys = [population.predictor.get_prior_key("Intercept")] if has_intercept else []
        return Scaling(keys, np.full(len(keys), unit), link_factor, f"normal({centre!r}, autoscale = TRUE)")
    _, columns = population.build_design(frame).columns.get(population.name, ("", np.empty((len(frame), 0))))
    deviations = columns.std(0, ddof=1)
    if has_intercept:
        deviations = deviations[1:]
    return Scaling(
        [population.predictor.get_prior_key("b", coef) for coef in population.slopes],
        unit / np.where(deviations > 0, deviations, 1.0),
        link_factor,
        "normal(autoscale = TRUE)",
    )


def _get_auxiliary_names(specification: ModelSpecification) -> list[str]:
    """Return the family's auxiliary parameters that have a prior, not a formula or a fixed value."""
    keys = {row.key for row in specification.priors.defaults}
    return [dpar.name for dpar in specification.family.dpars[1:] if Key(dpar.name) in keys]


def _create_row(text: str, key: Key, lower: float | None = None) -> Prior:
    return Prior(text, key, lower, source="user")


def _get_lower_bound(text: str) -> float | None:
    """Return the location of an auxiliary parameter's prior, at which its half-distribution starts."""
    call = parse(text or "flat()")
    return evaluate_number(call.args[-2]) if isinstance(call, Call) and len(call.args) > 1 else None


def _parse_argument(argument: str, value: str | None, default: str) -> Call | None:
    if not isinstance(value, str | None):
        raise BrmxError(
            f"{argument} must be text such as '{default}', or None for a flat prior, not {value!r}."
        )
    text = default if value == DEFAULT else value
    match parse(text or "NULL"):
        case Literal(None):
            return None
        case Name(name):
            return Call(name, ())
        case Call() as call:
            return call
    raise BrmxError(f"{argument} must be a call such as '{default}', not '{value}'.")


def _format_priors(argument: str, value: str | None, scaling: Scaling) -> list[str]:
    """Return Stan's text of one prior for each of `scaling.keys`."""
    units = scaling.units
    call = _parse_argument(argument, value, scaling.default)
    if call is None:
        return [""] * len(units)
    if call.function not in DISTRIBUTIONS:
        raise make_unknown_name_error(f"distribution for {argument}", call.function, DISTRIBUTIONS)
    name, parameter_names = DISTRIBUTIONS[call.function]
    bound_arguments = {
        key: expression
        for key, expression in bind_arguments(call, *parameter_names, "autoscale").items()
        if expression != Literal(None)
    }
    factor = scaling.compute_factor(evaluate_flag(bound_arguments.pop("autoscale", Literal(False))))
    values: dict[str, Any] = {"df": 1.0, "location": 0.0, "scale": scaling.default_scale, "rate": 1.0}
    for key, expression in bound_arguments.items():
        values[key] = np.atleast_1d(evaluate_numbers(expression))
        if len(values[key]) not in (1, len(units)):
            raise BrmxError(f"In {argument} = {call}, {key} must be one number or {len(units)}.")
    values |= {"scale": values["scale"] * factor, "rate": values["rate"] / factor}
    columns = [np.broadcast_to(values[key], len(units)) for key in parameter_names]
    return [str(Call(name, tuple(Literal(float(x)) for x in row))) for row in zip(*columns, strict=True)]


def _translate_covariance(specification: ModelSpecification, value: str | None) -> list[Prior]:
    groups, auxiliary = specification.groups, _get_auxiliary_names(specification)
    if not groups:
        return []
    call = _parse_argument("prior_covariance", value, "decov()")
    if call is None or call.function != "decov":
        raise BrmxError(
            f"prior_covariance must be decov(regularization, concentration, shape, scale), not {value!r}."
        )
    arguments = bind_arguments(call, "regularization", "concentration", "shape", "scale")
    regularization = arguments.pop("regularization", Literal(1.0))
    keywords = (*arguments.items(), *(("times", Name(name)) for name in auxiliary))
    rows = [_create_row(str(Call("decov", (), keywords)), Key("sd"))]
    if any(max(term.block_sizes) > 1 for term in groups):
        rows.append(_create_row(f"lkj({regularization})", Key("cor")))
    return rows
