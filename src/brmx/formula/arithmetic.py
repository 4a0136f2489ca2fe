"""R's elementwise functions, and the evaluation of constant expressions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from brmx.errors import BrmxError
from brmx.formula.inspection import NAMED_CONSTANTS, bind_arguments
from brmx.formula.nodes import Call, Expression, Literal, Name

MAX_VECTOR_LENGTH = 10_000


@dataclass(frozen=True)
class Elementwise:
    """A function of float arrays. Truth values are 0 and 1, so that NaN can mark a missing one."""

    compute: Callable[..., np.ndarray]
    parameters: tuple[str, ...] | None = ("x",)  # None: any number of arguments
    required: int = 1
    logical: bool = False

    def apply(self, call: Call, evaluate: Callable[[Expression], np.ndarray]) -> np.ndarray:
        """Bind the arguments of `call`, convert them to arrays with `evaluate`, and compute the result."""
        if self.parameters is not None:
            arguments = tuple(bind_arguments(call, *self.parameters, required=self.required).values())
        elif call.args and not call.keywords:
            arguments = call.args
        else:
            raise BrmxError(f"'{call}' takes one or more values, without names.")
        values = [evaluate(argument) for argument in arguments]
        if len({value.shape for value in values} - {()}) > 1:
            raise BrmxError(f"'{call}' combines vectors of different lengths.")
        with np.errstate(all="ignore"):  # callers report NaN and infinity, with the rows
            return np.asarray(self.compute(*values), dtype=float)


def _create_binary(compute: Callable[..., np.ndarray]) -> Elementwise:
    return Elementwise(compute, ("x", "y"), required=2)


def _create_predicate(predicate: np.ufunc) -> Elementwise:
    def compute(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x) | np.isnan(y), np.nan, predicate(x, y))

    return Elementwise(compute, ("x", "y"), required=2, logical=True)


def _round_to_digits(x: np.ndarray, digits: np.ndarray | float = 0.0) -> np.ndarray:
    return np.round(x * 10.0**digits) / 10.0**digits


ELEMENTWISE = {
    "+": Elementwise(lambda x, y=0.0: x + y, ("x", "y")),
    "-": Elementwise(lambda x, y=None: -x if y is None else x - y, ("x", "y")),
    "*": _create_binary(np.multiply),
    "/": _create_binary(np.divide),
    "^": _create_binary(np.power),
    "%%": _create_binary(np.mod),
    "%/%": _create_binary(np.floor_divide),
    "==": _create_predicate(np.equal),
    "!=": _create_predicate(np.not_equal),
    "<": _create_predicate(np.less),
    "<=": _create_predicate(np.less_equal),
    ">": _create_predicate(np.greater),
    ">=": _create_predicate(np.greater_equal),
    "&": _create_predicate(np.logical_and),
    "|": _create_predicate(np.logical_or),
    "!": Elementwise(lambda x: 1 - np.abs(np.sign(x)), logical=True),
    "log": Elementwise(lambda x, base=np.e: np.log(x) / np.log(base), ("x", "base")),
    "round": Elementwise(_round_to_digits, ("x", "digits")),
    "ceiling": Elementwise(np.ceil),
    "pmin": Elementwise(lambda *values: reduce(np.minimum, values), None),
    "pmax": Elementwise(lambda *values: reduce(np.maximum, values), None),
    **dict.fromkeys(("qlogis", "logit"), Elementwise(lambda p: np.log(p) - np.log1p(-p), ("p",))),
    **dict.fromkeys(("plogis", "inv_logit"), Elementwise(lambda q: 1 / (1 + np.exp(-q)), ("q",))),
    **{name: Elementwise(getattr(np, name)) for name in ("exp", "expm1", "log1p", "log2", "log10", "sqrt")},
    **{name: Elementwise(getattr(np, name)) for name in ("abs", "sign", "floor", "trunc")},
    **{name: Elementwise(getattr(np, name)) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: Elementwise(getattr(np, name)) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
}


def evaluate_constant(expression: Expression) -> Any:
    """Return a float, str, bool or None, or a tuple of them for `c(...)` and `1:3`."""
    match expression:
        case Literal(value):
            return value
        case Name(name) if name in NAMED_CONSTANTS:
            return NAMED_CONSTANTS[name]
        case Call("(", (inner,)):
            return evaluate_constant(inner)
        case Call("c"):
            return _concatenate_values(expression)
        case Call(":", (first, last)):
            return _create_sequence(expression, evaluate_number(first), evaluate_number(last))
        case Call(function) if function in ELEMENTWISE:
            operation = ELEMENTWISE[function]
            dtype = bool if operation.logical else float
            result = operation.apply(expression, evaluate_numbers).astype(dtype)
            return tuple(result.tolist()) if result.ndim else result.item()
    raise BrmxError(f"'{expression}' is not a constant. Write the value itself, with text in quotes.")


def evaluate_vector(expression: Expression) -> tuple[Any, ...]:
    """Evaluate a constant as a tuple. NULL gives an empty one."""
    value = evaluate_constant(expression)
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


def evaluate_numbers(expression: Expression) -> np.ndarray:
    """Evaluate a numeric constant to floats of shape () or (n,)."""
    values = np.asarray(evaluate_constant(expression))
    if values.dtype.kind not in "bif":
        raise BrmxError(f"'{expression}' must be numeric.")
    return values.astype(float)


def evaluate_number(expression: Expression) -> float:
    """Evaluate a constant that must be one finite number."""
    values = evaluate_numbers(expression)
    if values.size != 1 or not np.isfinite(values).all():
        raise BrmxError(f"'{expression}' must be one finite number.")
    return values.item()


def evaluate_flag(expression: Expression) -> bool:
    """Evaluate a constant that must be TRUE or FALSE."""
    value = evaluate_constant(expression)
    if value not in (True, False):
        raise BrmxError(f"Expected TRUE or FALSE, but got '{expression}'.")
    return bool(value)


def _concatenate_values(call: Call) -> tuple[Any, ...]:
    values: list[Any] = []
    for child in call.children:
        values += evaluate_vector(child)
        _check_length(call, len(values))
    return tuple(values)


def _create_sequence(call: Call, first: float, last: float) -> tuple[float, ...]:
    length = abs(last - first) + 1
    _check_length(call, length)
    step = 1 if last >= first else -1
    return tuple(first + step * index for index in range(int(length)))


def _check_length(call: Call, length: float) -> None:
    if length > MAX_VECTOR_LENGTH:
        raise BrmxError(f"'{call}' has more values than the limit of {MAX_VECTOR_LENGTH:,}.")
