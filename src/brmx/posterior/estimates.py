"""brms's summary of a variable's draws: an estimate, its error and an interval."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.errors import BrmxError
from brmx.priors.defaults import compute_mad

PROBS = (0.025, 0.975)
MAX_CHUNK_ELEMENTS = 2**20


@dataclass(frozen=True)
class Estimates:
    """Computes quantiles with the mean and standard deviation, or if `robust` the median and the MAD."""

    robust: bool = False
    probs: Sequence[float] = PROBS

    def __post_init__(self) -> None:
        if not all(isinstance(p, float | int) and 0 <= p <= 1 for p in np.atleast_1d(self.probs).tolist()):
            raise BrmxError(f"probs must be numbers from 0 to 1, such as (0.025, 0.975), not {self.probs!r}.")

    @property
    def columns(self) -> list[str]:
        return ["Estimate", "Est.Error", *(f"Q{100 * p:g}" for p in np.atleast_1d(self.probs))]

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        """Reduce `draws` of shape (..., draws) to (..., columns)."""
        ordered = np.sort(draws).astype(float, copy=False)
        position = np.append(0.5, self.probs) * (ordered.shape[-1] - 1)
        below, above = (
            ordered[..., np.floor(position).astype(int)],
            ordered[..., np.ceil(position).astype(int)],
        )
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            quantiles = np.where(below == above, below, below + position % 1 * (above - below))
            if self.robust:
                centre, error = quantiles[..., 0], compute_mad(ordered)
            else:
                centre = ordered.mean(-1)
                ordered -= centre[..., None]
                error = np.sqrt(np.einsum("...i,...i->...", ordered, ordered) / (ordered.shape[-1] - 1))
        return np.concatenate([centre[..., None], error[..., None], quantiles[..., 1:]], axis=-1)

    def build_table(self, draws: np.ndarray | Sequence[np.ndarray], index: Iterable[str]) -> pd.DataFrame:
        """Return a row of estimates for each entry of `index`, from `draws` of shape (entries, draws)."""
        chunk_size = max(1, MAX_CHUNK_ELEMENTS // len(draws[0])) if len(draws) else 1
        parts = [
            self(np.asarray(draws[start : start + chunk_size])) for start in range(0, len(draws), chunk_size)
        ]
        return pd.DataFrame(
            np.concatenate(parts) if parts else None, index=pd.Index(index), columns=self.columns
        )
