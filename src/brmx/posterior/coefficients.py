"""Coefficients, group effects and their covariances, as tables or as draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from brmx.calls import public_api, validate_names
from brmx.parameters.correlation import extract_correlations
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import PROBS, Estimates
from brmx.posterior.level_coefficients import compute_coefficient_shifts
from brmx.terms.base import add_response_suffix
from brmx.terms.groups import GroupLevelTerm

type Names = str | Sequence[str] | None
type TablesByGroup = dict[str, dict[str, pd.DataFrame]]


def _build_table(
    draws: np.ndarray | Sequence[np.ndarray],
    index: Sequence[str],
    summary: bool,
    robust: bool,
    probs: Sequence[float],
) -> pd.DataFrame:
    if summary:
        return Estimates(robust, probs).build_table(draws, index)
    return pd.DataFrame(np.transpose(draws), columns=pd.Index(index))


def _select_names(kind: str, names: Names, valid: Sequence[str]) -> list[str]:
    if names is None:
        return list(valid)
    selected_names = [names] if isinstance(names, str) else list(names)
    validate_names(kind, selected_names, valid)
    return selected_names


def _get_population_draws(fit: Posterior) -> dict[str, np.ndarray]:
    return {entry.label: entry.value for entry in fit.population}


def _iterate_group_effects(
    fit: Posterior, groups: Names
) -> Iterator[tuple[GroupLevelTerm, dict[str, np.ndarray]]]:
    selected_names = _select_names("group", groups, [term.name for term in fit.specification.groups])
    for term, effects in zip(fit.specification.groups, fit.samples.effects, strict=True):
        if term.name in selected_names:
            yield term, {effect.label: draws for effect, draws in zip(term.effects, effects, strict=True)}


@public_api
def fixef(
    fit: Posterior,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    pars: Names = None,
) -> pd.DataFrame:
    """Return the population-level coefficients.

    Args:
        fit: A fitted model.
        summary: Whether to return summaries, instead of tables with a row for each draw.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
        pars: The coefficients to include. The default is all.
    """
    population = _get_population_draws(fit)
    names = _select_names("coefficient", pars, list(population))
    return _build_table([population[name] for name in names], names, summary, robust, probs)


@public_api
def ranef(
    fit: Posterior,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    groups: Names = None,
) -> TablesByGroup:
    """Return each level's deviation from the population, as a table in `result[group][coefficient]`.

    Args:
        fit: A fitted model.
        summary: Whether to return summaries, instead of tables with a row for each draw.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
        groups: The grouping factors to include. The default is all.
    """
    return {
        term.name: {
            name: _build_table(draws, term.grouping.levels, summary, robust, probs)
            for name, draws in effects.items()
        }
        for term, effects in _iterate_group_effects(fit, groups)
    }


@public_api
def coef(
    fit: Posterior,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    groups: Names = None,
) -> TablesByGroup:
    """Return each level's coefficients: `fixef` plus `ranef`, draw by draw, in the coding of `fixef`.

    As in brms, an ordinal threshold is `threshold - effect`, but `effect - threshold` for acat and cratio.

    Args:
        fit: A fitted model.
        summary: Whether to return summaries, instead of tables with a row for each draw.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
        groups: The grouping factors to include. The default is all.
    """
    population = _get_population_draws(fit)
    result: TablesByGroup = {}
    for term, deviations in _iterate_group_effects(fit, groups):
        levels = term.grouping.levels
        signs, shifts = compute_coefficient_shifts(fit, term, deviations)
        result[term.name] = {}
        for name in population | shifts:
            draws = signs.get(name, 1.0) * population.get(name, 0.0) + shifts.get(name, 0.0)
            draws = np.broadcast_to(draws, (len(levels), fit.ndraws))
            result[term.name][name] = _build_table(draws, levels, summary, robust, probs)
    return result


@public_api
def VarCorr(
    fit: Posterior, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS
) -> dict[str, dict[str, Any]]:
    """Return the standard deviations, correlations and covariances of each grouping factor's effects.

    `result[group]["sd"]` is a table. Where effects correlate, "cor" and "cov" map each coefficient to a
    table. A constant sigma is under the group "residual__".

    Args:
        fit: A fitted model.
        summary: Whether to return summaries, instead of tables with a row for each draw.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
    """

    def build_tables(
        names: list[str], sd: np.ndarray, pairs: dict[tuple[int, int], np.ndarray]
    ) -> dict[str, Any]:
        tables: dict[str, Any] = {"sd": _build_table(sd, names, summary, robust, probs)}
        if pairs:
            cor = np.repeat(np.eye(len(names))[..., None], fit.ndraws, axis=-1)
            for (a, b), draws in pairs.items():
                cor[a, b] = cor[b, a] = draws
            for kind, matrix in (("cor", cor), ("cov", cor * sd * sd[:, None])):
                rows = zip(names, matrix, strict=True)
                tables[kind] = {name: _build_table(row, names, summary, robust, probs) for name, row in rows}
        return tables

    values, result = fit.samples.values, {}
    for term in fit.specification.groups:
        names = [effect.label for effect in term.sd_effects]
        result[term.name] = build_tables(names, term.get_sd(values), term.get_correlations(values))
    names = [
        resp for resp in fit.specification.response_labels if add_response_suffix("sigma", resp) in values
    ]
    if names:
        sigmas = np.concatenate([values[add_response_suffix("sigma", resp)] for resp in names])
        has_all = "Lrescor" in values and len(names) == len(values["Lrescor"])
        result["residual__"] = build_tables(
            names, sigmas, extract_correlations(values["Lrescor"]) if has_all else {}
        )
    return result
