"""Look up a family by its name or by its R call."""

import copyreg
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.families import catalogue, categorical, ordinal
from brmx.families.family import Family
from brmx.families.mixture import build_mixture
from brmx.formula import Call, Expression, Literal, Name, evaluate_constant, parse

FAMILIES = {
    family.name: family
    for module in (catalogue, ordinal, categorical)
    for family in vars(module).values()
    if isinstance(family, Family)
}
ALIASES = {"gamma": "Gamma", "beta": "Beta", "normal": "gaussian", "inverse_gaussian": "inverse.gaussian"}
UNSUPPORTED = (  # brms families that brmx does not implement
    *("wiener", "cox", "gen_extreme_value", "xbeta", "com_poisson", "discrete_weibull", "negbinomial2"),
    *("zero_inflated_asym_laplace", "dirichlet_multinomial", "dirichlet2", "logistic_normal"),
)
SUGGESTED_FAMILIES = (
    *("bernoulli", "poisson", "negbinomial", "Beta", "zero_one_inflated_beta"),
    *("lognormal", "Gamma", "hurdle_lognormal", "gaussian", "student"),
)


def find_suitable_families(y: np.ndarray) -> list[str]:
    """Return common families whose support contains `y`, of shape (rows,), the most specific first."""
    return [name for name in SUGGESTED_FAMILIES if FAMILIES[name].support.contains(y).all()]


def mixture(
    *families: Family | str, nmix: int | Sequence[int] = 1, order: bool | str | None = None
) -> Family:
    """Define a finite mixture of families, which must be all continuous or all discrete.

    Component k has the parameters `muk`, `sigmak` and so on, and the weight `thetak`.

    Args:
        *families: The components, as families, names or R text.
        nmix: How many times to repeat each family: one integer for all, or one per family.
        order: True or "mu" constrains the components' intercepts to increase, and False or "none" does not.
            By default they are ordered if all components are the same family.

    Returns:
        A family for the `family` argument of `brm`.
    """
    return build_mixture([as_family(family) for family in families], nmix, order)


def as_family(family: Family | str | Expression, custom: Iterable[Family] = ()) -> Family:
    """Resolve a name such as "poisson", or R text such as 'binomial(link = "probit")', to a family.

    The families in `custom` are also recognized by name. A `Family` is returned unchanged.
    """
    if isinstance(family, Family):
        return family
    if not isinstance(family, str | Name | Literal | Call):
        raise BrmxError(f"The family must be text such as 'poisson', or a brmx family, not {family!r}.")
    custom = list(custom)
    match parse(family) if isinstance(family, str) else family:
        case Name(name) | Literal(str(name)):
            return _find_family(name, custom)
        case Call("mixture", components, keywords):
            options = {name: _evaluate_argument(value) for name, value in keywords}
            combined = build_mixture(
                [as_family(component, custom) for component in components],
                options.pop("nmix", 1),
                options.pop("order", None),
            )
            return combined(**options)
        case Call("brmsfamily", (name, *links), keywords) if _has_at_most_one_link(links, keywords):
            base = _find_family(_evaluate_argument(name), custom)
        case Call(name, links, keywords) if _has_at_most_one_link(links, keywords):
            base = _find_family(name, custom)
            if base is FAMILIES["Gamma"] and name == "Gamma":
                base = base("inverse")  # Gamma() is a base R function, with R's default link
        case _:
            raise BrmxError(f"'{family}' is not a family. Write, for example, binomial(link = \"probit\").")
    return base(
        *map(_evaluate_argument, links), **{key: _evaluate_argument(value) for key, value in keywords}
    )


def _find_family(name: str, custom: list[Family]) -> Family:
    families = FAMILIES | {family.name: family for family in custom}
    if family := families.get(name) or families.get(ALIASES.get(name, "")):
        return family
    if name in UNSUPPORTED:
        raise BrmxError(
            f"brms's {name} family is unsupported in brmx. Choose another, or define it with custom_family()."
        )
    raise make_unknown_name_error("family", name, families)


def _has_at_most_one_link(links: Sequence[Expression], keywords: Iterable[tuple[str, Expression]]) -> bool:
    max_positional_count = 0 if "link" in dict(keywords) else 1
    return len(links) <= max_positional_count


def _evaluate_argument(value: Expression) -> Any:
    """Return the value of an argument in a family's R call, where a link may be unquoted."""
    is_link = isinstance(value, Name) and value.name not in ("T", "F")
    return str(value) if is_link or str(value) == "1/mu^2" else evaluate_constant(value)


def is_built_in(family: Family) -> bool:
    """Return whether `as_family` can rebuild `family` from its text without any custom family."""
    if family.components:
        return all(map(is_built_in, family.components))
    return family.name in FAMILIES and FAMILIES[family.name].log_density is family.log_density


def _reduce_family(family: Family) -> tuple[Any, ...]:
    """Pickle a built-in family as text, because it contains lambdas."""
    if is_built_in(family):
        return as_family, (repr(family),)
    return Family, tuple(getattr(family, field.name) for field in fields(family))


copyreg.pickle(Family, _reduce_family)
