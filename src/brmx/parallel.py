"""Threads for work on one machine, limited by the CPU affinity and by `cores=`."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import jax


def get_worker_count(cores: int | None = None) -> int:
    """Return the number of CPUs that this process may use, or `cores` if that is smaller."""
    available = os.process_cpu_count() or 1
    return available if cores is None else min(cores, available)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], cores: int | None) -> Iterator[R]:
    """Yield `function(item)` for each item in order, computed in float64 on at most `cores` threads."""

    def call_in_float64(item: T) -> R:
        with jax.enable_x64(True):  # the setting is local to each thread
            return function(item)

    worker_count = get_worker_count(cores)
    with ThreadPoolExecutor(worker_count) as pool:
        # The bounded buffer keeps a reduction over the results from holding all of them in memory.
        yield from pool.map(call_in_float64, items, buffersize=8 * worker_count)
