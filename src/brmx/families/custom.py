"""`custom_family`, which builds both the built-in and user-defined families."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any, TypedDict, Unpack

import jax.numpy as jnp

from brmx.arrays import Array
from brmx.calls import public_api, validate_names
from brmx.errors import BrmxError, format_names
from brmx.families.arguments import FamilyArguments, get_parameter_names
from brmx.families.dpars import Dpar, get_default_dpar
from brmx.families.elementary import LogTails, log1mexp
from brmx.families.family import Family, FamilyFunction
from brmx.families.far_tails import compute_tails_from_cdf
from brmx.families.supports import SUCCESSES, SUPPORTS_BY_TYPE, ResponseType, Support

type PerParameter[T] = T | Sequence[T | None] | Mapping[str, T | None] | None

RESERVED_NAMES = [
    *("y", "y2", "trials", "weights", "se", "rate", "lb", "ub"),  # row data
    *("given", "key", "rng"),  # other injected arguments
    *("b", "sd", "cor", "Intercept"),  # prior classes
]


class FamilyOptions(TypedDict, total=False):
    """The advanced keywords of `custom_family`. Each sets the attribute of `Family` with the same name."""

    has_trials: bool
    supports_se: bool
    scales_with_rate: tuple[str, ...]
    is_log_scale: bool
    is_nonsmooth: bool
    log_observed: FamilyFunction | None
    conjugate: FamilyFunction | None
    precision: FamilyFunction | None
    log_excess: FamilyFunction | None
    log_partial_means: FamilyFunction | None
    interval_mean: FamilyFunction | None
    separation_direction: FamilyFunction | None


@public_api
def custom_family(
    name: str,
    dpars: str | Sequence[Dpar | str] = "mu",
    distribution: FamilyFunction | None = None,
    support: Support | None = None,
    *,
    links: PerParameter[str] = None,
    lb: PerParameter[float] = None,
    ub: PerParameter[float] = None,
    type: ResponseType = "real",
    log_density: FamilyFunction | None = None,
    mean: FamilyFunction | None = None,
    sample: FamilyFunction | None = None,
    random: FamilyFunction | None = None,
    cdf: FamilyFunction | None = None,
    log_cdf: FamilyFunction | None = None,
    log_survival: FamilyFunction | None = None,
    log_tails: FamilyFunction | None = None,
    **options: Unpack[FamilyOptions],
) -> Family:
    """Define a family from a NumPyro distribution or from a log-density.

    Every function receives its arguments by name: any parameter, such as `mu`; its transforms `log_mu`,
    `log1m_mu` and `logit_mu`; the response `y`; and `trials`. Each is a scalar or has shape (rows,). All
    functions except `random` must use `jax.numpy`. A function that is passed overrides the distribution's.

    Args:
        name: The family's name, which must be an identifier, optionally with dots.
        dpars: The names of the parameters. The first must be "mu", which the main formula predicts.
        distribution: Returns a NumPyro distribution, which supplies the density, mean, draws and CDF.
        support: The valid values of the response. It overrides `type`.
        links: One link for all parameters, or a list or dict with one per parameter. It implies the bounds.
        lb: The parameters' lower bounds, in the same forms as `links`. Bounds imply a link.
        ub: The parameters' upper bounds, in the same forms as `links`.
        type: The values of the response: "real", "positive", "non_negative", "unit", "closed_unit", "angle",
            "int", "positive_int" or "binary".
        log_density: Returns each row's log-density. It is required if `distribution` is None.
        mean: Returns the expected response, for `posterior_epred` and `fitted`.
        sample: Draws one response per row with the JAX `key`, for `posterior_predict` and `predict`.
        random: Draws one response per row with the NumPy generator `rng`. It is preferred to `sample`.
        cdf: Returns P(Y <= y). `cens()` and `trunc()` need this or one of the next three.
        log_cdf: Returns log P(Y <= y).
        log_survival: Returns log P(Y > y).
        log_tails: Returns `log_cdf` and `log_survival` as a pair.
        **options: Attributes that `Family` describes: `has_trials`, `supports_se`, `scales_with_rate`,
            `is_log_scale`, `is_nonsmooth`, `log_observed`, `conjugate`, `precision`, `log_excess`,
            `log_partial_means`, `interval_mean` and `separation_direction`.

    Returns:
        A family for the `family` argument of `brm`.
    """
    keywords = [keyword for keyword in get_parameter_names(custom_family) if keyword != "options"]
    validate_names("custom_family() argument", options, [*keywords, *FamilyOptions.__annotations__])
    validate_names("type of response", [type], SUPPORTS_BY_TYPE)
    if not (isinstance(name, str) and name.replace(".", "_").isidentifier()):
        raise BrmxError(f"A family's name must be an identifier, such as 'gumbel', not {name!r}.")
    density_source = _validate_density_source(name, distribution if log_density is None else log_density)
    has_trials = options.setdefault("has_trials", "trials" in get_parameter_names(density_source))
    if support is None:
        support = SUCCESSES if has_trials and type == "int" else SUPPORTS_BY_TYPE[type]
    parameters = _build_dpars([dpars] if isinstance(dpars, str) else dpars, links, lb, ub)
    if support.kind == "number" and not (parameters and parameters[0].name == "mu"):
        raise BrmxError(f"The first parameter of '{name}' must be 'mu', which the main formula predicts.")

    if distribution is not None:
        adapter = _DistributionAdapter(name, distribution)
        log_density = log_density or adapter.compute_log_density
        mean = mean or adapter.compute_mean
        sample = sample or adapter.sample_response
        cdf = cdf or adapter.compute_cdf
    assert log_density is not None

    tails = log_tails or _derive_log_tails(log_cdf, log_survival, cdf, log_density, support)
    if tails is not None:
        # A separate `log_cdf` or `log_survival` takes precedence over the pair.
        log_tails = None if log_cdf or log_survival else lambda given: tuple(given.call(tails))
        log_cdf = log_cdf or (lambda given: given.call(tails)[0])
        log_survival = log_survival or (lambda given: given.call(tails)[1])
    return Family(
        name,
        parameters,
        support,
        log_density,
        mean=mean,
        sample=sample,
        random=random,
        log_cdf=log_cdf,
        log_survival=log_survival,
        log_tails=log_tails,
        **options,
    )


def make_missing_cdf_error(name: str) -> BrmxError:
    """Return the error for censoring or truncating the family `name`, which has no CDF."""
    return BrmxError(
        f"cens() and trunc() need a distribution function, which the {name} family lacks. "
        "Use another family, or pass cdf= or log_cdf= to custom_family()."
    )


def _validate_density_source(name: str, function: FamilyFunction | None) -> FamilyFunction:
    if function is None:
        raise BrmxError(f"The family '{name}' needs a distribution or a log_density.")
    if not callable(function) or inspect.isclass(function):
        raise BrmxError(
            f"The family '{name}' needs a function of its parameters, such as "
            f"distribution=lambda mu, sigma: dist.Gumbel(mu, sigma), not {function!r}."
        )
    return function


def _build_dpars(
    dpars: Sequence[Dpar | str], links: PerParameter[str], lb: PerParameter[float], ub: PerParameter[float]
) -> tuple[Dpar, ...]:
    dpars = list(dpars)
    names = [dpar.name if isinstance(dpar, Dpar) else dpar for dpar in dpars]
    for name in dpars:
        if isinstance(name, Dpar):
            continue
        is_alphanumeric = isinstance(name, str) and name.isidentifier() and "_" not in name
        if not is_alphanumeric or name in RESERVED_NAMES or names.count(name) > 1:
            raise BrmxError(
                f"{name!r} cannot name a parameter. Names in dpars must be unique, consist of letters and "
                f"digits, and differ from {format_names(RESERVED_NAMES, len(RESERVED_NAMES))}."
            )
    settings = zip(
        dpars,
        _expand_per_parameter("links", links, names),
        _expand_per_parameter("lb", lb, names),
        _expand_per_parameter("ub", ub, names),
        strict=True,
    )
    return tuple(
        dpar
        if isinstance(dpar, Dpar)
        else get_default_dpar(dpar, link, _parse_bound(low), _parse_bound(high))
        for dpar, link, low, high in settings
    )


def _expand_per_parameter(keyword: str, value: object, names: list[str]) -> list[Any]:
    """Return one element per parameter from a single value, a sequence or a mapping by name."""
    if isinstance(value, Mapping):
        validate_names(f"parameter in {keyword}", value, names)
        return [value.get(name) for name in names]
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [value] * len(names)
    if len(value) != len(names):
        raise BrmxError(
            f"{keyword} must contain one value, or one for each of {format_names(names)}, not {value!r}."
        )
    return list(value)


def _parse_bound(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float):
        raise BrmxError(f"lb and ub must contain numbers or None, not {value!r}.")
    return None if isnan(value) else float(value)


@dataclass(frozen=True)
class _DistributionAdapter:
    """The family functions that a NumPyro distribution supplies."""

    family_name: str
    distribution: FamilyFunction

    def compute_log_density(self, y: Array, given: FamilyArguments) -> Array:
        return given.call(self.distribution).log_prob(y)

    def compute_mean(self, given: FamilyArguments) -> Array:
        try:
            return given.call(self.distribution).mean
        except NotImplementedError:
            raise BrmxError("The family's distribution has no mean. Pass mean= to custom_family().") from None

    def sample_response(self, key: Array, given: FamilyArguments) -> Array:
        return given.call(self.distribution).sample(key)

    def compute_cdf(self, y: Array, given: FamilyArguments) -> Array:
        try:
            return given.call(self.distribution).cdf(y)
        except NotImplementedError:
            raise make_missing_cdf_error(self.family_name) from None


def _derive_log_tails(
    log_cdf: FamilyFunction | None,
    log_survival: FamilyFunction | None,
    cdf: FamilyFunction | None,
    log_density: FamilyFunction,
    support: Support,
) -> FamilyFunction | None:
    """Return a function for both log tails that uses the most accurate source available, if there is any."""

    def complete_log_cdf(given: FamilyArguments) -> LogTails:
        assert log_cdf
        below = given.call(log_cdf)
        return below, _compute_log_complement(below)

    def complete_log_survival(given: FamilyArguments) -> LogTails:
        assert log_survival
        above = given.call(log_survival)
        return _compute_log_complement(above), above

    if log_cdf:
        return complete_log_cdf
    if log_survival:
        return complete_log_survival
    if cdf:
        return lambda given: compute_tails_from_cdf(given.call(cdf), log_density, support, given)
    return None


def _compute_log_complement(log_p: Array) -> Array:
    return jnp.where(log_p < 0, log1mexp(jnp.where(log_p < 0, log_p, -1.0)), -jnp.inf)
