"""The compiled program that advances a batch of chains by some transitions of a kernel."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from brmx.arrays import Array, PyTree
from brmx.compilation import cache
from brmx.inference.density import Draw
from brmx.inference.mcmc.kernel import Kernel
from brmx.inference.potential import HMCState, Potential, PotentialEvaluator, PotentialInputs
from brmx.inference.transforms.preconditioner import Preconditioner

MAX_STEP_SIZE = 1.0  # longer steps make draws so antithetic that tail quantiles suffer
BUFFERED_NUMBERS = 20_000
UNEVALUATED_POTENTIAL = 1e300  # any move from it is accepted


class ChainState(NamedTuple):
    state: HMCState
    step_size: Array
    key: Array


class KernelConfig(NamedTuple):
    """The settings of one run, which the program takes as arguments."""

    transition_count: int
    max_depth: int
    adaptation_rate: float = 0.0  # of the step size
    target_acceptance: float = 0.0


class Statistics(NamedTuple):
    """The diagnostics of a transition, under ArviZ's names."""

    lp: Array  # in the sampler's coordinates
    energy: Array
    acceptance_rate: Array
    n_steps: Array
    diverging: Array
    step_size: Array


class TransitionBuffer(NamedTuple):
    """Each field is (chains, transitions, size) outside the program."""

    position: Array
    gradient: Array
    draw: Array
    statistics: Array

    def split_statistics(self) -> Statistics:
        return Statistics(*np.moveaxis(self.statistics, -1, 0))


class CompiledKernel(PotentialEvaluator):
    """A kernel compiled for a batch of chains.

    The same program evaluates the potential, which would take about a second to compile separately.
    """

    def __init__(
        self, kernel: Kernel, batch_size: int, potential: Potential, inputs: PotentialInputs, draw: Draw
    ) -> None:
        self.kernel, self.potential, self.batch_size = kernel, potential, batch_size
        partition, size = potential.partition, potential.partition.sampled_size
        self.draw_size = sum(leaf.size for leaf in jax.tree.leaves(draw))
        self.noise_size = size + partition.integrated_size
        self.buffer_length = int(np.clip(BUFFERED_NUMBERS // self.draw_size, 4, 128))
        state = HMCState(
            *(np.zeros((batch_size, *shape)) for shape in ((size,), (), (size,), (self.draw_size,)))
        )
        traced = jax.jit(self._advance_batch).trace(
            inputs,
            KernelConfig(0, 0),
            Preconditioner.from_diagonal(np.ones(size), partition),
            ChainState(state, np.zeros(batch_size), np.zeros(batch_size, np.uint64)),
            np.zeros((batch_size, self.buffer_length, self.noise_size)),
        )
        self._program = cache.get_or_compile(traced)

    def advance(
        self,
        inputs: PotentialInputs,
        config: KernelConfig,
        preconditioner: Preconditioner,
        chains: ChainState,
        noise: Array,
    ) -> tuple[ChainState, TransitionBuffer]:
        """Advance a batch of `chains`, given `noise` of (chains, buffer length, noise size)."""
        return self._program(inputs, config, preconditioner, chains, noise)

    def _run_program(
        self,
        inputs: PotentialInputs,
        preconditioner: Preconditioner,
        position: np.ndarray,
        noise: np.ndarray | None,
    ) -> HMCState:
        """Make one step of size zero, whose proposal is the evaluated position."""
        positions, zeros = np.tile(position, (self.batch_size, 1)), np.zeros(self.batch_size)
        state = HMCState(
            positions, zeros + UNEVALUATED_POTENTIAL, positions, np.zeros((self.batch_size, self.draw_size))
        )
        normals = np.zeros((self.batch_size, self.buffer_length, self.noise_size))
        if noise is not None:
            normals[:, 0, len(position) :] = noise
        chains = ChainState(state, zeros, zeros.astype(np.uint64))
        result = HMCState(
            *(
                np.asarray(leaf)[0]
                for leaf in self.advance(inputs, KernelConfig(1, 1), preconditioner, chains, normals)[0].state
            )
        )
        return (
            result._replace(potential=np.array(np.inf))
            if result.potential == UNEVALUATED_POTENTIAL
            else result
        )

    def _advance_batch(
        self,
        inputs: PotentialInputs,
        config: KernelConfig,
        preconditioner: Preconditioner,
        chains: ChainState,
        noise: Array,
    ) -> tuple[ChainState, TransitionBuffer]:
        return _map_over_chains(partial(self._advance_chain, inputs, config, preconditioner), chains, noise)

    def _advance_chain(
        self,
        inputs: PotentialInputs,
        config: KernelConfig,
        preconditioner: Preconditioner,
        chain: ChainState,
        noise: Array,
    ) -> tuple[ChainState, TransitionBuffer]:
        size = self.potential.partition.sampled_size
        evaluate = self.potential.bind_with_gradient(inputs, preconditioner)

        def iterate(
            index: Array, carry: tuple[ChainState, TransitionBuffer, PyTree]
        ) -> tuple[ChainState, TransitionBuffer, PyTree]:
            chain, buffer, workspace = carry
            normals = lax.dynamic_index_in_dim(noise, index, keepdims=False)
            state, key, workspace, energy, acceptance_rate, step_count, is_divergent = (
                self.kernel.make_transition(
                    lambda position: evaluate(position, normals[size:]),
                    chain.state,
                    normals[:size],
                    chain.step_size,
                    jnp.asarray(config.max_depth),
                    chain.key,
                    workspace,
                )
            )
            adjustment = jnp.exp(config.adaptation_rate * (acceptance_rate - config.target_acceptance))
            step_size = jnp.minimum(chain.step_size * adjustment, MAX_STEP_SIZE)
            statistics = Statistics(
                -state.potential, energy, acceptance_rate, step_count, is_divergent, chain.step_size
            )
            entry = TransitionBuffer(state.position, state.gradient, state.draw, jnp.array(statistics, float))
            buffer = jax.tree.map(
                lambda array, row: lax.dynamic_update_index_in_dim(array, row, index, 0), buffer, entry
            )
            return ChainState(state, step_size, key), buffer, workspace

        widths = (size, size, self.draw_size, len(Statistics._fields))
        buffer = TransitionBuffer(*(jnp.zeros((self.buffer_length, width)) for width in widths))
        return lax.fori_loop(
            0, config.transition_count, iterate, (chain, buffer, self.kernel.allocate_workspace(size))
        )[:2]


def _map_over_chains(function: Callable[..., PyTree], *batched: PyTree) -> PyTree:
    """Apply `function` along the first axis of `batched`, like `jax.vmap`."""
    if len(jax.tree.leaves(batched)[0]) > 1:
        return jax.vmap(function)(*batched)
    # For a single chain, vmap would turn each loop's exit into a masked update of all its state.
    result = function(*jax.tree.map(lambda array: lax.squeeze(array, [0]), batched))
    return jax.tree.map(lambda array: lax.expand_dims(array, [0]), result)
