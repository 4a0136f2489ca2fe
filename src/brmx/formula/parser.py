"""The parser of R text, whose grammar is brmx_grammar/r.lark."""

import re
from functools import cache, reduce
from importlib.resources import files
from typing import cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from brmx.errors import BrmxError
from brmx.formula.nodes import RESERVED_WORDS, Call, Expression, Literal, Name

MAX_CHARACTERS = 100_000
MAX_DEPTH = 100  # lets every later stage recurse over a tree
MAX_CHAIN_LENGTH = 8
CONTEXT_LENGTH = 60  # characters shown around a syntax error

ESCAPES = {"n": "\n", "t": "\t"}
HINTS = {
    "$": "Write the column's name alone; it is looked up in the data.",
    "[": "Indexing is not supported; make a column in the data instead.",
    "=": "Write '~' between a response and its predictors, and '==' to compare.",
    **dict.fromkeys("\"'`", "This quote is never closed."),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "Use straight quotes."),
}
DEFAULT_HINT = "Check the operators and parentheses; a name with spaces or symbols goes in `backticks`."


def parse(text: str) -> Expression:
    """Parse R `text` to a syntax tree, or raise a BrmxError that points at the syntax error."""
    if not isinstance(text, str):
        raise BrmxError(f'Expected R code in a string, such as "y ~ x", but got a {type(text).__name__}.')
    if len(text) > MAX_CHARACTERS:
        raise BrmxError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    try:
        expression = cast(Expression, _get_parser().parse(text))  # _TreeBuilder replaces lark's trees
    except UnexpectedCharacters as error:
        raise _make_syntax_error(text, error.pos_in_stream or 0, error.char) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise _make_syntax_error(text, len(text.rstrip()), None) from None
        raise _make_syntax_error(text, error.token.start_pos or 0, str(error.token)) from None
    _check_depth(expression)
    return expression


@cache
def _get_parser() -> Lark:
    grammar = files("brmx_grammar").joinpath("r.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_TreeBuilder())


@v_args(inline=True)
class _TreeBuilder(Transformer):
    """Builds the syntax tree. lark requires each method to have the name of a rule of the grammar."""

    def number(self, token: Token) -> Expression:
        return Literal(float(token.removesuffix("L")))

    def string(self, token: Token) -> Expression:
        return Literal(_unquote_token(token))

    def name(self, token: Token) -> Expression:
        return Literal(RESERVED_WORDS[token]) if token in RESERVED_WORDS else Name(str(token))

    def quoted_name(self, token: Token) -> Expression:
        return Name(_unquote_token(token))

    def parentheses(self, inner: Expression) -> Expression:
        return Call("(", (inner,))

    def prefix(self, operator: Token, operand: Expression) -> Expression:
        return Call(str(operator), (operand,))

    def infix(self, left: Expression, operator: Token, right: Expression) -> Expression:
        return Call("^" if operator == "**" else str(operator), (left, right))

    def sum(self, first: Expression, *rest: Expression) -> Expression:
        summands = [first]
        for sign, operand in zip(rest[::2], rest[1::2], strict=True):
            if sign == "+":
                summands.append(operand)
            else:
                summands = [Call("-", (_build_sum(summands), operand))]
        return _build_sum(summands)

    def keyword(self, token: Token, value: Expression) -> tuple[str, Expression]:
        return str(token) if token.type == "NAME" else _unquote_token(token), value

    def call(self, function: Token, *arguments: Expression | tuple[str, Expression]) -> Expression:
        positional = tuple(argument for argument in arguments if not isinstance(argument, tuple))
        keywords = tuple(argument for argument in arguments if isinstance(argument, tuple))
        return Call(str(function), positional, keywords)


def _build_sum(summands: list[Expression]) -> Expression:
    """Join `summands` with `+`. A long sum becomes a balanced tree, which stays below MAX_DEPTH."""
    if len(summands) <= MAX_CHAIN_LENGTH:
        return reduce(lambda left, right: Call("+", (left, right)), summands)
    middle = len(summands) // 2
    return Call("+", (_build_sum(summands[:middle]), _build_sum(summands[middle:])))


def _unquote_token(token: Token) -> str:
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), token[1:-1], flags=re.DOTALL)


def _check_depth(expression: Expression) -> None:
    nodes = [expression]
    for _ in range(MAX_DEPTH):
        nodes = [child for node in nodes if isinstance(node, Call) for child in node.children]
    if nodes:
        raise BrmxError(
            f"The expression nests more than {MAX_DEPTH} operations deep. Compute part of it as a column, "
            "or remove many terms at once with '- (a + b + c)'."
        )


def _make_syntax_error(text: str, position: int, token_text: str | None) -> BrmxError:
    before = text[:position].rpartition("\n")[2][-2 * CONTEXT_LENGTH :].expandtabs(1)
    after = text[position:].partition("\n")[0][:CONTEXT_LENGTH]
    problem = (
        "the text ends too soon" if token_text is None else f"unexpected '{token_text[:CONTEXT_LENGTH]}'"
    )
    hint = HINTS.get(token_text or "", DEFAULT_HINT)
    return BrmxError(f"Syntax error: {problem}.\n  {before}{after}\n  {' ' * len(before)}^\n{hint}")
