"""Every container gives the same levels and values, and unused columns have no effect."""

from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import sample_from_prior

import brmx
from brmx.design import Variable, as_frame
from brmx.formula import parse

# Each takes an Arrow table.
CONTAINERS = {
    "arrow": lambda table: table,
    "arrow_dtype": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars_series": lambda table: pl.from_arrow(table).to_dict(),
    "chunked_arrays": lambda table: {name: table[name] for name in table.column_names},
    "arrays": lambda table: {name: table[name].combine_chunks() for name in table.column_names},
    "lists": lambda table: table.to_pydict(),
}
TIMESTAMPS = [datetime(2020, 1, day, tzinfo=UTC).astimezone(ZoneInfo("Asia/Tokyo")) for day in (1, 2)]


def read_variable(text, data):
    frame = as_frame(data)
    variable = Variable.from_data(parse(text), frame)
    return variable.levels, variable.evaluate(frame)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2**60, 2**60 + 1], pa.int64()),
        ([2**64 - 2, 2**64 - 1], pa.uint64()),
        ([Decimal(10**30), Decimal(10**30 + 1)], pa.decimal128(38)),
        ([Decimal("0.1000000000000000001"), Decimal("0.1000000000000000002")], pa.decimal128(20, 19)),
        ([9, 10], pa.int8()),
        (["a", "B"], pa.large_string()),
        ([date(2020, 1, 1), date(2020, 1, 2)], pa.date32()),
        (TIMESTAMPS, pa.timestamp("us", "Asia/Tokyo")),
    ],
)
def test_labels_are_exact(container, values, dtype):
    data = CONTAINERS[container](pa.table({"g": pa.array([values[1], None, values[0]], dtype)}))
    for text in ("factor(g)", "factor(I(g))"):
        levels, codes = read_variable(text, data)
        assert levels == tuple(map(str, values))
        np.testing.assert_array_equal(codes, [1, np.nan, 0])


@pytest.mark.parametrize("container", CONTAINERS)
def test_nan_and_null_are_both_missing(container):
    table = pa.table({"y": [1.0, 2.0, 3.0, 4.0], "x": [1.0, np.nan, None, 2.0]})
    with pytest.warns(brmx.BrmxWarning, match="Dropped 2 of 4"):
        brmx.Model("y ~ x", CONTAINERS[container](table))


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("container", ["arrow", "arrow_dtype", "chunked_arrays", "arrays"])
def test_dictionary_is_read_as_a_categorical(container, is_ordered):
    frame = pd.DataFrame({"f": pd.Categorical(["hi", None, "lo"], ["lo", "unused", "hi"], is_ordered)})
    variable = Variable.from_data(parse("f"), as_frame(CONTAINERS[container](pa.table(frame))))
    assert (variable.levels, variable.ordered) == (("lo", "hi"), is_ordered)


def test_enum_in_a_dict_keeps_its_order():
    assert read_variable("f", {"f": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "hi"]))})[0] == ("lo", "hi")


def test_large_identifiers_are_compared_exactly():
    assert read_variable("a == b", {"a": [2**60, 2**60], "b": [2**60, 2**60 + 1]})[1].tolist() == [1, 0]


def test_identifiers_that_floats_have_rounded_give_a_warning():
    with pytest.warns(brmx.BrmxWarning, match="'g'.*may have merged"):
        read_variable("factor(g)", pd.DataFrame({"g": [2**60, 2**60 + 1, None]}))


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("dtype", [pa.uint64(), pa.decimal128(20)])
@pytest.mark.parametrize("container", ["arrow_dtype", "polars", "lists"])
def test_identifiers_stay_exact_in_new_data_and_saved_fits(container, dtype, tmp_path):
    identifiers = [2**63 + 1, 2**63 + 2, 2**63 + 3]
    table = pa.table({"y": [1.0, 2.0, 4.0, 8.0], "g": pa.array([*identifiers, None], dtype)})
    fit = sample_from_prior("y ~ (1 | g)", CONTAINERS[container](table), prior=None)
    fit.save(tmp_path / "fit.nc")
    loaded = brmx.load(tmp_path / "fit.nc")
    assert list(loaded.ranef()["g"]["Intercept"].index) == list(map(str, identifiers))
    actual = loaded.posterior_linpred({"g": [None, *identifiers]}, allow_new_levels=True)[:, 1:]
    np.testing.assert_allclose(actual, loaded.posterior_linpred())


def test_arrow_table_keeps_the_column_that_was_an_index():
    table = pa.Table.from_pandas(pd.DataFrame({"y": [1.0, 2.0], "g": ["a", "b"]}).set_index("g"))
    assert list(brmx.Model("y ~ (1 | g)", table).data) == ["y", "g"]


def test_unused_columns_may_have_any_type():
    y = [1.0, 2.0]
    unusual = {
        "wide": pl.Series([1, 2**100], dtype=pl.Int128),
        "null": pl.Series([None, None]),
        "object": pl.Series([object(), object()], dtype=pl.Object),
        "struct": pl.Series([{"a": 1}, {"a": 2}]),
        "array": pl.Series([[1], [2]], dtype=pl.Array(pl.Int8, 1)),
        "binary": pl.Series([b"a", b"b"]),
    }
    arrays = [
        pa.array([[1], [2]]),
        pa.array(["a", None]).dictionary_encode(null_encoding="encode"),
        pa.RunEndEncodedArray.from_arrays([2], ["a"]),
        pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array(y), pa.array(["a", "b"])]),
        pa.nulls(2),
    ]
    for data in (
        pl.DataFrame({"y": y} | unusual),
        pa.table([pa.array(y), *arrays], ["y", *["repeated"] * len(arrays)]),
        {"y": y, "matrix": np.eye(2), 0: [[1], [2, 3]], "huge": [10**400, None]},
    ):
        assert brmx.Model("y ~ 1", data).data.to_dict("list") == {"y": y}


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["w", "v", "u"])])
def test_polars_factor_is_coded_identically_after_to_arrow(dtype):
    frame = pl.DataFrame({"f": pl.Series(["v", None, "u", "v"], dtype=dtype)})
    table = frame.to_arrow()
    for data in (table, pa.concat_tables([table[:2], table[2:]])):
        pd.testing.assert_frame_equal(as_frame(data), as_frame(frame))


@pytest.mark.parametrize("dtype", [str, object])
def test_array_with_a_surrogate_is_read_like_a_list(dtype):
    labels = ["a", "caf\udce9"]
    y = pd.Series([1.0, 2.0], index=[5, 6])
    for column in (labels, np.array(labels, dtype)):
        levels, codes = read_variable("f", {"y": y, "f": column})
        assert (levels, codes.tolist()) == (("a", "caf\\udce9"), [0, 1])
