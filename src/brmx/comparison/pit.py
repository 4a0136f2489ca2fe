"""The probability integral transform of each response under its leave-one-out predictive distribution."""

import numpy as np
import pandas as pd

from brmx.calls import public_api, validate_integer
from brmx.comparison.expectations import compute_loo_expectations
from brmx.errors import BrmxError
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_single_response
from brmx.prediction.evaluators import build_simulation_evaluator
from brmx.prediction.reductions import is_exact, warn_of_censored


@public_api
def loo_pit(fit: Posterior, seed: int | None = None, *, resp: str | None = None) -> pd.Series:
    """Return each row's leave-one-out probability integral transform.

    The values are uniform if the model is calibrated. A censored or missing response gives NaN.

    Args:
        fit: The fit to check.
        seed: The seed for breaking ties, which discrete responses have.
        resp: The response to check. It is required in a model with several.
    """
    fit = select_single_response(fit, resp, "loo_pit")
    fit.validate_has_likelihood("LOO-PIT")
    if fit.specification.family.support.kind in ("nominal", "matrix"):
        raise BrmxError(
            f"LOO-PIT needs a response with an order, which {fit.specification.family.name} lacks."
        )
    rng = np.random.default_rng(None if seed is None else validate_integer("seed", seed, 0))
    unique_rows, (below, tied) = compute_loo_expectations(
        fit, "LOO-PIT", build_simulation_evaluator, [np.less, np.equal]
    )
    pit = np.clip(below + tied * rng.random(len(tied)), 0, 1)
    warn_of_censored(unique_rows.inputs.rows, "They are left out, so the rest may look shifted.")
    is_exact_row = is_exact(unique_rows.inputs.rows)[unique_rows.inverse_indices]
    return pd.Series(np.where(is_exact_row, pit, np.nan), fit.get_training_data().index, name="loo_pit")
