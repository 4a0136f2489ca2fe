"""A model's formulas, one for each response: `mvbind(a, b) ~ x`, or `bf(a ~ x) + bf(b ~ z)`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula.arithmetic import evaluate_constant, evaluate_flag
from brmx.formula.formula import Formula, build_formula
from brmx.formula.inspection import bind_arguments, get_operands, strip_parentheses
from brmx.formula.nodes import Call, Expression, Literal, format_plain_label
from brmx.formula.parser import parse
from brmx.formula.parts import BF_FUNCTIONS, MODIFIER_FUNCTIONS, FormulaParts

MAX_RESPONSES = 50
FLAG_FUNCTIONS = {"set_rescor": "rescor", "set_mecor": "mecor"}


@dataclass(frozen=True)
class Formulas:
    """The formulas of all responses, and the flags of `set_rescor()` and `set_mecor()`."""

    by_response: dict[str, Formula]  # a single response has the label ""
    rescor: bool | None  # None selects the default for the families
    mecor: bool

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(line for formula in self.by_response.values() for line in formula.lines)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for formula in self.by_response.values() for name in formula.columns))


def parse_formulas(text: str, columns: Sequence[str]) -> Formulas:
    """Parse the `text` of a model's formula. `columns` are the data columns, for expanding `.`."""
    expression = parse(text)
    responses: list[FormulaParts] = []
    flags: dict[str, bool] = {}
    for part in _iterate_summands(expression):
        match part:
            case Call(function) if responses and function in FLAG_FUNCTIONS:
                name = FLAG_FUNCTIONS[function]
                flags[name] = evaluate_flag(bind_arguments(part, name).get(name, Literal(True)))
            case Call(function) if function in BF_FUNCTIONS:
                responses.append(FormulaParts())
                responses[-1].read_expression(part)
            case _ if not responses:
                responses.append(FormulaParts())
                responses[-1].read_expression(expression)
            case _:
                for response in _select_target_responses(part, responses):
                    response.add_modifier(part)
    formulas = [
        formula for response in responses for formula in _split_mvbind(build_formula(response, columns))
    ]
    if len(formulas) == 1 and "rescor" in flags:
        raise BrmxError("set_rescor() needs several responses, as in mvbind(a, b) ~ x. Leave it out.")
    return Formulas(_index_by_label(formulas), flags.get("rescor"), flags.get("mecor", True))


def _iterate_summands(expression: Expression) -> Iterator[Expression]:
    """Yield the top-level summands of `expression`, with `mvbf()` and nested sums flattened."""
    for part in map(strip_parentheses, get_operands(strip_parentheses(expression), "+")):
        match part:
            case Call("mvbf" | "mvbrmsformula", formulas, keywords):
                for formula in formulas:
                    is_plain = isinstance(formula, Call) and formula.function == "~"
                    yield from _iterate_summands(Call("bf", (formula,)) if is_plain else formula)
                if keywords:
                    yield Call("set_rescor", (), keywords)
            case Call("+", (_, _)) if _is_one_response(
                part
            ):  # a family in the parentheses applies only to it
                yield Call("bf", (part,))
            case Call("+", (_, _)):
                yield from _iterate_summands(part)
            case _:
                yield part


def _is_one_response(expression: Expression) -> bool:
    functions = [part.function for part in get_operands(expression, "+") if isinstance(part, Call)]
    return (
        bool(functions)
        and functions[0] in BF_FUNCTIONS
        and not set(functions[1:]) & {*BF_FUNCTIONS, *FLAG_FUNCTIONS, "(", "mvbf"}
    )


def _select_target_responses(part: Expression, responses: list[FormulaParts]) -> list[FormulaParts]:
    """Return the responses that the modifier `part` applies to.

    A family applies to those that have none yet, and a formula to its `resp` or else to the last one.
    """
    if not (isinstance(part, Call) and part.function in MODIFIER_FUNCTIONS):
        return [response for response in responses if response.family is None] or responses[-1:]
    if (resp := dict(part.keywords).get("resp")) is None:
        return responses[-1:]
    by_label = {_format_response_label(response): response for response in responses}
    label = format_plain_label(str(evaluate_constant(resp)))
    if label not in by_label:
        raise make_unknown_name_error("response", label, by_label)
    return [by_label[label]]


def _format_response_label(parts: FormulaParts) -> str:
    left_side = parts.formulas[0].formula.args[0]
    return format_plain_label(str(get_operands(left_side, "|")[0]))


def _split_mvbind(formula: Formula) -> Iterator[Formula]:
    match formula.response:
        case Call("mvbind", responses, ()) if responses:
            for response in responses:
                first = formula.lines[0].replace(str(formula.response), str(response), 1)
                yield replace(formula, response=response, lines=(first, *formula.lines[1:]))
        case _:
            yield formula


def _index_by_label(formulas: list[Formula]) -> dict[str, Formula]:
    if len(formulas) > MAX_RESPONSES:
        raise BrmxError(f"The formula has more responses than the limit of {MAX_RESPONSES}.")
    by_label: dict[str, Formula] = {}
    for formula in formulas:
        label = format_plain_label(str(formula.response)) if len(formulas) > 1 else ""
        if label in by_label:
            raise BrmxError(
                f"The responses '{by_label[label].response}' and '{formula.response}' would both be called "
                f"'{label}', as names lose all but their letters and digits. Rename one."
            )
        by_label[label] = formula
    return by_label
