"""Malformed data: each frame gives the clean result, or an error that names the column."""

import contextlib
import io
import random

import numpy as np
import pandas as pd
import pytest
from support import create_small_data, load_dataset

import brmx
from brmx import BrmxError

CARS = load_dataset("mtcars")[["mpg", "wt", "cyl"]]
FORMULA = "mpg ~ wt + (1 | cyl)"
CSV = CARS.to_csv(index=False)
EUROPEAN = CARS.to_csv(index=False, sep=";", decimal=",")


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def replace_first_cell(column, value):
    return read_csv(CARS.astype(str).assign(**{column: [value, *CARS[column][1:]]}).to_csv(index=False))


def build_arrays(frame, formula=FORMULA):
    rows = brmx.Model(formula, frame).rows
    return np.column_stack([rows.columns[0], rows.factors[0].index, rows.data["y"]])


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize(
    "frame",
    [
        read_csv(EUROPEAN, sep=";", decimal=","),
        read_csv("\ufeff" + CSV.replace("\n", "\r\n")),
        read_csv(CSV.replace("\n", "\n,,\n", 5)),
        read_csv(CSV.replace("\n", ",,\n")),
        read_csv(CSV, dtype_backend="pyarrow"),
        read_csv(CSV, dtype_backend="numpy_nullable"),
        CARS.astype(object),
        CARS.astype({"cyl": "category"}),
        CARS.astype({"cyl": str}),
        CARS.assign(cyl=pd.to_datetime(CARS.cyl, unit="D")),
        CARS.set_axis(["same"] * len(CARS)),
        pd.concat([CARS, CARS[["wt"]].add_prefix("unused "), CARS[["wt"]].add_prefix("unused ")], axis=1),
    ],
)
def test_the_same_data_give_the_same_model(frame):
    np.testing.assert_array_equal(build_arrays(frame), build_arrays(CARS))


def test_names_need_not_be_ascii():
    frame = CARS.set_axis(["燃費", "größe", "цилиндры"], axis=1)
    np.testing.assert_array_equal(build_arrays(frame, "燃費 ~ größe + (1 | цилиндры)"), build_arrays(CARS))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (read_csv(EUROPEAN.replace(",", ".")), "Unknown column 'mpg'.*mpg;wt;cyl"),
        (read_csv(EUROPEAN, sep=";"), "'mpg' is text but looks like measurements.*decimal="),
        (read_csv("Cars of 1974,,\n" + CSV), "Unknown column 'mpg'.*Cars of 1974"),
        (read_csv(CSV.upper()), "Did you mean 'MPG'"),
        (read_csv(CSV.replace(",", ", ")), "Did you mean ' wt'"),
        (read_csv(CSV + CSV), "'mpg' is text but looks like measurements: 'mpg'"),
        (replace_first_cell("wt", "n.a."), "'wt' is text.*'n.a.'"),
        (replace_first_cell("wt", "2.6 t"), "'wt' is text.*'2.6 t'"),
        (replace_first_cell("wt", "inf"), "'wt'.*row 0"),
        (replace_first_cell("mpg", "-inf"), "'mpg'.*row 0"),
        (CARS.assign(wt=pd.to_datetime(CARS.wt, unit="D")), "'wt'.*date"),
        (CARS.assign(wt=np.nan), "No rows are left.*'wt'"),
        (CARS.assign(wt="heavy"), "'wt'.*one level"),
        (CARS.assign(wt=1.0), "'wt' are constant"),
        (pd.concat([CARS, CARS[["wt"]]], axis=1), "several columns named 'wt'"),
        (CARS[:0], "no rows"),
        (
            read_csv(CSV + "642.9,102.952,Total\n,,\n").dropna(),
            r"last row \(32\) is a total.*'mpg', 'wt'",
        ),
    ],
)
def test_error_names_the_column_and_cause(frame, message):
    with pytest.raises(BrmxError, match=message):
        brmx.brm(FORMULA, frame)


@pytest.mark.parametrize("y", [[1, 1, 2, 0, 1, 5], [-1, 1] * 20 + [0], [0.5, 0.5, 1, 2, 4, 8], [0] * 30])
def test_a_last_value_that_equals_the_sum_by_chance_or_design_is_data(y):
    assert len(brmx.Model("y ~ 1", {"y": y}).data) == len(y)


def test_labels_that_differ_by_case_or_spaces_warn():
    with pytest.warns(brmx.BrmxWarning, match="'cyl' has labels that differ only by case or spaces"):
        brmx.Model(FORMULA, CARS.assign(cyl=np.resize(["V8", "v8 ", "I4"], len(CARS))))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_predictor_unit_only_scales_its_coefficient(scale):
    plain, scaled = (brmx.brm(FORMULA, CARS.assign(wt=CARS.wt * k), seed=1) for k in (1, scale))
    np.testing.assert_allclose(scaled.fixef().loc["wt"] * scale, plain.fixef().loc["wt"], rtol=0.05)


@pytest.mark.slow
def test_one_row_in_one_group_has_its_closed_form():
    prior = "prior(normal(0, 1), class = Intercept) + prior(constant(1), class = sd)"
    fit = brmx.brm("bf(y ~ (1 | g), sigma = 1)", {"y": [3.0], "g": ["only"]}, prior=prior, seed=1)
    np.testing.assert_allclose(fit.fixef().iloc[0, :2], [1, (2 / 3) ** 0.5], atol=0.05)


CALLS = [
    "s",
    "t2",
    "gp",
    "mo",
    "me",
    "mi",
    "cs",
    "ar",
    "arma",
    "cosy",
    "unstr",
    "poly",
    "bs",
    "log",
    "offset",
]
CALLS += ["factor", "scale", "cut", "I", "mm", "gr", "mmc", "C", "cbind", "car"]
ADDITIONS = ["trials", "weights", "se", "cens", "trunc", "rate", "thres", "mi", "subset"]
KEYWORDS = ["k", "by", "bs", "gr", "cov", "p", "id", "c", "weights", "dist", "lb", "df"]
VALUES = [*"xztgfxztgfb", "0", "-1", "3", "1e9", "NA", "NULL", "TRUE", "'cc'", "c(1, 2)", "nothing"]
FAMILIES = ["gaussian", "poisson", "binomial", "cumulative", "categorical", "mixture(gaussian, gaussian)"]


def generate_call(generator, names, depth=1):
    def generate_value():
        is_nested = depth and generator.random() < 0.1
        return generate_call(generator, CALLS, 0) if is_nested else generator.choice(VALUES)

    arguments = [generate_value() for _ in range(generator.choice([0, 1, 1, 1, 2, 2]))]
    arguments += [
        f"{generator.choice(KEYWORDS)} = {generate_value()}" for _ in range(generator.choice([0, 0, 1]))
    ]
    return f"{generator.choice(names)}({', '.join(arguments)})"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::brmx.BrmxWarning")
def test_a_random_model_is_built_or_raises():
    generator, data, built_count = random.Random(1), create_small_data(), 0
    for _ in range(3000):
        shape = generator.choice(
            [
                *("k ~ {0}", "k ~ {0} * x", "k ~ ({0} | g)", "k ~ (1 | {0})", "k | {1} ~ x", "{0} ~ x"),
                *(
                    "bf(k ~ x, sigma ~ {0})",
                    "bf(k ~ a * {0}, a ~ 1, nl = TRUE)",
                    "bf(k | {1} ~ x) + bf(t ~ {0})",
                ),
            ]
        )
        formula = shape.format(generate_call(generator, CALLS), generate_call(generator, ADDITIONS))
        with contextlib.suppress(BrmxError):
            built_count += len(brmx.Model(formula, data, generator.choice(FAMILIES)).rows) == len(data)
    assert 30 < built_count < 1000
