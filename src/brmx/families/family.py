"""The `Family` class, which describes built-in and custom response distributions alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from brmx.errors import make_unknown_name_error
from brmx.families.dpars import Dpar
from brmx.families.supports import Support
from brmx.formula import Literal

type FamilyFunction = Callable[..., Any]  # `FamilyArguments.call` passes its arguments by name
type OptionValue = str | float | None


@dataclass(frozen=True)
class Thresholds:
    """The thresholds of an ordinal family, whose functions receive `thresholds` as (1 or rows, count)."""

    count: int
    ordered: bool
    equidistant: bool


@dataclass(frozen=True, repr=False)
class Family:
    """A response distribution. Call it to select links, as in `binomial("probit")`.

    Each function receives its arguments by name from a `FamilyArguments`, and returns shape (rows,) unless
    the response or its mean has several columns.

    Attributes:
        name: The name in R text and in summaries.
        dpars: The distributional parameters.
        support: The valid values of the response.
        log_density: Returns the log-density of `y`.
        mean: Returns the expected response.
        sample: Draws a response with the JAX `key`.
        random: Draws a response with the NumPy `rng`. It is preferred to `sample`, which must be compiled.
        log_cdf: Returns log P(Y <= y).
        log_survival: Returns log P(Y > y).
        log_observed: Returns the value of `log_lik`, where that differs from `log_density`.
        has_trials: Whether the functions need `trials`.
        supports_se: Whether `se()` can replace `sigma` or add to it.
        scales_with_rate: The parameters that `rate()` multiplies.
        is_log_scale: Whether `mu` and `sigma` describe log(y).
        options: The settings other than links that calling the family can change.
        bind_categories: Takes the family and the response's category labels, by position, and returns the
            family for those categories.
        thresholds: The thresholds of an ordinal family.
        components: The families that a mixture or a multivariate family combines.
        weight_parameters: The parameters that are a mixture's weights.
        locations: The parameters that the main formula predicts.
        compute_derived_values: Returns additional `FamilyArguments` that depend on several parameters.
        log_tails: Returns `log_cdf` and `log_survival` together, at the cost of one.
        conjugate: Returns (response, weight, power) from the data alone, if a row's density as a function of
            `mu` is proportional to Normal(response | mu, 1 / sqrt(precision * weight)) ** power.
        precision: Returns the factor by which the other parameters scale a row's information about `mu`.
        is_nonsmooth: Whether `log_density` has a non-differentiable point. If its arguments include a
            smoothing width, it smooths that point over that many scale units on each side.
        log_excess: Returns log E[(Y - mean) 1(Y > y)], which gives truncated means in closed form.
        log_partial_means: Returns log E[Y 1(Y <= y)] and log E[Y 1(Y > y)], which give truncated means even
            where the untruncated mean is very large.
        interval_mean: Returns E[Y | low < Y <= high], for a family that is composed of others.
        separation_direction: Returns +1 where a row's density increases monotonically in the parameter named
            `dpar`, -1 where it decreases monotonically, and 0 elsewhere.
    """

    name: str
    dpars: tuple[Dpar, ...]
    support: Support
    log_density: FamilyFunction
    mean: FamilyFunction | None = None
    sample: FamilyFunction | None = None
    random: FamilyFunction | None = None
    log_cdf: FamilyFunction | None = None
    log_survival: FamilyFunction | None = None
    log_observed: FamilyFunction | None = None
    has_trials: bool = False
    supports_se: bool = False
    scales_with_rate: tuple[str, ...] = ()
    is_log_scale: bool = False
    options: Mapping[str, OptionValue] = field(default_factory=dict)
    bind_categories: Callable[[Family, tuple[str, ...]], Family] | None = None
    thresholds: Thresholds | None = None
    components: tuple[Family, ...] = ()
    weight_parameters: tuple[str, ...] = ()
    locations: tuple[str, ...] = ("mu",)
    compute_derived_values: FamilyFunction | None = None

    # The remaining fields only improve speed, accuracy and diagnostics.
    log_tails: FamilyFunction | None = None
    conjugate: FamilyFunction | None = None
    precision: FamilyFunction | None = None
    is_nonsmooth: bool = False
    log_excess: FamilyFunction | None = None
    log_partial_means: FamilyFunction | None = None
    interval_mean: FamilyFunction | None = None
    separation_direction: FamilyFunction | None = None

    def __call__(self, link: str | None = None, **settings: OptionValue) -> Family:
        """Return a copy of the family with other links or options.

        Args:
            link: The link of the first parameter, which is usually `mu`.
            **settings: `link_<parameter>` sets the link of any parameter, as in `link_sigma="softplus"`.
                Ordinal families also take `threshold` ("flexible" or "equidistant"), categorical families
                `refcat` (the reference category's label, or NaN for none), and mixtures `order`.

        Raises:
            BrmxError: If a setting is unknown, or a parameter does not support the link.
        """
        if link is not None:
            settings[f"link_{self.dpars[0].name}"] = link
        dpars = {f"link_{dpar.name}": dpar for dpar in self.dpars}
        options = dict(self.options)
        for keyword, value in settings.items():
            if keyword in options:
                options[keyword] = value
                continue
            if keyword not in dpars:
                raise make_unknown_name_error(f"{self.name}() argument", keyword, ["link", *dpars, *options])
            dpar = dpars[keyword]
            if not isinstance(value, str) or value not in dpar.links:
                raise make_unknown_name_error(f"link for {dpar.name} in {self.name}()", value, dpar.links)
            dpars[keyword] = dpar.with_link(value)
        return replace(self, dpars=tuple(dpars.values()), options=options)

    def __repr__(self) -> str:
        """Return R text from which `as_family` rebuilds the family."""
        settings = {f"link_{dpar.name}": dpar.link for dpar in self.dpars} | dict(self.options)
        keywords = (f"{name} = {Literal(value)}" for name, value in settings.items())
        return f"{self.name}({', '.join([*map(repr, self.components), *keywords])})"

    def get_dpar(self, name: str) -> Dpar:
        """Return the distributional parameter called `name`, or raise a BrmxError."""
        for dpar in self.dpars:
            if dpar.name == name:
                return dpar
        raise make_unknown_name_error(
            f"parameter of the {self.name} family", name, (dpar.name for dpar in self.dpars)
        )
