"""The container of a fit's specification, data, draws and settings."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brmx.errors import BrmxError
from brmx.latent.samples import Samples, Settings
from brmx.model.specification import ModelSpecification
from brmx.terms.variables import COEFFICIENT_CLASSES, SummaryVariable


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The state of a fit. `Fit` adds the public functions as methods."""

    formula: str
    specification: ModelSpecification
    data: pd.DataFrame | None  # the rows and columns used; None if the fit was saved without them
    samples: Samples
    settings: Settings
    observations: int  # the number of fitted rows
    file: Path | None = None  # the path from which the fit was loaded, or to which it was saved
    criteria: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def summary_variables(self) -> list[SummaryVariable]:
        """The draws of the variables that a summary shows, and of centred intercepts."""
        return self.specification.get_summary_variables(self.samples.values)

    @property
    def population(self) -> list[SummaryVariable]:
        """The population-level coefficients."""
        return [entry for entry in self.summary_variables if entry.class_ in COEFFICIENT_CLASSES]

    @property
    def algorithm(self) -> str:
        """The settings' algorithm, or "prior" for direct draws from the prior."""
        return "prior" if self.settings.sample_prior == "only" else self.settings.algorithm

    @property
    def ndraws(self) -> int:
        """The number of kept draws in all chains."""
        return self.settings.chains * self.settings.kept

    def get_training_data(self) -> pd.DataFrame:
        """Return the fitted rows, or raise a BrmxError if the fit was saved without them."""
        if self.data is None:
            raise BrmxError("This fit was saved without its data. Pass newdata, or save it with data=True.")
        return self.data

    def get_latent_draws(self, term: object) -> np.ndarray:
        """Return the (effects, rows, draws) of a term that has latent variables for single rows."""
        latents = self.specification.full_model.latents
        return self.samples.latents[next(index for index, latent in enumerate(latents) if latent is term)]

    def validate_has_likelihood(self, caller: str) -> None:
        """Raise a BrmxError that names `caller` if the draws are from the prior alone."""
        if self.settings.sample_prior == "only":
            raise BrmxError(
                f"{caller} needs a posterior, but this fit has sample_prior='only'. Refit without it."
            )
