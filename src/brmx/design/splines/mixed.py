"""A spline as a mixed model: unpenalised columns, then blocks whose coefficients are independent normals.

The scales are those that brms gets from mgcv, so a prior on `sds` means the same here as there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from brmx.design.matrix import compute_row_kronecker
from brmx.design.splines.basis import Basis, PenalisedBasis, compute_orthogonal_complement, normalize_signs


@dataclass(frozen=True)
class Spline:
    """A spline basis whose unpenalised columns come first, followed by the penalised `blocks`."""

    margins: tuple[Basis, ...]  # each takes the next `margin.inputs` input columns
    transform: np.ndarray  # (products of marginal functions, design columns)
    blocks: tuple[int, ...]  # the width of each penalised block

    @property
    def unpenalised_count(self) -> int:
        return self.transform.shape[1] - sum(self.blocks)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Evaluate the design columns: (rows, inputs) to (rows, columns)."""
        parts = np.split(points, np.cumsum([margin.inputs for margin in self.margins])[:-1], axis=1)
        functions = (margin(part) for margin, part in zip(self.margins, parts, strict=True))
        return reduce(compute_row_kronecker, functions) @ self.transform


def build_single_spline(margin: PenalisedBasis, is_centred: bool, weights: np.ndarray) -> Spline:
    """Reparameterise one basis. If `is_centred`, the spline sums to zero over the training rows.

    `weights`, of shape (rows,), is the `by` column of the first smooth, which affects the scaling.
    """
    basis, columns, penalty, null_space = margin
    penalty = penalty * _compute_infinity_norm(columns) ** 2 / _compute_infinity_norm(penalty)
    rank, means = len(penalty) - null_space.shape[1], columns.mean(0)
    if is_centred:
        constant, others = np.split(null_space, [1], axis=1)
        null_space = others - constant * (means @ others) / (means @ constant)
    constraint_basis = compute_orthogonal_complement(means[:, None]) if is_centred else np.eye(len(means))
    range_space = normalize_signs(
        constraint_basis @ _whiten_penalty(constraint_basis.T @ penalty @ constraint_basis, rank)
    )
    weighted = columns * weights[:, None]
    null_space = (
        null_space * _compute_rms(weighted @ range_space) / _compute_rms(weighted @ null_space, axis=0)
    )
    return Spline((basis,), np.hstack([null_space, range_space]), (rank,))


def build_tensor_spline(margins: Sequence[PenalisedBasis], is_centred: bool) -> Spline:
    """Build a block for each product of penalised and unpenalised parts (Wood, Scheipl and Faraway, 2013)."""
    combinations = list(product(*map(_split_margin, reversed(margins))))
    *blocks, null_space = (reduce(np.kron, combination) for combination in combinations)
    columns = reduce(compute_row_kronecker, (margin.columns for margin in margins))
    scale = _compute_infinity_norm(columns @ np.hstack([*blocks, null_space]))
    # brms numbers the unpenalised columns with the last margin varying fastest.
    order = np.arange(null_space.shape[1]).reshape([part.shape[1] for part in combinations[-1]])
    null_space = null_space[:, order.T.ravel()]
    if is_centred:
        null_space = null_space @ compute_orthogonal_complement((columns.mean(0) @ null_space)[:, None])
    return Spline(
        tuple(margin.basis for margin in margins),
        np.hstack([null_space, np.hstack(blocks) / scale]),
        tuple(block.shape[1] for block in blocks),
    )


def _split_margin(margin: PenalisedBasis) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of the penalised and the unpenalised functions, scaled to unit mean square."""
    _, columns, penalty, null_space = margin
    range_space = normalize_signs(_whiten_penalty(penalty, len(penalty) - null_space.shape[1]))
    # Scaling each function singly makes their first choice matter. In mgcv's results, only one of them
    # involves the first coefficient.
    null_basis = np.linalg.qr(null_space).Q
    null_basis = null_basis @ np.linalg.qr(null_basis[:1].T, mode="complete").Q
    null_basis /= _compute_rms(columns @ null_basis, axis=0)
    centred = (columns - columns.mean(0)) @ null_basis
    constant_first = np.linalg.eigh(centred.T @ centred).eigenvectors
    return range_space / _compute_rms(columns @ range_space), normalize_signs(null_basis @ constant_first)


def _whiten_penalty(penalty: np.ndarray, rank: int) -> np.ndarray:
    """Return V, (functions, rank), with V' `penalty` V = I, from the smoothest function to the roughest."""
    values, vectors = np.linalg.eigh(penalty)
    return vectors[:, -rank:] / np.sqrt(np.maximum(values[-rank:], np.finfo(float).eps * values[-1]))


def _compute_infinity_norm(matrix: np.ndarray) -> float:
    return float(np.linalg.norm(matrix, np.inf))


def _compute_rms(matrix: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return the root mean square along `axis`, or 1 where it is zero."""
    rms = np.sqrt(np.square(matrix).mean(axis))
    return np.where(rms > 0, rms, 1.0)
