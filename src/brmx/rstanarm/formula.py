"""Translate lme4's formulas, with rstanarm's `weights` and `offset`, to brms's syntax."""

from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brmx.design import Variable, find_complete_rows
from brmx.errors import BrmxError
from brmx.families.family import Family
from brmx.formula import Call, Expression, Name, find_variables, get_operands, parse

type ColumnLike = str | ArrayLike | None  # a column name, an R expression, or one number for each row


def translate_formula(
    formula: str, frame: pd.DataFrame, family: Family, weights: ColumnLike, offset: ColumnLike
) -> tuple[str, pd.DataFrame]:
    """Return the brms formula and its data. An array of weights or offsets is added to a copy of `frame`."""
    match parse(formula):
        case Call("~", (left, right)):
            terms = [part for term in get_operands(right, "+") for part in _expand_nesting(term)]
        case _:
            raise BrmxError(f"'{formula}' is not a formula such as y ~ x + (1 | g).")
    if offset is not None:
        offset_expression, frame = _resolve_column("offset", offset, frame)
        terms.append(Call("offset", (offset_expression,)))
    if weights is not None:
        weight_expression, frame = _resolve_column("weights", weights, frame)
        if family.has_trials and _is_proportion(left, frame):
            product = Call("*", (Call("(", (left,)), Call("(", (weight_expression,))))
            left = Call("|", (Call("round", (product,)), Call("trials", (weight_expression,))))
        else:
            left = Call("|", (left, Call("weights", (weight_expression,))))
    return f"{left} ~ {' + '.join(map(str, terms))}", frame


def _resolve_column(argument: str, value: ColumnLike, frame: pd.DataFrame) -> tuple[Expression, pd.DataFrame]:
    """Return an expression for the value of `argument`, and data in which it can be evaluated."""
    if isinstance(value, str):
        expression = Name(value) if value in frame.columns else parse(value)
        return expression, frame
    if np.shape(value) != (len(frame),):
        raise BrmxError(
            f"{argument} must name a column, or hold one number for each of the {len(frame)} rows."
        )
    column = f".{argument}"
    return Name(column), frame.assign(**{column: np.asarray(value)})


def _is_proportion(response: Expression, frame: pd.DataFrame) -> bool:
    variables = find_variables(response)
    columns = [name for name in variables if name in frame]
    complete_rows = find_complete_rows(frame.dropna(subset=columns), variables)
    values = Variable.from_data(response, complete_rows).evaluate(complete_rows)
    return values.ndim == 1 and bool(((values > 0) & (values < 1)).any())


def expand_nested_groups(formula: str) -> str:
    """Rewrite the nested groups of an update's formula under lme4's names."""
    match parse(formula):
        case Call("~", (*left, right)):
            return str(Call("~", (*left, _expand_summands(right))))
    return formula


def _expand_summands(expression: Expression) -> Expression:
    match expression:
        case Call("+" | "-" as operator, (first, last)):
            return reduce(lambda a, b: Call(operator, (a, b)), _expand_nesting(last), _expand_summands(first))
    return reduce(lambda a, b: Call("+", (a, b)), _expand_nesting(expression))


def _expand_nesting(term: Expression) -> list[Expression]:
    """Return one term for each level of nesting. lme4 names the groups of `a/b` as `a` and `b:a`."""
    match term:
        case Call("(", (Call("|" | "||" as bar, (effects, Call("/") as grouping)),)):
            factors = get_operands(grouping, "/")
            groups = (reduce(lambda a, b: Call(":", (a, b)), factors[k::-1]) for k in range(len(factors)))
            return [Call("(", (Call(bar, (effects, group)),)) for group in groups]
    return [term]
