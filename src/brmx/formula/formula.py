"""One response's formula: `y ~ x`, or `bf(...)` with formulas and values for other parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from brmx.errors import BrmxError
from brmx.formula.inspection import (
    find_variables,
    get_operands,
)
from brmx.formula.nodes import Call, Expression, Literal, Name
from brmx.formula.parts import FormulaParts
from brmx.formula.predictor import Predictor, parse_predictor

MAX_PARAMETERS = 100


@dataclass(frozen=True)
class Formula:
    """The parsed formulas of one response.

    Attributes:
        additions: The calls after the bar on the left side, such as `trials(n)`, by function name.
        predictors: The linear predictors by parameter name. The main formula has the name "mu".
        nonlinear: The non-linear expressions by parameter name.
        fixed: The values of constant parameters.
        lines: The text of every formula and fixed value, for display.
        columns: Every data column that the formulas use.
    """

    response: Expression
    additions: dict[str, Call]
    predictors: dict[str, Predictor]
    nonlinear: dict[str, Expression]
    fixed: dict[str, float]
    family: Expression | None
    lines: tuple[str, ...]
    columns: tuple[str, ...]

    def with_counts_as_trials(self) -> Formula:
        """Rewrite `cbind(s, f)` as `s | trials(s + f)`, for a family with a scalar response."""
        match self.response:
            case Call("cbind", (successes, failures), ()) if "trials" not in self.additions:
                total = Call("+", (successes, Call("(", (failures,))))
                return replace(
                    self, response=successes, additions={"trials": Call("trials", (total,)), **self.additions}
                )
        return self

    def iterate_inputs(self) -> Iterator[Expression]:
        """Yield every expression that the right sides evaluate on the data."""
        for predictor in self.predictors.values():
            yield from predictor.iterate_expressions()
        for expression in self.nonlinear.values():
            names = find_variables(expression, self.columns)
            yield from (Name(name) for name in names if name not in (*self.predictors, *self.nonlinear))


def build_formula(parts: FormulaParts, columns: Sequence[str]) -> Formula:
    """Expand the terms of `parts`. `columns` are the names of the data columns."""
    (main, center), *others = parts.formulas
    response, additions = _parse_left_side(main.args[0])
    left_variables = find_variables(main.args[0], columns)
    dot_columns = [column for column in columns if isinstance(column, str) and column not in left_variables]

    right_sides = {"mu": (main.args[1], center)}
    lines = [str(main)]
    for formula, center in others:
        left, right = formula.args
        for parameter in get_operands(left, "+"):
            if not isinstance(parameter, Name):
                raise BrmxError(f"In '{formula}', the left side must name a parameter, as in sigma ~ x.")
            _check_new_parameter(parameter.name, [*right_sides])
            right_sides[parameter.name] = right, center
            lines.append(f"{parameter} ~ {right}")
    nonlinear = {name: right for name, (right, _) in right_sides.items() if name in parts.nonlinear}
    predictors = {
        name: _build_predictor(right, dot_columns, center)
        for name, (right, center) in right_sides.items()
        if name not in nonlinear
    }
    fixed: dict[str, float] = {}
    for name, value in parts.fixed:
        _check_new_parameter(name, [*right_sides, *fixed])
        fixed[name] = value
        lines.append(f"{name} = {Literal(value)}")

    result = Formula(
        response, additions, predictors, nonlinear, fixed, parts.family, tuple(lines), tuple(columns)
    )
    used = Call("c", (response, *additions.values(), *result.iterate_inputs()))
    return replace(result, columns=find_variables(used, columns))


def _check_new_parameter(parameter: str, defined: list[str]) -> None:
    if parameter in defined:
        raise BrmxError(f"The parameter '{parameter}' is defined twice. Give it one formula or one value.")
    if len(defined) >= MAX_PARAMETERS:
        raise BrmxError(f"The formula defines more parameters than the limit of {MAX_PARAMETERS}.")


def _build_predictor(right: Expression, dot_columns: Sequence[str], center: bool) -> Predictor:
    predictor = parse_predictor(right, dot_columns)
    return predictor if center else replace(predictor, population=replace(predictor.population, center=False))


def _parse_left_side(left: Expression) -> tuple[Expression, dict[str, Call]]:
    response, *addition_parts = get_operands(left, "|")
    additions: dict[str, Call] = {}
    for addition in (operand for part in addition_parts for operand in get_operands(part, "+")):
        if not (isinstance(addition, Call) and addition.function.isidentifier()):
            raise BrmxError(f"In '{left}', '{addition}' must be a call such as trials(n) or weights(w).")
        name = addition.function.removeprefix("resp_")
        if name in additions:
            raise BrmxError(f"'{left}' has {name}() twice. Keep one.")
        additions[name] = replace(addition, function=name)
    return response, additions
