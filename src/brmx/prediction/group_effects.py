"""The group effects that a prediction uses: fitted ones, and draws for new levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from brmx.calls import validate_names
from brmx.design.grouping import PooledGrouping
from brmx.design.inspection import check_absent_columns
from brmx.errors import BrmxError, format_names, make_unknown_name_error
from brmx.formula import Call, Literal, parse, parse_predictor
from brmx.latent.problem import RandomEffectDesign
from brmx.posterior.container import Posterior
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.new_levels import NewLevels

NEW_LEVEL_MODES = ("gaussian", "uncertainty", "old_levels")


def build_group_effects(
    fit: Posterior,
    frame: pd.DataFrame,
    draws: slice | np.ndarray,
    options: Mapping[str, Any],
    entropy: int,
) -> tuple[list[RandomEffectDesign], list[np.ndarray]]:
    """Return the design and the (effects, levels, draws) of each grouping factor that `re_formula` keeps."""
    mode = options.get("sample_new_levels", NEW_LEVEL_MODES[0])
    validate_names("value of sample_new_levels", [mode], NEW_LEVEL_MODES)
    specification, factors, effects = fit.specification, [], []
    kept_effects = _select_effects(fit, options.get("re_formula"))
    for groups, fitted, kept in zip(specification.groups, fit.samples.effects, kept_effects, strict=True):
        # New data need not have the other responses' columns.
        if specification.resp and frame is not fit.data:
            kept &= [effect.predictor.resp == specification.resp for effect in groups.effects]
        if not kept.any():
            continue
        check_absent_columns(groups.grouping.columns, frame, specification)
        index, new_cells = groups.grouping.locate_rows(frame)
        new_labels = groups.grouping.label_new_cells(new_cells)
        by_level = fitted[..., draws]
        if new_labels:
            if not options.get("allow_new_levels"):
                raise _make_new_levels_error(groups, frame, new_labels)
            strata = groups.assign_new_strata(frame, index, new_labels)
            levels = NewLevels(groups.name, new_cells, new_labels, strata, entropy, fit.ndraws, draws)
            if mode == "gaussian":
                new_effects = groups.draw_new_effects(fit.samples.values, fitted, levels)
            else:
                new_effects = _resample_fitted_levels(groups, by_level, levels, by_draw=mode == "uncertainty")
            used_levels, inverse_indices = np.unique(index, return_inverse=True)
            by_level = np.concatenate([by_level[:, used_levels[: -len(new_labels)]], new_effects], axis=1)
            index = inverse_indices.reshape(index.shape).astype(np.int32)
        factors.append(specification.build_group_design(groups, frame, index, kept))
        effects.append(by_level if kept.all() else by_level[kept])
    return factors, effects


def _select_effects(fit: Posterior, re_formula: Any) -> list[np.ndarray]:
    """Return, for each grouping factor, a boolean mask of the effects that `re_formula` keeps."""
    by_name = {groups.name: groups for groups in fit.specification.groups}
    by_factors = {  # `a:b` and `b:a` are the same grouping
        frozenset(groups.grouping.factors): name
        for name, groups in by_name.items()
        if not isinstance(groups.grouping, PooledGrouping)
    }
    if re_formula is None:
        expression = parse("NULL")
    else:
        expression = parse("NA" if pd.isna(re_formula) is True else str(re_formula))
    kept = {
        name: np.full(len(groups.effects), expression == Literal(None)) for name, groups in by_name.items()
    }
    match expression:
        case Literal(None):
            pass
        case Literal(float(number)) if np.isnan(number):
            pass
        case Call("~", (right,)) if not (predictor := parse_predictor(right)).population.terms:
            for term in predictor.groups:
                name = term.group if term.group in by_name else by_factors.get(frozenset(term.factors))
                if name is None:
                    raise make_unknown_name_error("group in re_formula", term.group, by_name)
                kept[name] |= by_name[name].select_effects(term.terms)
        case _:
            raise BrmxError(
                f"re_formula must be None, 'NA' or group terms such as '~ (1 | g)', not {re_formula!r}."
            )
    return list(kept.values())


def _make_new_levels_error(groups: GroupLevelTerm, frame: pd.DataFrame, labels: tuple[str, ...]) -> BrmxError:
    absent_columns = [name for name in groups.grouping.columns if name not in frame]
    cause = (
        f"lack the column {format_names(absent_columns)}"
        if absent_columns
        else f"have new levels of '{groups.name}': {format_names(labels)}"
    )
    return BrmxError(
        f"The new data {cause}. Pass allow_new_levels=True to predict for new groups, "
        "or re_formula='NA' to leave group effects out."
    )


def _resample_fitted_levels(
    groups: GroupLevelTerm, fitted: np.ndarray, new: NewLevels, by_draw: bool
) -> np.ndarray:
    """Copy to each new level a fitted level of its stratum: another in each draw, or the same in all."""
    candidates = {stratum: groups.get_stratum_levels(stratum) for stratum in np.unique(new.strata)}

    def sample_sources(rng: np.random.Generator, index: int) -> np.ndarray:
        sources = rng.choice(candidates[new.strata[index]], new.total_draws if by_draw else 1)
        return np.broadcast_to(sources, new.total_draws)

    return fitted[:, new.generate("source", new.cells, sample_sources), np.arange(fitted.shape[-1])]
