"""Run the algorithm that the settings name on a built model."""

import math
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from brmx.errors import warn
from brmx.fitting.file_policy import load_or_fit
from brmx.fitting.options import SamplerOptions, is_progress_enabled
from brmx.fitting.progress import show_progress_bar
from brmx.inference.result import InferenceResult
from brmx.inference.sampler import sample_posterior
from brmx.latent.problem import ModelArrays
from brmx.latent.samples import Samples, Settings
from brmx.model.centring import centre_latent_series, restore_innovations
from brmx.model.conditioning import precondition_design
from brmx.model.lowering import build_problem
from brmx.model.model import Model
from brmx.model.prior_draws import draw_prior
from brmx.model.propriety import check_flat_priors
from brmx.model.specification import ModelSpecification
from brmx.parallel import get_worker_count
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import compute_convergence, compute_fit_convergence, get_convergence_warnings


def fit_model[P: Posterior](
    fit_type: type[P], model: Model, settings: Settings, options: SamplerOptions
) -> P:
    """Sample with a progress bar, unless `file` already holds the fit, and warn of convergence problems."""

    def run_sampler() -> P:
        with show_progress_bar(settings, is_progress_enabled(options)) as on_progress:
            cores = get_worker_count(settings.cores)
            samples = run_inference(model.specification, model.rows, settings, cores, on_progress).samples
        actual_settings = get_effective_settings(settings, samples)
        return fit_type(
            model.formula, model.specification, model.data, samples, actual_settings, len(model.data)
        )

    fit = load_or_fit(fit_type, model, settings, options, run_sampler)
    for message in get_convergence_warnings(fit, compute_fit_convergence(fit)):
        warn(message)
    return fit


def get_effective_settings(settings: Settings, samples: Samples) -> Settings:
    """Return `settings` with the actual number of draws, which `min_ess` can have increased."""
    kept = len(samples.statistics["diverging"]) // settings.chains
    return settings if kept == settings.kept else replace(settings, draws=kept * settings.thin)


def run_inference(
    specification: ModelSpecification,
    rows: ModelArrays,
    settings: Settings,
    cores: int,
    on_progress: Callable[[int], object] = lambda _: None,
    included: np.ndarray | None = None,
) -> InferenceResult:
    """Draw from the posterior of the `included` rows, by default all. Subsets share one compiled program."""
    if settings.min_ess and (settings.sample_prior == "only" or settings.algorithm != "sampling"):
        # These draws are independent, so their number is their effective sample size.
        kept = max(settings.kept, math.ceil(settings.min_ess / settings.chains))
        settings = replace(settings, draws=kept * settings.thin)
    if settings.sample_prior == "only":
        return InferenceResult(draw_prior(specification, rows, settings))
    check_flat_priors(specification, rows if included is None else rows.take(included))

    def compute_min_ess(values: dict[str, np.ndarray]) -> float:
        diagnostics = compute_convergence(
            np.array([entry.value for entry in specification.get_summary_variables(values)]), settings.chains
        )
        return np.nanmin([*diagnostics.bulk_ess, *diagnostics.tail_ess, np.inf])

    rows = centre_latent_series(specification, rows, included)
    problem = replace(
        precondition_design(specification, build_problem(specification, rows)), included=included
    )
    with jax.enable_x64(True):
        if settings.algorithm != "sampling":
            from brmx.inference.variational import fit_approximation  # imports NumPyro

            result = InferenceResult(fit_approximation(problem, settings))
        else:
            batched = jax.default_backend() != "cpu"
            result = sample_posterior(problem, settings, cores, on_progress, compute_min_ess, batched)
        return result._replace(samples=restore_innovations(specification, rows, result.samples))
