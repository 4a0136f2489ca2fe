"""The prior of one scalar: a distribution, truncated to the parameter's bounds."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Literal, bind_arguments, evaluate_constant, parse
from brmx.priors.distributions import DISTRIBUTIONS, REAL_ARGUMENTS
from brmx.priors.rows import Prior

FLAT = ""
CONSTANT = "constant"
NON_SCALAR_HINTS = {
    **dict.fromkeys(("lkj", "lkj_corr", "lkj_corr_cholesky"), "It is a prior for class = cor."),
    "lasso": "brms has withdrawn it. Use horseshoe() or R2D2().",
    "dirichlet": "It is a prior for a simplex.",
}


@dataclass(frozen=True)
class ScalarPrior:
    """A distribution, `FLAT` or `CONSTANT`, with its arguments and its bounds."""

    name: str
    arguments: tuple[float, ...] = ()
    lower: float = -inf
    upper: float = inf
    shrinkage: Prior | None = None  # the row whose prior sets its scale

    @classmethod
    def parse(cls, text: str, lower: float, upper: float, parameter: str) -> ScalarPrior:
        """Parse `text` and intersect the bounds with its support. Error messages name `parameter`."""
        if not text:
            return cls(FLAT, (), lower, upper)
        name, arguments = _parse_distribution(text, parameter)
        if name == CONSTANT:
            if not lower <= arguments[0] <= upper:
                raise BrmxError(f"{text} is outside the range of {parameter}, {lower:g} to {upper:g}.")
            return cls(name, arguments)
        distribution = DISTRIBUTIONS[name]
        for argument, value in zip(distribution.arguments, arguments, strict=True):
            if argument not in REAL_ARGUMENTS and value <= 0:
                raise BrmxError(f"In the prior {text} on {parameter}, the {argument} must be positive.")
        support_lower, support_upper = distribution.support(*arguments)
        if not max(lower, support_lower) < min(upper, support_upper):
            raise BrmxError(
                f"The prior {text} allows no value in the range of {parameter}, {lower:g} to {upper:g}. "
                "Change its arguments or the bounds."
            )
        return cls(name, arguments, max(lower, support_lower), min(upper, support_upper))

    @property
    def is_unbounded(self) -> bool:
        return self.name != CONSTANT and self.lower == -inf and self.upper == inf

    @property
    def is_proper(self) -> bool:
        return self.name != FLAT or isfinite(self.upper - self.lower)

    def _build_scipy_distribution(self) -> tuple[Any, bool, float, float]:
        """Return SciPy's distribution, whether to use its upper tail, and the bounds' tail probabilities.

        The probabilities are taken from the nearer tail, where they are accurate.
        """
        from scipy import stats

        if self.name == FLAT:
            return stats.uniform(self.lower, self.upper - self.lower), False, 0.0, 1.0
        distribution = DISTRIBUTIONS[self.name].scipy(stats, *self.arguments)
        is_upper_tail = distribution.cdf(self.lower) > 0.5
        probability = distribution.sf if is_upper_tail else distribution.cdf
        start, end = probability(self.lower), probability(self.upper)
        if start == end:
            raise BrmxError(
                f"The prior {Call(self.name, tuple(map(Literal, self.arguments)))} has almost no "
                "probability between its bounds, "
                f"{self.lower:g} and {self.upper:g}. Move it closer to them."
            )
        return distribution, is_upper_tail, start, end

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Return the normalised log-density, elementwise. Flat and constant priors give 0."""
        if self.name in (FLAT, CONSTANT):
            return np.zeros_like(x)
        distribution, _, start, end = self._build_scipy_distribution()
        return distribution.logpdf(x) - np.log(abs(end - start))

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        """Return the quantiles of the truncated distribution, elementwise."""
        if self.name == CONSTANT:
            return np.full_like(probability, self.arguments[0])
        distribution, is_upper_tail, start, end = self._build_scipy_distribution()
        inverse = distribution.isf if is_upper_tail else distribution.ppf
        return inverse(start + probability * (end - start))


def _parse_distribution(text: str, parameter: str) -> tuple[str, tuple[float, ...]]:
    call = parse(text)
    if not isinstance(call, Call) or not call.function.isidentifier():
        raise BrmxError(f"The prior '{text}' on {parameter} must be a distribution, such as normal(0, 1).")
    if call.function in NON_SCALAR_HINTS:
        raise BrmxError(f"{text} cannot be the prior of {parameter}. {NON_SCALAR_HINTS[call.function]}")
    if call.function == CONSTANT:
        expressions = [bind_arguments(call, "const", "broadcast", required=1)["const"]]
    elif call.function in DISTRIBUTIONS:
        names = DISTRIBUTIONS[call.function].arguments
        expressions = list(bind_arguments(call, *names, required=len(names)).values())
    else:
        raise make_unknown_name_error("prior distribution", call.function, [*DISTRIBUTIONS, CONSTANT])
    arguments = [evaluate_constant(expression) for expression in expressions]
    numbers = tuple(argument for argument in arguments if isinstance(argument, float) and isfinite(argument))
    if len(numbers) < len(arguments):
        raise BrmxError(f"The arguments of the prior {text} on {parameter} must be single, finite numbers.")
    return call.function, numbers
