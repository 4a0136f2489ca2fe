"""Expressions on data: their values, their levels, and their evaluation on new data."""

import contextlib
import random

import numpy as np
import pandas as pd
import pytest

from brmx.design import Variable
from brmx.design.functions import FUNCTIONS
from brmx.errors import BrmxError, BrmxWarning
from brmx.formula import parse

DATA = pd.DataFrame(
    {
        "x": [1, 2, 4, 7, 11, 16],
        "k": [10, 2, 2, -1, 10, 2],
        "f": list("cabcab"),
        "o": pd.Categorical(["hi", "lo", "mid"] * 2, ["lo", "none", "mid", "hi"], ordered=True),
        "b": [True, False] * 3,
    },
    index=range(101, 107),
)


def create_variable(text, frame=DATA, **options):
    return Variable.from_data(parse(text), frame, **options)


@pytest.mark.parametrize(
    ("text", "levels", "values"),
    [
        ("2 * pi / pi", None, [2] * 6),
        ("k %% 3 + x %/% 4", None, [1, 2, 3, 3, 3, 6]),
        ("pmin(x, 5, 4 + b)", None, [1, 2, 4, 4, 5, 4]),
        ("ifelse(k > 0, log10(k * 5 / k * 2), 0)", None, [1, 1, 1, 0, 1, 1]),
        ("I(abs(x - median(x)) - min(x + max(k)))", None, [-6.5, -7.5, -9.5, -9.5, -5.5, -0.5]),
        ("scale(x, center = 1, scale = 2)", None, [0, 0.5, 1.5, 3, 5, 7.5]),
        ("as.numeric(o)", None, [3, 1, 2, 3, 1, 2]),
        ("as.integer(factor(k))", None, [3, 2, 2, 1, 3, 2]),
        ("as.numeric(as.character(factor(k)))", None, [10, 2, 2, -1, 10, 2]),
        ("x > 0", ("FALSE", "TRUE"), [1] * 6),
        ("f == 'a' | !b & x > 10", ("FALSE", "TRUE"), [0, 1, 0, 0, 1, 1]),
        ("o >= 'mid'", ("FALSE", "TRUE"), [1, 0, 1, 1, 0, 1]),
        ("k %in% c(-1, 10) & f %in% 'c'", ("FALSE", "TRUE"), [1, 0, 0, 1, 0, 0]),
        ("o", ("lo", "mid", "hi"), [2, 0, 1, 2, 0, 1]),
        ("ordered(k)", ("-1", "2", "10"), [2, 1, 1, 0, 2, 1]),
        ("factor(k, labels = c('p', 'q', 'p'))", ("p", "q"), [0, 1, 1, 0, 0, 1]),
        ("factor(f, levels = c('c', 'z', 'b', 'a'))", ("c", "b", "a"), [0, 2, 1, 0, 2, 1]),
        ("relevel(f, ref = 'b')", ("b", "a", "c"), [2, 1, 0, 2, 1, 0]),
        ("ifelse(x > 4, 'big', 'Small')", ("big", "Small"), [1, 1, 1, 0, 0, 0]),
        ("cbind(x, -k)", None, np.c_[DATA.x, -DATA.k]),
    ],
)
def test_values_match_for_all_rows_and_single_rows(text, levels, values):
    variable = create_variable(text)
    assert variable.levels == levels
    np.testing.assert_allclose(variable.evaluate(DATA), values)
    rows = [variable.evaluate(DATA.iloc[[row]].astype({"o": str}))[0] for row in range(6)]
    np.testing.assert_allclose(rows, values)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("ns(x, df = 2)", [-3, 20], [[-0.4884539, 0.2873259], [0.0591029, 1.4358218]]),
        ("ns(x, knots = c(3, 8), intercept = TRUE)", [7], [[0.4514458, 0.4230329, 0.1741541, -0.0609232]]),
        ("ns(x)", [16], [[0.8017837]]),
    ],
)
def test_natural_splines(text, x, expected):
    np.testing.assert_allclose(create_variable(text).evaluate(pd.DataFrame({"x": x})), expected, atol=1e-7)


def test_text_sorts_as_in_a_dictionary():
    levels = ("1_a", "10_a", "2_a", "a", "A", "b", "B", "é", "f")
    with pytest.warns(BrmxWarning, match="case or spaces"):
        assert create_variable("f", pd.DataFrame({"f": sorted(levels)})).levels == levels


@pytest.mark.parametrize("new", [[10], [10.0], ["10"], pd.Categorical([10]), pd.array([10], "int8[pyarrow]")])
def test_type_does_not_matter_in_new_data(new):
    frame = pd.DataFrame({"k": new})
    assert (create_variable("factor(k)").evaluate(frame), create_variable("k").evaluate(frame)) == (2, 10)


def test_level_order_comes_from_the_training_data():
    new = pd.DataFrame({"f": pd.Categorical(["c", "a"], ["c", "z", "a"])})
    assert create_variable("f").evaluate(new).tolist() == [2, 0]


@pytest.mark.parametrize(
    "dtype",
    ["Int64", "Float32", "boolean", "object", "string", "category", "double[pyarrow]", "bool[pyarrow]"],
)
def test_missing_values_in_every_dtype(dtype):
    frame = pd.DataFrame({"x": pd.array([0, 1, None], "Int64")}).astype(dtype)
    np.testing.assert_array_equal(create_variable("x", frame).evaluate(frame), [0, 1, np.nan])


@pytest.mark.parametrize(
    "text", ["x^0", "x > 1", "x %in% 1:2", "poly(x, 2)", "bs(x)", "ns(x, 2)", "factor(x)"]
)
def test_missing_input_gives_nan(text):
    values = create_variable(text).evaluate(pd.DataFrame({"x": [None, 2]}, dtype=object))
    assert np.isnan(values[0]).all()
    assert np.isfinite(values[1]).all()


def test_only_a_training_column_shadows_a_constant():
    with_column = DATA.assign(pi=3)
    assert create_variable("pi", with_column).evaluate(with_column)[0] == 3
    assert create_variable("pi").evaluate(with_column)[0] == np.pi


def test_allow_infinite_accepts_infinity():
    assert create_variable("-Inf * x", allow_infinite=True).evaluate(DATA)[0] == -np.inf


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(k)", r"'log\(k\)'.* row 104"),
        ("x - mean(log(k))", r"'log\(k\)'.* row 104"),
        ("exp(-far)", "'far'.* rows 101, 102, 103 and 3 more"),
        ("X", "Did you mean 'x'"),
        ("system('ls')", "Unknown function 'system'"),
        ("f + 1", "holds labels"),
        ("f < 'b'", "no order"),
        ("day", "Convert it to numbers"),
        ("lists", "one number or label"),
        ("scale(x / x)", "does not vary"),
        ("poly(k, 3)", "3 distinct values"),
        ("bs(x, knots = 20)", "strictly between"),
        ("relevel(f, 'q')", "'q'"),
        ("max(x, 0)", "pmax"),
    ],
)
def test_invalid_expression_raises(text, message):
    frame = DATA.assign(far=np.inf, day=pd.date_range("2020", periods=6), lists=[[1]] * 6)
    with pytest.raises(BrmxError, match=message):
        create_variable(text, frame)


@pytest.mark.parametrize("text", ["f", "as.numeric(factor(f))", "C(f, sum)"])
def test_unseen_level_raises(text):
    with pytest.raises(BrmxError, match=r"f.* unknown level 'q'"):
        create_variable(text).evaluate(pd.DataFrame({"f": ["a", "q"]}))


@pytest.mark.parametrize("texts", [["1,5", "2,25"], ["3", "4", "n/a"], ["3", " 4"], ["0.25", "1.75", "3.5"]])
def test_measurements_read_as_text(texts):
    frame = pd.DataFrame({"w": texts})
    with pytest.raises(BrmxError, match="'w' is text"):
        create_variable("w", frame)
    assert len(create_variable("factor(w)", frame).levels) == len(texts)


@pytest.mark.parametrize("texts", [["1", "2"], ["1", "2", "3+"], ["0.5", "1", "2"], ["n/a", "no", "yes"]])
def test_plain_labels_stay_a_factor(texts):
    assert create_variable("w", pd.DataFrame({"w": texts * 3})).levels == tuple(texts)


def generate_expression(generator, depth):
    if depth == 0 or generator.random() < 0.3:
        return generator.choice(
            [*DATA.columns, "0", "2", "NA", "NULL", "TRUE", "'a'", "c(1, 2)", "c()", "sum"]
        )
    function = generator.choice([*FUNCTIONS, *["poly", "bs", "ns", "factor", "scale", "C", "ifelse"] * 3])
    parts = [generate_expression(generator, depth - 1) for _ in range(3)]
    if function[0].isalpha():
        return f"{function}({', '.join(parts[: generator.choice([0, 1, 1, 1, 2, 2, 3])])})"
    return f"({function}{parts[0]})" if function == "!" else f"({parts[0]} {function} {parts[1]})"


@pytest.mark.slow
def test_random_expressions_are_reproducible_on_subsets_or_raise():
    generator = random.Random(1)
    for _ in range(2000):
        variable = None
        with contextlib.suppress(BrmxError):
            variable = create_variable(generate_expression(generator, 2))
        if variable is not None:
            rows = generator.sample(range(6), 2)
            np.testing.assert_allclose(
                variable.evaluate(DATA.iloc[rows]), variable.evaluate(DATA)[rows], atol=1e-12
            )


@pytest.mark.parametrize(
    ("text", "levels", "codes"),
    [
        ("cut(x, 2)", ("(0.996,3]", "(3,5]"), [0, 0, 0, 1]),
        ("cut(x, c(1, 3, 5), include.lowest = TRUE)", ("[1,3]", "(3,5]"), [0, 0, 0, 1]),
        ("cut(x, c(-Inf, 3, Inf), right = FALSE, labels = c('lo', 'hi'))", ("lo", "hi"), [0, 0, 1, 1]),
    ],
)
def test_cut_intervals_match_r(text, levels, codes):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0, 5.0]})
    variable = Variable.from_data(parse(text), frame)
    assert (variable.levels, variable.evaluate(frame).tolist()) == (levels, codes)
    assert variable.evaluate(frame[3:]).tolist() == codes[3:]
