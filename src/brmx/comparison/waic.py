"""The widely applicable information criterion."""

from typing import TYPE_CHECKING

import numpy as np

from brmx.calls import public_api
from brmx.comparison.elpd import compute_elpd_fields
from brmx.comparison.psis import log_mean_exp
from brmx.errors import warn
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_response
from brmx.prediction.evaluators import build_log_likelihood_evaluator
from brmx.prediction.pointwise import map_rows
from brmx.prediction.selection import build_prediction_inputs

if TYPE_CHECKING:
    from brmx.posterior.from_arviz import ELPDData

MAX_PENALTY = 0.4  # Vehtari, Gelman and Gabry (2017)


@public_api
def waic(fit: Posterior, *, resp: str | None = None) -> ELPDData:
    """Compute the widely applicable information criterion, on the scale of `loo`, which is more reliable.

    The result is ArviZ's, with `elpd`, `se`, `p` and `elpd_i`. brms's `waic` row is -2 times `elpd`.

    Args:
        fit: The fit to score.
        resp: The response to score, in a model with several. The default scores all jointly.
    """
    from brmx.posterior.from_arviz import ELPDDataWAIC

    fit = select_response(fit, resp)
    fit.validate_has_likelihood("waic()")
    inputs = build_prediction_inputs(fit, None, {}, observed=True)
    in_sample, penalty = map_rows(
        inputs,
        build_log_likelihood_evaluator(fit.specification, inputs),
        lambda log_lik: np.column_stack([log_mean_exp(log_lik), log_lik.var(1, ddof=1)]),
    ).T
    if count := int((penalty > MAX_PENALTY).sum()):
        warn(
            f"{count} of {len(penalty)} rows have a p_waic above {MAX_PENALTY}, so waic() may be too "
            "optimistic. Use loo()."
        )
    return ELPDDataWAIC(
        **compute_elpd_fields(fit, in_sample - penalty, in_sample), warning=bool(count), good_k=None
    )
