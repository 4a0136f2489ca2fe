"""The sets of values that a response may take."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite, pi
from typing import Literal

from brmx.arrays import Array

type ResponseType = Literal[
    "real", "positive", "non_negative", "unit", "closed_unit", "angle", "int", "positive_int", "binary"
]


@dataclass(frozen=True)
class Support:
    """The valid values of a response.

    Attributes:
        description: A noun phrase for error messages.
        contains: Takes `y`, and `trials` if it needs them, and returns a mask of shape (rows,).
        discrete: Whether the values are integers.
        kind: How the response column is encoded.
        first_code: The code of the first category of a binary, ordinal or nominal response.
        lower: The lower bound.
        upper: The upper bound.
        includes_lower: Whether `lower` itself can have a positive probability.
    """

    description: str
    contains: Callable[..., Array]
    discrete: bool = False
    kind: Literal["number", "binary", "ordinal", "nominal", "matrix"] = "number"
    first_code: int = 0
    lower: float = -inf
    upper: float = inf
    includes_lower: bool = False

    @property
    def interior_point(self) -> float:
        """A value at which densities are safe to evaluate, for rows whose result is discarded."""
        if self.discrete:
            return self.lower if isfinite(self.lower) else 0.0
        return find_interior_point(self.lower, self.upper, 0.0)


def find_interior_point(lower: float, upper: float, preferred: float) -> float:
    """Return a finite range's midpoint, or else the value nearest `preferred` at least 1 from each bound."""
    if isfinite(upper - lower):
        return (lower + upper) / 2
    return min(max(preferred, lower + 1), upper - 1)


def is_count(y: Array) -> Array:
    """Return, elementwise, whether `y` is a non-negative integer."""
    return (y >= 0) & (y % 1 == 0)


def _make_integer_support(description: str, contains: Callable[..., Array], lower: float = 0.0) -> Support:
    return Support(description, contains, discrete=True, lower=lower, includes_lower=True)


REAL = Support("numbers", lambda y: y == y)
POSITIVE = Support("numbers above 0", lambda y: y > 0, lower=0.0)
NON_NEGATIVE = Support("non-negative numbers", lambda y: y >= 0, lower=0.0, includes_lower=True)
UNIT = Support("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1), lower=0.0, upper=1.0)
UNIT_FROM_ZERO = Support(
    "non-negative numbers below 1", lambda y: (y >= 0) & (y < 1), lower=0.0, upper=1.0, includes_lower=True
)
CLOSED_UNIT = Support(
    "numbers from 0 to 1", lambda y: (y >= 0) & (y <= 1), lower=0.0, upper=1.0, includes_lower=True
)
ANGLE = Support("angles from -pi to pi", lambda y: abs(y) <= pi, lower=-pi, upper=pi)
COUNT = _make_integer_support("non-negative integers", is_count)
POSITIVE_COUNT = _make_integer_support("positive integers", lambda y: is_count(y - 1), lower=1.0)
SUCCESSES = _make_integer_support(
    "integers from 0 to the number of trials", lambda y, trials: is_count(y) & (y <= trials)
)
BINARY = Support(
    "two values, such as 0 and 1",
    lambda y: (y == 0) | (y == 1),
    discrete=True,
    kind="binary",
    lower=0.0,
    upper=1.0,
    includes_lower=True,
)

SUPPORTS_BY_TYPE: dict[ResponseType, Support] = {
    "real": REAL,
    "positive": POSITIVE,
    "non_negative": NON_NEGATIVE,
    "unit": UNIT,
    "closed_unit": CLOSED_UNIT,
    "angle": ANGLE,
    "int": COUNT,
    "positive_int": POSITIVE_COUNT,
    "binary": BINARY,
}
