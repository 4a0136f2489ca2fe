"""Stationary kernels with unit variance and length-scale (Rasmussen and Williams, 2006, section 4.2)."""

from math import gamma, inf, pi, sqrt

import jax.numpy as jnp

from brmx.arrays import Array

# The parameter nu of each Matérn kernel. The squared exponential kernel is their limit.
SMOOTHNESS = {"exp_quad": inf, "matern52": 2.5, "matern32": 1.5, "exponential": 0.5}
# For a finite nu, the correlation is (1 + a r + b r^2 / 3) exp(-r), with these (a, b).
MATERN_COEFFICIENTS = {0.5: (0, 0), 1.5: (1, 0), 2.5: (1, 1)}
# Far below any noise, yet enough for rounding to leave thousands of close points positive definite.
JITTER = 1e-10


def compute_correlation_factor(kernel: str, points: Array) -> Array:
    """Return the Cholesky factor for (points, inputs) in units of length-scales, with NumPy or JAX."""
    xp, nu = points.__array_namespace__(), SMOOTHNESS[kernel]
    squared_distances = sum((axis[:, None] - axis) ** 2 for axis in points.T)
    if nu == inf:
        correlations = xp.exp(-squared_distances / 2)
    else:
        r = xp.sqrt(2 * nu * squared_distances + 1e-200)  # the square root has no derivative at 0
        a, b = MATERN_COEFFICIENTS[nu]
        correlations = (1 + a * r + b * r**2 / 3) * xp.exp(-r)
    return xp.linalg.cholesky(correlations + JITTER * xp.eye(len(points)))


def compute_spectral_amplitudes(kernel: str, frequencies: Array) -> Array:
    """Return the square root of the spectral density at (functions, inputs) angular frequencies."""
    input_count, nu, squared_norms = frequencies.shape[1], SMOOTHNESS[kernel], (frequencies**2).sum(1)
    if nu == inf:
        return (2 * pi) ** (input_count / 4) * jnp.exp(-squared_norms / 4)
    power = nu + input_count / 2
    constant = (4 * pi) ** (input_count / 2) * gamma(power) / gamma(nu) * (2 * nu) ** nu
    return sqrt(constant) * (2 * nu + squared_norms) ** (-power / 2)
