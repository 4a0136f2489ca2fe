"""The decorator of public functions, and validation of their arguments."""

import functools
import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from numbers import Integral
from typing import Any

import jax

from brmx.approximation_labels import label_approximate
from brmx.errors import BrmxError, format_names, make_unknown_name_error
from brmx.fork_guard import validate_not_forked


def public_api[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Validate the arguments, compute in float64 without changing JAX's settings, and label the result."""
    # As strings, because some annotations name classes that are imported only for type checking.
    signature = inspect.signature(function, annotation_format=Format.STRING)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        validate_not_forked()
        _validate_arguments(function.__name__, signature.parameters, args, kwargs)
        with jax.enable_x64(True):
            return label_approximate(function(*args, **kwargs), (*args, *kwargs.values()))

    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper


def _validate_arguments(
    caller: str, parameters: Mapping[str, Parameter], args: Sequence[object], keywords: Iterable[str]
) -> None:
    """Raise a BrmxError with a remedy where Python would raise a TypeError or an AttributeError."""
    requires_fit = "fit" in parameters and "|" not in str(parameters["fit"].annotation)  # not a union
    if requires_fit and args:
        fit, *other_args = args
        if not hasattr(fit, "specification"):
            raise BrmxError(f"{caller}() takes a fit from brm() first, not a {type(fit).__name__}.")
        if any(isinstance(argument, type(fit)) for argument in other_args):
            raise BrmxError(f"{caller}() takes one fit. To compare several, use loo_compare().")
    kinds = {name: parameter.kind for name, parameter in parameters.items()}
    positional = [name for name, kind in kinds.items() if kind is Parameter.POSITIONAL_OR_KEYWORD]
    if len(args) > len(positional) and Parameter.VAR_POSITIONAL not in kinds.values():
        raise BrmxError(f"{caller}() takes only {format_names(positional)} by position. Name the others.")
    if Parameter.VAR_KEYWORD not in kinds.values():
        valid_names = [name for name in parameters if name != "fit" or not args]
        validate_names(f"{caller}() argument", keywords, valid_names)


def validate_names(kind: str, names: Iterable[str], valid: Iterable[str]) -> None:
    """Raise a BrmxError for the first of `names` that is not in `valid`. `kind` says what they name."""
    valid = list(valid)
    for name in names:
        if name not in valid:
            raise make_unknown_name_error(kind, name, valid)


def validate_integer(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int within the inclusive bounds. As in R, 2000.0 and 1e4 are accepted."""
    is_integer = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_integer or isinstance(value, bool) or not minimum <= value <= maximum:
        bounds = f"from {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise BrmxError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def validate_probability(name: str, value: object) -> float:
    """Return `value` if it is a float strictly between 0 and 1, and otherwise raise a BrmxError."""
    if not isinstance(value, float) or not 0 < value < 1:
        raise BrmxError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return value
