"""`update`: fit a changed model, or the same one to other data."""

from collections.abc import Callable, Mapping
from functools import singledispatch
from typing import Any, Unpack

from brmx.calls import public_api
from brmx.errors import BrmxError
from brmx.fitting.executors import get_per_dataset_settings
from brmx.fitting.options import SamplerOptions, resolve_settings
from brmx.fitting.runner import fit_model
from brmx.formula import parse_formulas
from brmx.formula.updating import update_formula
from brmx.latent.samples import Settings
from brmx.model.construction import FamilyLike
from brmx.model.knots import KnotsLike
from brmx.model.model import Model
from brmx.posterior.container import Posterior
from brmx.priors.rows import PriorLike, as_priors


class UpdateOptions(SamplerOptions, total=False):
    """The sampler's options, and those that only a fit from a `stan_` function accepts."""

    prior_intercept: str | None
    prior_aux: str | None
    prior_covariance: str | None
    prior_PD: bool | None
    adapt_delta: float | None


@public_api
def update[P: Posterior](
    fit: P,
    formula: str | None = None,
    newdata: Any = None,
    *,
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    **options: Unpack[UpdateOptions],
) -> P:
    """Refit with changes, and keep every argument that is not given. Default priors are recomputed.

    Args:
        fit: A fitted model, which is not modified.
        formula: Such as ". ~ . + z" or "bf(. ~ ., sigma ~ z)", where "." stands for that side as it was.
        newdata: Other rows, or the same with more columns.
        family: Another family.
        prior: Priors that override the earlier ones. The others are kept if they still match a parameter.
        data2: Replaces the earlier matrices.
        knots: Replaces the earlier knots.
        options: `chains`, `iter`, `warmup`, `thin`, `seed`, `control`, `min_ess`, `cores`, `algorithm`,
            `sample_prior`, `file`, `file_refit`, `refresh`, `silent`, `init`, `save_pars` and `backend`,
            as in `brm`. A fit from a `stan_` function also accepts `prior_intercept`, `prior_aux`,
            `prior_covariance`, `prior_PD` and `adapt_delta`.
    """
    update_for_class: Callable[..., Any] = update_fit.dispatch(type(fit))
    return update_for_class(
        fit, formula, newdata, family=family, prior=prior, data2=data2, knots=knots, **options
    )


@singledispatch
def update_fit(
    fit: Posterior,
    formula: str | None = None,
    newdata: Any = None,
    *,
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    **options: Unpack[SamplerOptions],
) -> Posterior:
    """Implement `update`. A subclass of `Fit` with other rules for priors registers an implementation."""
    model, settings = build_updated_model(fit, formula, newdata, family, data2, knots, options)
    new_rows = as_priors(prior)
    open_keys = {row.key for row in model.specification.priors.defaults} - {row.key for row in new_rows}
    kept_rows = [row for row in fit.specification.priors.user_rows if row.key in open_keys]
    return fit_model(type(fit), model.with_priors([*kept_rows, *new_rows]), settings, options)


def build_updated_model(
    fit: Posterior,
    formula: str | None,
    newdata: Any,
    family: FamilyLike,
    data2: Mapping[str, Any] | None,
    knots: KnotsLike,
    options: SamplerOptions,
) -> tuple[Model, Settings]:
    """Return the model that `update` fits, with default priors, and its settings."""
    if "data" in options:
        raise BrmxError("update() takes its data as newdata=, not data=.")
    if newdata is None and fit.settings.imputations > 1:
        raise BrmxError(
            "This fit pools several data sets and keeps only the first. Call brm_multiple() again."
        )
    settings = resolve_settings(options, get_per_dataset_settings(fit.settings))
    text = fit.formula
    if formula is not None or family is not None:
        if fit.specification.is_multivariate:
            raise BrmxError(
                "update() cannot change the formulas or families of several responses. Use brm()."
            )
        text = update_formula(text, ". ~ ." if formula is None else formula)
    if newdata is None:
        newdata = fit.get_training_data()
        for name in parse_formulas(text, list(newdata.columns)).columns:
            if name not in newdata:
                raise BrmxError(
                    f"A fit keeps only the columns that it uses, and '{name}' is new. Pass newdata=."
                )

    data2 = fit.specification.data2 if data2 is None else data2
    knots = fit.specification.knots if knots is None else knots
    model = Model(text, newdata, family or fit.specification.declared_families, None, data2, knots)
    return model, settings
