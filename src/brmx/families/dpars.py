"""Distributional parameters, and the range, links and default priors that each standard name implies."""

from dataclasses import dataclass, replace
from math import inf

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.families.links import LINKS
from brmx.families.supports import find_interior_point

SCALED_PRIOR = "student_t(3, {location}, {scale})"  # formatted with the response's location and scale
UNIT_PRIOR = "student_t(3, 0, 2.5)"
DEFAULT_INITIAL_VALUE = 0.5


@dataclass(frozen=True)
class Dpar:
    """A distributional parameter of a family.

    Attributes:
        name: The name in formulas, in priors and in the signatures of the family's functions.
        links: The valid links, of which the first is selected.
        lower: The lower bound.
        upper: The upper bound.
        prior: The default prior if the parameter has no formula. An empty prior is flat.
        intercept_prior: The default prior of the intercept if the parameter has a formula.
        initial_value: A typical value. None means the response's location for `mu`, and its scale otherwise.
        fixed: The constant value that the parameter has unless it has a formula.
        is_below_response: Whether the smallest response is an upper bound, which is "{upper}" in `prior`.
    """

    name: str
    links: tuple[str, ...] = ("identity",)
    lower: float = -inf
    upper: float = inf
    prior: str = ""
    intercept_prior: str = ""
    initial_value: float | None = None
    fixed: float | None = None
    is_below_response: bool = False

    @property
    def link(self) -> str:
        """The name of the selected link."""
        return self.links[0]

    @property
    def can_leave_range(self) -> bool:
        """Whether the inverse link can return values outside the parameter's bounds."""
        link = LINKS[self.link]
        return link.lower < self.lower or link.upper > self.upper

    def with_link(self, link: str) -> Dpar:
        """Return a copy with `link` selected."""
        return replace(self, links=(link, *(other for other in self.links if other != link)))


def make_mu(links: tuple[str, ...], lower: float = -inf, upper: float = inf) -> Dpar:
    """Return the parameter `mu`, which the main formula predicts."""
    return Dpar("mu", links, lower, upper, intercept_prior=SCALED_PRIOR)


def _make_positive(name: str, prior: str, intercept_prior: str, initial_value: float | None = 1.0) -> Dpar:
    links = ("log", "identity", "softplus", "squareplus")
    return Dpar(name, links, 0.0, inf, prior, intercept_prior, initial_value)


def _make_probability(name: str, initial_value: float) -> Dpar:
    return Dpar(name, ("logit", "identity"), 0.0, 1.0, "beta(1, 1)", "logistic(0, 1)", initial_value)


DPARS = {
    dpar.name: dpar
    for dpar in (
        make_mu(("identity",)),
        _make_positive("sigma", SCALED_PRIOR, SCALED_PRIOR, initial_value=None),
        _make_positive("shape", "gamma(0.01, 0.01)", UNIT_PRIOR),
        _make_positive("phi", "gamma(0.01, 0.01)", UNIT_PRIOR, initial_value=5.0),
        _make_positive("kappa", "gamma(2, 0.01)", "normal(5.0, 0.8)"),
        _make_positive("beta", "gamma(1, 0.1)", "normal(1.7, 1.3)", initial_value=None),
        _make_positive("bs", "gamma(1, 1)", "normal(-0.6, 1.3)"),
        replace(_make_positive("ndt", "uniform(0, {upper})", ""), is_below_response=True),
        replace(_make_positive("disc", "lognormal(0, 1)", "normal(0, 1)"), fixed=1.0),
        Dpar("nu", ("logm1", "identity"), 1.0, inf, "gamma(2, 0.1)", "normal(2.7, 0.8)", initial_value=10.0),
        Dpar("alpha", prior="normal(0, 4)", intercept_prior="normal(0, 4)", initial_value=0.5),
        *(_make_probability(name, 0.2) for name in ("zi", "hu", "zoi")),
        *(_make_probability(name, 0.5) for name in ("coi", "quantile", "bias")),
    )
}


def find_links(lower: float, upper: float) -> tuple[str, ...]:
    """Return the links whose inverse has exactly this range, followed by the identity link."""
    matches = [name for name, link in LINKS.items() if (link.lower, link.upper) == (lower, upper)]
    return (*matches, "identity")


def get_default_dpar(
    name: str, link: str | None = None, lower: float | None = None, upper: float | None = None
) -> Dpar:
    """Return a parameter with the default priors for `name`. `link` and the bounds imply each other."""
    if link is not None and link not in LINKS:
        raise make_unknown_name_error(f"link for {name}", link, LINKS)
    default = DPARS.get(name, Dpar(name, initial_value=DEFAULT_INITIAL_VALUE))
    implied_range = default if link is None or link == "identity" else LINKS[link]
    if lower is None:
        lower = implied_range.lower
    if upper is None:
        upper = implied_range.upper
    if not lower < upper:
        raise BrmxError(f"The parameter '{name}' has lb = {lower:g}, which must be below ub = {upper:g}.")

    links, initial_value = default.links, default.initial_value
    if (lower, upper) != (default.lower, default.upper):
        links = find_links(lower, upper)
        is_initial_value_valid = initial_value is not None and lower < initial_value < upper
        if name != "mu" and not is_initial_value_valid:
            initial_value = find_interior_point(lower, upper, DEFAULT_INITIAL_VALUE)
    links = tuple(dict.fromkeys((link or links[0], *links)))
    return replace(default, links=links, lower=lower, upper=upper, initial_value=initial_value)
