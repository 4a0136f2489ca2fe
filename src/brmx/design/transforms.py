"""Formula functions of a whole column. Their estimates from the training data are reused on new data."""

from collections.abc import Callable
from dataclasses import replace
from math import comb
from typing import Any

import numpy as np

from brmx.design import bases
from brmx.design.frames import check_size
from brmx.design.scope import Function, Scope
from brmx.design.values import Value
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Literal, Name, bind_arguments, evaluate_constant, find_variables
from brmx.formula.arithmetic import evaluate_flag, evaluate_numbers

MAX_POLYNOMIAL_DEGREE = 25
MAX_SPLINE_DEGREE = 5
MAX_SPLINE_DF = 1000
BS_ARGUMENTS = ("x", "df", "knots", "degree", "intercept", "Boundary.knots")
NS_ARGUMENTS = ("x", "df", "knots", "intercept", "Boundary.knots")


def _compute_variance(x: np.ndarray) -> float:
    return x.var(ddof=1) if len(x) > 1 else np.nan


SUMMARIES: dict[str, Callable[[np.ndarray], float]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "var": _compute_variance,
    "sd": lambda x: np.sqrt(_compute_variance(x)),
}


def _evaluate_summary(scope: Scope, call: Call) -> Value:
    if len(call.args) > 1:
        raise BrmxError(
            f"'{call}' summarises one column. To compare values row by row, use pmin() or pmax()."
        )
    x = bind_arguments(call, "x", "na.rm", required=1)["x"]
    summary = scope.get_or_compute(call, lambda: float(SUMMARIES[call.function](scope.evaluate_observed(x))))
    return Value(scope.create_constant(summary))


def _evaluate_scale(scope: Scope, call: Call) -> Value:
    """Centre and scale a vector, or each column of a matrix."""
    arguments = bind_arguments(call, "x", "center", "scale", required=1)
    source = arguments["x"]
    value = scope.evaluate(source)
    data = scope.validate_finite(source, scope.require_numbers(source, value))

    def get_setting(name: str, estimate: np.ndarray, neutral: float) -> np.ndarray:
        choice = arguments.get(name, Literal(True))
        if isinstance(evaluate_constant(choice), bool):
            return estimate if evaluate_flag(choice) else np.full_like(estimate, neutral)
        supplied = evaluate_numbers(choice)
        if supplied.size != estimate.size or not np.isfinite(supplied).all():
            raise BrmxError(f"In '{call}', {name} must be TRUE, FALSE or one finite number for each column.")
        return supplied.reshape(estimate.shape)

    def estimate_moments() -> tuple[Any, Any]:
        x = scope.drop_missing(source, data)
        mean = np.where(np.ptp(x, axis=0) > 0, x.mean(0), x[0])  # exact for a constant column
        center = get_setting("center", mean, 0.0)
        root_mean_square = np.sqrt(np.sum((x - center) ** 2, axis=0) / max(1, len(x) - 1))
        divisor = get_setting("scale", root_mean_square, 1.0)
        if (divisor == 0).any():
            raise BrmxError(f"'{call}' divides by zero, as '{source}' does not vary. Leave it out.")
        return center.tolist(), divisor.tolist()

    center, divisor = scope.get_or_compute(call, estimate_moments)
    return Value((data - center) / divisor, column_labels=value.column_labels)


def _evaluate_cbind(scope: Scope, call: Call) -> Value:
    if not call.children:
        raise BrmxError("cbind() needs at least one column.")
    check_size(len(scope.frame), len(call.children), call)
    labels = [argument.name if isinstance(argument, Name) else "" for argument in call.args]
    labels += [keyword for keyword, _ in call.keywords]
    data = np.column_stack([scope.evaluate_numbers(child) for child in call.children])
    return Value(data, column_labels=tuple(labels)) if any(labels) else _create_matrix_value(data)


def _evaluate_poly(scope: Scope, call: Call) -> Value:
    inputs, options = call.args, replace(call, args=())
    if len(inputs) > 1 and not find_variables(inputs[-1], scope.frame.columns):  # poly(x, 2)
        inputs, options = inputs[:-1], replace(call, args=inputs[-1:])
    if not inputs:
        raise BrmxError(f"'{call}' needs a column, as in poly(x, 2).")
    arguments = bind_arguments(options, "degree", "raw")
    degree = _evaluate_integer_argument(call, arguments, "degree", default=1, maximum=MAX_POLYNOMIAL_DEGREE)
    raw = evaluate_flag(arguments.get("raw", Literal(False)))
    check_size(len(scope.frame), comb(len(inputs) + degree, degree) - 1, call)

    blocks = [_build_polynomial_basis(scope, call, x, degree, raw) for x in inputs]
    if len(blocks) == 1:
        return _create_matrix_value(blocks[0])
    exponents: list[tuple[int, ...]] = [()]
    for _ in blocks:  # the first input's exponent varies fastest
        exponents = [
            (*row, power) for power in range(degree + 1) for row in exponents if sum(row) + power <= degree
        ]
    columns = [
        np.prod([block[:, power - 1] for block, power in zip(blocks, row, strict=True) if power], axis=0)
        for row in exponents[1:]
    ]
    return Value(
        np.column_stack(columns), column_labels=tuple(".".join(map(str, row)) for row in exponents[1:])
    )


def _build_polynomial_basis(scope: Scope, call: Call, x: Expression, degree: int, raw: bool) -> np.ndarray:
    """Return raw or orthonormal polynomials of `x`, of shape (rows, degree)."""
    if raw:
        return scope.evaluate_finite(x)[:, None] ** np.arange(1, degree + 1)

    def fit_recurrence() -> tuple[np.ndarray, np.ndarray]:
        observed = scope.evaluate_observed(x)
        if (count := len(np.unique(observed))) <= degree:
            raise BrmxError(f"In '{call}', the degree must be below the {count} distinct values of '{x}'.")
        return bases.fit_polynomial_recurrence(observed, degree)

    return bases.evaluate_polynomials(
        scope.evaluate_finite(x), *scope.get_or_compute(f"{x} in {call}", fit_recurrence)
    )


def _evaluate_spline(scope: Scope, call: Call) -> Value:
    is_natural = call.function == "ns"
    arguments = bind_arguments(call, *(NS_ARGUMENTS if is_natural else BS_ARGUMENTS), required=1)
    degree = _evaluate_integer_argument(call, arguments, "degree", default=3, maximum=MAX_SPLINE_DEGREE)
    intercept = evaluate_flag(arguments.get("intercept", Literal(False)))
    min_df = (1 if is_natural else degree) + int(intercept)
    df = _evaluate_integer_argument(
        call, arguments, "df", default=min_df, minimum=min_df, maximum=MAX_SPLINE_DF
    )

    source = arguments["x"]
    knots = scope.get_or_compute(
        call, lambda: _compute_knots(call, arguments, scope.evaluate_observed(source), df - min_df)
    )
    if scope.is_training and len(knots) - 2 + min_df > MAX_SPLINE_DF:
        raise BrmxError(
            f"{call.function}({source}) has {len(knots) - 2:,} knots, past the limit of "
            f"{MAX_SPLINE_DF:,} degrees of freedom. Give fewer knots."
        )
    check_size(len(scope.frame), len(knots) + degree, call)
    x = np.nan_to_num(scope.evaluate_finite(source), nan=knots[0])  # the caller resets missing rows to NaN
    if is_natural:
        return _create_matrix_value(bases.evaluate_natural_splines(x, knots, intercept))
    return _create_matrix_value(bases.evaluate_b_splines(x, knots, degree, intercept))


def _compute_knots(call: Call, arguments: dict[str, Expression], x: np.ndarray, count: int) -> np.ndarray:
    """Return the lower boundary, the inner knots (by default `count` quantiles) and the upper boundary."""
    bounds = np.array([x.min(), x.max()])
    if "Boundary.knots" in arguments:
        bounds = np.sort(evaluate_numbers(arguments["Boundary.knots"]), axis=None)
        if len(bounds) == 2:
            x = x[(bounds[0] <= x) & (x <= bounds[1])]
        if len(bounds) != 2 or not len(x):
            raise BrmxError(f"In '{call}', Boundary.knots must be two numbers with data between them.")
    if "knots" in arguments:
        inner = np.sort(evaluate_numbers(arguments["knots"]), axis=None)
    else:
        inner = np.quantile(x, np.linspace(0, 1, count + 2)[1:-1])
    knots = np.concatenate([bounds[:1], inner, bounds[1:]])
    if not (np.isfinite(knots).all() and knots[0] < knots[1] and knots[-2] < knots[-1]):
        raise BrmxError(
            f"The knots of '{call}' must lie strictly between {bounds[0]:g} and {bounds[1]:g}. "
            "Lower df, or choose them with knots = c(...)."
        )
    return knots


def _evaluate_integer_argument(
    call: Call, arguments: dict[str, Expression], name: str, *, default: int, maximum: int, minimum: int = 1
) -> int:
    value = evaluate_constant(arguments[name]) if name in arguments else default
    if value not in range(minimum, maximum + 1):
        raise BrmxError(f"In '{call}', {name} must be a whole number from {minimum} to {maximum}.")
    return int(value)


def _create_matrix_value(data: np.ndarray) -> Value:
    """Wrap `data`, of shape (rows, k), with the column labels 1 to k."""
    return Value(data, column_labels=tuple(str(index + 1) for index in range(data.shape[1])))


FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(SUMMARIES, _evaluate_summary),
    "scale": _evaluate_scale,
    "cbind": _evaluate_cbind,
    "poly": _evaluate_poly,
    "bs": _evaluate_spline,
    "ns": _evaluate_spline,
}
