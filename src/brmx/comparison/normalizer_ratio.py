"""Estimate the predictive density of rows as the ratio of two posteriors' normalising constants."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from brmx.arrays import Array
from brmx.comparison import psis
from brmx.comparison.elpd import estimate_efficiency
from brmx.comparison.refits import Refit
from brmx.families.arguments import FamilyArguments
from brmx.inference.bridge import Estimate
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import compute_fit_convergence
from brmx.prediction.pointwise import build_evaluator, map_rows
from brmx.prediction.selection import build_prediction_inputs


def compute_normalizer_ratio(extended: Refit, without_rows: Estimate, rows: np.ndarray) -> Estimate:
    """Return the log predictive density of `rows`, from a refit that includes them and one that does not."""
    assert extended.estimate_log_normalizer
    with_rows, unscored = extended.estimate_log_normalizer(), _estimate_unscored_term(extended.fit, rows)
    error = np.linalg.norm([with_rows.error, without_rows.error, unscored.error])
    return Estimate(with_rows.value - without_rows.value + unscored.value, float(error))


def _estimate_unscored_term(fit: Posterior, rows: np.ndarray) -> Estimate:
    """Return the term that cancels what `rows` add to the posterior but not to their score.

    That is the density of the other responses under `resp=`, and of measurements under `me()`.
    """
    specification, full_model = fit.specification, fit.specification.full_model
    if not (specification.resp or specification.latents):
        return Estimate(0.0, 0.0)

    def sum_rows(
        specification: ModelSpecification, quantity: Callable[[FamilyArguments], Array]
    ) -> np.ndarray:
        inputs = build_prediction_inputs(
            replace(fit, specification=specification), None, {"seed": 0}, observed=True
        )
        inputs = replace(inputs, rows=inputs.rows.take(rows))
        return map_rows(inputs, build_evaluator(specification, inputs, quantity)).sum(0)

    scored = sum_rows(
        specification,
        specification.compute_log_likelihood if specification.resp else specification.compute_log_density,
    )
    log_ratios = scored - sum_rows(full_model, full_model.compute_fitted_log_density)
    scores = psis.Scores.from_table(
        psis.compute_loo_scores(-log_ratios[None], estimate_efficiency(fit, compute_fit_convergence(fit)))
    )
    is_reliable = scores.pareto_k.item() <= psis.compute_k_threshold(fit.ndraws)
    return Estimate(-scores.elpd.item(), scores.error.item() if is_reliable else np.inf)
