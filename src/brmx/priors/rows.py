"""Rows of the prior table, as users write them in Python or paste them from R."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Expression, Literal, Name, bind_arguments, evaluate_constant, parse

ARGUMENTS = ("prior", "class", "coef", "group", "resp", "dpar", "nlpar", "lb", "ub", "tag", "check")
FACTOR_CLASSES = {"cor": "L", "rescor": "Lrescor", "corme": "Lme", "cortime": "Lcortime"}
CLASS_ALIASES = {factor: correlation for correlation, factor in FACTOR_CLASSES.items()}
FLAT_TEXT = "(flat)"
INHERITED = "(vectorized)"


class Key(NamedTuple):
    """Identifies the parameters that a row applies to. An empty `coef` or `group` matches all."""

    class_: str
    coef: str = ""
    group: str = ""
    resp: str = ""
    dpar: str = ""
    nlpar: str = ""

    def __str__(self) -> str:
        return ", ".join(f"{name.rstrip('_')} = {value}" for name, value in self._asdict().items() if value)


@dataclass(frozen=True)
class Prior:
    """One row of a prior table. Rows combine with `+` or in a list."""

    prior: str
    key: Key
    lb: float | None = None
    ub: float | None = None
    tag: str = ""
    source: str = "default"

    def __add__(self, other: PriorLike) -> Priors:
        return Priors([self]) + other

    def __repr__(self) -> str:
        bounds = {"lb": self.lb, "ub": self.ub}
        bounds_text = "".join(f", {name} = {bound:g}" for name, bound in bounds.items() if bound is not None)
        return f"prior({self.prior or '""'}, {self.key}{bounds_text})"


class Priors(tuple[Prior, ...]):
    """A tuple of rows. `+` appends priors in any form that `prior=` accepts."""

    def __add__(self, other: Any) -> Priors:
        return Priors((*self, *as_priors(other)))


type PriorLike = str | Prior | pd.DataFrame | Iterable["PriorLike"] | None
type Texts = str | Sequence[str]

# The functional syntax is needed because "class" is a Python keyword.
PriorOptions = TypedDict("PriorOptions", {"class": Texts, "check": bool}, total=False)


def prior(
    prior: Texts,
    class_: Texts = "b",
    coef: Texts = "",
    group: Texts = "",
    resp: Texts = "",
    dpar: Texts = "",
    nlpar: Texts = "",
    lb: float | None = None,
    ub: float | None = None,
    tag: str = "",
    **options: Unpack[PriorOptions],
) -> Priors:
    """Define a prior, as in `prior("normal(0, 1)", class_="sd", group="g")`. `set_prior` is an alias.

    The arguments from `prior` to `nlpar` also take equally long lists, which give one row per entry.

    Args:
        prior: A distribution in Stan's notation, such as "student_t(3, 0, 1)". An empty string is flat.
        class_: The parameter class, such as "b", "Intercept", "sd", "cor" or "sigma".
        coef: The name of one coefficient. By default the prior applies to all in the class.
        group: The name of one grouping factor. By default the prior applies to all.
        resp: The response, in a multivariate model.
        dpar: The distributional parameter, such as "sigma", whose formula has the parameters.
        nlpar: The non-linear parameter whose formula has the parameters.
        lb: A lower bound for the class. It cannot be combined with `coef`.
        ub: An upper bound for the class. It cannot be combined with `coef`.
        tag: A label that is shown in the prior table.
        **options: brms's `class`, which overrides `class_`, and `check`, which is ignored.

    Returns:
        Rows for the `prior=` argument of `brm`. They combine with `+` or in a list.
    """
    class_ = options.pop("class", class_)
    options.pop("check", None)
    for name in options:
        raise make_unknown_name_error("prior() argument", name, ("class_", *ARGUMENTS[2:]))
    columns = [_convert_to_list(argument) for argument in (prior, class_, coef, group, resp, dpar, nlpar)]
    count = max(map(len, columns))
    if any(len(column) not in (1, count) for column in columns):
        raise BrmxError(f"The lists in the prior {prior!r} differ in length. Give each one entry or {count}.")
    rows = []
    for text, *names in zip(*(column * (count // len(column)) for column in columns), strict=True):
        if not isinstance(text, str):
            raise BrmxError(f"A prior must be text, such as 'normal(0, 1)', not {text!r}.")
        key = Key(*(_format_key_field(name) for name in names))
        key = key._replace(
            class_=CLASS_ALIASES.get(key.class_, key.class_), dpar="" if key.dpar == "mu" else key.dpar
        )
        text = "" if text.strip() in ("", FLAT_TEXT) else str(parse(text))
        rows.append(Prior(text, key, _parse_bound(lb), _parse_bound(ub), tag, "user"))
    return Priors(rows)


def as_priors(priors: PriorLike) -> Priors:
    """Convert R text, rows, a table like that of `default_prior`, or a nested list of these."""
    if priors is None:
        return Priors()
    if isinstance(priors, Prior):
        return Priors([priors])
    if isinstance(priors, str):
        return Priors(_parse_r_priors(parse(priors)))
    if isinstance(priors, pd.DataFrame):
        return Priors(_read_prior_table(priors))
    if not np.iterable(priors) or isinstance(priors, dict):
        raise BrmxError(f"Give priors as text such as 'prior(normal(0, 1), class = b)', not {priors!r}.")
    return Priors(row for part in priors for row in as_priors(part))


def _parse_r_priors(expression: Expression) -> Iterable[Prior]:
    match expression:
        case Literal(None) | Call("empty_prior"):
            return ()
        case Call("+" | "c" | "(" | "list"):
            return [row for part in expression.children for row in _parse_r_priors(part)]
        case Call("prior" | "set_prior" | "prior_string" | "prior_"):
            arguments = bind_arguments(expression, *ARGUMENTS, required=1)
            bounds = {
                name: evaluate_constant(arguments.pop(name)) for name in ("lb", "ub") if name in arguments
            }
            texts: dict[str, Any] = {name: _extract_texts(value) for name, value in arguments.items()}
            return prior(**texts, **bounds)
    raise BrmxError(
        f"'{expression}' does not name the parameters that it applies to. "
        f"Write prior({expression}, class = b)."
    )


def _extract_texts(expression: Expression) -> Texts:
    """Return the text of an argument of R's prior(), which may be quoted or unquoted."""
    match expression:
        case Call("c", parts):
            return [str(_extract_texts(part)) for part in parts]
        case Call("~", (inner,)):
            return _extract_texts(inner)
        case Literal(str(text)) | Name(text):
            return text
    return str(expression)


def _read_prior_table(table: pd.DataFrame) -> Iterable[Prior]:
    if "prior" not in table:
        raise BrmxError("A table of priors needs the column 'prior'. Start from default_prior().")
    for row in table.fillna("").to_dict("records"):
        source = INHERITED if row.pop("source", "") == INHERITED else "user"
        if row.get("coef") or source == INHERITED:
            row |= {"lb": None, "ub": None}
        yield from (replace(parsed_row, source=source) for parsed_row in prior(**row))


def _convert_to_list(argument: Texts) -> list[Texts]:
    if isinstance(argument, str) or not np.iterable(argument):
        return [argument]
    return list(argument)


def _format_key_field(name: object) -> str:
    return "" if name is None else str(name)


def _parse_bound(value: float | str | None) -> float | None:
    if value is None or value == "":
        return None
    try:
        return None if math.isnan(float(value)) else float(value)
    except TypeError, ValueError:
        raise BrmxError(f"A prior's bound must be a number, not {value!r}.") from None
