"""The Cholesky factor of a correlation matrix, with an LKJ prior."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from scipy.special import betaln

from brmx.arrays import Array, Scalar
from brmx.parameters.base import Parameter

LKJ_NAMES = ("lkj", "lkj_corr", "lkj_corr_cholesky")


def extract_correlations(factor: Array) -> dict[tuple[int, int], Array]:
    """Return correlations in brms's order (12, 13, 23) from a Cholesky `factor`, (n, n) or (n, n, draws)."""
    return {(i, j): (factor[i] * factor[j]).sum(0) for j in range(len(factor)) for i in range(j)}


@dataclass(frozen=True)
class Correlation(Parameter):
    """A factor of shape (size, size), built from partial correlations.

    Under an LKJ prior these have independent beta distributions (Lewandowski et al., 2009).
    """

    name: str
    size: int
    concentration: float

    @property
    def initial_unconstrained(self) -> np.ndarray:
        return np.zeros(self.size * (self.size - 1) // 2)

    @property
    def prior_parameters(self) -> np.ndarray:
        """The exponent of each diagonal entry in the prior density, of shape (size,)."""
        return self.size - 1 - np.arange(self.size) + 2 * (self.concentration - 1)

    def _compute_beta_shapes(self) -> np.ndarray:
        return self.concentration + (self.size - 2 - np.tril_indices(self.size, -1)[1]) / 2

    def _build_factor(
        self, partial: Array, log_complement: Array, exp: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """Return the factor, and the log norm of each of its rows from each column onwards.

        `partial` and `log_complement`, which is log(1 - partial^2), have shape (pairs,) or (pairs, draws).
        """
        scatter = np.zeros((self.size, self.size, len(partial)))
        scatter[(*np.tril_indices(self.size, -1), np.arange(len(partial)))] = 1
        log_norm = (scatter.cumsum(1) - scatter) @ log_complement / 2
        return ((scatter @ partial).T + np.eye(self.size)).T * exp(log_norm), log_norm

    def constrain(self, unconstrained: Array, prior_parameters: Array) -> tuple[Array, Scalar]:
        magnitude = jnp.abs(unconstrained)
        log_complement = 2 * (np.log(2) - magnitude - jnp.log1p(jnp.exp(-2 * magnitude)))
        factor, log_norm = self._build_factor(jnp.tanh(unconstrained), log_complement, jnp.exp)
        return factor, log_complement.sum() + (log_norm * np.tri(self.size, k=-1)).sum()

    def log_kernel(self, value: Array, prior_parameters: Array) -> Scalar:
        return (prior_parameters * jnp.log((value * np.eye(self.size)).sum(0))).sum()

    def log_prior(self, draws: np.ndarray) -> np.ndarray:
        shapes = self._compute_beta_shapes()
        log_normalizer = ((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes)).sum()
        return np.log(np.diagonal(draws)) @ self.prior_parameters - log_normalizer

    def draw_from_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shapes = self._compute_beta_shapes()[:, None]
        partial = 2 * rng.beta(shapes, shapes, (len(shapes), count)) - 1
        factor, _ = self._build_factor(partial, np.log(np.maximum(1 - partial**2, 1e-300)), np.exp)
        return factor

    def sample_site(self) -> Array:
        import numpyro

        return numpyro.sample(self.name, numpyro.distributions.LKJCholesky(self.size, self.concentration))
