"""`Kernel`: one Markov transition on a potential, as a compiled program traces it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brmx.arrays import Array, PyTree
from brmx.inference.potential import HMCState


class Transition(NamedTuple):
    """The next state, and the diagnostics of the move to it."""

    state: HMCState
    key: Array
    workspace: PyTree
    energy: Array
    acceptance_rate: Array
    step_count: Array  # of gradients
    is_divergent: Array


class Kernel(ABC):
    """A transition that leaves exp(-potential) invariant."""

    def allocate_workspace(self, dimension: int) -> PyTree:
        """Return buffers that all transitions of a chain reuse."""
        return ()

    @abstractmethod
    def make_transition(
        self,
        evaluate: Callable[[Array], HMCState],
        state: HMCState,
        normals: Array,
        step_size: Array,
        max_depth: Array,
        key: Array,
        workspace: PyTree,
    ) -> Transition:
        """Move from `state` with at most 2 ** max_depth - 1 gradients.

        `normals` are (dimension,) standard normal numbers, and `key` is the state of `draw_uniform`.
        At the step size 0, the proposal must be `evaluate(state.position)`.
        """


def draw_uniform(key: Array) -> tuple[Array, Array]:
    """Return the next key and a number, by SplitMix64 (Steele et al., 2014), which compiles quickly."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    bits = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key, ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)).astype(float) * 2.0**-53
