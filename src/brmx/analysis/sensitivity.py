"""Sensitivity to the prior and the likelihood, by power-scaling (Kallioinen et al., 2024)."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.calls import public_api, validate_probability
from brmx.compilation import cache
from brmx.errors import BrmxError
from brmx.latent.problem import ModelArrays
from brmx.model.specification import DRAW_BATCH_SIZE
from brmx.posterior.container import Posterior
from brmx.posterior.draws import Variables, compute_log_prior, select_draws
from brmx.prediction.evaluators import build_log_likelihood_evaluator
from brmx.prediction.reductions import sum_rows
from brmx.prediction.selection import build_prediction_inputs
from brmx.terms.queries import HasJointLikelihood

POWERS = (0.99, 1.01)
MIN_DRAWS = 100


@public_api
def powerscale_sensitivity(
    fit: Posterior, variable: Variables = None, regex: bool = False, threshold: float = 0.05
) -> pd.DataFrame:
    """Measure how each variable's posterior changes when the prior or the likelihood is raised to a power.

    Only the priors that `prior_summary` lists are scaled, not the distribution of the group effects.

    Args:
        fit: The fitted model, with at least 100 draws.
        variable: The names of the variables. The default is the variables in the summary.
        regex: Whether `variable` contains regular expressions.
        threshold: The smallest sensitivity that counts in the diagnosis.

    Returns:
        A table with one row per variable and the columns `prior`, `likelihood` and `diagnosis`.
    """
    fit.validate_has_likelihood("powerscale_sensitivity()")
    validate_probability("threshold", threshold)
    if fit.ndraws < MIN_DRAWS:
        raise BrmxError(
            f"powerscale_sensitivity() needs {MIN_DRAWS} draws or more. Refit with a larger iter."
        )
    draws_by_name = select_draws(fit, variable, regex)
    draws = np.array(list(draws_by_name.values()))
    prior = _compute_sensitivity(draws, compute_log_prior(fit))
    likelihood = _compute_sensitivity(draws, _compute_total_log_likelihood(fit))
    diagnosis = np.select(
        [prior < threshold, likelihood < threshold],
        ["-", "potential strong prior / weak likelihood"],
        "potential prior-data conflict",
    )
    return pd.DataFrame(
        {"prior": prior, "likelihood": likelihood, "diagnosis": diagnosis}, pd.Index(draws_by_name)
    )


def _compute_total_log_likelihood(fit: Posterior) -> np.ndarray:
    """Return the joint log-likelihood of all rows, with shape (draws,)."""
    specification = fit.specification
    if not any(isinstance(term, HasJointLikelihood) for term in specification.terms):
        inputs = build_prediction_inputs(fit, None, {}, observed=True)
        evaluate, row_count = build_log_likelihood_evaluator(specification, inputs), len(inputs.rows)
        return sum_rows(inputs, evaluate, np.zeros(row_count, int), np.ones(row_count, int))[0]

    # Pointwise terms are conditioned on all other rows, so they do not sum to the joint likelihood.
    def evaluate_draw(values: Values, effects: tuple[Array, ...], rows: ModelArrays) -> Array:
        predictors = rows.predictors(
            jnp.concatenate([np.zeros(0), *specification.compute_coefficient_blocks(values)]), effects
        )
        return specification.compute_log_likelihood(
            specification.compute_family_arguments(values, predictors, rows.data)
        ).sum()

    def evaluate_draws(by_draw: tuple[Values, tuple[Array, ...]], rows: ModelArrays) -> Array:
        return jax.lax.map(
            lambda draw: evaluate_draw(draw[0], draw[1], rows), by_draw, batch_size=DRAW_BATCH_SIZE
        )

    samples = (fit.samples.values, fit.samples.effects + fit.samples.latents)
    by_draw = jax.tree.map(lambda array: np.moveaxis(array, -1, 0), samples)
    return cache.run_compiled(
        evaluate_draws, by_draw, specification.build_training_arrays(fit.get_training_data())
    )


def _compute_sensitivity(draws: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """Return the sensitivity of `draws` (variables, draws) to a power of `log_density` (draws,)."""
    from xarray import Dataset, DataTree

    from brmx.posterior.from_arviz import psense

    sensitivity, is_varying = np.zeros(len(draws)), np.ptp(draws, axis=1) > 0
    if np.ptp(log_density) == 0 or not is_varying.any():  # no power changes a flat prior or a constant
        return sensitivity
    tree = DataTree.from_dict(
        {
            "posterior": Dataset({"value": (("chain", "draw", "variable"), draws[is_varying].T[None])}),
            "log_prior": Dataset({"total": (("chain", "draw"), (log_density - log_density.mean())[None])}),
        }
    )
    sensitivity[is_varying] = psense(tree, group="prior", sample_dims=["chain", "draw"], alphas=POWERS)[
        "value"
    ]
    return sensitivity
