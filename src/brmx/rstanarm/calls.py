"""`stan_glmer` and the other rstanarm functions that fit a model."""

from collections.abc import Mapping
from typing import Any, Unpack

from brmx.calls import public_api
from brmx.design import as_frame
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.families.family import Family
from brmx.families.registry import as_family
from brmx.fitting.options import SamplerOptions, resolve_settings
from brmx.fitting.runner import fit_model
from brmx.formula import Call, Expression, Literal, Name, parse
from brmx.latent.samples import Settings
from brmx.model.model import Model
from brmx.rstanarm.fit import StanReg
from brmx.rstanarm.formula import ColumnLike, translate_formula
from brmx.rstanarm.prior_table import PriorArguments
from brmx.rstanarm.priors import DEFAULT, apply_priors

FAMILY_NAMES = {"neg_binomial_2": "negbinomial", "betar": "Beta"}
SUPPORTED_FAMILIES = (
    "gaussian",
    "binomial",
    "bernoulli",
    "poisson",
    "negbinomial",
    "Gamma",
    "inverse.gaussian",
    "Beta",
)


class RstanarmOptions(SamplerOptions, total=False):
    """The keyword arguments of `stan_glmer`, for the functions that forward them to it."""

    prior: str | None
    prior_intercept: str | None
    prior_aux: str | None
    prior_covariance: str
    prior_PD: bool
    weights: ColumnLike
    offset: ColumnLike
    adapt_delta: float | None


@public_api
def stan_glmer(
    formula: str,
    data: Any,
    family: Family | str = "gaussian",
    *,
    prior: str | None = DEFAULT,
    prior_intercept: str | None = DEFAULT,
    prior_aux: str | None = DEFAULT,
    prior_covariance: str = DEFAULT,
    prior_PD: bool = False,
    weights: ColumnLike = None,
    offset: ColumnLike = None,
    adapt_delta: float | None = None,
    **options: Unpack[SamplerOptions],
) -> StanReg:
    """Fit a generalised linear multilevel model with rstanarm's priors.

    Args:
        formula: A formula in lme4's syntax, such as "y ~ x + (1 | g)".
        data: A pandas, polars or Arrow table, or a dict of columns.
        family: R's name or call of the family. The default link is R's.
        prior: The prior of the coefficients as R text, such as "normal(0, 1)", or None for a flat prior.
        prior_intercept: The prior of the intercept of the centred design, or None for a flat prior.
        prior_aux: The prior of the auxiliary parameter, such as sigma or shape, or None for a flat prior.
        prior_covariance: The prior of group-level covariances, as
            "decov(regularization, concentration, shape, scale)".
        prior_PD: Whether to draw from the prior and ignore the response.
        weights: A column name, an R expression or an array that multiplies each row's log-likelihood.
            With a binomial proportion as the response, these are the numbers of trials.
        offset: A column name, an R expression or an array that is added to the linear predictor.
        adapt_delta: The sampler's target acceptance rate.
        **options: The options of `brm`: `chains`, `iter`, `warmup`, `thin`, `min_ess`, `control`, `seed`,
            `cores`, `algorithm`, `sample_prior`, `refresh`, `silent`, `file` and `file_refit`.
    """
    options = translate_options(options, prior_PD or None, adapt_delta)
    settings = resolve_settings(options, Settings())
    family = resolve_family(family)
    model = Model(*translate_formula(formula, as_frame(data), family, weights, offset), family)
    arguments: PriorArguments = {
        "prior": (prior,),
        "prior_intercept": (prior_intercept,),
        "prior_aux": (prior_aux,),
        "prior_covariance": (prior_covariance,),
    }
    return fit_model(StanReg, apply_priors(model, arguments), settings, options)


def translate_options(
    options: SamplerOptions, prior_PD: bool | None, adapt_delta: float | None
) -> SamplerOptions:
    """Return `brm`'s options with `prior_PD` and `adapt_delta` added, unless they are None."""
    translated = options.copy()
    if prior_PD is not None:
        translated["sample_prior"] = "only" if prior_PD else options.get("sample_prior", "no")
    if adapt_delta is not None:
        translated["control"] = {**(translated.get("control") or {}), "adapt_delta": adapt_delta}
    return translated


@public_api
def stan_lmer(formula: str, data: Any, **options: Unpack[RstanarmOptions]) -> StanReg:
    """Fit a linear multilevel model with rstanarm's priors: `stan_glmer` with the gaussian family.

    Args:
        formula: A formula in lme4's syntax, such as "y ~ x + (1 | g)".
        data: A pandas, polars or Arrow table, or a dict of columns.
        **options: `prior`, `prior_intercept`, `prior_aux`, `prior_covariance`, `prior_PD`, `weights`,
            `offset`, `adapt_delta` and the options of `brm`, as in `stan_glmer`.
    """
    return stan_glmer(formula, data, _get_fixed_family("gaussian", options), **options)


@public_api
def stan_glmer_nb(formula: str, data: Any, link: str = "log", **options: Unpack[RstanarmOptions]) -> StanReg:
    """Fit a negative binomial model with rstanarm's priors. `stan_glm_nb` is the same function.

    Args:
        formula: A formula in lme4's syntax, with or without group-level terms.
        data: A pandas, polars or Arrow table, or a dict of columns.
        link: The name of the link function of the mean.
        **options: `prior`, `prior_intercept`, `prior_aux`, `prior_covariance`, `prior_PD`, `weights`,
            `offset`, `adapt_delta` and the options of `brm`, as in `stan_glmer`.
    """
    return stan_glmer(formula, data, _get_fixed_family("negbinomial", options)(link), **options)


@public_api
def stan_glm(
    formula: str,
    family: Family | str | Any = "gaussian",
    data: Any = None,
    **options: Unpack[RstanarmOptions],
) -> StanReg:
    """Fit a generalised linear model with rstanarm's priors: `stan_glmer` with the family second, as in R.

    Args:
        formula: R's formula, such as "y ~ x".
        family: R's name or call of the family. It may change positions with `data`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        **options: `prior`, `prior_intercept`, `prior_aux`, `prior_covariance`, `prior_PD`, `weights`,
            `offset`, `adapt_delta` and the options of `brm`, as in `stan_glmer`.
    """
    if isinstance(family, str | Family):
        return stan_glmer(formula, data, family, **options)
    # The second argument is the data, so the third one, if any, is the family.
    return stan_glmer(formula, family, "gaussian" if data is None else data, **options)


stan_glm_nb = stan_glmer_nb


def _get_fixed_family(name: str, options: Mapping[str, object]) -> Family:
    """Return the family `name`, after checking that `options` do not select another."""
    if "family" in options:
        raise BrmxError(f"This call always uses the {name} family. Use stan_glmer() to choose one.")
    return as_family(name)


def resolve_family(family: Family | str) -> Family:
    """Return brmx's family for an rstanarm family. A name is read as a call, to get R's link."""
    definition: Family | Expression = parse(family) if isinstance(family, str) else family
    match definition:
        case Name(name) | Literal(str(name)):
            definition = Call(FAMILY_NAMES.get(name, name), ())
        case Call(name, arguments, keywords):
            definition = Call(FAMILY_NAMES.get(name, name), arguments, keywords)
    resolved = as_family(definition)
    if resolved.name not in SUPPORTED_FAMILIES:
        raise make_unknown_name_error("family for an rstanarm call", resolved.name, SUPPORTED_FAMILIES)
    return resolved
