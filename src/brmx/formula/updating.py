"""Formula updates, in which "." refers to the corresponding side of the old formula."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from brmx.formula.algebra import expand_terms
from brmx.formula.inspection import find_variables, get_operands
from brmx.formula.nodes import Call, Expression, Literal, Name
from brmx.formula.parser import parse
from brmx.formula.parts import FormulaParts, ParameterFormula

DOT = Name(".")


def update_formula(old_text: str, new_text: str) -> str:
    """Return the text of the formula `old_text` as updated by `new_text`.

    Parameters that `new_text` does not mention keep their formulas and values. A family in `old_text` is
    omitted, so that `update` can pass another.
    """
    old, new, expression = FormulaParts(), FormulaParts(), parse(new_text)
    summands = get_operands(parse(old_text), "+")
    flag_calls = [part for part in summands if isinstance(part, Call) and part.function == "set_mecor"]
    old.read_expression(_build_sum([part for part in summands if part not in flag_calls]))
    match expression:
        case Call("~", (right,)):
            expression = Call("~", (DOT, right))
    new.read_expression(expression)

    nonlinear = old.nonlinear | new.nonlinear
    formulas = dict(_iterate_parameter_formulas(old))
    for name, (formula, is_centred) in _iterate_parameter_formulas(new):
        left, right = formula.args
        previous = formulas.get(name, ParameterFormula(Call("~", (left, Literal(1.0))), is_centred=True))
        old_left, old_right = previous.formula.args
        if name in nonlinear and right != DOT:
            right = _substitute_dot(right, old_right)
        else:
            right = _update_right_side(right, old_right)
        merged = Call("~", (_update_left_side(left, old_left), right))
        formulas[name] = ParameterFormula(merged, previous.is_centred and is_centred)
    fixed = {name: value for name, value in old.fixed if name not in formulas} | dict(new.fixed)
    return _format_model(formulas, nonlinear, fixed, new.family, flag_calls)


def _format_model(
    formulas: dict[str, ParameterFormula],
    nonlinear: set[str],
    fixed: dict[str, float],
    family: Expression | None,
    flag_calls: Sequence[Expression],
) -> str:
    """Return the R text of one response's model, without `bf()` if the main formula is all there is."""
    arguments, modifiers = [], []
    for name, (formula, is_centred) in formulas.items():
        if name == "mu" or name in fixed:
            continue
        if name in nonlinear:
            modifiers.append(Call("nlf", (formula,)))
        elif is_centred:
            arguments.append(formula)
        else:
            modifiers.append(Call("lf", (formula,), (("center", Literal(False)),)))

    main = formulas["mu"]
    keywords: list[tuple[str, Expression]] = [(name, Literal(value)) for name, value in fixed.items()]
    if not main.is_centred:
        keywords.append(("center", Literal(False)))
    if "mu" in nonlinear:
        keywords.append(("nl", Literal(True)))
    if family is not None:
        keywords.append(("family", family))
    if not (arguments or keywords or modifiers or flag_calls):
        return str(main.formula)
    bf_call = Call("bf", (main.formula, *arguments), tuple(keywords))
    return " + ".join(map(str, [bf_call, *modifiers, *flag_calls]))


def _iterate_parameter_formulas(parts: FormulaParts) -> Iterator[tuple[str, ParameterFormula]]:
    """Yield the name and formula of every parameter, splitting `a + b ~ x` into two."""
    main, *others = parts.formulas
    yield "mu", main
    for formula, is_centred in others:
        for parameter in get_operands(formula.args[0], "+"):
            yield str(parameter), ParameterFormula(Call("~", (parameter, formula.args[1])), is_centred)


def _update_left_side(new: Expression, old: Expression) -> Expression:
    """Substitute the old response for the dot, as in `log(.)`, and keep additions such as `trials(n)`."""
    if "." not in find_variables(new):
        return new
    response, *additions = get_operands(old, "|")
    new_response, *new_additions = get_operands(new, "|")
    if new_response != DOT:
        response = _substitute_dot(new_response, response)
    return (
        Call("|", (response, _build_sum([*additions, *new_additions])))
        if additions or new_additions
        else response
    )


def _build_sum(terms: list[Expression]) -> Expression:
    return reduce(lambda left, right: Call("+", (left, right)), terms) if terms else Literal(1.0)


def _update_right_side(new: Expression, old: Expression) -> Expression:
    """Substitute `old` for the dot, without redundant parentheses or terms that are subtracted again."""
    match new:
        case Name("."):
            return old
        case Call("+", (first, last)):
            return Call("+", (_update_right_side(first, old), _substitute_dot(last, old)))
        case Call("-", (first, last)):
            first = _update_right_side(first, old)
            return _remove_term(first, last) or Call("-", (first, _substitute_dot(last, old)))
    return _substitute_dot(new, old)


def _remove_term(terms: Expression, term: Expression) -> Expression | None:
    """Return the sum `terms` without `term` if that is equivalent to subtracting it, and otherwise None."""
    summands = get_operands(terms, "+")
    rest = [summand for summand in summands if summand != term]
    if len(rest) == len(summands) or "." in find_variables(terms):
        return None
    shorter = _build_sum(rest)
    return shorter if _canonicalize_terms(shorter) == _canonicalize_terms(Call("-", (terms, term))) else None


def _canonicalize_terms(terms: Expression) -> tuple[bool, set[frozenset[Expression]]]:
    intercept, expanded = expand_terms(terms)
    return intercept, set(map(frozenset, expanded))


def _substitute_dot(expression: Expression, old: Expression) -> Expression:
    if expression == DOT:
        return Call("(", (old,)) if isinstance(old, Call) else old
    if isinstance(expression, Call):
        return replace(expression, args=tuple(_substitute_dot(argument, old) for argument in expression.args))
    return expression
