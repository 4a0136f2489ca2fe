"""Queries on a syntax tree: its operands, its variables and the arguments of a call."""

import math
from collections.abc import Collection, Iterator

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula.nodes import Call, Expression, Name

# R lets a column shadow these, so they are names and not literals.
NAMED_CONSTANTS = {"T": True, "F": False, "True": True, "False": False, "pi": math.pi}


def get_operands(expression: Expression, operator: str) -> list[Expression]:
    """Split a chain of `operator`, such as `a + b + c`, into a list. Other expressions give one element."""
    match expression:
        case Call(function, (left, right)) if function == operator:
            return get_operands(left, operator) + get_operands(right, operator)
    return [expression]


def strip_parentheses(expression: Expression) -> Expression:
    while isinstance(expression, Call) and expression.function == "(":
        expression = expression.args[0]
    return expression


def find_functions(expression: Expression) -> Iterator[str]:
    """Yield the name of every function that `expression` calls, at any depth."""
    if isinstance(expression, Call):
        yield expression.function
        for child in expression.children:
            yield from find_functions(child)


def find_variables(expression: Expression, columns: Collection[str] = ()) -> tuple[str, ...]:
    """Return the distinct variable names in order. `T`, `F` and `pi` count only if they are in `columns`."""
    names = dict.fromkeys(_iterate_names(expression))
    return tuple(name for name in names if name not in NAMED_CONSTANTS or name in columns)


def _iterate_names(expression: Expression) -> Iterator[str]:
    match expression:
        case Name(name):
            yield name
        case Call("C"):  # its other arguments name a contrast
            yield from _iterate_names(
                bind_arguments(expression, "object", "contr", "base", required=1)["object"]
            )
        case Call():
            for child in expression.children:
                yield from _iterate_names(child)


def bind_arguments(call: Call, *names: str, required: int = 0) -> dict[str, Expression]:
    """Match the arguments of `call` to `names` as R does: by name or unique prefix, then by position.

    Absent arguments are omitted from the result. The first `required` names must be present.
    """
    bound: dict[str, Expression] = {}
    for keyword, value in call.keywords:
        matches = [keyword] if keyword in names else [name for name in names if name.startswith(keyword)]
        if len(matches) != 1:
            raise make_unknown_name_error(f"{call.function}() argument", keyword, names)
        if matches[0] in bound:
            raise BrmxError(f"'{call}' gives the argument '{matches[0]}' twice. Remove one.")
        bound[matches[0]] = value
    unbound_names = [name for name in names if name not in bound]
    signature = f"{call.function}({', '.join(names)})"
    if len(call.args) > len(unbound_names):
        raise BrmxError(f"'{call}' has too many arguments. Its form is {signature}.")
    bound.update(zip(unbound_names, call.args, strict=False))
    for name in names[:required]:
        if name not in bound:
            raise BrmxError(f"'{call}' lacks the argument '{name}'. Its form is {signature}.")
    return {name: bound[name] for name in names if name in bound}
