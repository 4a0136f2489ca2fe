"""Codecs that convert containers, pandas objects and cell values to tuples of simpler values."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray


class TypeCodec(NamedTuple):
    matches: Callable[[Any], bool]
    encode: Callable[[Any], tuple[Any, ...]]
    decode: Callable[..., Any]  # takes the items of that tuple as arguments


def _match_type(cls: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, cls)


def _create_text_codec(cls: type, parse: Callable[[str], Any]) -> TypeCodec:
    return TypeCodec(_match_type(cls), lambda value: (str(value),), parse)


def _get_array(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _create_object_array(*items: Any) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _encode_frame(frame: pd.DataFrame) -> tuple[Any, ...]:
    return frame.index, frame.columns, *(_get_array(column) for _, column in frame.items())


def _decode_frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    series = {position: pd.Series(values, dtype=values.dtype) for position, values in enumerate(columns)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(names, axis=1)


def _encode_extension(values: ExtensionArray) -> tuple[Any, ...]:
    codes, uniques = values.factorize()
    return str(values.dtype), np.asarray(codes, np.int32), *uniques


def _decode_extension(dtype: str, codes: np.ndarray, *uniques: Any) -> Any:
    try:
        pandas_dtype = pd.api.types.pandas_dtype(dtype)
    except TypeError, NotImplementedError, ImportError:  # such as Arrow's types, where it is not installed
        return _create_object_array(*uniques, None)[codes]
    return pd.array(uniques, pandas_dtype).take(codes, allow_fill=True)


# The first matching codec is used. Tags and the order of items are part of the file format, and frozen.
TYPE_CODECS = {
    "list": TypeCodec(_match_type(list), tuple, lambda *items: list(items)),
    "dict": TypeCodec(_match_type(Mapping), lambda value: tuple(value.items()), lambda *pairs: dict(pairs)),
    "scalar": TypeCodec(_match_type(np.generic), lambda value: (np.asarray(value),), lambda array: array[()]),
    "objects": TypeCodec(
        _match_type(np.ndarray),
        lambda array: (array.shape, *array.flat),
        lambda shape, *items: _create_object_array(*items).reshape(shape),
    ),
    "frame": TypeCodec(_match_type(pd.DataFrame), _encode_frame, _decode_frame),
    "categorical": TypeCodec(
        _match_type(pd.Categorical),
        lambda values: (values.codes, values.categories, bool(values.ordered)),
        pd.Categorical.from_codes,
    ),
    "extension": TypeCodec(_match_type(ExtensionArray), _encode_extension, _decode_extension),
    "range_index": TypeCodec(
        _match_type(pd.RangeIndex),
        lambda index: (index.name, index.start, index.stop, index.step),
        lambda name, *range_arguments: pd.RangeIndex(*range_arguments, name=name),
    ),
    "multi_index": TypeCodec(
        _match_type(pd.MultiIndex),
        lambda index: tuple(map(index.get_level_values, range(index.nlevels))),
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "index": TypeCodec(
        _match_type(pd.Index),
        lambda index: (index.name, _get_array(index)),
        lambda name, values: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "na": TypeCodec(lambda value: value is pd.NA, lambda _: (), lambda: pd.NA),
    "timestamp": _create_text_codec(datetime.datetime, pd.Timestamp),
    "date": _create_text_codec(datetime.date, datetime.date.fromisoformat),
    "time": _create_text_codec(datetime.time, datetime.time.fromisoformat),
    "duration": TypeCodec(
        _match_type(datetime.timedelta), lambda value: (pd.Timedelta(value).asm8,), pd.Timedelta
    ),
    "period": TypeCodec(
        _match_type(pd.Period),
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": TypeCodec(
        _match_type(pd.Interval), lambda value: (value.left, value.right, value.closed), pd.Interval
    ),
    "decimal": _create_text_codec(Decimal, Decimal),
    "uuid": _create_text_codec(UUID, UUID),
    "bytes": TypeCodec(_match_type(bytes), lambda value: (value.hex(),), bytes.fromhex),
}
