"""Save a fit, load it, and add criteria to its file."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from brmx.calls import public_api
from brmx.errors import BrmxError, format_names, warn
from brmx.families.family import Family
from brmx.posterior.container import Posterior
from brmx.storage.paths import PathLike, normalize_path
from brmx.storage.provenance import compute_provenance, find_custom_families, matches_log_likelihood
from brmx.storage.saved_fit import SavedFit, read_if_exists, write_fit


@public_api
def save(fit: Posterior, path: PathLike, data: bool | None = None, overwrite: bool = False) -> Path:
    """Write the fit to one netCDF file, which `load` and ArviZ open, and return its path.

    Args:
        fit: The fit, which is not modified.
        path: The file to write. ".nc" is added to a name without a suffix. Missing directories are created.
        data: Whether to include the training rows. Without them, the loaded fit predicts for `newdata` only.
            By default the rows are included, unless the file replaces one that has none.
        overwrite: Whether to replace a file that is not a readable brmx fit, or `fit.file` after another
            fit has been saved there.
    """
    if not isinstance(fit, Posterior):
        raise BrmxError(f"save() takes a fit and then a path, not a {type(fit).__name__}.")
    path = normalize_path(path)
    remedy = "Pass overwrite=True to replace it, or choose another path."
    try:
        existing = read_if_exists(path, remedy)
    except BrmxError:
        if not overwrite:
            raise
        existing = None

    provenance = compute_provenance(fit)
    if existing and fit.file and fit.file.resolve() == path.resolve():
        if existing.contains_fit(fit):
            provenance = existing.provenance  # which a fit without its data could not recompute
        elif not overwrite:
            raise BrmxError(f"'{path}' now holds another fit, which was saved after this one. {remedy}")
    if data is None:
        data = existing is None or existing.has_data
        if not data and fit.data is not None:
            warn(f"'{path}' has no training rows, so they are left out again. Pass data=True to add them.")
    write_fit(path, fit, provenance, data, force=True)
    return path


def read_fit(path: PathLike, families: Iterable[Family]) -> Posterior:
    """Read a saved fit, and warn if a custom family is not the one that was fitted."""
    saved = SavedFit.from_path(normalize_path(path))
    fit = saved.decode_fit(families)
    can_compare = saved.has_data and saved.provenance.custom_families
    if can_compare and not matches_log_likelihood(fit, saved.provenance):
        warn(
            f"The custom family {format_names(saved.provenance.custom_families)} gives another "
            f"log-likelihood than when '{saved.path}' was saved, so the draws are not its posterior. "
            "Refit with update()."
        )
    return fit


def save_criteria(fit: Posterior, path: Path, names: Iterable[str]) -> None:
    """Add the named entries of `fit.criteria` to the file, if that still holds the fit."""
    saved = SavedFit.from_path(path)
    if not saved.contains_fit(fit):
        raise BrmxError(f"'{path}' now holds another fit, and is left as it is.")
    stored = saved.decode_fit(find_custom_families(fit.specification))
    criteria = fit.criteria | stored.criteria | {name: fit.criteria[name] for name in names}
    write_fit(path, replace(stored, criteria=criteria), saved.provenance, saved.has_data, saved)
