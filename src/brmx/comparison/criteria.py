"""Criteria that are computed once and kept with a fit."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from brmx.calls import public_api, validate_names
from brmx.comparison.groupings import GroupLike
from brmx.comparison.kfold import kfold
from brmx.comparison.loo import loo
from brmx.comparison.r_squared import bayes_R2, loo_R2
from brmx.comparison.waic import waic
from brmx.errors import BrmxError, warn
from brmx.fitting.options import SamplerOptions
from brmx.posterior.container import Posterior
from brmx.prediction.selection import PredictionOptions
from brmx.storage.fits import save_criteria

PREDICTIVE_CRITERIA: dict[str, Callable[..., Any]] = {"loo": loo, "waic": waic, "kfold": kfold}
CRITERIA: dict[str, Callable[..., Any]] = PREDICTIVE_CRITERIA | {
    "bayes_R2": partial(bayes_R2, summary=False),
    "loo_R2": partial(loo_R2, summary=False),
}


class CriterionOptions(SamplerOptions, PredictionOptions, total=False):
    """The keyword arguments of the criteria's functions. Each function accepts only some of them."""

    resp: str | None
    group: GroupLike | None
    reloo: bool | None
    moment_match: bool
    k_threshold: float | None
    K: int
    folds: GroupLike | None
    joint: bool | str
    executor: Executor | None
    newdata: Any


@public_api
def add_criterion[P: Posterior](
    fit: P,
    criterion: str | Sequence[str] = "loo",
    *,
    overwrite: bool = False,
    **arguments: Unpack[CriterionOptions],
) -> P:
    """Store criteria in `fit.criteria` and in the fit's file, if it has one, and return the same fit.

    Args:
        fit: The fit, which is modified.
        criterion: One or more of "loo", "waic", "kfold", "bayes_R2" and "loo_R2".
        overwrite: Whether to recompute a stored criterion. It is also recomputed if `arguments` are given.
        **arguments: The keyword arguments of the criterion's function: `resp`, `group`, `reloo`,
            `moment_match`, `k_threshold`, `K`, `folds`, `joint`, `executor`, `newdata`, and the options of
            `brm`, `predict` or `bayes_R2`.
    """
    names: list[Any] = list(criterion) if isinstance(criterion, list | tuple) else [criterion]
    validate_names("criterion", names, CRITERIA)
    computed = []
    for name in names:
        if overwrite or arguments or name not in fit.criteria:
            # The functions return a stored result if there is one, so they get a fit without it.
            other_criteria = {key: value for key, value in fit.criteria.items() if key != name}
            source = replace(fit, criteria=other_criteria) if overwrite else fit
            fit.criteria[name] = CRITERIA[name](source, **arguments)
            computed.append(name)
    if fit.file:
        try:
            save_criteria(fit, fit.file, computed)
        except BrmxError as error:
            warn(f"The criteria are in fit.criteria but were not saved. {error}")
    return fit
