"""The damped Newton iteration, for any problem that can evaluate a loss and propose a step."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np


class HasLoss(Protocol):
    @property
    def loss(self) -> float: ...


class NewtonPoint(NamedTuple):
    loss: float
    x: np.ndarray  # (unknowns,)
    gradient: np.ndarray  # (unknowns,)


def search_line[T: HasLoss](take_step: Callable[[float], T], loss: float, max_halvings: int) -> T | None:
    """Return `take_step(length)` for the first length of 1, 1/2, 1/4, ... that lowers `loss`, or None."""
    for halving_count in range(max_halvings):
        trial = take_step(0.5**halving_count)
        if trial.loss < loss:
            return trial
    return None


def minimize_by_newton(
    evaluate: Callable[[np.ndarray], NewtonPoint],
    propose_step: Callable[[NewtonPoint], np.ndarray | None],
    start: NewtonPoint,
    max_steps: int,
    max_halvings: int,
) -> NewtonPoint:
    """Take damped steps until `propose_step` returns None or a step no longer lowers the loss."""

    def take_step(origin: np.ndarray, step: np.ndarray, length: float) -> NewtonPoint:
        return evaluate(origin + length * step)

    point = start
    for _ in range(max_steps):
        if (step := propose_step(point)) is None:
            break
        if (trial := search_line(partial(take_step, point.x, step), point.loss, max_halvings)) is None:
            break
        point = trial
    return point
