"""A vector of scalar parameters, with a separate prior and separate bounds for every entry."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import isfinite
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, PyTree, Scalar
from brmx.parameters.base import Parameter
from brmx.priors.distributions import DISTRIBUTIONS
from brmx.priors.scalar import CONSTANT, FLAT, ScalarPrior

MIN_POSITIVE_DRAW = 1e-200  # quantiles of gamma(0.01, 0.01) underflow to 0, at which no family is defined
# The rows of `Scalars.prior_parameters`.
LOWER_ROW, UPPER_ROW, FIRST_ARGUMENT_ROW, SCALE_ROW = 0, 1, 2, -1


class PriorSignature(NamedTuple):
    """The properties of a prior that determine the compiled program."""

    distribution: str
    has_lower: bool
    has_upper: bool

    @classmethod
    def from_prior(cls, prior: ScalarPrior) -> PriorSignature:
        return cls(prior.name, isfinite(prior.lower), isfinite(prior.upper))


@dataclass(frozen=True)
class Scalars(Parameter):
    """A vector of shape (entries,) with independent priors.

    Attributes:
        labels: brms's name for each entry.
        initial_values: Typical values, of shape (entries,).
        initial_scales: Typical distances, of shape (entries,), such as the initial distance from a bound.
        is_linear: Whether the entries multiply design columns.
        derived_column_count: The number of derived coefficients, or 0 if each is a multiple of one entry.
    """

    name: str
    labels: tuple[str, ...]
    priors: tuple[ScalarPrior, ...]
    initial_values: np.ndarray
    initial_scales: np.ndarray
    is_linear: bool = False
    is_sd: bool = False
    derived_name: str = ""
    derived_column_count: int = 0
    is_length_scale: bool = False

    @cached_property
    def _runs(self) -> list[tuple[PriorSignature, slice]]:
        """The runs of consecutive entries with one signature, which are computed as one vector."""
        runs, start = [], 0
        for signature, members in groupby(self.priors, PriorSignature.from_prior):
            stop = start + len(list(members))
            runs.append((signature, slice(start, stop)))
            start = stop
        return runs

    def _has_coordinate(self, prior: ScalarPrior) -> bool:
        """Return whether an entry has an unconstrained coordinate. Constant and free entries have none."""
        return prior.name != CONSTANT and not (self.is_linear and prior.is_unbounded)

    @property
    def is_free(self) -> np.ndarray:
        return self._resize_to_columns(np.array([prior.is_unbounded for prior in self.priors], bool))

    @property
    def initial_coefficients(self) -> np.ndarray:
        return self._resize_to_columns(self.initial_values) * self.is_free

    def _resize_to_columns(self, array: np.ndarray) -> np.ndarray:
        if not self.is_linear:
            return array[:0]
        return np.pad(array, (0, max(self.derived_column_count - len(array), 0)))

    @property
    def initial_unconstrained(self) -> np.ndarray:
        entries = zip(self.priors, self.initial_values, self.initial_scales, strict=True)
        return np.array(
            [
                _unconstrain(prior, value, scale)
                for prior, value, scale in entries
                if self._has_coordinate(prior)
            ]
        )

    @property
    def prior_parameters(self) -> PyTree:
        """An array with a column for each entry: its bounds, its zero-padded arguments and its scale."""
        argument_count = max(len(prior.arguments) for prior in self.priors)
        constants = [
            (prior.lower, prior.upper, *prior.arguments, *[0] * (argument_count - len(prior.arguments)))
            for prior in self.priors
        ]
        return np.column_stack([constants, self.initial_scales]).T

    @property
    def improper_labels(self) -> tuple[str, ...]:
        return tuple(
            label for label, prior in zip(self.labels, self.priors, strict=True) if not prior.is_proper
        )

    def constrain(self, unconstrained: Array, prior_parameters: PyTree) -> tuple[Array, Scalar]:
        parts, offset = [], 0
        log_jacobian: Scalar = 0.0
        for signature, span in self._runs:
            size = span.stop - span.start
            if signature.distribution == CONSTANT:
                parts.append(prior_parameters[FIRST_ARGUMENT_ROW, span])
                continue
            if not self._has_coordinate(self.priors[span.start]):
                parts.append(np.zeros(size))
                continue
            x = unconstrained[offset : offset + size]
            offset += size
            if signature.has_lower and signature.has_upper:
                lower, upper = prior_parameters[LOWER_ROW, span], prior_parameters[UPPER_ROW, span]
                parts.append(lower + (upper - lower) * jax.nn.sigmoid(x))
                log_jacobian += (x - 2 * jax.nn.softplus(x)).sum()
            elif signature.has_lower:
                parts.append(prior_parameters[LOWER_ROW, span] + jnp.exp(x))
                log_jacobian += x.sum()
            elif signature.has_upper:
                parts.append(prior_parameters[UPPER_ROW, span] - jnp.exp(x))
                log_jacobian += x.sum()
            else:
                parts.append(prior_parameters[SCALE_ROW, span] * x)
        return jnp.concatenate(parts), log_jacobian

    def log_kernel(self, value: Array, prior_parameters: PyTree) -> Scalar:
        total: Scalar = 0.0
        for signature, span in self._runs:
            if signature.distribution not in (FLAT, CONSTANT):
                distribution = DISTRIBUTIONS[signature.distribution]
                rows = range(FIRST_ARGUMENT_ROW, FIRST_ARGUMENT_ROW + len(distribution.arguments))
                total += distribution.log_kernel(
                    value[span], *(prior_parameters[row, span] for row in rows)
                ).sum()
        return total

    def log_prior(self, draws: np.ndarray) -> np.ndarray:
        # SciPy takes a millisecond to create a distribution, so entries with equal priors share one.
        indices_by_prior: dict[ScalarPrior, list[int]] = {}
        for index, prior in enumerate(self.priors):
            indices_by_prior.setdefault(prior, []).append(index)
        terms = (prior.log_density(draws[indices]).sum(0) for prior, indices in indices_by_prior.items())
        return sum(terms, np.zeros(draws.shape[1:]))

    def draw_from_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        draws = np.array([prior.quantile(rng.random(count)) for prior in self.priors])
        is_positive = np.array([prior.lower == 0 and prior.name != CONSTANT for prior in self.priors])
        return np.where(is_positive[:, None], np.maximum(draws, MIN_POSITIVE_DRAW), draws)

    def sample_site(self) -> Array:
        import numpyro

        from brmx.parameters.site import PriorDistribution

        values = []
        for label, prior in zip(self.labels, self.priors, strict=True):
            if prior.name == CONSTANT:
                values.append(numpyro.deterministic(label, jnp.asarray(prior.arguments[0])))
            else:
                values.append(numpyro.sample(label, PriorDistribution(prior)))
        return jnp.stack(values)


def _unconstrain(prior: ScalarPrior, value: float, scale: float) -> float:
    """Return the unconstrained coordinate of `value`, after moving it inside the prior's bounds."""
    above_lower, below_upper = value - prior.lower, prior.upper - value
    if not (above_lower > 0 and below_upper > 0):
        margin = min(scale, (prior.upper - prior.lower) / 2)
        remainder = prior.upper - prior.lower - margin
        above_lower, below_upper = (margin, remainder) if above_lower <= 0 else (remainder, margin)
    if isfinite(above_lower) and isfinite(below_upper):
        return np.log(above_lower / below_upper)
    return value / scale if prior.is_unbounded else np.log(min(above_lower, below_upper))
