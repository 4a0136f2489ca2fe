"""A nonlinear map for each level of the last factor: its skew, and how its centre follows other coordinates.

Whitening leaves each level slightly skewed, and ignores hyperparameters that shift the predictor. Over
thousands of levels those small errors add up, and would force short steps. Thresholds and a mixture's
weights shift the predictor so far that even a few levels would mix slowly.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.inference.solvers.linalg import sum_logs

MAX_LEADING_COUNT = 16
DRAWS_PER_UNKNOWN = 3
TRANSITION_WIDTH = 4.0  # the map is quadratic well within this distance, and linear beyond it
MAX_SKEW = 0.8  # at 1 the map would not be monotonic
RIDGE = 1.0


def _compute_radius(u: Array) -> Array:
    return u.__array_namespace__().sqrt(TRANSITION_WIDTH**2 + u**2)


class SkewTransform(NamedTuple):
    """x = centre + response' leading + u + skew * (hypot(w, u) - w), where w is TRANSITION_WIDTH.

    u stands for each of the trailing coordinates. The host methods take (..., coordinates).
    """

    centre: Array
    response: Array  # (leading coordinates, levels)
    skew: Array

    @classmethod
    def create_identity(cls, leading: int, size: int) -> SkewTransform:
        return cls(np.zeros(size), np.zeros((min(leading, MAX_LEADING_COUNT), size)), np.zeros(size))

    def __call__(self, point: Array) -> tuple[Array, Array]:
        """Return the image of one point, and the log of the Jacobian."""
        u = self._get_levels(point)
        offsets = jnp.pad(self._compute_offsets(point), (len(point) - len(u), 0))
        return point + offsets, sum_logs(self._compute_slope(u))

    def _compute_offsets(self, points: Array) -> Array:
        return self._compute_centres(points) + self.skew * (
            _compute_radius(self._get_levels(points)) - TRANSITION_WIDTH
        )

    def _compute_slope(self, u: Array) -> Array:
        return 1 + self.skew * u / _compute_radius(u)

    def _compute_centres(self, points: Array) -> Array:
        return self.centre + points[..., : len(self.response)] @ self.response

    def _get_levels(self, points: Array) -> Array:
        return points[..., -len(self.skew) :]

    def apply(self, points: np.ndarray) -> np.ndarray:
        result = points.copy()
        self._get_levels(result)[:] += self._compute_offsets(points)
        return result

    def invert(self, x: np.ndarray) -> np.ndarray:
        t, determinant = (
            self._get_levels(x) - self._compute_centres(x) + self.skew * TRANSITION_WIDTH,
            1 - self.skew**2,
        )
        result = x.copy()
        self._get_levels(result)[:] = (
            t - self.skew * np.sqrt(t**2 + determinant * TRANSITION_WIDTH**2)
        ) / determinant
        return result

    def _compute_slope_terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the map's slope, and the derivative of its log."""
        u = self._get_levels(points)
        radius, slope = _compute_radius(u), self._compute_slope(u)
        return slope, self.skew * TRANSITION_WIDTH**2 / (radius * radius * radius * slope)

    def push_gradients(self, points: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        (slope, log_slope_gradient), result = self._compute_slope_terms(points), gradients.copy()
        self._get_levels(result)[:] = (self._get_levels(gradients) + log_slope_gradient) / slope
        result[..., : len(self.response)] -= self._get_levels(result) @ self.response.T
        return result

    def pull_gradients(self, points: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        (slope, log_slope_gradient), result = self._compute_slope_terms(points), gradients.copy()
        result[..., : len(self.response)] += self._get_levels(gradients) @ self.response.T
        self._get_levels(result)[:] = self._get_levels(gradients) * slope - log_slope_gradient
        return result

    def refit(self, x: np.ndarray, gradients: np.ndarray, scale: np.ndarray) -> SkewTransform:
        """Fit the map to (draws, coordinates) whitened draws and gradients, given their rough `scale`.

        A Newton step from a draw misses its level's centre by an amount that is, to first order,
        proportional to the skew. A level's gradient has little noise, so a few dozen draws tell both.
        """
        leading = len(self.response)
        if len(x) < DRAWS_PER_UNKNOWN * (leading + 3):
            return self
        mean = x[:, :leading].mean(0)
        regressors = np.column_stack([np.ones(len(x)), x[:, :leading] - mean])
        projection = np.linalg.solve(
            regressors.T @ regressors + RIDGE * np.diag([0, *scale[:leading] ** 2]), regressors.T
        )

        def compute_residuals(array: np.ndarray) -> np.ndarray:
            return array - regressors @ (projection @ array)

        def dot_columns(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.einsum("ij,ij->j", a, b)

        x, gradients = self._get_levels(x), self._get_levels(gradients)
        distance, gradient_residuals = compute_residuals(x), compute_residuals(gradients)
        variance = np.sqrt(
            (dot_columns(distance, distance) + RIDGE)
            / (dot_columns(gradient_residuals, gradient_residuals) + RIDGE)
        )
        newton_points = x - variance * gradients
        for _ in range(2):
            radius = _compute_radius(distance)
            newton_error = (
                2 * radius - TRANSITION_WIDTH - TRANSITION_WIDTH**2 / radius * (1 + variance / radius**2)
            )  # per unit of skew
            error_residuals = compute_residuals(newton_error)
            skew = np.clip(
                dot_columns(error_residuals, newton_points)
                / (dot_columns(error_residuals, error_residuals) + RIDGE / TRANSITION_WIDTH**2),
                -MAX_SKEW,
                MAX_SKEW,
            )
            coefficients = projection @ (newton_points - skew * newton_error)
            distance = x - regressors @ coefficients
        return SkewTransform(coefficients[0] - mean @ coefficients[1:], coefficients[1:], skew)
