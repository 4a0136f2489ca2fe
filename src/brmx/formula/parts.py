"""The components of `bf(...) + lf(...) + family()`, collected before their terms are expanded."""

from dataclasses import dataclass, field
from typing import NamedTuple

from brmx.errors import BrmxError
from brmx.formula.arithmetic import evaluate_constant, evaluate_flag, evaluate_number
from brmx.formula.inspection import (
    bind_arguments,
    find_functions,
    find_variables,
    get_operands,
    strip_parentheses,
)
from brmx.formula.nodes import Call, Expression, Literal
from brmx.formula.parser import parse
from brmx.formula.predictor import make_unsupported_error

BF_FUNCTIONS = ("bf", "brmsformula")
MODIFIER_FUNCTIONS = ("lf", "nlf", "acformula", "set_nl")
UNSUPPORTED_OPTIONS = {"cmc", "decomp", "flist", "sparse", "unused"}


class ParameterFormula(NamedTuple):
    """A two-sided formula, and whether its design matrix is centred."""

    formula: Call
    is_centred: bool


@dataclass
class FormulaParts:
    """A mutable accumulator for one response. The first of `formulas` is the main formula."""

    formulas: list[ParameterFormula] = field(default_factory=list)
    nonlinear: set[str] = field(default_factory=set)  # parameter names; "mu" for the main formula
    fixed: list[tuple[str, float]] = field(default_factory=list)
    family: Expression | None = None

    def read_expression(self, expression: Expression) -> None:
        """Read a plain formula, or a `bf()` call and the modifiers that are added to it."""
        first, *added = get_operands(strip_parentheses(expression), "+")
        if isinstance(first, Call) and first.function in BF_FUNCTIONS:
            self.read_arguments(first)
        else:
            self.formulas.append(ParameterFormula(_parse_two_sided(expression), is_centred=True))
        for part in added:
            self.add_modifier(part)

    def add_modifier(self, part: Expression) -> None:
        """Apply one summand that follows `bf()`: one of MODIFIER_FUNCTIONS, or else a family."""
        match part:
            case Call("lf" | "nlf"):
                self.read_arguments(part)
            case Call("acformula"):
                self.add_autocorrelation(bind_arguments(part, "autocor", "resp", required=1)["autocor"])
            case Call("set_nl"):
                arguments = bind_arguments(part, "nl", "dpar", "resp")
                name = str(evaluate_constant(arguments.get("dpar", Literal("mu"))))
                if evaluate_flag(arguments.get("nl", Literal(True))):
                    self.nonlinear.add(name)
                else:
                    self.nonlinear.discard(name)
            case Call("bf" | "brmsformula" | "set_rescor" | "set_mecor"):
                raise BrmxError(f"'{part}' is not allowed here: this call takes the formula of one response.")
            case _:
                self.set_family(part)

    def add_autocorrelation(self, formula: Expression) -> None:
        """Append the terms of a one-sided `formula` to the main formula."""
        match formula:
            case Call("~", (terms,)):
                main = self.formulas[0]
                left, right = main.formula.args
                self.formulas[0] = main._replace(formula=Call("~", (left, Call("+", (right, terms)))))
            case _ if formula != Literal(None):
                raise BrmxError(f"autocor must be a formula such as ~ ar(time, g), not '{formula}'.")

    def read_arguments(self, call: Call) -> None:
        """Read the formulas, options and fixed values in a call of `bf()`, `lf()` or `nlf()`."""
        formulas, center, is_nonlinear = list(call.args), True, call.function == "nlf"
        autocorrelation: Expression = Literal(None)
        for name, value in call.keywords:
            if name == "formula":
                formulas.insert(0, value)
            elif name == "family":
                self.set_family(value)
            elif name == "center":
                center = evaluate_flag(value)
            elif name == "nl":
                is_nonlinear = evaluate_flag(value)
            elif name == "autocor":
                autocorrelation = value
            elif name in ("loop", "resp"):  # loop affects only Stan code, and the caller reads resp
                continue
            elif name in UNSUPPORTED_OPTIONS:
                raise make_unsupported_error(f"the option '{name}' of {call.function}(); leave it out")
            elif "~" in find_functions(value):
                formulas.append(value)
            else:
                self.fixed.append((name, _evaluate_fixed_value(name, value)))
        if not formulas:
            raise BrmxError(f"'{call}' holds no formula. Write, for example, bf(y ~ x, sigma ~ z).")

        if call.function in BF_FUNCTIONS:
            # As in brms, the `center` and `nl` of bf() concern only the main formula.
            self.read_expression(formulas.pop(0))
            if not center:
                self.formulas[0] = self.formulas[0]._replace(is_centred=False)
            center = True
            if is_nonlinear:
                self.nonlinear.add("mu")
            self.add_autocorrelation(autocorrelation)
        elif is_nonlinear:
            self.nonlinear |= set(find_variables(_parse_two_sided(formulas[0]).args[0]))
        self.formulas += [ParameterFormula(_parse_two_sided(formula), center) for formula in formulas]

    def set_family(self, family: Expression) -> None:
        if self.family is not None:
            raise BrmxError(f"The formula gives two families, '{self.family}' and '{family}'. Keep one.")
        self.family = None if family == Literal(None) else family


def _parse_two_sided(expression: Expression) -> Call:
    if isinstance(expression, Literal) and isinstance(expression.value, str):
        expression = parse(expression.value)
    match strip_parentheses(expression):
        case Call("~", (left, _)) as formula if "~" not in find_functions(left):
            return formula
    raise BrmxError(f"'{expression}' is not a formula. It needs one '~' with two sides, as in y ~ x.")


def _evaluate_fixed_value(name: str, value: Expression) -> float:
    try:
        return evaluate_number(value)
    except BrmxError:
        raise BrmxError(
            f"'{name} = {value}' must fix the parameter at a finite number. To predict it, write {name} ~ ..."
        ) from None
