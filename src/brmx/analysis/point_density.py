"""The density of draws at zero, with its Monte Carlo error, or a bound where too few draws are near."""

from typing import NamedTuple

import numpy as np

from brmx.families.quadrature import get_gauss_legendre_rule
from brmx.newton import NewtonPoint, minimize_by_newton

MAX_RELATIVE_ERROR = 0.35
BOUND_TAIL_PROBABILITY = 0.01
BATCH_COUNT = 40
MIN_WINDOW_DRAWS = 25
MAX_HALF_WIDTH = 1.5  # of a window, in robust standard deviations
MAX_WINDOW_DISCREPANCY = 3.0  # in standard errors
NODE_COUNT = 32
MAX_NEWTON_STEPS = 50
MAX_HALVINGS = 20
STEP_TOLERANCE = 1e-5  # a line search cannot resolve steps near the square root of the machine epsilon


class DensityEstimate(NamedTuple):
    log_density: float
    error: float  # the standard error of `log_density`; NaN if that is only an upper bound

    @property
    def is_bound(self) -> bool:
        return bool(np.isnan(self.error))


def compute_batch_ess(draws: np.ndarray) -> float:
    """Return the effective sample size of the mean of the vector `draws`, by batch means."""
    batch_size = len(draws) // BATCH_COUNT
    if batch_size < 2:
        return len(draws)
    means = draws[: batch_size * BATCH_COUNT].reshape(BATCH_COUNT, -1).mean(1)
    variance = means.var(ddof=1)
    return min(len(draws), BATCH_COUNT * draws.var() / variance) if variance > 0 else len(draws)


def estimate_log_mean(log_values: np.ndarray) -> DensityEstimate:
    """Return the log of the mean of `exp(log_values)`, with an infinite error if all of those are zero."""
    largest = log_values.max()
    if not np.isfinite(largest):
        return DensityEstimate(-np.inf, np.inf)
    values = np.exp(log_values - largest)
    error = values.std() / values.mean() / np.sqrt(compute_batch_ess(values))
    return DensityEstimate(float(largest + np.log(values.mean())), float(error))


def estimate_density_at_zero(
    draws: np.ndarray, support: tuple[float, float], noise_factor: float = 1.0
) -> DensityEstimate:
    """Fit a log-quadratic density in the widest window around zero that agrees with all narrower ones.

    `draws` is a vector. Windows are clipped to `support`, so the estimate is also valid where zero is a
    parameter's bound. `noise_factor` multiplies the estimate's variance.
    """
    scale = np.ptp(np.quantile(draws, (0.25, 0.75))) / 1.349
    ess = compute_batch_ess(np.clip(draws, *np.quantile(draws, (0.05, 0.95)))) / noise_factor
    accepted: list[DensityEstimate] = []
    # Each window has twice the draws of the previous one, so the narrowest resolves a sharp peak.
    counts = 2 * MIN_WINDOW_DRAWS * 2 ** np.arange(32)
    half_widths = np.append(np.sort(np.abs(draws))[counts[counts < len(draws)]], np.inf)
    half_widths = np.unique(np.minimum(half_widths, MAX_HALF_WIDTH * scale))
    for half_width in half_widths[half_widths > 0]:
        window = np.clip(np.array(support) / half_width, -1, 1)
        estimate = _fit_window(draws / half_width, window, ess)
        if estimate is None:
            continue
        estimate = estimate._replace(log_density=estimate.log_density - np.log(half_width))
        if any(
            abs(estimate.log_density - narrower.log_density) > MAX_WINDOW_DISCREPANCY * narrower.error
            for narrower in accepted
        ):
            break
        accepted.append(estimate)
    if accepted and accepted[-1].error <= MAX_RELATIVE_ERROR:
        return accepted[-1]
    return DensityEstimate(_compute_upper_bound(draws, ess), np.nan)


def _fit_window(draws: np.ndarray, window: np.ndarray, ess: float) -> DensityEstimate | None:
    """Maximise the Poisson-process likelihood of the draws within the interval `window`.

    Return None if there are too few draws or the iteration does not converge.
    """
    inside = draws[(window[0] <= draws) & (draws <= window[1])]
    if len(inside) < MIN_WINDOW_DRAWS or np.ptp(inside) == 0:
        return None
    nodes, weights = get_gauss_legendre_rule(NODE_COUNT)
    basis = np.vander(window[0] + np.ptp(window) * nodes, 3, increasing=True)
    moments = np.vander(inside, 3, increasing=True).sum(0) / len(draws)

    def compute_masses(coefficients: np.ndarray) -> np.ndarray:
        return np.ptp(window) * weights * np.exp(basis @ coefficients)

    def evaluate(coefficients: np.ndarray) -> NewtonPoint:
        masses = compute_masses(coefficients)
        return NewtonPoint(masses.sum() - moments @ coefficients, coefficients, masses @ basis - moments)

    def invert_hessian(point: NewtonPoint) -> np.ndarray:
        return np.linalg.pinv(basis.T * compute_masses(point.x) @ basis)

    def propose_step(point: NewtonPoint) -> np.ndarray | None:
        step = -invert_hessian(point) @ point.gradient
        length = np.abs(step).max()
        return None if length < STEP_TOLERANCE else step / max(1.0, length)

    start = evaluate(np.array([np.log(moments[0] / np.ptp(window)), 0.0, 0.0]))
    optimum = minimize_by_newton(evaluate, propose_step, start, MAX_NEWTON_STEPS, MAX_HALVINGS)
    if propose_step(optimum) is not None:
        return None
    return DensityEstimate(float(optimum.x[0]), float(np.sqrt(invert_hessian(optimum)[0, 0] / ess)))


def _compute_upper_bound(draws: np.ndarray, ess: float) -> float:
    """Bound the log-density at zero, assuming that it does not decrease from zero towards the median.

    The density at zero is then at most the mean density between zero and any nearer draw.
    """
    from scipy.special import gammaincinv

    distances = np.sort(draws[draws > 0] if np.median(draws) > 0 else -draws[draws < 0])
    counts = 4 ** np.arange(4)
    counts = counts[counts <= (len(distances) + 3) // 4]
    if not len(counts):
        return np.inf
    masses = gammaincinv(1 + (counts - 1) * ess / len(draws), 1 - BOUND_TAIL_PROBABILITY) / ess
    return float(np.log(masses / distances[counts - 1]).min())
