"""The mode of a few hyperparameters, by Newton's method with a Hessian from differences of gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brmx.newton import NewtonPoint, minimize_by_newton

MAX_STEPS = 25
MAX_HALVINGS = 12
MAX_STEP_LENGTH = 2.0  # hyperparameters are logs, logits and the like, so this is a long step
DIFFERENCE_WIDTH = 1e-4
MIN_IMPROVEMENT = 0.05
MIN_CURVATURE = 0.25


class Minimum(NamedTuple):
    x: np.ndarray  # (unknowns,)
    hessian: np.ndarray  # positive definite, near `x`
    improvement: float  # of the objective


def find_minimum(objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray) -> Minimum:
    """Minimise a function that returns its value and its gradient."""
    hessian = np.eye(len(start))

    def evaluate(x: np.ndarray) -> NewtonPoint:
        value, gradient = objective(x)
        return NewtonPoint(value, x, gradient)

    def propose_step(point: NewtonPoint) -> np.ndarray | None:
        nonlocal hessian
        offsets = DIFFERENCE_WIDTH * np.eye(len(start))
        rows = np.array(
            [(objective(point.x + offset)[1] - point.gradient) / DIFFERENCE_WIDTH for offset in offsets]
        )
        curvatures, directions = np.linalg.eigh(np.nan_to_num((rows + rows.T) / 2))
        curvatures = np.maximum(np.abs(curvatures), MIN_CURVATURE)
        hessian = (directions * curvatures) @ directions.T
        step = -directions @ (directions.T @ point.gradient / curvatures)
        if not -point.gradient @ step / 2 > MIN_IMPROVEMENT:
            return None
        return step * min(1.0, MAX_STEP_LENGTH / np.abs(step).max())

    first = evaluate(start)
    if not (len(start) and np.isfinite(first.loss)):
        return Minimum(start, hessian, 0.0)
    last = minimize_by_newton(evaluate, propose_step, first, MAX_STEPS, MAX_HALVINGS)
    return Minimum(last.x, hessian, first.loss - last.loss)
