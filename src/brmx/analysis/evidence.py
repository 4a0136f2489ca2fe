"""Evidence ratios with their Monte Carlo errors, and bounds where the draws cannot support a value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brmx.analysis.linear_form import compute_prior_density, find_linear_form
from brmx.analysis.marginal_density import estimate_marginal_density
from brmx.analysis.point_density import (
    BOUND_TAIL_PROBABILITY,
    DensityEstimate,
    compute_batch_ess,
    estimate_density_at_zero,
)
from brmx.arrays import Values
from brmx.posterior.container import Posterior
from brmx.posterior.independent_prior import draw_prior_values

PRIOR_DRAWS = 20_000
MIN_OVERLAPPING_DRAWS = 100
MAX_IMPORTANCE_ERROR = 0.15  # above this, too few draws have weight for the error to be reliable


class Evidence(NamedTuple):
    """An evidence ratio and the posterior probability that it implies. NaN denotes a missing value."""

    ratio: float = np.nan
    probability: float = np.nan
    error: float = np.nan  # the Monte Carlo standard error of log(ratio)
    bound: str = ""  # such as "< 0.002", if the draws support no more than that


def compute_posterior_odds(draws: np.ndarray) -> Evidence:
    """Return the odds that a value of the vector `draws` is positive."""
    indicators = (draws > 0).astype(float)
    probability = float(indicators.mean())
    if 0 < probability < 1:
        error = (compute_batch_ess(indicators) * probability * (1 - probability)) ** -0.5
        return Evidence(probability / (1 - probability), probability, error)
    max_odds = BOUND_TAIL_PROBABILITY ** (-1 / compute_batch_ess(draws)) - 1  # of the side with no draw
    if probability == 1:
        return Evidence(np.inf, 1.0, bound=f"> {1 / max_odds:.3g}")
    return Evidence(0.0, 0.0, bound=f"< {max_odds:.3g}")


def compute_savage_dickey_ratio(
    fit: Posterior, evaluate: Callable[[Values], np.ndarray], prior_draws: np.ndarray
) -> Evidence:
    """Return the posterior density of `evaluate(values)` at zero over its prior density.

    `evaluate` maps parameter values to a vector of draws, and `prior_draws` is its result under the prior.
    """
    draws = evaluate(fit.samples.values)
    if np.ptp(draws) == 0:  # a constant has no density
        return Evidence()
    support = (min(draws.min(), prior_draws.min(), 0.0), max(draws.max(), prior_draws.max(), 0.0))
    form = find_linear_form(fit, evaluate)

    prior = compute_prior_density(fit.specification, form) if form else None
    posterior, rank_estimate = estimate_density_at_zero(draws, support), None
    if prior is None or prior.error > MAX_IMPORTANCE_ERROR:
        prior_draws = np.sort(evaluate(draw_prior_values(fit, PRIOR_DRAWS)))
        prior = estimate_density_at_zero(prior_draws, support)
        if not prior.is_bound:
            rank_estimate = _estimate_ratio_from_ranks(draws, prior_draws)
    model_estimate = None
    if form and np.isfinite(prior.log_density):
        model_estimate = estimate_marginal_density(fit, form, draws)
    # np.fmin ignores the NaN error of a bound.
    if model_estimate and model_estimate.error <= np.fmin(MAX_IMPORTANCE_ERROR, posterior.error):
        posterior = model_estimate
    elif rank_estimate:
        posterior, prior = rank_estimate, DensityEstimate(0.0, 0.0)
    if not np.isfinite([prior.log_density, posterior.log_density]).all():
        return Evidence()
    if prior.is_bound and posterior.is_bound:
        return Evidence()

    log_ratio = posterior.log_density - prior.log_density
    ratio, probability = float(np.exp(log_ratio)), float(np.exp(-np.logaddexp(0, -log_ratio)))
    if prior.is_bound or posterior.is_bound:
        return Evidence(ratio, probability, bound=f"{'>' if prior.is_bound else '<'} {ratio:.3g}")
    return Evidence(ratio, probability, float(np.hypot(prior.error, posterior.error)))


def _estimate_ratio_from_ranks(draws: np.ndarray, sorted_prior_draws: np.ndarray) -> DensityEstimate | None:
    """Return the posterior density at zero on the scale of the prior's CDF, where the prior density is 1.

    A peak that both densities share, such as a horseshoe's, then cancels. This needs enough prior draws
    within the posterior's range.
    """
    probabilities = np.linspace(0, 1, len(sorted_prior_draws))
    ranks, origin = (np.interp(points, sorted_prior_draws, probabilities) for points in (draws, 0.0))
    overlap = np.ptp(np.quantile(ranks, (0.25, 0.75))) * len(sorted_prior_draws)
    if overlap < MIN_OVERLAPPING_DRAWS:
        return None
    # The ranks also include the sampling noise of the prior draws.
    noise_factor = 1 + len(draws) / 2 / overlap
    return estimate_density_at_zero(ranks - origin, (float(-origin), float(1 - origin)), noise_factor)
