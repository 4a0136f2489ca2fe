"""The potential energy in the sampler's coordinates. Kernels trace it, and it also compiles by itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.compilation import cache
from brmx.inference.density import DensityInputs, build_whitened_density
from brmx.inference.partition import BlockPartition
from brmx.inference.transforms.hyperparameters import HyperparameterTransform
from brmx.inference.transforms.preconditioner import Preconditioner
from brmx.latent.problem import LatentGaussianProblem


class PotentialInputs(NamedTuple):
    """Every array that the potential reads, besides the preconditioner."""

    density: DensityInputs
    hyperparameter_transform: HyperparameterTransform


class HMCState(NamedTuple):
    """A position and all that the potential gives there."""

    position: Array  # (sampled size,)
    potential: Array
    gradient: Array  # (sampled size,)
    draw: Array  # the leaves of a `Draw`, as one vector


@dataclass(frozen=True)
class Potential:
    """Minus the log-density of a position. `noise` is (integrated size,), and affects only the draw."""

    problem: LatentGaussianProblem
    partition: BlockPartition

    def bind(
        self, inputs: PotentialInputs, preconditioner: Preconditioner
    ) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Return the traceable function from (position, noise) to the potential and the draw."""
        count = self.partition.hyperparameter_count
        compute_density = build_whitened_density(self.problem, self.partition, inputs.density)

        def compute_potential(position: Array, noise: Array) -> tuple[Array, Array]:
            x, preconditioner_log_jacobian = preconditioner(position)
            unconstrained, log_jacobian = inputs.hyperparameter_transform(x[:count])
            log_density, draw = compute_density(unconstrained, x[count:], noise)
            vector = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(draw)])
            return -log_density - log_jacobian - preconditioner_log_jacobian, vector

        return compute_potential

    def bind_with_gradient(
        self, inputs: PotentialInputs, preconditioner: Preconditioner
    ) -> Callable[[Array, Array], HMCState]:
        differentiate = jax.value_and_grad(self.bind(inputs, preconditioner), has_aux=True)

        def evaluate(position: Array, noise: Array) -> HMCState:
            (potential, draw), gradient = differentiate(position, noise)
            return HMCState(position, potential, gradient, draw)

        return evaluate


class PotentialEvaluator(ABC):
    """Evaluates the potential and its gradient at one position, outside any chain."""

    def evaluate(
        self,
        inputs: PotentialInputs,
        preconditioner: Preconditioner,
        position: np.ndarray,
        noise: np.ndarray | None = None,
    ) -> HMCState:
        """Return NumPy arrays. The potential is infinite wherever it or its gradient is not finite.

        `noise` is (integrated size,), and zero by default.
        """
        state = self._run_program(inputs, preconditioner, position, noise)
        is_finite = np.isfinite(state.potential) and np.isfinite(state.gradient).all()
        return state if is_finite else state._replace(potential=np.array(np.inf))

    @abstractmethod
    def _run_program(
        self,
        inputs: PotentialInputs,
        preconditioner: Preconditioner,
        position: np.ndarray,
        noise: np.ndarray | None,
    ) -> HMCState: ...


class CompiledPotential(PotentialEvaluator):
    """The potential as a program of its own, for algorithms that compile no kernel."""

    def __init__(self, potential: Potential, inputs: PotentialInputs) -> None:
        def evaluate(
            inputs: PotentialInputs, preconditioner: Preconditioner, position: Array, noise: Array
        ) -> HMCState:
            return potential.bind_with_gradient(inputs, preconditioner)(position, noise)

        partition = potential.partition
        self._zero_noise = np.zeros(partition.integrated_size)
        preconditioner = Preconditioner.from_diagonal(np.ones(partition.sampled_size), partition)
        traced = jax.jit(evaluate).trace(
            inputs, preconditioner, np.zeros(partition.sampled_size), self._zero_noise
        )
        self._program = cache.get_or_compile(traced)

    def _run_program(
        self,
        inputs: PotentialInputs,
        preconditioner: Preconditioner,
        position: np.ndarray,
        noise: np.ndarray | None,
    ) -> HMCState:
        state = self._program(inputs, preconditioner, position, self._zero_noise if noise is None else noise)
        return HMCState(*map(np.asarray, state))
