"""`file=`: when a saved fit is reused, and when it is replaced."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from brmx.errors import BrmxError, warn
from brmx.fitting.executors import get_per_dataset_settings
from brmx.fitting.options import SamplerOptions
from brmx.latent.samples import Settings
from brmx.model.model import Model
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import compute_fit_convergence
from brmx.storage.paths import normalize_path, validate_writable
from brmx.storage.provenance import (
    compute_provenance,
    describe_source,
    find_custom_families,
    matches_log_likelihood,
)
from brmx.storage.saved_fit import SavedFit, read_if_exists, write_fit
from brmx.terms.base import Term
from brmx.terms.queries import CanBeObsolete

# An explicit setting at least this high satisfies a later call that leaves the setting to the sampler.
SUFFICIENT_WARMUP = 150
SUFFICIENT_ADAPT_DELTA = 0.8

REMEDY = "Remove it, or give file= another path."


def load_or_fit[P: Posterior](
    fit_type: type[P],
    model: Model,
    settings: Settings,
    options: SamplerOptions,
    run_sampler: Callable[[], P],
    other_data: str = "",
) -> P:
    """Return the fit in `file=` if it satisfies the call, and otherwise save and return `run_sampler()`.

    `other_data` is a digest of any data sets besides the model's.
    """
    if (file := options.get("file")) is None:
        return run_sampler()
    path, policy = normalize_path(file), options.get("file_refit")
    source = describe_source(model, settings, other_data)  # raises for data that cannot be saved
    saved = read_if_exists(path, REMEDY)
    if saved and policy != "always":
        fit, differences = _compare_with_call(saved, source, fit_type, model, settings)
        if isinstance(fit, fit_type) and not differences:
            return fit
        if policy == "never":
            raise BrmxError(
                f"The fit in '{path}' does not match this call in: {', '.join(differences)}. With "
                "file_refit='never' it is left as it is. Open it with brmx.load(), give file= another path, "
                "or pass file_refit='on_change' to replace it."
            )
    validate_writable(path)
    identity, had_data = _get_identity(saved), saved is None or saved.has_data
    saved = fit = None  # frees the old draws before sampling
    return _save_or_warn(run_sampler(), path, identity, had_data)


def _compare_with_call(
    saved: SavedFit, source: dict[str, str], fit_type: type, model: Model, settings: Settings
) -> tuple[Posterior | None, list[str]]:
    """Return the saved fit, if it has the call's model, and the reasons why it cannot be reused."""
    if differences := saved.find_differences(source):
        return None, differences
    families = find_custom_families(model.specification)
    if not set(saved.provenance.custom_families) <= {family.name for family in families}:
        return None, ["family"]
    fit = saved.decode_fit(families)
    if type(fit) is not fit_type:
        return None, ["fitting function"]
    if any(map(_is_obsolete, fit.specification.terms)):
        return None, ["definition of ar(), which has changed since it was saved"]
    # The priors are equal, but `update` also needs to know which of them this call stated or autoscaled.
    specification = replace(fit.specification, priors=model.specification.priors)
    fit = replace(
        fit,
        specification=specification,
        data=model.data,
        settings=replace(fit.settings, cores=settings.cores),
    )
    if not matches_log_likelihood(fit, saved.provenance):
        return None, ["custom family's likelihood"]
    return fit, _find_unmet_settings(fit, settings)


def _is_obsolete(term: Term) -> bool:
    """Return whether the formula that built this stored term now describes another model."""
    return isinstance(term, CanBeObsolete) and term.is_obsolete


def _find_unmet_settings(fit: Posterior, requested: Settings) -> list[str]:
    """Return the options that require more than the fit has. A longer or stricter run satisfies them."""
    stored = get_per_dataset_settings(fit.settings)
    is_met = {
        "chains": stored.chains >= requested.chains,
        "iter": stored.draws >= requested.draws,
        "thin": stored.kept >= requested.kept or stored.thin <= requested.thin,
        "min_ess": (stored.min_ess or 0) >= (requested.min_ess or 0)
        or _compute_min_ess(fit) >= (requested.min_ess or 0),
    }
    if fit.algorithm == "sampling":
        warmup = fit.samples.warmup if stored.warmup is None else stored.warmup
        if requested.warmup is None:
            is_met["warmup"] = stored.warmup is None or warmup >= SUFFICIENT_WARMUP
        else:
            is_met["warmup"] = warmup >= requested.warmup
        if stored.adapt_delta is None:
            is_met["adapt_delta"] = requested.adapt_delta is None
        else:
            is_met["adapt_delta"] = stored.adapt_delta >= (requested.adapt_delta or SUFFICIENT_ADAPT_DELTA)
        is_met["max_treedepth"] = stored.max_treedepth >= requested.max_treedepth
    return [option for option, is_satisfied in is_met.items() if not is_satisfied]


def _compute_min_ess(fit: Posterior) -> float:
    diagnostics = compute_fit_convergence(fit)
    return np.nan_to_num(np.fmin.reduce([*diagnostics.bulk_ess, *diagnostics.tail_ess]))


def _get_identity(saved: SavedFit | None) -> object:
    """Return a value that changes when another fit is saved, but not when criteria are added."""
    return saved and (saved.provenance.source, saved.draws_digest)


def _save_or_warn[P: Posterior](fit: P, path: Path, replaced_identity: object, had_data: bool) -> P:
    """Save a new fit. Any failure is only a warning, because an exception would discard the draws."""
    try:
        saved = read_if_exists(path, REMEDY)
        if saved and _get_identity(saved) != replaced_identity:
            raise BrmxError(f"Another fit was saved to '{path}' during sampling, and is left as it is.")
        include_data = had_data and (saved is None or saved.has_data)
        write_fit(path, fit, compute_provenance(fit), include_data, saved)
    except Exception as error:
        reason = str(error) or type(error).__name__
        warn(f"The fit is returned but was not saved; keep it with fit.save(path). {reason}")
        return fit
    return replace(fit, file=path)
