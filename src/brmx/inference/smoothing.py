"""Smooth a likelihood's non-differentiable points in the gradient, but not in the acceptance step.

A step across such a point has an error of first order, and over thousands of rows those force tiny steps.
Leapfrog steps are reversible and preserve volume under any gradient, so the posterior stays exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import lax

from brmx.arrays import Array

WIDTHS = np.append(0.0, np.geomspace(2**-14, 2, 62))  # in units of the family's scale


class GradientSmoothing(NamedTuple):
    """The density itself is smoothed only to measure what a width would change."""

    gradient_width: Array = WIDTHS[0]
    density_width: Array = WIDTHS[0]

    def __call__(self, compute_log_density: Callable[[Array], Array]) -> Array:
        """Given a function of the width, return its value at one width with its gradient at the other."""
        smoothed = compute_log_density(self.gradient_width)
        return smoothed + lax.stop_gradient(compute_log_density(self.density_width) - smoothed)


def select_smoothing_width(
    compute_potentials: Callable[[GradientSmoothing], np.ndarray], acceptance_rate: float
) -> GradientSmoothing:
    """Return the widest smoothing that allows `acceptance_rate`, from the potentials of posterior draws.

    What the gradient omits is an error that no step size removes. It may take a third of the variance that
    the rate allows. So a peak that tied responses make in the posterior is not smoothed.
    """
    exact, low, high = compute_potentials(GradientSmoothing()), 0, len(WIDTHS)
    while high - low > 1:
        middle = (low + high) // 2
        errors = compute_potentials(GradientSmoothing(density_width=WIDTHS[middle])) - exact
        low, high = (middle, high) if errors.std() < 1 - acceptance_rate else (low, middle)
    return GradientSmoothing(WIDTHS[low])
