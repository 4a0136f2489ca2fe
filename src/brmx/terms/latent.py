"""The base class of terms with a latent variable for each row, such as a missing value."""

from abc import ABC, abstractmethod

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.formula import Expression
from brmx.terms.base import LinearPredictor, Term


class LatentTerm(Term, ABC):
    """A term with one independent normal variable for each of `latent_predictors` and each level.

    The sampler whitens them as it does group effects. The term reads them with `TermContext.get_predictor`.
    """

    level_count: int  # in the training rows, plus one if some of those rows have no level

    @property
    @abstractmethod
    def latent_predictors(self) -> tuple[LinearPredictor, ...]: ...

    @abstractmethod
    def get_level_indices(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's level, from 0, or -1 if it has none."""

    def get_new_level_indices(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each new row's level. All levels of new rows are drawn independently of the fitted ones."""
        return np.unique(self.get_level_indices(frame), return_inverse=True)[1]

    @property
    def data_names(self) -> tuple[str, ...]:
        """The keys of the design data that describe each row's latent variable."""
        return ()

    def mask_rows(self, data: Values, index: np.ndarray, is_ignored: np.ndarray) -> Values:
        """Return changes to `data_names` for rows that no response uses. `index` holds each row's level."""
        return {}

    def compute_cholesky_factor(self, values: Values) -> Array:
        """Return the diagonal matrix of standard deviations, with a last axis of draws if they vary."""
        return jnp.eye(len(self.latent_predictors))

    def draw_levels(
        self, values: Values, level_count: int, draw_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw (latent predictors, levels, draws) latent variables from their normal prior."""
        sd = np.diagonal(np.atleast_3d(self.compute_cholesky_factor(values))).T
        return sd[:, None] * rng.standard_normal((len(self.latent_predictors), level_count, draw_count))

    def draw_prior(
        self, values: Values, data: Values, index: np.ndarray, draw_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the training rows' latent variables without a likelihood. `index` holds each row's level."""
        return self.draw_levels(values, self.level_count, draw_count, rng)

    def compute_latent_draws(self, values: Values, latents: np.ndarray, frame: pd.DataFrame) -> Values:
        """Return variables by brms's names, from the (latent predictors, levels, draws) of training rows."""
        return {}


def create_latent_predictor(name: str) -> LinearPredictor:
    """Return the linear predictor that passes one latent variable to its term."""
    return LinearPredictor("latent", "", "", 0.0, 1.0, latent_name=name)


def format_covariate_key(function: str, expression: Expression) -> str:
    """Return the key of `me(expression)` or `mi(expression)` in `TermContext.latent_covariates`.

    Saved fits store the result in `LatentCovariate.key`, so a change of format needs a migration.
    """
    return f"true value of ({function} {expression})"
