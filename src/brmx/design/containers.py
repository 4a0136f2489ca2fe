"""Convert each supported container to a pandas frame, column by column, so that all are read identically."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from brmx.errors import BrmxError

MAX_EXACT_INTEGER = 2**53  # from this value, one float64 represents several integers


def as_frame(data: Any) -> pd.DataFrame:
    """Convert a pandas, polars or Arrow table, or a dict of columns. No column's type raises an error."""
    if isinstance(data, pd.DataFrame):
        frame = _normalize_frame(data)
    elif isinstance(data, Mapping):
        frame = _build_frame(data.keys(), data.values())
    else:
        frame = _convert_table(data)
    if len(frame) == 0:
        raise BrmxError("The data have no rows.")
    return frame


def _convert_table(table: Any) -> pd.DataFrame:
    import narwhals as nw

    if nw.dependencies.is_pyarrow_table(table):
        return _build_frame(
            table.column_names, map(_restore_polars_type, table.schema, table.columns, strict=True)
        )
    wrapped = nw.from_native(table, pass_through=True)
    if not isinstance(wrapped, nw.DataFrame):
        raise BrmxError(
            "The data must be a pandas, polars or Arrow table or a dict of columns, "
            f"not a {type(table).__name__}. Read a file, or collect a lazy frame, first."
        )
    if wrapped.implementation.is_polars():
        return _build_frame(table.columns, table.get_columns())
    return _normalize_frame(wrapped.to_pandas())


def _restore_polars_type(field: Any, column: Any) -> Any:
    """Code a column from polars' `to_arrow` as polars does: a Categorical as text, an Enum as unordered."""
    import pyarrow as pa

    if pa.types.is_dictionary(field.type):
        for key in field.metadata or ():  # polars appends a format version to these keys
            if key.startswith(b"_PL_CATEGORICAL"):
                return column.cast(field.type.value_type)
            if key.startswith(b"_PL_ENUM"):
                return _convert_arrow(column).as_unordered()
    return column


def _build_frame(names: Iterable[Any], columns: Iterable[Any]) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(dict(enumerate(map(_convert_column, columns))))
    except (TypeError, ValueError) as error:
        raise BrmxError(f"A dict of data must hold columns of one length: {error}.") from None
    return _normalize_frame(frame.set_axis(list(names), axis=1))


def _normalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert Arrow-backed floats and dictionaries, in which pandas recognizes neither NaN nor factors."""
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            import pyarrow as pa

            if pa.types.is_floating(dtype.pyarrow_dtype) or pa.types.is_dictionary(dtype.pyarrow_dtype):
                frame = frame.copy(deep=False)
                frame.isetitem(index, _convert_arrow(pa.array(frame.iloc[:, index].array)))
    return frame


def _convert_column(values: Any) -> Any:
    match type(values).__module__.partition(".")[0]:  # by name, because both libraries are optional
        case "polars":
            return _convert_polars(values)
        case "pyarrow":
            return _convert_arrow(values)
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return _convert_list(values.tolist())
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iu":
        return _convert_list(values.tolist())
    may_hold_text = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "UO"
    return _convert_list(values) if may_hold_text or isinstance(values, list | tuple) else values


def _convert_list(values: Any) -> Any:
    """Infer the type as pandas does, unless that rounds integers, as it does beside a missing value."""
    try:
        series = pd.Series(values)
    except UnicodeEncodeError:  # the string dtype cannot hold a lone surrogate
        # An Index keeps the object dtype in a frame and, unlike a Series, is not aligned with other columns.
        return pd.Index(pd.Series(values, dtype=object))
    if series.dtype == float and (series.abs() >= MAX_EXACT_INTEGER).any():
        exact = pd.Series(values, dtype=object)
        if pd.api.types.infer_dtype(exact) != "floating":
            return exact.to_numpy()
    return series.array


def _convert_polars(series: Any) -> Any:
    """Convert without polars' `to_pandas`, which needs pyarrow and makes every Enum ordered."""
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Enum:
        return pd.Categorical(series.to_numpy(), categories=dtype.categories.to_list())
    is_lossy = (
        dtype.is_nested()
        or dtype in (pl.Int128, pl.UInt128, pl.Null)
        or (dtype.is_integer() and series.has_nulls())
        or (dtype == pl.Datetime and dtype.time_zone is not None)
    )
    return _convert_list(series.to_list()) if is_lossy else series.to_numpy()


def _convert_arrow(array: Any) -> Any:
    import pyarrow as pa

    types, dtype = pa.types, array.type
    if types.is_dictionary(dtype):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        # Unlike the categories of pandas, a dictionary may hold null or a value twice.
        codes, categories = pd.factorize(pd.Series(_convert_arrow(array.dictionary)))
        indices = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(np.append(codes, -1)[indices], categories, dtype.ordered)
    if types.is_integer(dtype) and array.null_count:
        return _convert_list(array.to_pylist())
    if types.is_nested(dtype):
        return pd.arrays.ArrowExtensionArray(array)
    return array.to_pandas().array
