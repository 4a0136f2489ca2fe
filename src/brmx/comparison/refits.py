"""Refit a model to a subset of its rows. All refits share the full fit's compiled program."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from brmx.calls import validate_names
from brmx.comparison.blocks import UniqueRows
from brmx.errors import BrmxError
from brmx.fitting.executors import get_per_dataset_settings
from brmx.fitting.options import SamplerOptions, resolve_settings
from brmx.fitting.runner import get_effective_settings, run_inference
from brmx.inference.bridge import Estimate
from brmx.latent.samples import Settings
from brmx.model.specification import ModelSpecification
from brmx.parallel import get_worker_count
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import MAX_RHAT, Convergence
from brmx.terms.queries import HasJointLikelihood, ImputesResponse

# Limits on automatic refits. They count sizes and not seconds, so that results are reproducible.
MIN_REFITS = 3
MAX_REFITS = 40
REFIT_COST_BUDGET = 4e7  # refits times unique rows times draws


class Refit(NamedTuple):
    """A fit to a subset of the rows, and an estimator of its log normalising constant, if it has one."""

    fit: Posterior
    estimate_log_normalizer: Callable[[], Estimate] | None


def compute_refit_budget(unique_rows: UniqueRows) -> int:
    """Return how many refits are quick enough to run by default."""
    refit_cost = len(unique_rows.counts) * unique_rows.inputs.ndraws
    return int(np.clip(REFIT_COST_BUDGET / refit_cost, MIN_REFITS, MAX_REFITS))


def fit_included_rows(
    formula: str,
    specification: ModelSpecification,
    data: pd.DataFrame,
    included: np.ndarray,
    settings: Settings,
) -> Refit:
    """Fit the rows of `data` at which the mask `included` is true."""
    full_model, cores = specification.full_model, get_worker_count(settings.cores)
    samples, estimate = run_inference(
        full_model, full_model.build_training_arrays(data), settings, cores, included=included
    )
    settings = get_effective_settings(settings, samples)
    return Refit(Posterior(formula, specification, data, samples, settings, len(data)), estimate)


def has_high_rhat(refit: Posterior, convergence: Convergence) -> bool:
    """Return whether any R-hat of a sampled refit is above `MAX_RHAT`."""
    return refit.algorithm == "sampling" and bool(np.any(convergence.rhat > MAX_RHAT))


def validate_likelihood_factorizes(specification: ModelSpecification, operation: str) -> None:
    """Raise a BrmxError, which names the `operation`, if the residuals of the rows are correlated."""
    if any(isinstance(term, HasJointLikelihood) for term in specification.full_model.terms):
        raise BrmxError(
            "With cosy(), unstr() or cov = TRUE, each row is scored given all others of its series, so "
            f"{operation} is not possible. Use loo() without group= or reloo=."
        )


def validate_can_refit(specification: ModelSpecification) -> None:
    validate_likelihood_factorizes(specification, "refitting without some")
    if specification.resp and any(isinstance(term, ImputesResponse) for term in specification.terms):
        raise BrmxError("With mi(), a refit scores all responses together. Leave out resp=.")


def can_refit(specification: ModelSpecification) -> bool:
    try:
        validate_can_refit(specification)
    except BrmxError:
        return False
    return True


def resolve_refit_settings(fit: Posterior, options: SamplerOptions) -> Settings:
    """Return the settings of refits. The fit's `min_ess` is dropped, because its draw count reflects it."""
    validate_names("argument", options, SamplerOptions.__annotations__)
    settings = resolve_settings(options, replace(get_per_dataset_settings(fit.settings), min_ess=None))
    if options.get("file") is not None or options.get("file_refit") is not None:
        raise BrmxError(
            "Refits for cross-validation are not kept, so leave out file= and file_refit=. "
            "add_criterion() stores the result in the fit's file."
        )
    if options.get("sample_prior") not in (None, "no", False):
        raise BrmxError("Cross-validation uses only the posterior, so leave out sample_prior=.")
    return settings
