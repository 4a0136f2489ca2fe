"""Run independent fits in sequence, or on the user's executor."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from brmx.errors import BrmxError
from brmx.fitting.options import SamplerOptions
from brmx.fork_guard import validate_not_forked
from brmx.latent.samples import Settings
from brmx.parallel import get_worker_count


def get_per_dataset_settings(settings: Settings) -> Settings:
    """Return the settings of one data set's fit, given those of a pooled fit."""
    return replace(settings, chains=settings.chains // settings.imputations, imputations=1)


def derive_seeded_settings(settings: Settings, index: int) -> Settings:
    """Return the settings of fit `index`, with an independent seed that does not depend on the executor."""
    generator = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(index,)))
    return replace(settings, seed=int(generator.integers(2**63)))


def run_tasks[T, R](
    task: Callable[[T, int], R],
    items: Iterable[T],
    executor: Executor | None,
    options: SamplerOptions,
    settings: Settings,
) -> list[R]:
    """Return `task(item, cores)` for each item. On an executor, `cores` is 1 unless the user gave it."""
    cores = get_worker_count(settings.cores) if executor is None or options.get("cores") else 1
    if executor is None:
        return [task(item, cores) for item in items]
    if not isinstance(executor, Executor):
        raise BrmxError(
            "executor must be a concurrent.futures executor, such as ProcessPoolExecutor() or "
            f"a Dask client's get_executor(), not a {type(executor).__name__}."
        )
    futures = [executor.submit(_run_in_worker, task, item, cores) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def _run_in_worker[T, R](task: Callable[[T, int], R], item: T, cores: int) -> R:
    validate_not_forked()
    return task(item, cores)
