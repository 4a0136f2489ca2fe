"""The design matrix with the rows of all predictors stacked, and its weighted cross-products."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from brmx.arrays import Array
from brmx.inference.partition import BlockPartition
from brmx.inference.quadratic.basis import LevelBasis
from brmx.latent.problem import Hyperparameters, LatentFactor, ModelArrays


class CrossProducts(NamedTuple):
    """D' W D and D' r, for the design D = [dense block, sparse blocks]. D' r is the last column."""

    dense: np.ndarray  # (dense size + 1, dense size + 1)
    coupling: np.ndarray  # (sparse size, dense size + 1)
    sparse: sparse.csr_array  # (sparse size, sparse size)


class LevelPairs(NamedTuple):
    """The pairs of two factors' levels that share rows."""

    row_pairs: np.ndarray  # (rows,): the pair of each row's first members
    earlier_levels: np.ndarray  # (pairs,)
    levels: np.ndarray  # (pairs,)


class StackedDesign:
    """`x` multiplies the coefficients and `z` the effects, which are in the partition's order."""

    def __init__(
        self, rows: ModelArrays, partition: BlockPartition, factors: tuple[LatentFactor, ...]
    ) -> None:
        self.rows, self.partition = rows, partition
        padded_counts = [padded_count for _, padded_count in partition.shapes]
        self.priors = tuple(
            factor.prior.pad(factor.level_count, padded_count)
            for factor, padded_count in zip(factors, padded_counts, strict=True)
        )
        self.prior_bases = {
            f: LevelBasis.from_covariance(factor.prior.covariance, padded_counts[f])
            for f, factor in enumerate(factors)
            if factor.prior.covariance is not None
        }
        order = partition.dense_factors + partition.sparse_factors
        self._starts = {f: partition.count_effects(order[:index]) for index, f in enumerate(order)}
        x = np.zeros((len(rows.columns), len(rows), partition.coefficient_count))
        start = 0
        for stacked, matrix in zip(x, rows.columns, strict=True):
            stacked[:, start : start + matrix.shape[1]] = matrix
            start += matrix.shape[1]
        self.x = x.reshape(len(rows.columns) * len(rows), -1)
        parts = [self._build_effect_columns(f) for f in order]
        self.z = sparse.hstack([sparse.csr_array((len(self.x), 0)), *parts], format="csr")
        self._z_transposed = self.z.T.tocsr()

    def _build_effect_columns(self, f: int) -> sparse.csr_array:
        factor, row_count, level_count = self.rows.factors[f], len(self.rows), self.partition.shapes[f][1]
        values = np.concatenate(
            [np.ones(row_count) if column is None else column.ravel() for column in factor.columns]
        )
        row = np.repeat(np.arange(row_count), factor.index.size // row_count)
        rows = np.concatenate([predictor * row_count + row for predictor in factor.predictors])
        columns = np.concatenate(
            [effect * level_count + factor.index.ravel() for effect in range(len(factor.columns))]
        )
        shape = (len(self.x), self.partition.count_effects((f,)))
        return sparse.csr_array((values, (rows, columns)), shape=shape)

    def get_slice(self, f: int) -> slice:
        """Return the position of factor `f` among all effects."""
        return slice(self._starts[f], self._starts[f] + self.partition.count_effects((f,)))

    def get_sparse_slice(self, f: int) -> slice:
        """Return the position of factor `f` among the effects of the sparse blocks."""
        among_all, offset = self.get_slice(f), self.partition.dense_effect_count
        return slice(among_all.start - offset, among_all.stop - offset)

    def split_effects(self, effects: np.ndarray) -> list[np.ndarray]:
        """Convert a vector of all effects to each factor's (effects, levels)."""
        return [effects[self.get_slice(f)].reshape(shape) for f, shape in enumerate(self.partition.shapes)]

    def expand_scales(self, scales: tuple[Array, ...]) -> sparse.csr_array:
        """Return the matrix that applies each factor's small matrix to each of its levels."""
        values, rows, columns = [np.zeros(0)], [np.zeros(0, int)], [np.zeros(0, int)]
        for f, (effect_count, level_count) in enumerate(self.partition.shapes):
            shape = (effect_count, effect_count, level_count)
            a, b, level = np.indices(shape).reshape(3, -1)
            values.append(
                np.broadcast_to(np.atleast_3d(self.priors[f].select_scales(scales[f])), shape).ravel()
            )
            rows.append(self._starts[f] + a * level_count + level)
            columns.append(self._starts[f] + b * level_count + level)
        entries = (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns)))
        return sparse.csr_array(entries, shape=(self.z.shape[1],) * 2)

    def compute_products(self, weights: sparse.csr_array, response: np.ndarray) -> CrossProducts:
        """`response` is the working response times its weight, which stays finite as a weight vanishes."""
        weighted = np.column_stack([weights @ self.x, response])
        with_x = np.vstack([self.x.T @ weighted, self._z_transposed @ weighted])
        among_effects = self._z_transposed @ (weights @ self.z)
        p, q, size = (
            self.partition.coefficient_count,
            self.partition.dense_effect_count,
            self.partition.dense_size,
        )
        with_dense_effects = np.vstack([with_x[p:size, :p].T, among_effects[:, :q].toarray()])
        with_dense = np.hstack([with_x[:, :p], with_dense_effects, with_x[:, p:]])
        dense = np.vstack([with_dense[:size], np.append(with_dense[:size, -1], 0.0)])
        return CrossProducts(dense, with_dense[size:], among_effects[q:, q:])

    @cached_property
    def level_pairs(self) -> dict[tuple[int, int], LevelPairs]:
        """The pairs of levels of each earlier and each later sparse block."""
        result = {}
        for earlier, later in combinations(self.partition.sparse_factors, 2):
            level_count = self.partition.shapes[later][1]
            first, second = (self.rows.factors[f].index.reshape(len(self.rows), -1) for f in (earlier, later))
            by_row = first[:, :, None].astype(np.int64) * level_count + second[:, None]
            pairs, inverse = np.unique(by_row, return_inverse=True)
            result[earlier, later] = LevelPairs(
                inverse.reshape(by_row.shape)[:, 0, 0], *np.divmod(pairs, level_count)
            )
        return result

    def extract_blocks(self, products: sparse.csr_array, *sides: tuple[int, np.ndarray]) -> np.ndarray:
        """Return (effects, effects, n) blocks of `products`, given a factor and n levels for each side."""
        shapes = self.partition.shapes
        rows, columns = (
            self.get_sparse_slice(f).start + np.arange(shapes[f][0])[:, None] * shapes[f][1] + levels
            for f, levels in sides
        )
        rows, columns = np.broadcast_arrays(rows[:, None], columns[None])
        return products[rows.ravel(), columns.ravel()].reshape(rows.shape)

    def extract_diagonal_blocks(self, products: sparse.csr_array, f: int) -> np.ndarray:
        every_level = (f, np.arange(self.partition.shapes[f][1]))
        return self.extract_blocks(products, every_level, every_level)

    @cached_property
    def dense_basis(self) -> np.ndarray:
        """The matrix that gives the dense block's independent effects their covariance between levels."""
        basis = np.eye(self.partition.dense_effect_count)
        for f in self.prior_bases.keys() & self.partition.dense_factors:
            basis[self.get_slice(f)] = self.prior_bases[f].convert_to_effects(basis[self.get_slice(f)])
        return basis

    def apply_prior_precision(self, standardized: np.ndarray, is_sparse_only: bool = False) -> np.ndarray:
        """Multiply standardised effects, of all blocks or the sparse ones, by their prior precision."""
        result = standardized.copy()
        for f, basis in self.prior_bases.items():
            if not is_sparse_only or f in self.partition.sparse_factors:
                indices = self.get_sparse_slice(f) if is_sparse_only else self.get_slice(f)
                result[indices] = basis.apply_prior_precision(standardized[indices])
        return result

    def compute_marginal_weights(
        self, weights: sparse.csr_array, f: int, hyper: Hyperparameters
    ) -> sparse.csr_array:
        """Approximate the weights for factor `f` once the later sparse blocks are integrated out.

        Rows that share a later factor's level share its noise, so they tell less than their number.
        """
        by_predictor = weights.diagonal().reshape(len(self.rows.columns), -1)
        inflation = np.ones_like(by_predictor)
        sparse_factors = self.partition.sparse_factors
        for later in sparse_factors[sparse_factors.index(f) + 1 :]:
            factor, pairs = self.rows.factors[later], self.level_pairs[f, later].row_pairs
            scale = np.atleast_3d(hyper.scales[later]).mean(-1)
            for predictor in set(factor.predictors):
                loadings = sum(
                    np.multiply.outer(row, np.ones(len(pairs)) if column is None else column)
                    for row, column, target in zip(scale, factor.columns, factor.predictors, strict=True)
                    if target == predictor
                )
                variance = np.square(loadings).sum(0).reshape(len(pairs), -1).sum(1)
                inflation[predictor] += np.bincount(
                    pairs, hyper.precision * by_predictor[predictor] * variance
                )[pairs]
        discount = sparse.diags_array(inflation.ravel() ** -0.5, format="csr")
        return discount @ weights @ discount
