"""Trace plots and sampler diagnostics."""

import numpy as np
import pandas as pd

from brmx.calls import public_api
from brmx.errors import BrmxError
from brmx.plots.canvas import (
    ALERT,
    DARK,
    GREY,
    LIGHT,
    MAIN,
    Axes,
    Figure,
    add_figure_legend,
    create_panels,
    disable_math_text,
    draw_density,
    get_colours,
    validate_panel_count,
)
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import MAX_RHAT, MIN_ESS_PER_CHAIN, Convergence, compute_fit_convergence
from brmx.posterior.draws import Variables, compute_joint_log_density, select_draws

MAX_VARIABLES = 40
MAX_CHAINS_IN_LEGEND = 8
RANK_BIN_COUNT = 20


@public_api
def plot(fit: Posterior, variable: Variables = None, regex: bool = False) -> Figure:
    """Plot the posterior density and the trace of each variable.

    Args:
        fit: The fitted model.
        variable: The names of at most 40 variables. The default is the variables in the summary.
        regex: Whether `variable` contains regular expressions.
    """
    draws_by_name = select_draws(fit, variable, regex)
    variable_count, chain_count = len(draws_by_name), fit.settings.chains
    validate_panel_count(2 * variable_count, "Select fewer variables with variable=.", 2 * MAX_VARIABLES)
    figure, panels = create_panels(2 * variable_count, 2, (4.6, 1.6 + 0.8 / variable_count))
    for (name, draws), density_axes, trace_axes in zip(
        draws_by_name.items(), panels[::2], panels[1::2], strict=True
    ):
        draw_density(density_axes, draws)
        _draw_traces(trace_axes, draws.reshape(chain_count, -1))
        for axes in (density_axes, trace_axes):
            axes.set_title(name, fontsize="medium")
    panels[-1].set_xlabel("Iteration")
    if chain_count <= MAX_CHAINS_IN_LEGEND:
        add_figure_legend(figure, panels[-1])
    return disable_math_text(figure)


def _draw_traces(axes: Axes, draws: np.ndarray) -> None:
    """Draw one line per chain of `draws`, which has shape (chains, iterations)."""
    iterations = np.arange(draws.shape[1]) + 1
    for number, (chain, colour) in enumerate(zip(draws, get_colours(len(draws)), strict=True), 1):
        axes.plot(iterations, chain, color=colour, lw=0.5, alpha=0.7, label=f"Chain {number}")
    axes.margins(x=0)


@public_api
def plot_diagnostics(fit: Posterior) -> Figure:
    """Plot four sampler diagnostics in one figure.

    The panels show R-hat against the effective sample size, the energy distribution, the divergent
    draws, and the rank histograms of the variable with the highest R-hat.

    Args:
        fit: A model fitted with `algorithm="sampling"`.
    """
    if fit.algorithm != "sampling":
        raise BrmxError(
            "plot_diagnostics() needs Markov chains, but this fit's draws are independent. Use plot()."
        )
    convergence = compute_fit_convergence(fit)
    if np.isnan(convergence.rhat).all():
        raise BrmxError("plot_diagnostics() needs longer chains. Refit with a larger iter.")
    figure, (convergence_axes, energy_axes, divergence_axes, rank_axes) = create_panels(4, 2, (5.2, 3.9))
    _draw_convergence(convergence_axes, fit, convergence)
    _draw_energy(energy_axes, fit)
    _draw_divergences(divergence_axes, fit, convergence)
    _draw_ranks(rank_axes, fit, int(np.nanargmax(convergence.rhat)))
    return disable_math_text(figure)


def _draw_convergence(axes: Axes, fit: Posterior, convergence: Convergence) -> None:
    rhat, ess = convergence.rhat, np.fmin(convergence.bulk_ess, convergence.tail_ess)
    min_ess = MIN_ESS_PER_CHAIN * fit.settings.chains
    is_flagged = (rhat > MAX_RHAT) | (ess < min_ess)
    axes.scatter(ess, rhat, s=22, c=np.where(is_flagged, ALERT, MAIN))
    axes.axhline(MAX_RHAT, color=GREY, linestyle="--", linewidth=0.8)
    axes.axvline(min_ess, color=GREY, linestyle="--", linewidth=0.8)
    for index in {np.nanargmin(ess), np.nanargmax(rhat)} & set(np.flatnonzero(is_flagged)):
        name, point = fit.summary_variables[index].name, (ess[index], rhat[index])
        alignment = "right" if ess[index] > np.nanmax(ess) / 2 else "left"
        axes.annotate(name, point, (0, 7), textcoords="offset points", size="small", ha=alignment)
    axes.set_xlim(left=0)
    axes.set(xlabel="Effective sample size (the lesser of bulk and tail)", ylabel="R-hat")
    axes.set_title(f"{is_flagged.sum()} of {len(ess)} variables beyond the limits")


def _draw_energy(axes: Axes, fit: Posterior) -> None:
    """Draw the energy and its increments. Much smaller increments indicate slow mixing in the tails."""
    energy = fit.samples.successive_energies
    if energy is None:
        energy = fit.samples.statistics["energy"].reshape(fit.settings.chains, -1)
    increments = np.diff(energy)
    centred = (energy - energy.mean()).ravel()
    edges = np.histogram_bin_edges(np.append(centred, increments), 40)
    axes.hist(centred, edges, density=True, color=LIGHT, label="Energy")
    axes.hist(
        increments.ravel(), edges, density=True, histtype="step", color=DARK, label="Change in one step"
    )
    axes.legend(frameon=False, fontsize="small")
    axes.set(xlabel="Energy, centred", yticks=[])
    min_bfmi = np.min((increments**2).mean(1) / energy.var(1))
    axes.set_title(f"Lowest E-BFMI {min_bfmi:.2f} (should pass 0.3)")


def _draw_divergences(axes: Axes, fit: Posterior, convergence: Convergence) -> None:
    """Draw the two variables whose divergent draws have the most extreme mean rank.

    Without divergences, draw the two with the lowest bulk effective sample size.
    """
    is_divergent = fit.samples.statistics["diverging"]
    draws = pd.DataFrame({variable.name: variable.value for variable in fit.summary_variables})
    if is_divergent.any():
        scores = (draws.rank(pct=True)[is_divergent].mean() - 0.5).abs()
    else:
        scores = pd.Series(-convergence.bulk_ess, draws.columns)
    candidates = [draws[name] for name in scores[~np.isnan(convergence.rhat)].nlargest(2).index]
    if len(candidates) < 2:
        candidates.append(pd.Series(compute_joint_log_density(fit), name="lp__"))
    x, y = candidates
    axes.scatter(
        x[~is_divergent], y[~is_divergent], s=4, color=MAIN, alpha=0.25, linewidths=0, rasterized=True
    )
    axes.scatter(x[is_divergent], y[is_divergent], s=16, color=ALERT)
    axes.set(xlabel=x.name, ylabel=y.name, title=f"{is_divergent.sum()} of {fit.ndraws} draws diverged")


def _draw_ranks(axes: Axes, fit: Posterior, variable_index: int) -> None:
    variable, chain_count = fit.summary_variables[variable_index], fit.settings.chains
    ranks = pd.Series(variable.value).rank().to_numpy().reshape(chain_count, -1)
    edges = np.linspace(0.5, fit.ndraws + 0.5, RANK_BIN_COUNT + 1)
    counts = np.array([np.histogram(chain, edges)[0] for chain in ranks])
    scale = 0.9 / counts.max()
    for number, (heights, colour) in enumerate(zip(counts, get_colours(chain_count), strict=True), 1):
        axes.bar(
            edges[:-1], heights * scale, np.diff(edges), number, align="edge", color=colour, edgecolor="white"
        )
        axes.axhline(number + counts.mean() * scale, color=DARK, linestyle="--", linewidth=0.7)
    axes.set_yticks(np.arange(chain_count) + 1.4, [str(index + 1) for index in range(chain_count)])
    axes.set(xlabel="Rank among all draws (should be flat)", ylabel="Chain")
    axes.set_title(f"Highest R-hat: {variable.name}")
