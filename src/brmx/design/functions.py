"""The registry of functions that a formula may call on data, and those that are evaluated row by row."""

from dataclasses import replace

import numpy as np

from brmx.design import factors, transforms
from brmx.design.containers import MAX_EXACT_INTEGER
from brmx.design.labels import compute_collation_key, format_label
from brmx.design.scope import Function, Scope
from brmx.design.values import LOGICAL, NUMBER, ORDERED, TEXT, Value
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Name, bind_arguments
from brmx.formula.arithmetic import ELEMENTWISE, evaluate_vector


def _evaluate_identity(scope: Scope, call: Call) -> Value:
    return scope.evaluate(bind_arguments(call, "x", required=1)["x"])


def _evaluate_elementwise(scope: Scope, call: Call) -> Value:
    operation = ELEMENTWISE[call.function]
    return Value(operation.apply(call, scope.evaluate_numbers), LOGICAL if operation.logical else NUMBER)


def _evaluate_comparison(scope: Scope, call: Call) -> Value:
    operands = [(operand, scope.evaluate_vector(operand)) for operand in call.args]
    # Large integers that are equal as floats may differ, so their exact labels are compared.
    compares_identifiers = call.function in ("==", "!=") and all(
        (np.abs(value.data) >= MAX_EXACT_INTEGER).any() and isinstance(operand, Name)
        for operand, value in operands
    )
    if compares_identifiers or any(value.is_labelled for _, value in operands):
        operands = [
            (operand, value if value.is_labelled else scope.evaluate_factor(operand))
            for operand, value in operands
        ]
        levels = _find_comparison_levels(scope, call, operands)
        operands = [(operand, value.with_levels(levels, call)) for operand, value in operands]
    return Value(ELEMENTWISE[call.function].compute(*(value.data for _, value in operands)), LOGICAL)


def _find_comparison_levels(
    scope: Scope, call: Call, operands: list[tuple[Expression, Value]]
) -> tuple[str, ...]:
    if call.function in ("==", "!="):
        return _merge_levels([value for _, value in operands])
    for operand, value in operands:
        if value.kind == ORDERED:
            return scope.apply_training_levels(operand, value).levels
    raise BrmxError(f"'{call}' ranks labels that have no order. Use == or %in%, or an ordered Categorical.")


def _merge_levels(values: list[Value]) -> tuple[str, ...]:
    return tuple(sorted({level for value in values for level in value.levels}, key=compute_collation_key))


def _evaluate_membership(scope: Scope, call: Call) -> Value:
    value = scope.evaluate_factor(call.args[0])
    members = set(map(format_label, evaluate_vector(call.args[1])))
    return Value(value.map_levels([level in members for level in value.levels]), LOGICAL)


def _evaluate_ifelse(scope: Scope, call: Call) -> Value:
    arguments = bind_arguments(call, "test", "yes", "no", required=3)
    test = scope.evaluate_numbers(arguments["test"])
    yes, no = scope.evaluate_vector(arguments["yes"]), scope.evaluate_vector(arguments["no"])
    if yes.is_labelled != no.is_labelled:
        raise BrmxError(f"'{call}' mixes labels and numbers. Give both outcomes the same type.")
    levels = _merge_levels([yes, no])
    data = np.where(test != 0, yes.with_levels(levels, call).data, no.with_levels(levels, call).data)
    if yes.is_labelled:
        kind = TEXT
    elif yes.kind == no.kind == LOGICAL:
        kind = LOGICAL
    else:
        kind = NUMBER
    return Value(np.where(np.isnan(test), np.nan, data), kind, levels)


def _convert_to_numeric(scope: Scope, call: Call) -> Value:
    """Convert as R does: text is parsed, and a factor gives its 1-based level indices."""
    argument = bind_arguments(call, "x", required=1)["x"]
    value = scope.evaluate_vector(argument)
    if value.kind == TEXT:
        return Value(value.parse_numbers(argument))
    if value.is_labelled:
        return Value(scope.apply_training_levels(argument, value).data + 1)
    return Value(value.data)


def _convert_to_integer(scope: Scope, call: Call) -> Value:
    return Value(np.trunc(_convert_to_numeric(scope, call).data))


def _convert_to_character(scope: Scope, call: Call) -> Value:
    argument = bind_arguments(call, "x", required=1)["x"]
    value = scope.evaluate_factor(argument)
    return replace(value.with_levels(_merge_levels([value]), argument), kind=TEXT)


FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(ELEMENTWISE, _evaluate_elementwise),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), _evaluate_comparison),
    **dict.fromkeys(("(", "I"), _evaluate_identity),
    **dict.fromkeys(("as.numeric", "as.double"), _convert_to_numeric),
    "as.integer": _convert_to_integer,
    "as.character": _convert_to_character,
    "%in%": _evaluate_membership,
    "ifelse": _evaluate_ifelse,
    **factors.FUNCTIONS,
    **transforms.FUNCTIONS,
}
