"""R's term algebra: the meaning of `+ - * : / ^ %in%` on the right side of a formula."""

from collections.abc import Iterable, Sequence
from itertools import chain

from brmx.errors import BrmxError, warn
from brmx.formula.nodes import Call, Expression, Literal, Name

MAX_TERMS = 10_000
MAX_STEPS = 1_000_000  # bounds the time spent on terms that later merge or cancel

Term = tuple[Expression, ...]
# While expanding, a term is the set of its variables' indices, assigned in order of first mention.
IndexedTerm = frozenset[int]


def expand_terms(expression: Expression, dot_columns: Sequence[str] = ()) -> tuple[bool, tuple[Term, ...]]:
    """Return whether there is an intercept, and the terms in R's order. `.` expands to `dot_columns`."""
    expansion = _Expansion(dot_columns)
    terms = sorted(expansion.expand(expression, is_added=True), key=len)
    variables = list(expansion.variable_indices)
    return expansion.intercept, tuple(tuple(variables[index] for index in sorted(term)) for term in terms)


class _Expansion:
    """The state of one expansion: the intercept, the variables seen and the work done."""

    def __init__(self, dot_columns: Sequence[str]) -> None:
        self.dot_columns = dot_columns
        self.intercept = True
        self.variable_indices: dict[Expression, int] = {}
        self.step_count = 0

    def expand(self, expression: Expression, is_added: bool) -> list[IndexedTerm]:
        """Return the terms. Under a minus sign `is_added` is false, and 0 and 1 swap their meanings."""
        match expression:
            case Literal(value) if value in (0, 1):
                self.intercept = bool(value) == is_added
                return []
            case Literal():
                raise BrmxError(
                    f"{expression} cannot be a term. Write column names without quotes, "
                    "and arithmetic inside I(), as in I(2 * x)."
                )
            case Name("."):
                if not self.dot_columns:
                    raise BrmxError("There are no columns that '.' could expand to here. Name the terms.")
                return self.deduplicate_terms(self.create_term(Name(column)) for column in self.dot_columns)
            case Call("(" | "+", parts):
                return self.deduplicate_terms(chain(*[self.expand(part, is_added) for part in parts]))
            case Call("-", (*first, last)):
                candidates = self.expand(first[0], is_added) if first else []
                removed = set(self.expand(last, not is_added))
                return self.deduplicate_terms(term for term in candidates if term not in removed)
            case Call("^", (base, exponent)):
                return self.expand_power(expression, self.expand(base, is_added), exponent)
            case Call(":" | "*" | "/" | "%in%", (left, right)):
                return self.expand_binary(
                    expression, self.expand(left, is_added), self.expand(right, is_added)
                )
            case Call("~"):
                raise BrmxError(f"A formula has one '~', but '{expression}' is among its terms.")
        return [self.create_term(expression)]

    def create_term(self, expression: Expression) -> IndexedTerm:
        return frozenset({self.variable_indices.setdefault(expression, len(self.variable_indices))})

    def expand_binary(
        self, call: Call, left: list[IndexedTerm], right: list[IndexedTerm]
    ) -> list[IndexedTerm]:
        if not (left and right):
            raise BrmxError(f"'{call}' needs terms on both sides. For arithmetic, write I({call}).")
        match call.function:
            case ":":
                return self.cross_terms(left, right)
            case "*":
                return self.deduplicate_terms(left + right + self.cross_terms(left, right))
            case "/":
                return self.deduplicate_terms(left + self.cross_terms([frozenset(chain(*left))], right))
            case _:
                return self.cross_terms(left, [frozenset(chain(*right))])

    def expand_power(self, call: Call, base: list[IndexedTerm], exponent: Expression) -> list[IndexedTerm]:
        order = exponent.value if isinstance(exponent, Literal) else None
        if not (isinstance(order, float) and order.is_integer() and order >= 1):
            raise BrmxError(
                f"In '{call}', '^' gives interactions up to an order, which must be a whole number from 1. "
                f"For a power, write I({call})."
            )
        if len(base) == 1:
            warn(f"In a formula, '{call}' is the same as '{call.args[0]}'. For a power, write I({call}).")
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = self.cross_terms(base, terms)
        return terms

    def cross_terms(self, left: list[IndexedTerm], right: list[IndexedTerm]) -> list[IndexedTerm]:
        return self.deduplicate_terms(first | second for first in left for second in right)

    def deduplicate_terms(self, terms: Iterable[IndexedTerm]) -> list[IndexedTerm]:
        """Return the distinct `terms` in order, and enforce MAX_TERMS and MAX_STEPS."""
        seen: dict[IndexedTerm, None] = {}
        for term in terms:
            seen[term] = None
            self.step_count += len(term)
            if len(seen) > MAX_TERMS or self.step_count > MAX_STEPS:
                raise BrmxError(
                    f"The formula expands to too many terms (the limit is {MAX_TERMS:,}). "
                    "Keep only low-order interactions, as in (a + b + c)^2."
                )
        return list(seen)
