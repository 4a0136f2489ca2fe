"""Standard normal variables, from which a term derives the coefficients of its columns."""

from dataclasses import dataclass

import numpy as np

from brmx.parameters.scalars import Scalars
from brmx.priors.scalar import ScalarPrior


@dataclass(frozen=True)
class StandardNormals(Scalars):
    """The latent variables of a non-centred parameterisation."""

    @classmethod
    def for_coefficients(cls, name: str, labels: tuple[str, ...], is_mixed: bool = False) -> StandardNormals:
        """Create those of the coefficients `name`. If `is_mixed`, a coefficient depends on several."""
        size = len(labels)
        return cls(
            f"z{name}",
            labels,
            (ScalarPrior("std_normal", ()),) * size,
            np.zeros(size),
            np.ones(size),
            is_linear=True,
            derived_name=name,
            derived_column_count=size if is_mixed else 0,
        )

    def log_prior(self, draws: np.ndarray) -> np.ndarray:
        """Return zeros: like group effects, they are excluded from `lprior` and from power-scaling."""
        return np.zeros(draws.shape[-1])

    def compute_log_density(self, draws: np.ndarray) -> np.ndarray:
        return -0.5 * (np.square(draws) + np.log(2 * np.pi)).sum(0)
