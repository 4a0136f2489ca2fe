"""Reductions of predictions in chunks, so that no array holds every row and draw."""

import numpy as np

from brmx.errors import warn
from brmx.families.modifiers import CENSORING_INDICATORS
from brmx.latent.compression import find_unique_rows
from brmx.latent.problem import ModelArrays
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import Estimates
from brmx.prediction.pointwise import Evaluator, get_chunk_size, map_rows
from brmx.prediction.selection import PredictionInputs


def get_category_labels(fit: Posterior) -> list[str]:
    """Return the labels of a prediction's third axis: categories, or responses."""
    return list(fit.specification.category_labels)


def get_response_label(fit: Posterior) -> str:
    return fit.specification.response_name.replace("`", "")


def is_uncensored(rows: ModelArrays) -> np.ndarray:
    indicators = (indicator for name, indicator in rows.data.items() if name.startswith(CENSORING_INDICATORS))
    return sum(indicators, np.zeros(len(rows))) == 0


def is_observed(rows: ModelArrays) -> np.ndarray:
    """Return a mask that is False where the response is imputed or outside its subset."""
    return rows.data.get("is_unobserved", np.zeros(len(rows))) == 0


def is_exact(rows: ModelArrays) -> np.ndarray:
    """Return a mask of the rows whose response is observed and not censored."""
    return is_observed(rows) & is_uncensored(rows)


def warn_of_censored(rows: ModelArrays, consequence: str) -> None:
    if (is_observed(rows) & ~is_uncensored(rows)).any():
        warn(f"Some responses are censored. {consequence}")


def build_mean_category_evaluator(fit: Posterior, evaluate: Evaluator) -> Evaluator:
    """Convert an evaluator of ordered categories' probabilities to one of the expected category number."""
    codes = fit.specification.family.support.first_code + np.arange(len(get_category_labels(fit)))
    return lambda rows, rng: evaluate(rows, rng) @ codes


def summarise_rows(inputs: PredictionInputs, evaluate: Evaluator, estimates: Estimates) -> np.ndarray:
    """Return summaries of shape (rows, estimates), or (rows, categories, estimates)."""
    return map_rows(inputs, evaluate, lambda draws: estimates(np.moveaxis(draws, 1, -1)))


def sum_rows(
    inputs: PredictionInputs, evaluate: Evaluator, index: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return weighted sums as (sets, draws). `index` and `weights`, both (rows,), assign rows to sets."""
    from scipy.sparse import csc_array

    unique_indices, inverse_indices = find_unique_rows(inputs.rows)
    membership = csc_array((weights, (index, inverse_indices)))
    totals = np.zeros((membership.shape[0], inputs.ndraws))
    rng, chunk_size = np.random.default_rng(inputs.seed), get_chunk_size(inputs)
    for start in range(0, len(unique_indices), chunk_size):
        chunk = membership[:, start : start + chunk_size]
        set_indices = np.unique(chunk.indices)
        totals[set_indices] += chunk[set_indices] @ evaluate(
            inputs.rows.take(unique_indices[start : start + chunk_size]), rng
        )
    return totals
