"""Read the arguments of a term's call."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Literal, bind_arguments
from brmx.formula.arithmetic import evaluate_numbers

NULL_LITERALS = (Literal(None), Literal(np.nan))


def remove_null_arguments(arguments: Mapping[str, Expression]) -> dict[str, Expression]:
    """Return the `arguments` that are neither NA nor NULL, both of which select the default."""
    return {name: value for name, value in arguments.items() if value not in NULL_LITERALS}


def bind_keywords(call: Call, *names: str) -> dict[str, Expression]:
    """Return the named arguments of `call` that are neither NA nor NULL. Positional ones are ignored."""
    return remove_null_arguments(bind_arguments(replace(call, args=()), *names))


def read_positive_integers(
    call: Call, arguments: Mapping[str, Expression], name: str, count: int
) -> list[int | None]:
    """Return `count` values of the argument `name`. None is the default, which mgcv also writes as -1."""
    values = np.ravel(evaluate_numbers(arguments[name])) if name in arguments else np.array([np.nan])
    is_default = np.isnan(values) | (values == -1)
    is_positive_integer = np.isfinite(values) & (values >= 1) & (values == np.round(values))
    if len(values) not in (1, count) or not (is_default | is_positive_integer).all():
        alternative = f", or {count} of them" if count > 1 else ""
        raise BrmxError(f"In '{call}', {name} must be one positive whole number{alternative}.")
    return [int(value) if value > 0 else None for value in np.resize(values, count)]
