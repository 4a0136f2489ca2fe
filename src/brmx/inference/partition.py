"""Partition the coefficients and effects into the blocks that are whitened in turn.

The dense block holds the coefficients and the smallest factors. Each other factor is a sparse block, which
is whitened level by level, smallest first, given all blocks before it. That is exact and cheap for the last
factor if its levels are separable, so it then never joins the dense block.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from brmx.compilation.padding import compute_padded_size
from brmx.latent.priors import IidPrior, LatentPrior
from brmx.latent.problem import LatentGaussianProblem

MAX_DENSE_SIZE = 64  # a larger block costs more to factorise at each gradient than it saves
MIN_CHUNK_ROWS = 8192  # the intermediate arrays of about this many rows stay in the processor's cache
MAX_UNSKEWED_SIZE = 256  # fewer levels of a linear model allow long steps without a SkewTransform


@dataclass(frozen=True)
class BlockPartition:
    """The order of the sampler's coordinates.

    They are the hyperparameters, the dense block, all sparse blocks but the last, the priors' auxiliary
    variables, and the last sparse block. A conjugate model integrates that one out instead.
    """

    hyperparameter_count: int
    coefficient_count: int
    shapes: tuple[tuple[int, int], ...]  # each factor's (effects, padded levels)
    dense_factors: tuple[int, ...]
    sparse_factors: tuple[int, ...]
    auxiliary_factors: tuple[int, ...]  # those whose prior has a variable for each level
    is_conjugate: bool  # whether cross-products give the exact likelihood
    couples_rows: bool
    has_nonlinear_terms: bool

    @classmethod
    def from_problem(cls, problem: LatentGaussianProblem) -> Self:
        factors, designs = problem.factors, problem.rows.factors
        shapes = tuple(
            (len(design.columns), compute_padded_size(factor.level_count))
            for design, factor in zip(designs, factors, strict=True)
        )
        order = sorted(
            range(len(factors)),
            key=lambda f: (factors[f].level_count, isinstance(factors[f].prior, IidPrior)),
        )
        is_last_separable = not order or has_separable_levels(problem, order[-1])
        candidates = order[:-1] if is_last_separable else order
        coefficient_count = len(problem.parameters.is_free)
        sizes = accumulate(shapes[f][0] * shapes[f][1] for f in candidates)
        dense_count = sum(coefficient_count + size <= MAX_DENSE_SIZE for size in sizes)
        sparse = tuple(order[dense_count:])
        is_exact = (is_last_separable or not sparse) and not any(designs[f].has_members for f in sparse[:-1])
        return cls(
            hyperparameter_count=len(problem.parameters.initial_hyperparameters),
            coefficient_count=coefficient_count,
            shapes=shapes,
            dense_factors=tuple(order[:dense_count]),
            sparse_factors=sparse,
            auxiliary_factors=tuple(
                f for f, factor in enumerate(factors) if factor.prior.has_auxiliary_variables
            ),
            is_conjugate=problem.likelihood.convert_to_gaussian is not None and is_exact,
            couples_rows=problem.likelihood.couples_rows,
            has_nonlinear_terms=problem.likelihood.has_nonlinear_terms,
        )

    def count_effects(self, factors: tuple[int, ...]) -> int:
        """Return the number of padded effects of `factors`."""
        return sum(self.shapes[f][0] * self.shapes[f][1] for f in factors)

    @property
    def leading_size(self) -> int:
        """The number of leading coordinates, which correspond to the variables of a summary."""
        return self.hyperparameter_count + self.coefficient_count

    @property
    def dense_effect_count(self) -> int:
        return self.count_effects(self.dense_factors)

    @property
    def dense_size(self) -> int:
        return self.coefficient_count + self.dense_effect_count

    @property
    def coupled_size(self) -> int:
        """The number of coordinates before the last factor's, which whitening leaves independent."""
        return self.hyperparameter_count + self.dense_size + self.count_effects(self.sparse_factors[:-1])

    @property
    def integrated_size(self) -> int:
        """The number of effects that are integrated out, and then drawn from fresh noise."""
        return self.count_effects(self.sparse_factors[-1:]) if self.is_conjugate else 0

    @property
    def sampled_size(self) -> int:
        auxiliary_size = sum(self.shapes[f][1] for f in self.auxiliary_factors)
        last_size = self.count_effects(self.sparse_factors[-1:]) - self.integrated_size
        return self.coupled_size + auxiliary_size + last_size

    @property
    def skewed_size(self) -> int:
        """The number of trailing coordinates that get a `SkewTransform`."""
        size = self.sampled_size - self.coupled_size
        return size if size > MAX_UNSKEWED_SIZE or self.has_nonlinear_terms else 0

    def count_chunks(self, row_count: int) -> int:
        """Return the number of equal chunks for the padded rows. Each chunk passes over all effects too."""
        effect_count = self.count_effects(self.dense_factors + self.sparse_factors)
        max_count = row_count // max(MIN_CHUNK_ROWS, 2 * effect_count)
        if self.couples_rows or max_count < 2:
            return 1
        return max(count for count in range(1, max_count + 1) if row_count % count == 0)

    def build_unpadded_mask(self, problem: LatentGaussianProblem) -> np.ndarray:
        """Mark the coordinates, sampled and then integrated, that are not padding. Padding stays at zero."""
        by_level = [
            np.arange(padded_count) < factor.level_count
            for (_, padded_count), factor in zip(self.shapes, problem.factors, strict=True)
        ]
        parts = [np.tile(by_level[f], self.shapes[f][0]) for f in self.dense_factors + self.sparse_factors]
        coupled_count = len(self.dense_factors + self.sparse_factors[:-1])
        parts[coupled_count:coupled_count] = [by_level[f] for f in self.auxiliary_factors]
        return np.concatenate([np.ones(self.hyperparameter_count, bool), problem.parameters.is_free, *parts])


def has_eigenbasis(prior: LatentPrior) -> bool:
    """Tell whether the levels are related, and independent in a basis that no hyperparameter changes."""
    return prior.covariance is not None and not (prior.covariance.is_related & prior.varies_by_level).any()


def has_separable_levels(problem: LatentGaussianProblem, factor: int) -> bool:
    """Tell whether a factor's levels are independent given all else, in some basis that the data fix."""
    prior, design = problem.factors[factor].prior, problem.rows.factors[factor]
    if prior.covariance is not None:
        return has_eigenbasis(prior) and len(design.columns) == 1
    return not design.has_members
