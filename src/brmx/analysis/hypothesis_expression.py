"""Parse a hypothesis, such as "x:z + 2 * x > 0", and evaluate it on draws."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Expression, Literal, Name, parse
from brmx.formula.arithmetic import ELEMENTWISE, evaluate_numbers

RELATIONS = {"<": "<", "<=": "<", ">": ">", ">=": ">", "==": "="}

# Tokens that differ from R's grammar: `x:z` and `r_g[a,x]` are single names, and "=" is a comparison.
SPECIAL_TOKEN = re.compile(
    r"""(?P<verbatim> `(?:[^`\\]|\\.)+` | [<>=!]= )
      | (?<![\w.]) (?P<name> [\w.]++ (?: (?::[\w.]++)++ (?:\[[^\]]*\])? | \[[^\]]*\] ) )
      | =""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class HypothesisExpression:
    """Two arithmetic expressions and their `relation`, which is "<", ">" or "="."""

    left: Expression
    relation: str
    right: Expression

    @classmethod
    def parse(cls, text: str) -> HypothesisExpression:
        if not isinstance(text, str):
            raise BrmxError(f"A hypothesis must be text, such as 'x > 0', not {text!r}.")
        match parse(SPECIAL_TOKEN.sub(_translate_token, text)):
            case Call(operator, (left, right)) if operator in RELATIONS:
                return cls(left, RELATIONS[operator], right)
        raise BrmxError(f"The hypothesis '{text}' must compare two sides with one of '<', '>' or '='.")

    @property
    def difference_text(self) -> str:
        """The difference of the two sides, as brms writes it."""
        text = f"({self.left})" if self.right == Literal(0.0) else f"({self.left})-({self.right})"
        return re.sub("[ `]", "", text)

    def __str__(self) -> str:
        return f"{self.difference_text} {self.relation} 0"

    def evaluate(self, get_draws: Callable[[str], np.ndarray]) -> np.ndarray:
        """Return the left side minus the right side. `get_draws` maps a variable's name to its draws."""

        def evaluate_node(expression: Expression) -> np.ndarray:
            match expression:
                case Name(name):
                    return get_draws(name)
                case Call("(", (inner,)):
                    return evaluate_node(inner)
                case Call(function) if function in ELEMENTWISE:
                    return ELEMENTWISE[function].apply(expression, evaluate_node)
                case Call(function):
                    raise make_unknown_name_error(
                        "function in a hypothesis", function, filter(str.isidentifier, ELEMENTWISE)
                    )
            return evaluate_numbers(expression)

        return evaluate_node(Call("-", (self.left, self.right)))


def _translate_token(token: re.Match[str]) -> str:
    """Quote a compound name, and turn "=" into "==", so that the formula parser accepts them."""
    if token["name"]:
        return str(Name("".join(token["name"].split())))
    return token["verbatim"] or "=="
