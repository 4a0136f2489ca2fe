"""The map from the sampler's coordinates to the unconstrained hyperparameters."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.latent.problem import ParameterSpace

# A standard deviation is softplus(x + SHIFT) * exp(GROWTH * x), times a constant. Near zero that is like
# exp(x). Further up it is nearly linear, which avoids the steep potential that a log scale has at large
# values, but it still grows fast enough to shorten the heavy tail that few groups leave.
SHIFT = 2.0
GROWTH = 0.15
SOFTPLUS_AT_ORIGIN = np.log1p(np.exp(SHIFT))
SLOPE_AT_ORIGIN = 1 / (1 + np.exp(-SHIFT)) / SOFTPLUS_AT_ORIGIN + GROWTH
# The log of a length-scale has a steep potential on each side: its prior's below, and the likelihood's
# above. So the map's slope falls beyond this distance from the origin.
LINEAR_RANGE = 0.7


class HyperparameterTransform(NamedTuple):
    """Each field is (hyperparameters,)."""

    origin: Array  # the unconstrained hyperparameters at x = 0
    is_log_sd: Array
    is_log_length_scale: Array | None  # None spares most models from compiling that branch

    @classmethod
    def from_parameters(cls, parameters: ParameterSpace, origin: np.ndarray) -> Self:
        is_length_scale = parameters.is_log_length_scale
        return cls(origin, parameters.is_log_sd, is_length_scale if is_length_scale.any() else None)

    def create_shift(self) -> Self:
        """Return the transform that only adds the origin, which the same compiled program takes."""
        return jax.tree.map(np.zeros_like, self)._replace(origin=self.origin)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Return the unconstrained hyperparameters, and the log of the map's Jacobian."""
        shifted = x + SHIFT
        softplus = jnp.maximum(shifted, 0) + jnp.log1p(jnp.exp(-jnp.abs(shifted)))
        log_sd = jnp.log(softplus / SOFTPLUS_AT_ORIGIN) + GROWTH * x
        log_slope = jnp.log(jnp.exp(shifted - softplus) / softplus + GROWTH)
        offset, log_slope = jnp.where(self.is_log_sd, log_sd, x), jnp.where(self.is_log_sd, log_slope, 0)
        if self.is_log_length_scale is not None:
            log_length_scale = (1 - GROWTH) * LINEAR_RANGE * jnp.arcsinh(x / LINEAR_RANGE) + GROWTH * x
            slope = (1 - GROWTH) / jnp.sqrt(1 + (x / LINEAR_RANGE) ** 2) + GROWTH
            offset = jnp.where(self.is_log_length_scale, log_length_scale, offset)
            log_slope = jnp.where(self.is_log_length_scale, jnp.log(slope), log_slope)
        return self.origin + offset, log_slope.sum()
