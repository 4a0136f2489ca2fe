"""Evaluate a quantity for every row and draw, in chunks of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.compilation import cache
from brmx.errors import BrmxError
from brmx.families.arguments import FamilyArguments
from brmx.latent.compression import find_unique_rows
from brmx.latent.problem import ModelArrays
from brmx.model.specification import ModelSpecification
from brmx.parallel import map_in_threads

MAX_CHUNK_ELEMENTS = 2**17  # small enough to stay in the processor's cache
MAX_GIB = 16

# Maps a chunk of rows and a random generator to an array of (rows, draws, ...).
type Evaluator = Callable[[ModelArrays, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class PredictionInputs:
    """The rows and draws of one prediction. Every array of parameters has a last axis of selected draws."""

    frame: pd.DataFrame
    rows: ModelArrays
    values: Values
    coefficients: np.ndarray
    effects: tuple[np.ndarray, ...]
    seed: np.random.SeedSequence
    draws: np.ndarray  # their zero-based indices
    cores: int | None = None  # the maximum thread count; None is one for each available CPU

    @property
    def ndraws(self) -> int:
        return self.coefficients.shape[1]


def get_chunk_size(inputs: PredictionInputs) -> int:
    """Return the number of rows that are evaluated together."""
    return max(1, MAX_CHUNK_ELEMENTS // inputs.ndraws)


def build_evaluator(
    specification: ModelSpecification,
    inputs: PredictionInputs,
    quantity: Callable[[FamilyArguments], Any],
    is_expensive: bool = False,
) -> Evaluator:
    """Compile `quantity`, which receives one draw's family arguments, and a JAX key under "key".

    Rows are padded to one batch size to share a program, but only to a power of 2 if `is_expensive`.
    """
    chunk_size = get_chunk_size(inputs)
    if is_expensive:
        chunk_size = min(chunk_size, 2 ** (len(inputs.rows) - 1).bit_length())

    def evaluate_draw(
        values: Values, predictors: list[Array], data: Values, drawn: Values, seed: Array
    ) -> Any:
        arguments = specification.compute_family_arguments(values, predictors, data | drawn)
        return quantity(arguments.with_values(key=jax.random.key(seed, impl="threefry2x32")))

    def build_program_arguments(rows: ModelArrays, rng: np.random.Generator) -> tuple[Any, ...]:
        rows = rows if len(rows) == chunk_size else rows.take(np.arange(chunk_size) % len(rows))
        predictors = rows.predictors(inputs.coefficients, inputs.effects)
        return values, predictors, rows.data, rows.drawn, rng.integers(2**63, size=inputs.ndraws)

    values = jax.device_put(inputs.values)
    evaluate_draws = jax.jit(jax.vmap(evaluate_draw, in_axes=(-1, -1, None, -1, 0), out_axes=1))
    traced = evaluate_draws.trace(
        *build_program_arguments(inputs.rows.take(slice(chunk_size)), np.random.default_rng(0))
    )
    program = cache.get_or_compile(traced)
    return lambda rows, rng: jax.tree.map(
        lambda array: np.asarray(array)[: len(rows)], program(*build_program_arguments(rows, rng))
    )


def map_rows(
    inputs: PredictionInputs,
    evaluate: Evaluator,
    reduce: Callable[[np.ndarray], np.ndarray] = lambda draws: draws,
    merge_identical: bool = True,
) -> np.ndarray:
    """Return `reduce(evaluate(chunk))`, concatenated over all rows. A row with a missing value gives NaN."""
    rows = inputs.rows
    is_complete = np.ones(len(rows), bool)
    for array in jax.tree.leaves(replace(rows, drawn={})):
        is_complete &= ~np.isnan(array).any(axis=tuple(range(1, array.ndim)))
    if not is_complete.any():
        zeroed = replace(inputs, rows=jax.tree.map(np.nan_to_num, rows))
        return map_rows(zeroed, lambda rows, rng: evaluate(rows, rng) * 0.0, reduce) * np.nan
    complete_indices = np.flatnonzero(is_complete)
    if merge_identical:
        unique_indices, inverse_indices = find_unique_rows(rows.take(complete_indices))
    else:
        unique_indices = inverse_indices = np.arange(len(complete_indices))
    sources = complete_indices[unique_indices]
    chunk_size = get_chunk_size(inputs)
    (seed,) = inputs.seed.spawn(1)

    def compute_chunk(start: int) -> np.ndarray:
        rng = np.random.Generator(np.random.SFC64([*seed.generate_state(4), start]))
        with jax.enable_x64(True):
            return reduce(evaluate(rows.take(sources[start : start + chunk_size]), rng))

    def store_chunk(start: int) -> None:
        result[sources[start : start + chunk_size]] = compute_chunk(start)

    first_chunk = compute_chunk(0)
    if len(rows) * first_chunk[0].nbytes > MAX_GIB * 2**30:
        raise BrmxError(
            f"The result for {len(rows):,} rows and {inputs.ndraws:,} draws would exceed the limit of "
            f"{MAX_GIB} GiB. Pass ndraws= or fewer rows, or use fitted(), predict() or loo(), which "
            "summarise the draws in chunks."
        )
    result = np.empty((len(rows), *first_chunk.shape[1:]), first_chunk.dtype if is_complete.all() else float)
    result[sources[:chunk_size]] = first_chunk
    list(map_in_threads(store_chunk, range(chunk_size, len(sources), chunk_size), inputs.cores))
    if len(sources) < len(complete_indices):
        step = max(1, MAX_CHUNK_ELEMENTS // first_chunk[0].size)
        for start in range(0, len(complete_indices), step):
            result[complete_indices[start : start + step]] = result[
                sources[inverse_indices[start : start + step]]
            ]
    if not is_complete.all():
        result[~is_complete] = np.nan
    return result
