"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., 2021), and warnings about them.

These agree with ArviZ's, which takes longer to import than a small model takes to sample.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from brmx.posterior.container import Posterior

MAX_RHAT = 1.05
MIN_ESS_PER_CHAIN = 100


class Convergence(NamedTuple):
    rhat: np.ndarray
    bulk_ess: np.ndarray
    tail_ess: np.ndarray


def compute_convergence(draws: np.ndarray, chains: int) -> Convergence:
    """Return diagnostics of (variables, draws), with the chains concatenated. Constants get NaN."""
    by_chain = draws.reshape(len(draws), chains, -1)
    half = by_chain.shape[-1] // 2
    if half < 2:
        return Convergence(*np.full((3, len(draws)), np.nan))
    split = np.concatenate([by_chain[..., :half], by_chain[..., -half:]], axis=1)
    bulk = _compute_normal_scores(split)
    folded = _compute_normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    with np.errstate(invalid="ignore", divide="ignore"):
        tails = [
            _compute_ess(1.0 * (split <= q[:, None, None])) for q in np.quantile(draws, (0.05, 0.95), axis=1)
        ]
        result = np.array(
            [np.maximum(_compute_rhat(bulk), _compute_rhat(folded)), _compute_ess(bulk), np.minimum(*tails)]
        )
    return Convergence(*np.where(np.ptp(draws, axis=1) > 0, result, np.nan))


def compute_fit_convergence(fit: Posterior) -> Convergence:
    """Return the diagnostics of the summary variables, computed within each data set of a pooled fit."""
    data_set_count = fit.settings.imputations
    draws = np.split(np.array([entry.value for entry in fit.summary_variables]), data_set_count, axis=1)
    rhat, bulk, tail = np.stack(
        [compute_convergence(part, fit.settings.chains // data_set_count) for part in draws], axis=1
    )
    return Convergence(rhat.max(0), bulk.sum(0), tail.sum(0))


def _compute_normal_scores(split: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of the ranks of (variables, half-chains, draws), within each variable."""
    ranks = pd.DataFrame(split.reshape(len(split), -1).T).rank().to_numpy().T
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(split.shape)


def _compute_rhat(split: np.ndarray) -> np.ndarray:
    length = split.shape[-1]
    return np.sqrt(split.mean(-1).var(-1, ddof=1) / split.var(-1, ddof=1).mean(-1) + (length - 1) / length)


def _compute_ess(split: np.ndarray) -> np.ndarray:
    """Return the ESS of (variables, half-chains, draws), by Geyer's initial monotone sequence."""
    _, chains, length = split.shape
    spectrum = np.fft.rfft(split - split.mean(-1, keepdims=True), 2 * length)
    autocovariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1))[:, :length] / length
    variance = autocovariance[:, :1] + split.mean(-1).var(-1, ddof=1)[:, None]
    correlation = 1 - (autocovariance[:, :1] * length / (length - 1) - autocovariance) / variance
    correlation[:, 0] = 1
    count = max((length - 1) // 2, 1)
    even = correlation[:, : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    is_summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    last = np.take_along_axis(even, is_summed.sum(1, keepdims=True), axis=1)[:, 0]
    autocorrelation_time = (
        2 * (np.minimum.accumulate(pairs[:, :-1], axis=1) * is_summed).sum(1) - 1 + np.maximum(last, 0)
    )
    return chains * length / np.maximum(autocorrelation_time, 1 / np.log10(chains * length))


def get_convergence_warnings(fit: Posterior, diagnostics: Convergence) -> list[str]:
    """Return a message, with a remedy, for divergences, for a high R-hat and for a low ESS."""
    if fit.algorithm != "sampling":
        return []
    messages, settings, statistics = [], fit.settings, fit.samples.statistics
    names = [entry.name for entry in fit.summary_variables]
    longer_run = f"a longer run (iter={4 * max(settings.draws, 1000)})"
    if count := statistics["diverging"].sum():
        messages.append(
            f"{count} of {fit.ndraws} draws diverged, so the posterior may be biased. "
            f"{_describe_divergent_region(fit)} "
            "Try control={'adapt_delta': 0.99}, or a more informative prior there."
        )
    if np.any(diagnostics.rhat > MAX_RHAT):
        worst_index = np.nanargmax(diagnostics.rhat)
        messages.append(
            f"The chains have not converged for {names[worst_index]} "
            f"(R-hat {diagnostics.rhat[worst_index]:.2f}, above {MAX_RHAT}), so do not rely on these "
            f"results. Try {longer_run}, a more informative prior on it, or a simpler model."
        )
    ess = np.fmin(diagnostics.bulk_ess, diagnostics.tail_ess)
    if np.any(ess < (settings.min_ess or MIN_ESS_PER_CHAIN * settings.chains)):
        worst_index = np.nanargmin(ess)
        max_steps = fit.samples.transitions_per_draw * (2**settings.max_treedepth - 1)
        reaches_max_treedepth = np.mean(statistics["n_steps"] > 0.75 * max_steps) > 0.1
        remedy = longer_run
        if reaches_max_treedepth:
            remedy = f"control={{'max_treedepth': {settings.max_treedepth + 2}}} or {longer_run}"
        messages.append(
            f"{names[worst_index]} has an effective sample size of only {ess[worst_index]:.0f}, "
            f"so its estimate or interval is imprecise. Try {remedy}."
        )
    return messages


def _describe_divergent_region(fit: Posterior) -> str:
    """Return a sentence naming the variable whose divergent draws have the most extreme mean rank."""
    ranks = pd.DataFrame({entry.name: entry.value for entry in fit.summary_variables}).rank(pct=True)
    shifts = ranks[fit.samples.statistics["diverging"]].mean() - 0.5
    name = shifts.abs().idxmax()
    return f"They lie mostly where {name} is {'large' if shifts[name] > 0 else 'small'}."
