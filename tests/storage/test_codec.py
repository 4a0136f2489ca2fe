import datetime
import enum
import json
import math
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from brmx import BrmxError
from brmx.design.scope import TransformState
from brmx.families.registry import as_family
from brmx.formula import parse
from brmx.latent.samples import Settings
from brmx.priors.rows import Key, Prior
from brmx.storage.codec import Decoder, Encoder, UnknownNameError, compute_digest

DAYS = pd.to_datetime(["2024-03-31 00:30", "1999-12-31 23:00", "2024-03-31 00:30"])
COLUMNS = {
    **{dtype: pd.Series([3, 0, 3], dtype=dtype) for dtype in ("int8", "uint64", "float32", "bool", "Int64")},
    **{
        dtype: pd.Series([0.1, 2, 0.1], dtype=dtype)
        for dtype in ("Float32", "double[pyarrow]", "Sparse[float]")
    },
    **{dtype: pd.Series(["é\0", "", "NA"], dtype=dtype) for dtype in ("str", "string", "object")},
    "boolean": pd.Series([True, None, False], dtype="boolean"),
    "missing text": pd.Series(["a", None, "a"]),
    "mixed": pd.Series([1, True, 1.0], dtype=object),
    "tuples": pd.Series([(1, 2), (3, 4), (1, 2)]),
    "unused category": pd.Series(pd.Categorical(["b", "a", "b"], ["z", "b", "a"])),
    "ordered numbers": pd.Series(pd.Categorical([10, 2, 10], [10, 2], ordered=True)),
    "intervals": pd.cut(pd.Series([1.0, 5, 9]), 2),
    "naive": pd.Series(DAYS.as_unit("s")),
    "zoned": pd.Series(DAYS.tz_localize("Europe/Paris")),
    "durations": pd.Series(DAYS - DAYS[1]),
    "months": pd.Series(DAYS.to_period("M")),
    "dates": pd.Series(DAYS.date),
    "others": pd.Series([Decimal("0.10"), UUID(int=7), b"\xff"]),
    "times": pd.Series([datetime.time(1, 2), datetime.timedelta(3), np.float32(0.1)]),
}


def round_trip(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode(value), allow_nan=False)
    return Decoder(bytes(encoder.buffer), as_family).decode(json.loads(text))


@pytest.mark.parametrize(
    "value",
    [
        (1, 1.0, True, None, "1", [2, (3,)], (), {(1, 2): [], "float": {}}),
        (math.nan, math.inf, -math.inf, -0.0, 0.1 + 0.2, 2**80, np.int32(3), np.True_),
        TransformState({"x": "number"}, {"scale(x)": (1.5, 2.0), "levels of f": ("a", "b")}),
        Prior("normal(0, 1)", Key("b", coef="x"), lb=0.0),
        parse("f(`a b`, NA, Inf, TRUE, n = 'x')"),
        as_family("binomial(probit)"),
    ],
)
def test_values_keep_their_types(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6).reshape(2, 3).T,
        np.array(np.nan),
        np.empty((0, 4), "f4"),
        np.array([True]),
        np.array(["ab"]),
    ],
)
def test_arrays_round_trip(array):
    np.testing.assert_array_equal(round_trip((np.int8(1), array))[1], array, strict=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_column_round_trips_as_data_and_as_index(name):
    column = COLUMNS[name]
    frame = pd.DataFrame({"a b": column, "x": 1.0})
    if not isinstance(column.dtype, pd.SparseDtype):
        frame.index = pd.Index(column, name="row", tupleize_cols=False)
    pd.testing.assert_frame_equal(round_trip(frame), frame, check_exact=True)
    assert compute_digest(round_trip(frame)) == compute_digest(frame)


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(9, 3, -2, name=0), pd.MultiIndex.from_arrays([list("aab"), DAYS], names=["g", None])],
)
def test_range_and_multi_indexes_round_trip(index):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index)
    pd.testing.assert_frame_equal(round_trip(frame), frame, check_index_type=True)


def test_unparsable_dtype_keeps_its_values():
    import pyarrow as pa

    frame = pd.DataFrame(
        {"x": pd.array([Decimal("1.5"), Decimal("2.0")], pd.ArrowDtype(pa.decimal128(3, 1)))}
    )
    assert list(round_trip(frame)["x"]) == list(frame["x"])


def test_unsupported_type_raises():
    with pytest.raises(BrmxError, match="type Colour cannot be saved"):
        round_trip(pd.DataFrame({"x": list(enum.Enum("Colour", "red blue"))}))


def test_absent_fields_take_their_defaults():
    assert Decoder(b"", as_family).decode({"Settings": {"chains": 2}}) == Settings(chains=2)


@pytest.mark.parametrize(
    "stored", [{"pathlib.Path": {}}, {"Family": {}}, {"ndarray": {}}, {"Key": {"new": 1}}]
)
def test_unregistered_tag_or_field_raises(stored):
    with pytest.raises(UnknownNameError):
        Decoder(b"", as_family).decode(stored)
