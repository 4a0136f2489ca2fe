"""The results of a saved fit that must equal those of the version that saved it.

That version runs this module too, in storage/make_format1.py, so use only the public API here.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import brmx

FORMAT_1_DIRECTORY = Path(__file__).parent / "storage" / "format1"
CARS = pd.read_csv(Path(__file__).parent / "fixtures" / "data" / "mtcars.csv")
LOGISTIC = brmx.custom_family(
    "logistic",
    ["mu", "sigma"],
    log_density=lambda y, mu, sigma, log_sigma: compute_logistic_density((y - mu) / sigma) - log_sigma,
    mean=lambda mu: mu,
)
SCALAR_FIELDS = ("elpd", "se", "p", "n_samples", "n_data_points", "warning", "good_k", "n_folds")
POINTWISE_FIELDS = ("elpd_i", "pareto_k", "p_loo_i", "p_kfold_i")


def compute_logistic_density(z):
    import jax.numpy as jnp

    return -z - 2 * jnp.logaddexp(0.0, -z)


def compute_results(fit):
    """Return the draws, predictions and stored criteria as a flat dict of arrays."""
    draws = fit.as_draws_df().drop(columns=["lprior", "lp__"], errors="ignore")
    newdata = CARS.head(5) if fit.data is None else None
    results = {
        "type": type(fit).__name__,
        "variables": list(draws.columns),
        "draws": draws.to_numpy(float)[:: max(1, len(draws) // 3)],
        "log_lik": fit.log_lik(newdata).mean(0),
    }
    if not fit.prior_summary()["resp"].any():  # the model has one response
        results["epred"] = fit.posterior_epred(newdata).mean(0)
    for name, criterion in fit.criteria.items():
        if isinstance(criterion, np.ndarray):
            results[name] = criterion[:100]
            continue
        results[f"{name}.labels"] = [criterion.kind, criterion.elpd_i.name, *criterion.elpd_i.dims]
        results[f"{name}.levels"] = [str(label) for label in criterion.elpd_i.to_series().index]
        for field in (*SCALAR_FIELDS, *POINTWISE_FIELDS):
            if (value := getattr(criterion, field, None)) is not None:
                results[f"{name}.{field}"] = value
    return {name: np.asarray(value) for name, value in results.items()}
