"""Integrate a few normal effects out of a likelihood by importance sampling, for many blocks and draws.

The proposal mixes the integrand's normal approximation with the prior. Its quality affects only the
variance. Fresh nodes give an unbiased estimate of the integral. With one node replaced by the posterior
draw of the effects, the estimate's reciprocal is unbiased instead (conditional importance sampling;
Andrieu, Doucet and Holenstein, 2010), which is what leave-one-out weights need.

The effects are L z with z standard normal. Arrays of z are (dimension, blocks, draws), and those of
predictors are (predictors, blocks, rows, draws). Only values of the density are used, never its
derivatives, so one compiled program serves every block, and it need not be differentiable.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

NORMAL_NODES = 6  # in each round
PRIOR_NODES = 2
ROUND_NODES = NORMAL_NODES + PRIOR_NODES
INTEGRAL_EVALUATIONS = ROUND_NODES + 10  # of the density, with those of Newton's method
MAX_STEPS = 25
STEP_TOLERANCE = 0.25  # the squared length of a step, in standard deviations
MIN_LOG_DENSITY = -1e100  # replaces a log-density of minus infinity, which a count of 0 would turn into NaN


class LogIntegral(NamedTuple):
    """Two estimates of the log of an integral, each (blocks, draws)."""

    unbiased: np.ndarray  # its exponential is unbiased
    conditional: np.ndarray  # under the posterior, the reciprocal of its exponential is unbiased


class Proposal(NamedTuple):
    """The mixture of the prior of z and a normal distribution with the covariance `factor' factor`."""

    centre: np.ndarray  # (dimension, blocks, draws)
    factor: np.ndarray  # lower triangular, (dimension, dimension, blocks, draws)

    def draw(self, rng: np.random.Generator, from_prior: bool) -> np.ndarray:
        normals = rng.standard_normal(self.centre.shape)
        return normals if from_prior else self.centre + np.einsum("ibs,ijbs->jbs", normals, self.factor)

    def compute_log_prior_ratio(self, z: np.ndarray) -> np.ndarray:
        """Return the log of the prior's density over the mixture's."""
        whitened = solve_lower(self.factor.swapaxes(0, 1)[::-1, ::-1], (z - self.centre)[::-1])
        squares = np.einsum("ibs,ibs->bs", z, z) - np.einsum("ibs,ibs->bs", whitened, whitened)
        log_normal_ratio = squares / 2 - np.log(np.diagonal(self.factor).prod(-1))
        return np.log(ROUND_NODES) - np.logaddexp(
            np.log(NORMAL_NODES) + log_normal_ratio, np.log(PRIOR_NODES)
        )


@dataclass(frozen=True)
class Integrand:
    """The likelihood of each block's rows as a function of its standardised effects z."""

    log_density: Callable[[np.ndarray], np.ndarray]  # from predictors to (blocks, rows, draws)
    base: np.ndarray  # the predictors at z = 0
    design: np.ndarray  # (predictors, blocks, rows, dimension)
    scale: np.ndarray  # L, as (dimension, dimension, blocks, draws)
    predictor_scales: np.ndarray  # (predictors,): the typical scale of each

    def compute_predictors(self, z: np.ndarray) -> np.ndarray:
        """Return the linear predictors at the standardised effects `z`."""
        effects = np.einsum("ijbs,jbs->bis", self.scale, z)
        return self.base + _multiply_matrices(self.design, effects)

    def estimate_log_integral(
        self, counts: np.ndarray, rng: np.random.Generator, rounds: int, effects: np.ndarray | None = None
    ) -> LogIntegral:
        """Integrate the density of rows that occur `counts` times, as (blocks, rows).

        `effects` is each draw's L z, and is given only if the posterior is conditioned on these rows.
        """
        proposal = self.build_proposal(counts)
        log_ratios = np.array([ratio for _, ratio in self.iterate_nodes(proposal, counts, rng, rounds)])
        unbiased = _average_logs(log_ratios)
        if effects is None:
            return LogIntegral(unbiased, unbiased)
        z = solve_lower(self.scale, effects, rng.standard_normal(effects.shape))
        log_prior_ratio = proposal.compute_log_prior_ratio(z)
        # The draw replaces a node of the component that would have proposed it.
        is_from_prior = rng.random(unbiased.shape) < np.exp(log_prior_ratio) * PRIOR_NODES / ROUND_NODES
        replaced = np.where(is_from_prior, NORMAL_NODES, 0)[None]
        np.put_along_axis(log_ratios, replaced, self._sum_rows(z, counts) + log_prior_ratio, 0)
        return LogIntegral(unbiased, _average_logs(log_ratios))

    def build_proposal(self, counts: np.ndarray) -> Proposal:
        """Return the proposal for rows with `counts`, as (blocks, rows). It falls back to the prior."""
        with np.errstate(all="ignore"):
            centre, factor = self._approximate_by_normal(counts[..., None])
            is_valid = np.isfinite(centre.sum(0) + factor.sum((0, 1)) + np.log(np.diagonal(factor).prod(-1)))
        identity = np.eye(len(centre))[..., None, None]
        return Proposal(np.where(is_valid, centre, 0.0), np.where(is_valid, factor, identity))

    def iterate_nodes(
        self, proposal: Proposal, counts: np.ndarray, rng: np.random.Generator, rounds: int = 1
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield draws of z from `proposal`, each with the log of its importance ratio."""
        for index in range(rounds * ROUND_NODES):
            z = proposal.draw(rng, from_prior=index % ROUND_NODES >= NORMAL_NODES)
            yield z, self._sum_rows(z, counts) + proposal.compute_log_prior_ratio(z)

    def _sum_rows(self, z: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return _multiply_matrices(counts[:, None], self._compute_log_density(self.compute_predictors(z)))[
            :, 0
        ]

    def _compute_log_density(self, predictors: np.ndarray) -> np.ndarray:
        return np.fmax(self.log_density(predictors), MIN_LOG_DENSITY)

    @cached_property
    def _column_products(self) -> np.ndarray:
        """The product of each pair of design columns, shape (predictors, blocks, rows, dimension ** 2)."""
        return (self.design[..., None] * self.design[..., None, :]).reshape(*self.design.shape[:3], -1)

    def _approximate_by_normal(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a centre, found by damped Newton steps, and R such that the covariance is R' R."""
        predictor_scales = self.predictor_scales[:, None, None, None]
        mode = step = np.zeros(self.scale.shape[1:])
        factor = np.zeros(self.scale.shape)
        best_value = np.full(mode.shape[1:], -np.inf)
        widths = 0.1 * predictor_scales
        for _ in range(MAX_STEPS):
            trial = mode + step
            value, gradient, precision = self._compute_quadratic_model(trial, widths, counts)
            new_factor = _compute_inverse_cholesky(precision)
            whitened = np.einsum("ijbs,jbs->ibs", new_factor, gradient)
            # Wide differences converge to the mean, where the value is slightly below the maximum.
            is_better = value > best_value - len(mode)
            mode, best_value = np.where(is_better, trial, mode), np.where(is_better, value, best_value)
            factor = np.where(is_better, new_factor, factor)
            step = np.where(is_better, np.einsum("ijbs,ibs->jbs", factor, whitened), step / 4)
            if np.all(is_better & ((whitened**2).sum(0) < STEP_TOLERANCE)):
                return mode + step, factor
            widths = np.clip(self._compute_predictor_sds(factor), 1e-4 * predictor_scales, predictor_scales)
        return mode, factor

    def _compute_quadratic_model(
        self, z: np.ndarray, widths: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log-integrand's value, gradient and precision, by differences of size `widths`."""
        predictors = self.compute_predictors(z)
        middle = self._compute_log_density(predictors)
        score, information = np.zeros(z.shape), np.zeros(self.scale.shape)
        for k in np.flatnonzero(self.design.any((1, 2, 3))):
            shift = np.zeros((len(predictors), *widths[k].shape))
            shift[k] = widths[k]
            above, below = (
                self._compute_log_density(predictors + shift),
                self._compute_log_density(predictors - shift),
            )
            weight = counts * (np.minimum(above, below) > MIN_LOG_DENSITY) / widths[k]
            slope = weight * (above - below) / 2
            curvature = weight * np.maximum(2 * middle - above - below, 0) / widths[k]
            score += _multiply_matrices(self.design[k].mT, slope).swapaxes(0, 1)
            information += (
                _multiply_matrices(self._column_products[k].mT, curvature)
                .swapaxes(0, 1)
                .reshape(information.shape)
            )
        partial_product = np.einsum("iabs,ijbs->ajbs", self.scale, information)
        precision = (
            np.einsum("ajbs,jcbs->acbs", partial_product, self.scale) + np.eye(len(z))[..., None, None]
        )
        return (
            _compute_log_integrand(middle, counts, z),
            np.einsum("iabs,ibs->abs", self.scale, score) - z,
            precision,
        )

    def _compute_predictor_sds(self, factor: np.ndarray) -> np.ndarray:
        """Return each predictor's standard deviation under the normal approximation."""
        effect_factor = np.einsum("iabs,cabs->icbs", self.scale, factor)
        covariance = np.einsum("icbs,jcbs->bijs", effect_factor, effect_factor)
        return np.sqrt(
            np.abs(
                _multiply_matrices(
                    self._column_products, covariance.reshape(len(covariance), len(factor) ** 2, -1)
                )
            )
        )


def solve_lower(matrix: np.ndarray, vector: np.ndarray, default: np.ndarray | None = None) -> np.ndarray:
    """Solve lower triangular systems. An unknown whose diagonal entry is 0 takes its `default`."""
    result = np.zeros(vector.shape) if default is None else default.copy()
    for row in range(len(vector)):
        remainder = vector[row] - np.einsum("jbs,jbs->bs", matrix[row, :row], result[:row])
        np.divide(remainder, matrix[row, row], out=result[row], where=matrix[row, row] != 0)
    return result


def _average_logs(log_terms: np.ndarray) -> np.ndarray:
    """Return the log of the mean of the exponentials, over the first axis."""
    largest = log_terms.max(0)
    log_mean = largest + np.log(np.exp(log_terms - largest).mean(0))
    return np.where(largest > MIN_LOG_DENSITY / 2, log_mean, -np.inf)


def _multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`. NumPy's matrix product is slow if the inner dimension is 1."""
    return left * right if left.shape[-1] == 1 else left @ right


def _compute_log_integrand(log_density: np.ndarray, counts: np.ndarray, z: np.ndarray) -> np.ndarray:
    return _multiply_matrices(counts.mT, log_density)[:, 0] - np.einsum("ibs,ibs->bs", z, z) / 2


def _compute_inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse Cholesky factor over the first two axes, by elimination."""
    size = len(matrix)
    augmented = np.concatenate([matrix, np.broadcast_to(np.eye(size)[..., None, None], matrix.shape)], axis=1)
    for j in range(size):
        augmented[j] /= np.sqrt(augmented[j, j])
        augmented[j + 1 :] -= augmented[j, j + 1 : size, None] * augmented[j]
    return augmented[:, size:]
