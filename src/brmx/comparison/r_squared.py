"""The fraction of the response's variance that a fit explains, in sample and by leave-one-out."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, overload

import numpy as np
import pandas as pd

from brmx.calls import public_api, validate_integer
from brmx.comparison.expectations import compute_loo_expectations
from brmx.errors import BrmxError, warn
from brmx.latent.compression import find_unique_rows
from brmx.latent.problem import ModelArrays
from brmx.model.specification import ModelSpecification
from brmx.parallel import map_in_threads
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import PROBS, Estimates
from brmx.posterior.responses import select_response
from brmx.prediction.evaluators import build_expectation_evaluator
from brmx.prediction.pointwise import MAX_CHUNK_ELEMENTS, Evaluator, get_chunk_size
from brmx.prediction.reductions import is_observed, warn_of_censored
from brmx.prediction.selection import PredictionInputs, PredictionOptions, build_prediction_inputs

BOOTSTRAP_DRAWS = 4000


@overload
def bayes_R2(
    fit: Posterior,
    newdata: Any = None,
    *,
    summary: Literal[True] = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame: ...
@overload
def bayes_R2(
    fit: Posterior,
    newdata: Any = None,
    *,
    summary: Literal[False],
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> np.ndarray: ...
@overload
def bayes_R2(
    fit: Posterior,
    newdata: Any = None,
    *,
    summary: bool,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray: ...
@public_api
def bayes_R2(
    fit: Posterior,
    newdata: Any = None,
    *,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray:
    """Compute the Bayesian R-squared (Gelman et al., 2019).

    In each draw it is var(expected) / (var(expected) + var(y - expected)).

    Args:
        fit: The fit. Without `newdata` or `options`, its stored draws of this criterion are reused.
        newdata: The rows to use, including their response. The default is the training data.
        summary: Whether to return a table of estimates. False returns the draws, with a column for each
            response if there are several.
        robust: Whether the table has the median and the MAD, instead of the mean and standard deviation.
        probs: The probabilities of the table's quantiles.
        resp: One response of a model with several. The default is all.
        **options: The options of predictions: `re_formula`, `allow_new_levels`, `sample_new_levels`,
            `ndraws`, `draw_ids`, `seed` and `incl_autocor`.
    """
    fit = select_response(fit, resp)
    estimates = Estimates(robust, probs)
    draws = fit.criteria.get("bayes_R2") if newdata is None and not options else None
    if draws is None:
        draws = _compute_by_response(
            fit,
            lambda response_fit: _compute_in_sample_draws(
                response_fit.specification,
                build_prediction_inputs(response_fit, newdata, options, observed=True),
            ),
        )
    return _summarize_draws(fit, draws, estimates) if summary else draws


@overload
def loo_R2(
    fit: Posterior,
    *,
    seed: int | None = None,
    summary: Literal[True] = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
) -> pd.DataFrame: ...
@overload
def loo_R2(
    fit: Posterior,
    *,
    seed: int | None = None,
    summary: Literal[False],
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
) -> np.ndarray: ...
@overload
def loo_R2(
    fit: Posterior,
    *,
    seed: int | None = None,
    summary: bool,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
) -> pd.DataFrame | np.ndarray: ...
@public_api
def loo_R2(
    fit: Posterior,
    *,
    seed: int | None = None,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    resp: str | None = None,
) -> pd.DataFrame | np.ndarray:
    """Compute the leave-one-out R-squared, 1 - var(leave-one-out errors) / var(y), truncated at -1.

    Its draws come from a Bayesian bootstrap of the rows.

    Args:
        fit: The fit. Without `seed`, its stored draws of this criterion are reused.
        seed: The seed of the bootstrap. The default is 0.
        summary: Whether to return a table of estimates. False returns the draws, with a column for each
            response if there are several.
        robust: Whether the table has the median and the MAD, instead of the mean and standard deviation.
        probs: The probabilities of the table's quantiles.
        resp: One response of a model with several. The default is all.
    """
    fit = select_response(fit, resp)
    fit.validate_has_likelihood("loo_R2()")
    estimates = Estimates(robust, probs)
    draws = fit.criteria.get("loo_R2") if seed is None else None
    if draws is None:
        rng = np.random.default_rng(0 if seed is None else validate_integer("seed", seed, 0))
        draws = _compute_by_response(fit, lambda response_fit: _compute_loo_draws(response_fit, rng))
    return _summarize_draws(fit, draws, estimates) if summary else draws


def _compute_by_response(fit: Posterior, compute_draws: Callable[[Posterior], np.ndarray]) -> np.ndarray:
    """Return the draws of a single response, or a column of draws for each of several."""
    columns = [compute_draws(select_response(fit, resp)) for resp in fit.specification.response_labels]
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def _summarize_draws(fit: Posterior, draws: np.ndarray, estimates: Estimates) -> pd.DataFrame:
    return estimates.build_table(
        np.atleast_2d(draws.T), [f"R2{resp}" for resp in fit.specification.response_labels]
    )


def _compute_loo_draws(fit: Posterior, rng: np.random.Generator) -> np.ndarray:
    unique_rows, (expected,) = compute_loo_expectations(
        fit, "loo_R2()", _build_numeric_evaluator, [lambda values, y: values]
    )
    rows = unique_rows.inputs.rows
    y = rows.data["y"][unique_rows.inverse_indices]
    errors_and_y = np.column_stack([y - expected, y])[is_observed(rows)[unique_rows.inverse_indices]]
    errors_and_y -= errors_and_y.mean(0)
    means, squares = np.hsplit(
        compute_bootstrap_means(np.hstack([errors_and_y, errors_and_y**2]), BOOTSTRAP_DRAWS, rng), 2
    )
    unexplained, total = (squares - means**2).T
    return np.maximum(1 - unexplained / total, -1.0)


def compute_bootstrap_means(columns: np.ndarray, draw_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the column means under `draw_count` flat Dirichlet weightings, shape (draws, columns)."""
    unique_rows, repeats = np.unique(columns, axis=0, return_counts=True)
    chunk_size, parts = max(1, MAX_CHUNK_ELEMENTS // len(unique_rows)), []
    for start in range(0, draw_count, chunk_size):
        weights = rng.standard_gamma(repeats, (min(chunk_size, draw_count - start), len(unique_rows)))
        parts.append(weights @ unique_rows / weights.sum(1, keepdims=True))
    return np.concatenate(parts)


def _build_numeric_evaluator(specification: ModelSpecification, inputs: PredictionInputs) -> Evaluator:
    """Return an evaluator of the expected response, or of the expected category code if it is ordinal."""
    support = specification.family.support
    if support.kind in ("nominal", "matrix"):
        raise BrmxError(
            f"R2 needs a numeric response, which the {specification.family.name} family lacks. Use loo()."
        )
    warn_of_censored(inputs.rows, "R2 takes their bounds as exact, so it may mislead. Prefer loo().")
    expected = build_expectation_evaluator(specification, inputs)
    if support.kind != "ordinal":
        return expected
    warn("R2 treats the ordered categories as evenly spaced numbers.")

    def compute_expected_code(rows: ModelArrays, rng: np.random.Generator) -> np.ndarray:
        probabilities = expected(rows, rng)
        return probabilities @ (support.first_code + np.arange(probabilities.shape[-1]))

    return compute_expected_code


def _compute_in_sample_draws(specification: ModelSpecification, inputs: PredictionInputs) -> np.ndarray:
    expected, chunk_size = _build_numeric_evaluator(specification, inputs), get_chunk_size(inputs)
    unique_indices, inverse_indices = find_unique_rows(inputs.rows)
    counts = np.bincount(inverse_indices, is_observed(inputs.rows))
    unique_indices, weights = unique_indices[counts > 0], counts[counts > 0] / counts.sum()
    centre = weights @ inputs.rows.data["y"][unique_indices]

    def compute_moments(start: int) -> np.ndarray:
        chunk = slice(start, start + chunk_size)
        rows, chunk_weights = inputs.rows.take(unique_indices[chunk]), weights[chunk]
        values = expected(rows, np.random.default_rng(0))
        deviations = (values - centre, values - rows.data["y"][:, None])
        return np.array(
            [[chunk_weights @ term for term in deviations], [chunk_weights @ term**2 for term in deviations]]
        )

    chunk_moments = map_in_threads(compute_moments, range(0, len(unique_indices), chunk_size), inputs.cores)
    means, squares = sum(chunk_moments, np.zeros((2, 2, 1)))
    explained, unexplained = np.maximum(squares - means**2, 0.0)
    return explained / (explained + unexplained)
