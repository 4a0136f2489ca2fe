"""Bridge sampling (Meng and Wong, 1996): the ratio of two normalising constants, from draws of both."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

BATCH_COUNT = 20
BISECTION_STEPS = 100
MIN_OVERLAP_DRAWS = 10  # with fewer draws in common, the error estimate is itself unreliable


class Estimate(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: float
    error: float


def estimate_log_ratio(at_target_draws: np.ndarray, at_proposal_draws: np.ndarray) -> Estimate:
    """Estimate the log of the target's normalising constant over the proposal's.

    Each argument holds the log of the target density over the proposal density, for equally many draws.
    The error is infinite if the two distributions hardly overlap.
    """
    low, high = np.min(at_target_draws) - 50, np.max(at_target_draws) + 50
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        terms = expit(middle - at_target_draws), expit(at_proposal_draws - middle)
        low, high = (low, middle) if terms[0].sum() > terms[1].sum() else (middle, high)
    if not min(terms[0].sum(), terms[1].sum()) > MIN_OVERLAP_DRAWS:
        return Estimate(float(middle), np.inf)
    return Estimate(float(middle), float(np.hypot(*map(_compute_relative_error, terms))))


def _compute_relative_error(terms: np.ndarray) -> float:
    """Return the relative standard error of the mean. Batch means allow for autocorrelation."""
    means = np.array([batch.mean() for batch in np.array_split(terms, BATCH_COUNT)])
    return means.std(ddof=1) / np.sqrt(BATCH_COUNT) / terms.mean()
