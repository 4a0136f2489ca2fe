"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for many rows at once.

The smoothing agrees with ArviZ's, which takes one row at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

MIN_TAIL = 5
TERMS_PER_LOG = 8
BATCH_COUNT = 16
TARGET_ERROR = 0.1  # of one score; above it, a more exact method is tried
MAX_ERROR = 0.2  # above it, a score is unreliable
NEGLIGIBLE_RANGE = 0.02  # of a log-likelihood over all draws; the shape of such weights does not matter
MIN_INFLUENCE = 0.25  # the p_loo of a normal row with the leverage 0.7
SKEW_CHECK_K = 0.3  # a tail estimate above it is checked against the estimate from all draws
SKEW_PER_SHAPE = 2.2  # 2 for exactly Pareto weights, and up to 3 for a normal row


class Scores(NamedTuple):
    """Leave-one-out results, with one entry for each unique row or group."""

    elpd: np.ndarray
    pareto_k: np.ndarray
    in_sample: np.ndarray
    error: np.ndarray  # the Monte Carlo standard error of elpd
    batch_deviations: np.ndarray  # (entries, BATCH_COUNT): the relative error within each batch of draws

    @classmethod
    def from_table(cls, table: np.ndarray) -> Scores:
        """View the columns that `compute_loo_scores` returns."""
        return cls(table[:, 0], table[:, 1], table[:, 2], table[:, 3], table[:, 4:])

    def compute_total_error(self, counts: np.ndarray) -> float:
        """Return the standard error of `counts @ elpd`. Entries that share draws have correlated errors."""
        is_independent = ~self.batch_deviations.any(1)
        shared_variance = np.var(counts @ self.batch_deviations, ddof=1) / BATCH_COUNT
        return float(np.sqrt(shared_variance + np.square(counts * self.error)[is_independent].sum()))

    def exceeds_limits(self, max_k: float, max_error: float) -> np.ndarray:
        """Return a mask of the entries whose Pareto k or error is above its limit or is NaN."""
        return ~((self.pareto_k <= max_k) & (self.error <= max_error))


def adjust_efficiency(efficiency: float, stride: int) -> float:
    """Return the relative efficiency of every `stride`-th draw."""
    return min(efficiency * stride, max(efficiency, 1.0))


def compute_tail_length(draw_count: int, efficiency: float) -> int:
    """Return the number of largest importance ratios that are smoothed."""
    return int(3 * np.sqrt(draw_count / efficiency) if draw_count * efficiency > 225 else draw_count / 5)


def compute_k_threshold(draw_count: int) -> float:
    """Return the largest Pareto k at which importance sampling with `draw_count` draws is reliable."""
    return float(min(1 - 1 / np.log10(draw_count), 0.7))


def log_mean_exp(log_lik: np.ndarray) -> np.ndarray:
    """Return the log of each row's mean likelihood, for `log_lik` of shape (rows, draws)."""
    max_log_lik = log_lik.max(1)
    with np.errstate(invalid="ignore"):
        return np.where(
            np.isneginf(max_log_lik),
            max_log_lik,
            max_log_lik + np.log(np.exp(log_lik - max_log_lik[:, None]).mean(1)),
        )


def average_likelihood(log_lik: np.ndarray, efficiency: float) -> np.ndarray:
    """Return the log mean likelihood and its standard error as (rows, 2), from (rows, draws)."""
    log_mean = log_mean_exp(log_lik)
    with np.errstate(invalid="ignore"):
        mean_square = np.exp(2 * (log_lik - log_mean[:, None])).mean(1)
    return np.column_stack([log_mean, _compute_error(mean_square, log_lik.shape[1], efficiency)])


def _compute_error(relative_mean_square: np.ndarray, draw_count: int, efficiency: float) -> np.ndarray:
    """Return the standard error of a mean's log, from the terms' mean square over their squared mean."""
    variance = np.maximum(relative_mean_square - 1, 0) / (draw_count * min(efficiency, 1.0))
    return np.where(np.isnan(variance), np.inf, np.sqrt(variance))


def compute_loo_scores(log_lik: np.ndarray, efficiency: float) -> np.ndarray:
    """Return the fields of `Scores` as columns, for `log_lik` of shape (rows, draws)."""
    draw_count = log_lik.shape[1]
    tail_length = compute_tail_length(draw_count, efficiency)
    min_log_lik, max_log_lik = log_lik.min(1), log_lik.max(1)
    with np.errstate(all="ignore"):
        ratios = np.exp(min_log_lik[:, None] - log_lik)
        in_sample = min_log_lik + np.log((1 / ratios).mean(1))  # saves a second exponential
        edges = np.linspace(0, draw_count, BATCH_COUNT + 1).astype(int)
        batch_means = np.add.reduceat(ratios, edges[:-1], axis=1) / np.diff(edges)
        deviations = np.nan_to_num(batch_means / batch_means.mean(1, keepdims=True) - 1)
        ratios.partition(draw_count - tail_length - 1)
        cutoff, tail = ratios[:, -tail_length - 1, None], np.sort(ratios[:, -tail_length:])
        smoothed, shape = smooth_tail(tail, cutoff)
        # Outside the tail, a weight times its likelihood is the same for every draw.
        numerator = draw_count - tail_length + np.where(smoothed == tail, 1.0, smoothed / tail).sum(1)
        ratios[:, -tail_length:] = smoothed
        total = ratios.sum(1)
        elpd = min_log_lik + np.log(numerator / total)
        error = _compute_error(draw_count * np.vecdot(ratios, ratios) / total**2, draw_count, efficiency)
    has_overflow = ~np.isfinite(in_sample)
    in_sample[has_overflow] = log_mean_exp(log_lik[has_overflow])
    is_influential = np.isfinite(elpd) & (in_sample - elpd > MIN_INFLUENCE)
    shape[is_influential] = np.fmax(shape[is_influential], _estimate_shape_by_skew(log_lik[is_influential]))
    return np.column_stack(
        [
            elpd,
            np.where(max_log_lik - min_log_lik < NEGLIGIBLE_RANGE, -np.inf, shape),
            in_sample,
            error,
            deviations,
        ]
    )


def _estimate_shape_by_skew(log_lik: np.ndarray) -> np.ndarray:
    """Estimate Pareto k from all draws. The tail alone puts a true k of 1 below 0.7 in one row of twelve."""
    deviations = log_lik - log_lik.mean(1, keepdims=True)
    squares = np.square(deviations)
    return -np.vecdot(squares, deviations) / squares.sum(1) / SKEW_PER_SHAPE


def compute_weights(log_lik: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's normalised leave-one-out weights and Pareto k, for `log_lik` of (rows, draws)."""
    tail_length = compute_tail_length(log_lik.shape[1], efficiency)
    with np.errstate(all="ignore"):
        ratios = np.exp(log_lik.min(1, keepdims=True) - log_lik)
        tail_indices = np.argpartition(ratios, -tail_length - 1)[:, -tail_length - 1 :]
        tail_indices = np.take_along_axis(
            tail_indices, np.take_along_axis(ratios, tail_indices, 1).argsort(), 1
        )
        tail = np.take_along_axis(ratios, tail_indices, 1)
        smoothed, shape = smooth_tail(tail[:, 1:], tail[:, :1])
    np.put_along_axis(ratios, tail_indices[:, 1:], smoothed, 1)
    needs_skew_check = shape > SKEW_CHECK_K
    if needs_skew_check.any():
        shape[needs_skew_check] = Scores.from_table(
            compute_loo_scores(log_lik[needs_skew_check], efficiency)
        ).pareto_k
    is_constant = np.ptp(log_lik, axis=1) < NEGLIGIBLE_RANGE
    return ratios / ratios.sum(1, keepdims=True), np.where(is_constant, -np.inf, shape)


def smooth_tail(tail: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles and the shape of a generalised Pareto distribution fitted to each row's tail.

    `tail` is the sorted largest ratios, shape (rows, tail length), and `cutoff` the next largest, (rows, 1).
    """
    tail_length = tail.shape[1]
    shape, scale = _fit_pareto(tail - cutoff)
    log_survival = np.log1p(-np.arange(0.5, tail_length) / tail_length)
    smoothed = np.minimum(cutoff + scale * np.expm1(-shape * log_survival) / shape, tail[:, -1:])
    is_fitted = np.isfinite(shape)
    return np.where(is_fitted, smoothed, tail), np.where(is_fitted, shape, np.inf)[:, 0]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Zhang and Stephens's (2009) shape and scale, with the shape shrunk slightly towards 0.5."""
    tail_length = excess.shape[1]
    grid_size = 30 + int(np.sqrt(tail_length))
    quartile = excess[:, int(tail_length / 4 - 0.5), None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(grid_size / np.arange(0.5, grid_size))) / (3 * quartile)
    # Logarithms are slow, so each takes a product of several terms.
    parts = np.split(np.pad(excess, ((0, 0), (0, -tail_length % TERMS_PER_LOG))), TERMS_PER_LOG, axis=1)
    shapes = np.log(math.prod(1 - grid[:, :, None] * part[:, None] for part in parts)).sum(2) / tail_length
    weights = softmax(tail_length * (np.log(-grid / shapes) - shapes - 1), axis=1)
    rate = (weights * grid).sum(1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(1, keepdims=True)
    return (tail_length * shape + 5) / (tail_length + 10), -shape / rate
