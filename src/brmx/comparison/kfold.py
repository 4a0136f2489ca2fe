"""K-fold cross-validation."""

from concurrent.futures import Executor
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from brmx.calls import public_api, validate_integer, validate_names
from brmx.comparison.elpd import compute_elpd_fields, create_pointwise_array
from brmx.comparison.fold_scores import Fold, refit_and_score, score_in_sample
from brmx.comparison.groupings import GroupLike, encode_levels
from brmx.comparison.psis import MAX_ERROR
from brmx.errors import BrmxError, warn
from brmx.fitting.options import SamplerOptions
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_response

if TYPE_CHECKING:
    from brmx.posterior.from_arviz import KFoldResult


@public_api
def kfold(
    fit: Posterior,
    K: int = 10,
    *,
    folds: GroupLike | None = None,
    group: GroupLike | None = None,
    joint: bool | str = False,
    executor: Executor | None = None,
    resp: str | None = None,
    **options: Unpack[SamplerOptions],
) -> KFoldResult:
    """Estimate the predictive accuracy by refitting without each fold in turn.

    The result is ArviZ's, as for `loo`. Fits of the same rows get the same folds from the same `seed`.

    Args:
        fit: The fit to score.
        K: The number of folds.
        folds: "random", "stratified" or "grouped" by `group`, "loo", or a label for each row.
        group: A grouping factor, a column, or a label for each row. Without `folds`, each level is one fold.
        joint: The unit that is scored jointly: each "obs" (False), each "fold" (True) or each "group".
        executor: A `concurrent.futures` executor that runs the refits. The default runs them in this process.
        resp: The response to score, in a model with several. The default scores all jointly.
        **options: The options of `brm` for the refits: `chains`, `iter`, `warmup`, `thin`, `min_ess`,
            `control`, `seed`, `cores`, `algorithm`, `refresh` and `silent`.
    """
    from brmx.posterior.from_arviz import KFoldResult

    fit = select_response(fit, resp)
    fit.validate_has_likelihood("kfold()")
    if isinstance(joint, bool):
        joint = "fold" if joint else "obs"
    validate_names("value of joint", [joint], ("obs", "fold", "group"))
    codes, levels = (None, None) if group is None else encode_levels(fit, group)
    rng = np.random.default_rng(validate_integer("seed", options.get("seed") or 0, 0))
    fold_indices = _assign_folds(fit, K, folds, codes, rng)
    if fold_indices.max() == 0:
        raise BrmxError("There is only one fold, so leaving it out would leave no rows. Make two or more.")
    is_by_group = folds is None or (isinstance(folds, str) and folds in ("stratified", "grouped"))
    if group is not None and not is_by_group and joint != "group":
        raise BrmxError("These folds make no use of group=. Leave it out, or pass folds='grouped'.")

    if joint == "obs":
        units, levels = None, None
    elif joint == "fold" and not (folds is None and codes is not None):
        units, levels = fold_indices, np.arange(1, fold_indices.max() + 2).astype(str)
    elif codes is None or pd.Series(fold_indices).groupby(codes).nunique().max() > 1:
        raise BrmxError("joint='group' needs each group within one fold. Pass group=, with folds='grouped'.")
    else:
        units = codes

    rows_by_fold = np.split(
        np.argsort(fold_indices, kind="stable"), np.cumsum(np.bincount(fold_indices))[:-1]
    )
    test_folds = [Fold(rows, None if units is None else units[rows]) for rows in rows_by_fold]
    in_sample = score_in_sample(fit, units)
    table = np.empty((len(in_sample), 2))
    for fold, scores in zip(test_folds, refit_and_score(fit, test_folds, executor, options), strict=True):
        table[fold.rows if fold.units is None else np.unique(fold.units)] = scores
    elpd, errors = table.T
    if count := int((errors > MAX_ERROR).sum()):
        warn(
            f"{count} of {len(errors)} scores have a Monte Carlo error above {MAX_ERROR}, so kfold() is "
            "unreliable. Pass a larger iter=, or make more folds."
        )
    return KFoldResult(
        **compute_elpd_fields(fit, elpd, in_sample, units, levels),
        warning=bool(count),
        good_k=None,
        n_folds=len(test_folds),
        p_kfold_i=create_pointwise_array(in_sample - elpd, levels),
        mcse=float(np.linalg.norm(errors)),
        mcse_i=create_pointwise_array(errors, levels),
    )


def _assign_folds(
    fit: Posterior, K: int, folds: GroupLike | None, codes: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's fold index. `codes` is each row's level index in `group`, if there is one."""
    row_count = len(fit.get_training_data())
    if folds is None and codes is not None:
        return codes
    if folds is not None and not isinstance(folds, str):
        return encode_levels(fit, folds, "folds")[0]
    validate_names("value of folds", [folds or "random"], ("random", "stratified", "grouped", "loo"))
    if folds == "loo":
        return np.arange(row_count)
    if folds in (None, "random"):
        return rng.permutation(row_count) % validate_integer("K", K, 2, row_count)
    if codes is None:
        raise BrmxError(f"folds='{folds}' needs a grouping. Pass group= too.")
    if folds == "grouped":
        codes = pd.factorize(codes)[0]  # so that the folds do not depend on how the levels are named
        count = int(codes.max()) + 1
        return (rng.permutation(count) % validate_integer("K, with these groups,", K, 2, count))[codes]
    stratified_order = np.lexsort((rng.random(row_count), pd.factorize(codes)[0]))
    return np.argsort(stratified_order) % validate_integer("K", K, 2, row_count)
