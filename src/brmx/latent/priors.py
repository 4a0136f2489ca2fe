"""`LatentPrior`: the prior of one factor's effects, given the hyperparameters.

Level j has the effects L_j v_j. A prior says how the Cholesky factor L_j follows from the factor's scale,
and how each effect's v covaries between levels. Stratified and Student-t priors wrap another prior.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from brmx.arrays import Array, Scalar
from brmx.compilation.padding import pad_last_axis

SOFTPLUS_SHARPNESS = 4.0  # of the softplus that keeps a mixing variable's cube root positive


class LevelCovariance(NamedTuple):
    """The covariance `cholesky_factor @ cholesky_factor.T` between levels, of the effects that have one."""

    cholesky_factor: np.ndarray  # (levels, levels)
    is_related: np.ndarray  # (effects,)


class LevelScales(NamedTuple):
    """The levels' Cholesky factors, and the log-density and log-Jacobian of any auxiliary variables."""

    scale: Array  # (effects, effects), with a last axis of levels if they differ
    log_density: Scalar = 0.0
    log_jacobian: Scalar = 0.0


class LatentPrior:
    """The interface of a factor's prior. Its defaults describe independent normal levels with one scale."""

    @property
    def covariance(self) -> LevelCovariance | None:
        """The covariance between levels, or None if they are independent."""
        return None

    @property
    def varies_by_level(self) -> Array:
        """A mask over the effects, or one value for all: whether the scale differs between levels."""
        return np.array(False)

    @property
    def has_auxiliary_variables(self) -> bool:
        """Whether the sampler needs one more coordinate for each level."""
        return False

    def pad(self, level_count: int, padded_count: int) -> LatentPrior:
        """Return the pytree that a compiled program reads. Solvers apply `covariance`, so it is omitted."""
        return IidPrior()

    def select_scales(self, scale: Array) -> Array:
        """Return each level's Cholesky factor, with any auxiliary variables at their typical values."""
        return scale

    def compute_scales(self, scale: Array, degrees: Array | None, auxiliary: Array | None) -> LevelScales:
        """Return each level's Cholesky factor, given nearly standard normal `auxiliary` of (levels,)."""
        return LevelScales(self.select_scales(scale))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class IidPrior(LatentPrior):
    """Independent normal levels with one scale."""


@dataclass(frozen=True)
class KnownCovariancePrior(LatentPrior):
    """Normal levels with a known covariance between them."""

    level_covariance: LevelCovariance

    @property
    def covariance(self) -> LevelCovariance:
        return self.level_covariance


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StratifiedPrior(LatentPrior):
    """Each level takes the scale of its stratum, which is an index along the scale's last axis."""

    base: LatentPrior
    strata: Array  # (levels,)
    is_stratified: Array  # (effects,)

    @property
    def covariance(self) -> LevelCovariance | None:
        return self.base.covariance

    @property
    def varies_by_level(self) -> Array:
        return self.is_stratified

    def pad(self, level_count: int, padded_count: int) -> Self:
        base = self.base.pad(level_count, padded_count)
        return replace(self, base=base, strata=pad_last_axis(self.strata, padded_count))

    def select_scales(self, scale: Array) -> Array:
        return scale[..., self.strata]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StudentTPrior(LatentPrior):
    """Some effects are divided by the square root of their level's Gamma(df / 2, df / 2) mixing variable.

    Given those variables the levels are normal, so they are whitened and integrated out like any others.
    """

    base: LatentPrior
    is_student_t: Array  # (effects,)
    unpadded_mask: Array | None = None  # (padded levels,)

    @property
    def covariance(self) -> LevelCovariance | None:
        return self.base.covariance

    @property
    def varies_by_level(self) -> Array:
        return self.base.varies_by_level | self.is_student_t

    @property
    def has_auxiliary_variables(self) -> bool:
        return True

    def pad(self, level_count: int, padded_count: int) -> Self:
        mask = pad_last_axis(np.ones(level_count), padded_count)
        return replace(self, base=self.base.pad(level_count, padded_count), unpadded_mask=mask)

    def select_scales(self, scale: Array) -> Array:
        return self.base.select_scales(scale)

    def compute_scales(self, scale: Array, degrees: Array | None, auxiliary: Array | None) -> LevelScales:
        assert degrees is not None and auxiliary is not None and self.unpadded_mask is not None
        log_mixing, log_densities, log_slopes = transform_to_log_gamma(degrees / 2, auxiliary)
        multipliers = jnp.where(self.is_student_t[:, None], jnp.exp(-0.5 * log_mixing), 1.0)
        return LevelScales(
            jnp.atleast_3d(self.select_scales(scale)) * multipliers[:, None],
            log_densities @ self.unpadded_mask,
            log_slopes @ self.unpadded_mask,
        )


def transform_to_log_gamma(shape: Array, z: Array) -> tuple[Array, Array, Array]:
    """Return the log of a Gamma(shape, shape) variable, its log-density, and the log of its slope in `z`.

    A gamma variable's cube root is nearly normal (Wilson and Hilferty, 1931), so `z` is too, at any shape.
    """
    x = SOFTPLUS_SHARPNESS * (1 - 1 / (9 * shape) + z / (3 * jnp.sqrt(shape)))
    softplus = jax.nn.softplus(x)
    log_softplus = jnp.log(softplus)
    log_variate = 3 * (log_softplus - jnp.log(jax.nn.softplus(SOFTPLUS_SHARPNESS)))
    log_slope = log_variate + x - softplus - log_softplus + jnp.log(SOFTPLUS_SHARPNESS / jnp.sqrt(shape))
    constant = shape * jnp.log(shape) - gammaln(shape)
    return log_variate, constant + shape * (log_variate - jnp.exp(log_variate)) - log_variate, log_slope
