"""Helpers for the estimates of the expected log predictive density (elpd)."""

import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from brmx.comparison import psis
from brmx.errors import BrmxError, warn
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import Convergence, compute_fit_convergence

if TYPE_CHECKING:
    from xarray import DataArray


def compute_standard_error(pointwise: np.ndarray) -> float:
    """Return the standard error of the sum of `pointwise`."""
    return float(np.sqrt(len(pointwise) * pd.Series(pointwise).var()))


def estimate_efficiency(fit: Posterior, convergence: Convergence) -> float:
    """Return the mean effective sample size as a fraction of the number of draws."""
    return float(np.nan_to_num(np.nanmean(convergence.bulk_ess) / fit.ndraws, nan=1.0))


def require_efficiency(fit: Posterior, caller: str) -> float:
    """Return the fit's relative efficiency, or raise a BrmxError if it has too few draws for PSIS."""
    efficiency = estimate_efficiency(fit, compute_fit_convergence(fit))
    if psis.compute_tail_length(fit.ndraws, efficiency) < psis.MIN_TAIL:
        raise BrmxError(f"{caller} needs more than {fit.ndraws} draws. Refit with a larger iter.")
    return efficiency


def compute_response_fingerprint(fit: Posterior, units: np.ndarray | None = None) -> str:
    """Return a hash of the response values and of `units`, which labels the rows that are scored jointly."""
    response = np.asarray(fit.specification.read_response_values(fit.get_training_data()), float)
    response = response + 0.0  # -0 becomes 0
    codes = np.arange(len(response)) if units is None else pd.factorize(units)[0]
    return hashlib.sha256(response.tobytes() + codes.astype(np.int64).tobytes()).hexdigest()[:16]


def create_pointwise_array(values: np.ndarray, levels: np.ndarray | None = None) -> DataArray:
    """Label `values` by `levels`, or by row if `levels` is None."""
    from xarray import DataArray

    if levels is None:
        return DataArray(values, dims="obs__")
    return DataArray(values, {"level": levels}, "level")


def compute_elpd_fields(
    fit: Posterior,
    elpd: np.ndarray,
    in_sample: np.ndarray,
    units: np.ndarray | None = None,
    levels: np.ndarray | None = None,
) -> dict[str, Any]:
    """Return the fields of ArviZ's `ELPDData` that follow from the pointwise `elpd` and `in_sample`."""
    if fit.settings.imputations > 1:
        warn("This fit pools several data sets, but only the first is scored.")
    if fit.algorithm != "sampling":
        warn(f"This score is APPROXIMATE ({fit.algorithm}). Refit with algorithm='sampling' to rely on it.")
    frame = fit.get_training_data()
    has_response = np.any(
        [response.compute_observed_mask(frame) for response in fit.specification.responses], axis=0
    )
    return {
        "elpd": float(elpd.sum()),
        "se": compute_standard_error(elpd[has_response] if units is None else elpd),
        "p": float((in_sample - elpd).sum()),
        "n_samples": fit.ndraws,
        "n_data_points": len(elpd),
        "scale": "log",
        # Two results can be compared only if these names are equal.
        "elpd_i": create_pointwise_array(elpd, levels).rename(
            f"elpd_{compute_response_fingerprint(fit, units)}"
        ),
    }
