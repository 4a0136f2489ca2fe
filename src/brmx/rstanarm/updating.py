"""`update` for rstanarm fits, which scales their priors for the new model and data."""

from collections.abc import Mapping
from typing import Any, Unpack, cast

from brmx.api import updating
from brmx.errors import BrmxError
from brmx.families.family import Family
from brmx.fitting.options import SamplerOptions
from brmx.fitting.runner import fit_model
from brmx.formula import Call, Literal, Name, parse
from brmx.model.knots import KnotsLike
from brmx.model.model import Model
from brmx.priors.rows import Prior, PriorLike, as_priors
from brmx.rstanarm.calls import resolve_family, translate_options
from brmx.rstanarm.fit import StanReg
from brmx.rstanarm.formula import expand_nested_groups
from brmx.rstanarm.prior_table import PriorArguments, RstanarmPriorTable
from brmx.rstanarm.priors import DEFAULT, DISTRIBUTIONS, apply_priors, translate_argument
from brmx.rstanarm.recovery import are_priors_equal, recover_arguments


class RstanarmUpdateOptions(SamplerOptions, total=False):
    """The options of `update` for an rstanarm fit. A prior of None is flat, so omit a prior to keep it."""

    prior_intercept: str | None
    prior_aux: str | None
    prior_covariance: str


@updating.update_fit.register(StanReg)
def update_rstanarm_fit(
    fit: StanReg,
    formula: str | None = None,
    newdata: Any = None,
    *,
    family: Family | str | None = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    prior_PD: bool | None = None,
    adapt_delta: float | None = None,
    **options: Unpack[RstanarmUpdateOptions],
) -> StanReg:
    """Refit as `stan_glmer` would fit the changed model, with every argument that is not given kept.

    Args:
        fit: A fit from a `stan_` function, which is not modified.
        formula: A formula such as ". ~ . + z", in which "." stands for that side of the current formula.
        newdata: The data to fit. The default is the fit's training data.
        family: R's name or call of another family.
        prior: rstanarm's text for the coefficients, or rows in brms's syntax, which take precedence.
        data2: The matrices that `gr(cov = )` names.
        knots: The knots of splines, by input.
        prior_PD: Whether to draw from the prior and ignore the response.
        adapt_delta: The sampler's target acceptance rate.
        **options: `prior_intercept`, `prior_aux`, `prior_covariance` and the options of `brm`.
    """
    table = fit.specification.priors
    is_recovered = not isinstance(table, RstanarmPriorTable)
    if isinstance(table, RstanarmPriorTable):
        arguments, overrides = table.arguments, list(table.overrides)
    else:
        arguments, overrides = recover_arguments(fit)
    remaining_options: dict[str, Any] = dict(options)
    restated: PriorArguments = {name: (remaining_options.pop(name),) for name in arguments if name in options}
    if isinstance(prior, str) and _is_rstanarm_prior(prior):
        restated["prior"], prior = (prior,), None
    sampler_options = translate_options(cast(SamplerOptions, remaining_options), prior_PD, adapt_delta)
    if is_recovered and not restated and formula is None and newdata is None and family is None:
        update_any_fit = updating.update_fit.dispatch(object)  # the stored scales are still right
        return cast(StanReg, update_any_fit(fit, prior=prior, data2=data2, knots=knots, **sampler_options))

    model, settings = updating.build_updated_model(
        fit,
        None if formula is None else expand_nested_groups(formula),
        newdata,
        None if family is None else resolve_family(family),
        data2,
        knots,
        sampler_options,
    )
    arguments = arguments | restated
    _validate_candidates(model, arguments)
    new_rows = as_priors(prior)
    superseded = {
        row.key.class_
        for name, (value,) in restated.items()
        for row in translate_argument(model, name, value)
    }
    available_keys = {row.key for row in model.specification.priors.defaults} - {row.key for row in new_rows}
    retained_rows: list[Prior] = [
        row for row in overrides if row.key in available_keys and row.key.class_ not in superseded
    ]
    return fit_model(
        StanReg, apply_priors(model, arguments, [*retained_rows, *new_rows]), settings, sampler_options
    )


def _is_rstanarm_prior(text: str) -> bool:
    match parse(text):
        case Call(name) | Name(name):
            return name in (*DISTRIBUTIONS, DEFAULT)
        case expression:
            return expression == Literal(None)


def _validate_candidates(model: Model, arguments: PriorArguments) -> None:
    """Raise unless all the candidate values of each argument give `model` the same priors."""
    ambiguous_names = []
    for name, candidates in arguments.items():
        rows = [translate_argument(model, name, candidate) for candidate in candidates]
        if not rows or not all(are_priors_equal(rows[0], other) for other in rows[1:]):
            ambiguous_names.append(name)
    if ambiguous_names:
        raise BrmxError(
            "This fit was saved by an earlier version of brmx, which did not record whether its priors were "
            f"autoscaled. Pass {', '.join(f'{name}=' for name in ambiguous_names)} to update() again; "
            f"'{DEFAULT}' selects rstanarm's default."
        )
