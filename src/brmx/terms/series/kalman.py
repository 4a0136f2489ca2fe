"""The distribution of an ARMA series' unknown residuals, given its known ones.

The residual is r[t] = e[t] + ma . e[t - 1, t - 2, ...], where e[t] = ar . e[t - 1, t - 2, ...] + u[t] starts
from zero and the innovations u are independent. A Kalman filter and the simulation smoother of Durbin and
Koopman (2002) take time linear in the length of the series. Arrays end in the axes (series, draws).
"""

from typing import NamedTuple

import numpy as np

from brmx.terms.series.time_index import SERIES, TIME

GIBBS_SWEEPS, GIBBS_WARMUP = 30, 10
MAX_CHUNK_ELEMENTS = 2**21


class ConditionalResiduals(NamedTuple):
    """An unknown residual is conditioned on all known ones, and a known residual on the earlier ones."""

    mean: np.ndarray
    draw: np.ndarray  # meaningful where the residual is unknown
    state_sd: np.ndarray  # where it is known: the uncertainty that earlier unknown residuals add to its mean


def condition_arma(
    ar: np.ndarray,
    ma: np.ndarray,
    positions: np.ndarray,
    is_known: np.ndarray,
    residuals: np.ndarray,
    sigma: np.ndarray,
    nu: np.ndarray | None,
    rng: np.random.Generator,
) -> ConditionalResiduals:
    """Return (rows, draws) arrays, which are zero for series whose residuals are all known.

    `ar` and `ma` are (lags, draws). The innovations have the scale `sigma`, and are Student-t given `nu`.
    """
    series, time = positions[:, SERIES], positions[:, TIME]
    last_known = np.full(series.max() + 1, -1)
    np.maximum.at(last_known, series[is_known], time[is_known])
    has_gap = np.isin(series, series[~is_known & (time < last_known[series])])
    is_forecast = np.isin(series, series[~is_known]) & ~has_gap
    results = np.zeros((3, *residuals.shape))
    for rows, needs_gibbs in ((has_gap, nu is not None), (is_forecast, False)):
        if not rows.any():
            continue
        cells = (time[rows], np.unique(series[rows], return_inverse=True)[1])
        shape = (cells[0].max() + 1, cells[1].max() + 1)
        known = _scatter_rows(is_known[rows, None], cells, shape, False)
        chunk_size = max(1, MAX_CHUNK_ELEMENTS // (shape[0] * shape[1] * max(len(ar), len(ma) + 1)))
        for start in range(0, residuals.shape[1], chunk_size):
            draws = slice(start, start + chunk_size)
            grids = _condition_grid(
                _StateSpace(ar[:, draws], ma[:, draws]),
                known,
                np.where(known, _scatter_rows(residuals[rows, draws], cells, shape, 0.0), 0.0),
                _scatter_rows(sigma[rows, draws], cells, shape, 1.0) ** 2,
                None if nu is None else _scatter_rows(nu[rows, draws], cells, shape, 1.0),
                needs_gibbs,
                rng,
            )
            results[:, rows, draws] = [grid[cells] for grid in grids]
    return ConditionalResiduals(*results)


def _scatter_rows(
    by_row: np.ndarray, cells: tuple[np.ndarray, np.ndarray], shape: tuple[int, int], fill: float
) -> np.ndarray:
    grid = np.full((*shape, by_row.shape[1]), fill, by_row.dtype)
    grid[cells] = by_row
    return grid


class _StateSpace:
    """A model whose state at time t is (e[t], e[t - 1], ...), along a first axis."""

    def __init__(self, ar: np.ndarray, ma: np.ndarray) -> None:
        self.size = max(len(ar), len(ma) + 1)
        self.transition = np.pad(ar, [(0, self.size - len(ar)), (0, 0)])
        self.loadings = np.pad(ma, [(1, self.size - len(ma) - 1), (0, 0)])
        self.loadings[0] = 1

    def advance_state(self, state: np.ndarray) -> np.ndarray:
        return np.concatenate([np.einsum("id,i...d->...d", self.transition, state)[None], state[:-1]])

    def observe_state(self, state: np.ndarray) -> np.ndarray:
        return np.einsum("id,i...d->...d", self.loadings, state)

    def compute_residuals(self, innovations: np.ndarray) -> np.ndarray:
        state, residuals = np.zeros((self.size, *innovations.shape[1:])), np.empty_like(innovations)
        for time, innovation in enumerate(innovations):
            state = self.advance_state(state)
            state[0] += innovation
            residuals[time] = self.observe_state(state)
        return residuals

    def smooth_innovations(
        self, known: np.ndarray, residuals: np.ndarray, variances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the innovations' conditional means, and each one-step prediction and its variance.

        `residuals` is (times, sets, series, draws). The sets share the filter's gains.
        """
        state = np.zeros((self.size, *residuals.shape[1:]))
        covariance = np.zeros((self.size, self.size, *variances.shape[1:]))
        gains = np.empty((len(known), self.size, *variances.shape[1:]))
        predictions, prediction_variances = np.empty_like(residuals), np.empty_like(variances)
        for time, is_known in enumerate(known):
            state = self.advance_state(state)
            covariance = self.advance_state(self.advance_state(covariance).swapaxes(0, 1))
            covariance[0, 0] += variances[time]
            cross_covariance = self.observe_state(covariance)
            predictions[time] = self.observe_state(state)
            prediction_variances[time] = self.observe_state(cross_covariance)
            gains[time] = is_known * cross_covariance / prediction_variances[time]
            state += gains[time][:, None] * (residuals[time] - predictions[time])
            covariance -= gains[time][:, None] * cross_covariance

        scores = (residuals - predictions) * (known / prediction_variances)[:, None]
        adjoint, innovations = np.zeros_like(state), np.empty_like(residuals)
        for time in reversed(range(len(known))):
            adjoint += self.loadings[:, None, None] * (scores[time] - (gains[time][:, None] * adjoint).sum(0))
            innovations[time] = variances[time] * adjoint[0]
            shifted = np.concatenate([adjoint[1:], np.zeros_like(adjoint[:1])])
            adjoint = self.transition[:, None, None] * adjoint[0] + shifted
        return innovations, predictions, prediction_variances


def _condition_grid(
    model: _StateSpace,
    known: np.ndarray,
    residuals: np.ndarray,
    squared_scales: np.ndarray,
    nu: np.ndarray | None,
    needs_gibbs: bool,
    rng: np.random.Generator,
) -> ConditionalResiduals:
    """Condition (times, series, draws) `residuals` on the cells that the mask `known` selects.

    Student-t innovations are normal given their variances, which a Gibbs sampler updates across gaps.
    """
    variances = squared_scales if nu is None else squared_scales * nu / rng.chisquare(nu)
    is_uncertain = np.logical_or.accumulate(~known)
    sweeps, warmup = (GIBBS_SWEEPS, GIBBS_WARMUP) if needs_gibbs else (1, 0)
    mean_innovations = np.zeros_like(residuals)
    for sweep in range(sweeps):
        simulated = is_uncertain * np.sqrt(variances) * rng.standard_normal(variances.shape)
        targets = np.stack([residuals, residuals - model.compute_residuals(simulated)], axis=1)
        smoothed, predictions, prediction_variances = model.smooth_innovations(known, targets, variances)
        innovations = simulated + smoothed[:, 1]
        if sweep == 0:  # these variances are not yet conditioned on the residual that is being predicted
            one_step_mean = predictions[:, 0]
            state_sd = np.sqrt(np.maximum(prediction_variances - variances, 0.0))
        if sweep >= warmup:
            mean_innovations += smoothed[:, 0] / (sweeps - warmup)
        if needs_gibbs and nu is not None:
            variances = (nu * squared_scales + innovations**2) / rng.chisquare(nu + 1)
    mean = np.where(known, one_step_mean, model.compute_residuals(mean_innovations))
    return ConditionalResiduals(mean, model.compute_residuals(innovations), known * state_sd)
