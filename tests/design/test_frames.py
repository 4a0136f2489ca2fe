"""Table types, and rows with missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from brmx.design import Variable, as_frame, find_complete_rows
from brmx.errors import BrmxError, BrmxWarning
from brmx.formula import Name

COLUMNS = {"x": [1, None, 0], "f": ["v", None, "u"], "b": [True, None, False]}


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_all_table_types_give_the_same_values(table):
    frame = as_frame(table(COLUMNS))
    for name, levels in {"x": None, "f": ("u", "v"), "b": ("FALSE", "TRUE")}.items():
        variable = Variable.from_data(Name(name), frame)
        assert variable.levels == levels
        np.testing.assert_array_equal(variable.evaluate(frame), [1, np.nan, 0])


@pytest.mark.parametrize(
    ("dtype", "levels"), [(pl.Enum(["w", "v", "u"]), ("v", "u")), (pl.Categorical, ("u", "v"))]
)
def test_polars_factors_are_unordered(dtype, levels):
    variable = Variable.from_data(Name("f"), as_frame(pl.DataFrame(COLUMNS).cast({"f": dtype})))
    assert (variable.levels, variable.ordered) == (levels, False)


@pytest.mark.parametrize(
    "data", ["data.csv", None, np.eye(2), {"x": [1], "z": [1, 2]}, {}, pl.LazyFrame(COLUMNS)]
)
def test_non_table_raises(data):
    with pytest.raises(BrmxError):
        as_frame(data)


def test_incomplete_rows_are_dropped_with_one_warning_and_no_mutation():
    frame = pd.DataFrame({"x": [None, 1, 2], "z": [1, 2, None], "unused": None}, index=list("abc"))
    before = frame.copy()
    with pytest.warns(BrmxWarning, match="2 of 3 rows .* 'z', 'x'") as caught:
        complete = find_complete_rows(frame, ["z", "x"])
    assert (len(caught), complete.to_dict("index")) == (1, {"b": {"z": 2, "x": 1}})
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("name", "message"),
    [("wieght", "Did you mean 'weight'"), ("x", "several columns"), ("weight", "No rows")],
)
def test_invalid_column_raises(name, message):
    with pytest.raises(BrmxError, match=message):
        find_complete_rows(pd.DataFrame([[1, 2, None]], columns=["x", "x", "weight"]), [name])
