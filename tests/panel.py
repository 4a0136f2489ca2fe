"""Draws from the prior of any model of the panel data, for tests of the special terms."""

import jax
import numpy as np
from support import load_dataset

import brmx
from brmx.model.lowering import build_problem

PANEL = load_dataset("panel")
PRIORS = {
    "b": "normal(0, 1)",
    "ar": "uniform(-0.8, 0.8)",
    "ma": "uniform(-0.8, 0.8)",
    "meanme": "normal(0, 1)",
    "sdme": "lognormal(0, 0.3)",
}


def sample_panel_prior(formula, family=None, data=PANEL, draws=20, prior=None, data2=None):
    table = brmx.default_prior(formula, data, family, data2).query("coef == '' and prior == '(flat)'")
    priors = [
        brmx.prior(PRIORS[row["class"]], row["class"], resp=row["resp"], dpar=row["dpar"], nlpar=row["nlpar"])
        for _, row in table.iterrows()
        if row["class"] in PRIORS
    ]
    return brmx.brm(
        formula,
        data,
        family,
        prior or priors,
        data2,
        sample_prior="only",
        chains=1,
        iter=draws,
        warmup=0,
        seed=1,
    )


def compute_fitted_log_density(fit):
    """Return the sampler's log-density of all rows, at the first draw."""
    rows = fit.specification.build_training_arrays(fit.data)
    values, effects = jax.tree.map(
        lambda array: array[..., 0], (fit.samples.values, fit.samples.effects + fit.samples.latents)
    )
    with jax.enable_x64(True):
        predictors = rows.predictors(
            np.concatenate(fit.specification.compute_coefficient_blocks(values)), effects
        )
        return float(
            jax.jit(build_problem(fit.specification, rows).likelihood.log_density)(
                values, predictors, rows.data
            ).sum()
        )
