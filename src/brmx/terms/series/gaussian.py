"""Linear algebra for series that are multivariate normal under a correlation structure."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from brmx.arrays import Array, Values
from brmx.terms.series.structures import CorrelationStructure
from brmx.terms.series.time_index import MASK, SERIES, TIME, Grid, compute_grid_extent, map_draws


def factorize_submatrices(covariance: Array, masks: Array) -> Array:
    """Return a Cholesky factor for each of the (masks, times), with the identity at excluded times."""
    identity = np.eye(len(covariance))
    return jnp.linalg.cholesky(masks[:, None] * masks[..., None] * (covariance - identity) + identity)


def invert_factors(factors: Array) -> Array:
    """Invert lower triangular matrices of shape (masks, times, times)."""
    return solve_triangular(factors, jnp.broadcast_to(jnp.eye(factors.shape[1]), factors.shape), lower=True)


def multiply_by_series(matrices: Array, by_cell: Array, grid: Grid) -> Array:
    """Multiply each of the (series, times) by its mask's matrix, among (masks, times, times)."""
    matrix = grid.expand_to_series(matrices)
    return by_cell @ matrix.T if matrix.ndim == 2 else (matrix * by_cell[:, None]).sum(-1)


def solve_by_series(factors: Array, by_cell: Array, grid: Grid) -> Array:
    """Invert `multiply_by_series` for lower triangular `factors`."""
    if len(factors) == 1:
        return solve_triangular(factors[0], by_cell.T, lower=True).T
    # LAPACK would take one call for each series.
    return multiply_by_series(invert_factors(factors), by_cell, grid)


class ConditionalGaussian(NamedTuple):
    """Standardised residuals, as (rows, draws), given the known ones of their series."""

    mean: Array
    noise: Array  # a joint draw of the deviations from `mean`
    marginal_noise: Array  # a joint draw that ignores the known residuals
    squared_norm: Array  # the squared Mahalanobis norm of the series' known residuals
    left_out_z: Array  # a known residual's z-score, given the other known ones
    left_out_sd: Array  # and its standard deviation, given those


def condition_gaussian(
    structure: CorrelationStructure,
    values: Values,
    residuals: np.ndarray,
    positions: np.ndarray,
    rng: np.random.Generator,
) -> ConditionalGaussian:
    """Condition on those of the (rows, draws) `residuals` that are not NaN."""
    (series_count, length), _ = compute_grid_extent(positions)
    is_known = ~np.isnan(residuals).any(1)
    known = np.zeros((series_count, length), bool)
    known[positions[is_known, SERIES], positions[is_known, TIME]] = True
    # Times after the last known one do not affect a Cholesky factor's earlier rows, so series share factors.
    is_trailing = ~np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]
    masks, mask_indices = np.unique(known | is_trailing, axis=0, return_inverse=True)
    positions = positions.copy()
    positions[:, MASK] = mask_indices[positions[:, SERIES]]

    def condition_draw(
        values: Values, inputs: tuple[Array, Array], grid: Grid, masks: Array, known: Array
    ) -> ConditionalGaussian:
        residuals, seed = inputs
        covariance = structure.compute_covariance(values, length)
        inverses = invert_factors(factorize_submatrices(covariance, masks))

        def whiten_cells(by_cell: Array) -> Array:
            return known * multiply_by_series(inverses, known * by_cell, grid)

        whitened = whiten_cells(grid.scatter_rows(residuals))
        weights = multiply_by_series(inverses.mT, whitened, grid)
        normals = jax.random.normal(jax.random.key(seed, impl="threefry2x32"), grid.shape)
        marginal_noise = normals @ jnp.linalg.cholesky(covariance).T
        explained = multiply_by_series(inverses.mT, whiten_cells(marginal_noise), grid) @ covariance
        left_out_sd = jax.lax.rsqrt(multiply_by_series(inverses.mT**2, known, grid))
        by_cell = ConditionalGaussian(
            weights @ covariance,
            marginal_noise - explained,
            marginal_noise,
            (whitened**2).sum(1, keepdims=True),
            jnp.where(known, left_out_sd * weights, 0.0),
            jnp.where(known, left_out_sd, 1.0),
        )
        return jax.tree.map(grid.gather_rows, by_cell)

    inputs = (np.nan_to_num(residuals), rng.integers(2**63, size=residuals.shape[1]))
    return map_draws(condition_draw, values, inputs, positions, masks.astype(float), known.astype(float))
