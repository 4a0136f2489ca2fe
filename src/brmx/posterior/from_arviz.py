"""Names from ArviZ, which is slow to import. Import this module only inside functions."""

from dataclasses import dataclass

# ArviZ would register a lazy NumPyro, which a later `import numpyro.distributions` leaves broken.
import numpyro  # noqa: F401

# isort: split
from arviz_stats import psense
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold
from xarray import DataArray

__all__ = ["ELPDData", "ELPDDataWAIC", "KFoldResult", "LooResult", "psense"]


def _format_error(mcse: float | None) -> str:
    return "" if mcse is None else f"\n\nMonte Carlo SE of elpd: {mcse:.2f}"


@dataclass(kw_only=True, repr=False)
class LooResult(ELPDDataLOO):
    """ArviZ's result of leave-one-out, with the Monte Carlo standard errors of `elpd` and `elpd_i`."""

    mcse: float | None = None  # None in a result that was saved without it
    mcse_i: DataArray | None = None

    def __str__(self) -> str:
        return super().__str__().rstrip() + _format_error(self.mcse)


@dataclass(kw_only=True, repr=False)
class KFoldResult(ELPDDataLOOKFold):
    """ArviZ's result of K-fold cross-validation, with the Monte Carlo standard errors."""

    mcse: float | None = None
    mcse_i: DataArray | None = None

    def __str__(self) -> str:
        return super().__str__().rstrip() + _format_error(self.mcse)


class ELPDDataWAIC(ELPDData):
    """The result of `waic`, for which ArviZ has no class."""

    kind = "waic"
