"""The position of each row in a grid of series by time points."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, PyTree, Scalar, Values
from brmx.compilation import cache
from brmx.design import Grouping, Variable, format_rows
from brmx.errors import BrmxError
from brmx.formula import Expression, Literal, get_operands

BATCH_SIZE = 16  # draws; the work of each may hold a large matrix
# The columns of a (rows, 4) array of positions. Series have the same mask if they lack the same times.
SERIES, TIME, ROW, MASK = range(4)


@dataclass(frozen=True)
class TimeIndex:
    """A series' rows are consecutive in the order of `time`, unless `times` gives each time a fixed index."""

    time: Variable | None
    grouping: Grouping | None
    times: tuple[float, ...] | None

    @classmethod
    def from_data(
        cls, time: Expression | None, group: Expression | None, has_fixed_times: bool, frame: pd.DataFrame
    ) -> TimeIndex:
        variable = None if time is None else Variable.from_data(time, frame)
        if variable and len(variable.column_labels) > 1:
            raise BrmxError(f"The time '{time}' must be one column.")
        grouping = None if group is None else Grouping.from_data(tuple(get_operands(group, ":")), frame)
        times = tuple(np.unique(variable.evaluate(frame)).tolist()) if variable and has_fixed_times else None
        return cls(variable, grouping, times)

    @property
    def labels(self) -> list[str]:
        """The label of each of `times`."""
        assert self.time and self.times
        levels = self.time.levels
        return [levels[int(time)] if levels else str(Literal(time)) for time in self.times]

    def read_keys(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return each row's "series" and "time". A fitted series has the same code in every frame."""
        series = self.grouping.encode_rows(frame)[0] if self.grouping else np.zeros(len(frame), int)
        keys = pd.DataFrame({"series": series})
        keys["time"] = self.time.evaluate(frame).ravel() if self.time else keys.groupby("series").cumcount()
        name = self.time.expression if self.time else ""
        is_invalid = (keys.time.isna() if self.times is None else ~keys.time.isin(self.times)).to_numpy()
        if is_invalid.any():
            raise BrmxError(
                f"The time '{name}' is missing, or was not fitted, in {format_rows(frame, is_invalid)}."
            )
        if (is_repeated := keys.duplicated().to_numpy()).any():
            raise BrmxError(
                f"The time '{name}' repeats within a series, in {format_rows(frame, is_repeated)}. "
                "Name the column that identifies the series in gr=."
            )
        return keys

    def read_positions(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the (rows, 4) positions of the rows of `frame`."""
        return self.compute_positions(self.read_keys(frame))

    def compute_positions(self, keys: pd.DataFrame) -> np.ndarray:
        """Return the indices of each row's series, time, row and mask, from the result of `read_keys`."""
        series = pd.factorize(keys.series)[0]
        series_count = series.max(initial=0) + 1
        if self.times is None:
            time_indices = keys.groupby("series")["time"].rank(method="first").to_numpy(int) - 1
            mask_indices = np.zeros(series_count, int)
        else:
            time_indices = pd.Index(self.times).get_indexer(keys.time)
            has_row = np.zeros((series_count, len(self.times)), bool)
            has_row[series, time_indices] = True
            mask_indices = np.unique(has_row, axis=0, return_inverse=True)[1]
        return np.column_stack([series, time_indices, np.arange(len(keys)), mask_indices[series]])


@dataclass(frozen=True)
class Grid:
    """A mapping between rows and an array of (series, times), which has zeros where there is no row."""

    positions: Array  # (rows, 4)
    shape: tuple[int, int]
    mask_count: int

    def scatter_rows(self, by_row: Scalar) -> Array:
        """Return the (series, times) array of a scalar or of (rows,) values."""
        positions = self.positions
        is_original = positions[:, ROW] == np.arange(len(positions))  # the sampler pads with repeated rows
        return jnp.zeros(self.shape).at[positions[:, SERIES], positions[:, TIME]].add(is_original * by_row)

    def gather_rows(self, by_cell: Array) -> Array:
        """Return the (rows,) values of an array that broadcasts to (series, times)."""
        return jnp.broadcast_to(by_cell, self.shape)[self.positions[:, SERIES], self.positions[:, TIME]]

    def build_masks(self) -> Array:
        """Return (masks, times), with a 1 where the series with that mask have a row."""
        masks = jnp.zeros((self.mask_count, self.shape[1]))
        return masks.at[self.positions[:, MASK], self.positions[:, TIME]].set(1.0)

    def expand_to_series(self, by_mask: Array) -> Array:
        """Replace a first axis of masks by one of series, or remove it if there is only one mask."""
        if len(by_mask) == 1:
            return by_mask[0]
        mask_indices = (
            jnp.zeros(self.shape[0], int).at[self.positions[:, SERIES]].set(self.positions[:, MASK])
        )
        return by_mask[mask_indices]


def compute_grid_extent(positions: np.ndarray) -> tuple[tuple[int, int], int]:
    """Return the shape of the grid of (rows, 4) `positions`, and its number of masks."""
    series_count, time_count, _, mask_count = (positions.max(0) + 1).tolist()
    return (series_count, time_count), mask_count


def map_draws(
    function: Callable[..., PyTree], values: Values, by_row: PyTree, positions: np.ndarray, *shared: Array
) -> PyTree:
    """Run `function(values, by_row, grid, *shared)` in each draw.

    `values`, `by_row` and the results have a last axis of draws.
    """
    extent = compute_grid_extent(positions)

    def run_all_draws(by_draw: PyTree, positions: Array, *shared: Array) -> PyTree:
        return jax.lax.map(
            lambda draw: function(*draw, Grid(positions, *extent), *shared), by_draw, batch_size=BATCH_SIZE
        )

    # Padding to whole batches avoids compiling a second program for the remainder.
    draw_count = jax.tree.leaves(by_row)[0].shape[-1]
    padded = np.resize(np.arange(draw_count), -(-draw_count // BATCH_SIZE) * BATCH_SIZE)
    by_draw = jax.tree.map(lambda array: np.moveaxis(array, -1, 0)[padded], (values, by_row))
    results = cache.run_compiled(run_all_draws, by_draw, positions, *shared)
    return jax.tree.map(lambda array: array[:draw_count].T, results)
