"""Draws of predictors, expected values, simulated responses and pointwise log-likelihoods."""

from typing import Any, Unpack

import numpy as np

from brmx.calls import public_api
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_parameter, select_response
from brmx.prediction.evaluators import (
    build_expectation_evaluator,
    build_log_likelihood_evaluator,
    build_parameter_evaluator,
    build_predictor_evaluator,
    build_simulation_evaluator,
)
from brmx.prediction.pointwise import Evaluator, map_rows
from brmx.prediction.selection import PredictionInputs, PredictionOptions, build_prediction_inputs


def compute_draws(inputs: PredictionInputs, evaluate: Evaluator, is_random: bool = False) -> np.ndarray:
    """Return (draws, rows, ...). Identical rows are evaluated once, unless `evaluate` is random."""
    return map_rows(inputs, evaluate, merge_identical=not is_random).swapaxes(0, 1)


@public_api
def posterior_linpred(
    fit: Posterior,
    newdata: Any = None,
    *,
    transform: bool = False,
    dpar: str = "mu",
    nlpar: str | None = None,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> np.ndarray:
    """Return draws of the linear predictor as a (draws, rows) array.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        transform: Whether to apply the inverse link.
        dpar: The distributional parameter to return, such as "sigma".
        nlpar: The non-linear parameter to return.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit, dpar = select_parameter(fit, resp, dpar, nlpar, "posterior_linpred")
    inputs = build_prediction_inputs(fit, newdata, options)
    build = build_parameter_evaluator if transform else build_predictor_evaluator
    return compute_draws(inputs, build(fit.specification, inputs, dpar))


@public_api
def posterior_epred(
    fit: Posterior,
    newdata: Any = None,
    *,
    dpar: str | None = None,
    nlpar: str | None = None,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> np.ndarray:
    """Return draws of the response's expected value, or of one parameter, as a (draws, rows) array.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        dpar: The distributional parameter to return, such as "sigma".
        nlpar: The non-linear parameter to return.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit, dpar = select_parameter(fit, resp, dpar, nlpar, "posterior_epred")
    inputs = build_prediction_inputs(fit, newdata, options)
    return compute_draws(inputs, build_expectation_evaluator(fit.specification, inputs, dpar))


@public_api
def posterior_predict(
    fit: Posterior, newdata: Any = None, *, resp: str | None = None, **options: Unpack[PredictionOptions]
) -> np.ndarray:
    """Return simulated responses as a (draws, rows) array.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit = select_response(fit, resp)
    inputs = build_prediction_inputs(fit, newdata, options)
    return compute_draws(inputs, build_simulation_evaluator(fit.specification, inputs), is_random=True)


@public_api
def log_lik(
    fit: Posterior, newdata: Any = None, *, resp: str | None = None, **options: Unpack[PredictionOptions]
) -> np.ndarray:
    """Return each row's log-likelihood, given the group effects, as a (draws, rows) array.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit = select_response(fit, resp)
    inputs = build_prediction_inputs(fit, newdata, options, observed=True)
    return compute_draws(inputs, build_log_likelihood_evaluator(fit.specification, inputs))
