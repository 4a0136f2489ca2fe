"""A scalar prior as a NumPyro distribution."""

from math import isfinite

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from brmx.arrays import Array
from brmx.errors import BrmxError
from brmx.priors.distributions import DISTRIBUTIONS
from brmx.priors.scalar import FLAT, ScalarPrior


class PriorDistribution(Distribution):
    """Wraps a `ScalarPrior`, because NumPyro truncates few distributions and lacks several of Stan's."""

    pytree_aux_fields = ("prior",)

    def __init__(self, prior: ScalarPrior) -> None:
        self.prior = prior
        super().__init__()

    @property
    def support(self) -> constraints.Constraint:
        lower, upper = self.prior.lower, self.prior.upper
        if isfinite(lower) and isfinite(upper):
            return constraints.interval(lower, upper)
        if isfinite(lower):
            return constraints.greater_than(lower)
        return constraints.less_than(upper) if isfinite(upper) else constraints.real

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        if self.prior.name == FLAT:
            return jnp.zeros_like(value)
        kernel, median = DISTRIBUTIONS[self.prior.name].log_kernel, self.prior.quantile(np.array(0.5))
        constant = self.prior.log_density(median) - kernel(median, *self.prior.arguments)
        return kernel(value, *self.prior.arguments) + constant

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if not self.prior.is_proper:
            raise BrmxError("A flat prior cannot be drawn from. Give every parameter a proper prior.")
        dtype = np.dtype(jnp.result_type(float))

        def compute_quantile_bits(uniform: Array) -> np.ndarray:
            """Return 32-bit words, because a callback's thread does not inherit the caller's 64-bit mode."""
            quantile = np.asarray(self.prior.quantile(np.asarray(uniform, float)), dtype)
            return quantile[..., None].view(np.uint32)

        uniform = jax.random.uniform(key, sample_shape, jnp.float32, minval=2.0**-24)
        result_type = jax.ShapeDtypeStruct((*sample_shape, dtype.itemsize // 4), np.uint32)
        bits = jax.pure_callback(compute_quantile_bits, result_type, uniform, vmap_method="expand_dims")
        return bits.view(dtype)[..., 0]
