"""The syntax tree of an R expression. `str(node)` deparses it as R does."""

import math
import re
from dataclasses import dataclass

RESERVED_WORDS = {
    "TRUE": True,
    "FALSE": False,
    "NULL": None,
    "NA": math.nan,
    "NaN": math.nan,
    "Inf": math.inf,
}
TIGHT_OPERATORS = {"/", "^", ":", "%%", "%/%"}
SPACED_OPERATORS = {"+", "-", "*", "~", "|", "||", "&", "&&", "!", "==", "!=", "<", "<=", ">", ">=", "%in%"}
PLAIN_NAME = re.compile(r"([^\W\d_]|\.(?![0-9]))[\w.]*")


@dataclass(frozen=True)
class Name:
    """An identifier, such as the name of a column."""

    name: str

    def __str__(self) -> str:
        is_plain = PLAIN_NAME.fullmatch(self.name) and self.name not in RESERVED_WORDS
        return self.name if is_plain else _quote_text(self.name, "`")


@dataclass(frozen=True, eq=False)
class Literal:
    """A number, string or truth value. NULL is None and NA is nan."""

    value: float | str | bool | None

    def __str__(self) -> str:
        match self.value:
            case None:
                return "NULL"
            case bool(truth):
                return "TRUE" if truth else "FALSE"
            case str(text):
                return _quote_text(text, '"')
            case number:
                return _format_number(number)

    # Compared as text, because in Python True == 1.0 and nan != nan.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


@dataclass(frozen=True)
class Call:
    """A function call. Operators and parentheses are calls too, as in R."""

    function: str
    args: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()

    def __str__(self) -> str:
        texts = [str(argument) for argument in self.args]
        if self.function == "(":
            return f"({texts[0]})"
        if self.function in TIGHT_OPERATORS:
            return self.function.join(texts)
        if self.function in SPACED_OPERATORS:
            is_prefix = len(texts) == 1
            return self.function + texts[0] if is_prefix else f" {self.function} ".join(texts)
        texts += [f"{Name(keyword)} = {value}" for keyword, value in self.keywords]
        return f"{self.function}({', '.join(texts)})"

    @property
    def children(self) -> tuple[Expression, ...]:
        return (*self.args, *(value for _, value in self.keywords))


Expression = Name | Literal | Call


def format_plain_label(text: str) -> str:
    """Keep only the letters and digits of `text`, as brms does for responses and categories in names."""
    return re.sub(r"[\W_]", "", text)


def _quote_text(text: str, quote: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    return quote + escaped.replace("\n", "\\n").replace("\t", "\\t") + quote


def _format_number(number: float) -> str:
    """Format with up to 15 significant digits, in fixed notation unless scientific is shorter."""
    if math.isnan(number):
        return "NA"
    if math.isinf(number):
        return "Inf" if number > 0 else "-Inf"
    mantissa, exponent = f"{number:.14e}".split("e")
    integer_part, fraction = mantissa.rstrip("0").split(".")
    scientific = f"{integer_part}.{fraction}".rstrip(".") + f"e{exponent}"
    fixed = f"{number:.{max(0, len(fraction) - int(exponent))}f}"
    return fixed if len(fixed) <= len(scientific) else scientific
