"""Levels and indices of grouping factors."""

import pandas as pd
import pytest

from brmx.design import Grouping
from brmx.formula import parse


def create_grouping(**columns):
    return Grouping.from_data(tuple(map(parse, columns)), pd.DataFrame(columns))


def encode_rows(grouping, **columns):
    indices, new = grouping.encode_rows(pd.DataFrame(columns))
    return indices.tolist(), new


@pytest.mark.parametrize(
    ("columns", "levels", "indices"),
    [
        ({"g": [100000, 3, 20, 3]}, ("3", "20", "100000"), [2, 0, 1, 0]),
        ({"g": [2**60 + 1, 2**60]}, (str(2**60), str(2**60 + 1)), [1, 0]),
        ({"g": pd.Categorical(["a", "z"], ["z", "m", "a"])}, ("z", "a"), [1, 0]),
        ({"g": pd.to_datetime(["2020-02-01", "2020-01-01"])}, ("2020-01-01", "2020-02-01"), [1, 0]),
        ({"a": [2, 10, 1, 2], "b": list("aaab")}, ("1_a", "10_a", "2_a", "2_b"), [2, 1, 0, 3]),
        ({"a": ["p_q", "p"], "b": ["r", "q_r"]}, ("p_q_r", "p_q_r_2"), [1, 0]),
    ],
)
def test_levels(columns, levels, indices):
    grouping = create_grouping(**columns)
    assert (grouping.name, grouping.columns, grouping.levels) == (":".join(columns), tuple(columns), levels)
    assert encode_rows(grouping, **columns) == (indices, ())


@pytest.mark.parametrize("new", [[20, 7], [20.0, 7.0], ["20", "7"], pd.Categorical([20, 7])])
def test_ids_are_labels_whatever_their_type(new):
    assert encode_rows(create_grouping(g=[3, 20, 100]), g=new) == ([1, 3], ("7",))


def test_new_labels_are_numbered_as_they_appear():
    assert encode_rows(create_grouping(g=["a", "b"]), g=["q", None, "b", "p", "q", None]) == (
        [2, 3, 1, 4, 2, 3],
        ("q", "NA", "p"),
    )


def test_a_new_combination_of_known_labels_is_new():
    grouping = create_grouping(a=["u", "v"], b=[1, 2])
    assert encode_rows(grouping, a=["u", "v", None, "u"], b=[2, 2, 1, None]) == ([2, 1, 3, 3], ("u_2", "NA"))


def test_an_absent_column_is_one_new_level_even_beside_a_level_named_na():
    assert encode_rows(create_grouping(g=["EU", "NA"]), x=[1, 2]) == ([2, 2], ("NA_2",))
