"""Non-negative weights that sum to one, with a Dirichlet prior."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import gammaln, xlogy

from brmx.arrays import Array, Scalar
from brmx.parameters.base import Parameter


@dataclass(frozen=True)
class Simplex(Parameter):
    """A vector of the shape of `concentration`, (n,), with n - 1 unconstrained coordinates."""

    name: str
    concentration: np.ndarray

    @property
    def initial_unconstrained(self) -> np.ndarray:
        return np.zeros(len(self.concentration) - 1)

    @property
    def prior_parameters(self) -> np.ndarray:
        return self.concentration - 1.0

    def constrain(self, unconstrained: Array, prior_parameters: Array) -> tuple[Array, Scalar]:
        log_weights = jax.nn.log_softmax(jnp.pad(unconstrained, (0, 1)))
        return jnp.exp(log_weights), log_weights.sum()

    def log_kernel(self, value: Array, prior_parameters: Array) -> Scalar:
        return (prior_parameters * jnp.log(value)).sum()

    def log_prior(self, draws: np.ndarray) -> np.ndarray:
        constant = gammaln(self.concentration.sum()) - gammaln(self.concentration).sum()
        return xlogy(self.prior_parameters[:, None], draws).sum(0) + constant

    def draw_from_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.dirichlet(self.concentration, count).T

    def sample_site(self) -> Array:
        import numpyro

        return numpyro.sample(self.name, numpyro.distributions.Dirichlet(self.concentration))
