"""Run the compiled kernel for several chains: on a thread each, or as one batch on an accelerator."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Self

import jax
import numpy as np

from brmx.inference.mcmc.program import ChainState, CompiledKernel, KernelConfig, Statistics, TransitionBuffer
from brmx.inference.potential import PotentialInputs
from brmx.inference.transforms.preconditioner import Preconditioner

SECONDS_PER_CALL = 0.2  # a compiled call cannot be interrupted


class ChainBatch:
    """The chains that one call advances together. Each has its own random numbers."""

    def __init__(
        self, kernel: CompiledKernel, unpadded_mask: np.ndarray, seeds: list[np.random.SeedSequence]
    ) -> None:
        self.kernel, self.unpadded_mask = kernel, unpadded_mask
        self.generators = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self.keys = np.array([generator.integers(2**63) for generator in self.generators], np.uint64)
        self.chains: ChainState
        self._transitions_per_call = 1

    def draw_noise(self, transition_count: int) -> np.ndarray:
        """Return (chains, buffer length, noise size), with normal numbers for the first transitions."""
        noise = np.zeros((len(self.generators), self.kernel.buffer_length, self.kernel.noise_size))
        for generator, normals in zip(self.generators, noise[:, :transition_count], strict=True):
            generator.standard_normal(out=normals)
            normals *= self.unpadded_mask
        return noise

    def advance(
        self,
        inputs: PotentialInputs,
        preconditioner: Preconditioner,
        config: KernelConfig,
        stop: threading.Event,
        on_transitions: Callable[[int, TransitionBuffer], None],
    ) -> None:
        """Call `on_transitions(first index, buffer)` after each call. The split affects no draw."""
        done = 0
        while done < config.transition_count and not stop.is_set():
            count = min(config.transition_count - done, self._transitions_per_call, self.kernel.buffer_length)
            start_time = time.perf_counter()
            self.chains, buffer = self.kernel.advance(
                inputs,
                config._replace(transition_count=count),
                preconditioner,
                self.chains,
                self.draw_noise(count),
            )
            on_transitions(done, TransitionBuffer(*(np.asarray(part)[:, :count] for part in buffer)))
            affordable = int(count * SECONDS_PER_CALL / (time.perf_counter() - start_time))
            self._transitions_per_call = max(1, min(affordable, 8 * self._transitions_per_call))
            done += count
        self.keys = np.asarray(self.chains.key)


class Chains:
    """All the chains of a fit. Leaving a `with` block stops their threads, and entering one starts them."""

    def __init__(
        self,
        kernel: CompiledKernel,
        seeds: list[np.random.SeedSequence],
        cores: int,
        on_progress: Callable[[int], object],
    ) -> None:
        self.kernel, self.count = kernel, len(seeds)
        self.cores, self.on_progress = cores, on_progress
        self.partition = kernel.potential.partition
        self.unpadded_mask = self.partition.build_unpadded_mask(kernel.potential.problem)
        self._slices = [
            slice(start, start + kernel.batch_size) for start in range(0, len(seeds), kernel.batch_size)
        ]
        self._batches = [ChainBatch(kernel, self.unpadded_mask, seeds[indices]) for indices in self._slices]

    def __enter__(self) -> Self:
        self._pool, self._stop = ThreadPoolExecutor(self.cores), threading.Event()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def set_positions(
        self, inputs: PotentialInputs, preconditioner: Preconditioner, positions: np.ndarray, step_size: float
    ) -> np.ndarray:
        """Move the chains to (chains, sampled size) `positions` on this potential, and return its values."""
        self.inputs, self.preconditioner = inputs, jax.device_put(preconditioner)
        for batch, indices in zip(self._batches, self._slices, strict=True):
            noises = batch.draw_noise(1)[:, 0, self.partition.sampled_size :]
            states = [
                self.kernel.evaluate(inputs, self.preconditioner, position, noise)
                for position, noise in zip(positions[indices], noises, strict=True)
            ]
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
            batch.chains = ChainState(
                stacked,
                np.full(len(states), step_size),
                batch.keys,
            )
        return np.concatenate([batch.chains.state.potential for batch in self._batches])

    def scale_step_sizes(self, factor: float) -> None:
        for batch in self._batches:
            batch.chains = batch.chains._replace(step_size=factor * np.asarray(batch.chains.step_size))

    def advance(
        self,
        config: KernelConfig,
        on_transitions: Callable[[slice, int, TransitionBuffer], None],
        transitions_per_iteration: int = 1,
    ) -> None:
        """Call `on_transitions(chains, first index, buffer)` from the threads, as transitions are made."""

        def advance_batch(batch: ChainBatch, indices: slice) -> None:
            def report(first: int, buffer: TransitionBuffer) -> None:
                on_transitions(indices, first, buffer)
                chain_count, count, _ = buffer.statistics.shape
                self.on_progress(
                    chain_count
                    * ((first + count) // transitions_per_iteration - first // transitions_per_iteration)
                )

            with jax.enable_x64(True):
                batch.advance(self.inputs, self.preconditioner, config, self._stop, report)

        running = {
            self._pool.submit(advance_batch, *arguments)
            for arguments in zip(self._batches, self._slices, strict=True)
        }
        while running:  # a wait without a timeout can miss Ctrl-C
            finished, running = wait(running, SECONDS_PER_CALL)
            for future in finished:
                future.result()

    def record(self, config: KernelConfig, transitions_per_iteration: int = 1) -> TransitionBuffer:
        """Advance the chains, and return all transitions without their draws."""
        widths = (self.partition.sampled_size, self.partition.sampled_size, 0, len(Statistics._fields))
        result = TransitionBuffer(
            *(np.empty((self.count, config.transition_count, width)) for width in widths)
        )

        def store(indices: slice, first: int, buffer: TransitionBuffer) -> None:
            for target, part in zip(result, buffer, strict=True):
                target[indices, first : first + part.shape[1]] = part[..., : target.shape[-1]]

        self.advance(config, store, transitions_per_iteration)
        return result
