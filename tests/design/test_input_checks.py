"""Valid data are accepted, errors name their cause, and limits are checked before anything is allocated."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import create_small_data, load_dataset, sample_from_prior

import brmx
from brmx import BrmxError, BrmxWarning
from brmx.design import Variable
from brmx.formula import parse

CARS = load_dataset("mtcars")[["mpg", "wt", "cyl"]]
COUNTS = pd.DataFrame({"y": [2, 3, 4, 9], "x": [1.0, np.nan, 2.0, 5.0]})


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize(
    "data",
    [
        COUNTS.assign(region=["a", "b", "c", "Grand Total"]),
        COUNTS.set_axis(["a", "b", "c", "All"]),
        COUNTS.assign(region=pd.Categorical(["a", "b", "c", "Summe"])).reindex(range(6)),
    ],
)
def test_labelled_row_of_sums_is_rejected(data):
    with pytest.raises(BrmxError, match=r"is a total.*'y'"):
        brmx.Model("y ~ x", data)


@pytest.mark.parametrize(
    "data",
    [
        {"x": [0, 2.5, 5, 7.5, 10, 25], "y": [3.1, 2.2, 4.5, 3.9, 5.2, 6.0]},
        {"x": [1, 2, 4, 3], "y": [2.5, 3.5, 1.0, 6.0], "company": ["BP", "Eni", "Shell", "Total"]},
        {"x": [1, 2, 3], "y": [2.5, 3.5, 6.0], "season": ["winter", "fall", "summer"]},
    ],
)
def test_row_without_both_a_label_and_a_sum_is_data(data):
    assert len(brmx.Model("y ~ x", data).data) == len(data["y"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "labels",
    [
        [*map(str, range(1, 23)), "X", "Y", "MT"],
        ["PK", "K", *map(str, range(1, 13))],
        [*map(str, range(11)), "11+"],
        ["<10,000", "10,000-50,000", ">50,000"],
        ["1.0", "1.3", "1.7", "2.0", "2.3", "2.7", "3.0", "3.3", "3.7", "4.0", "5.0", "absent"],
        [f"{code:05}" for code in range(100)],
    ],
)
def test_numeric_labels_are_a_factor(labels):
    assert set(Variable.from_data(parse("f"), pd.DataFrame({"f": labels * 3})).levels) == set(labels)


@pytest.mark.parametrize("template", ["${:,.2f}", "{:_.0f}", "{:.1f} %", "\N{MINUS SIGN}{:.0f}", "({:.0f})"])
def test_formatted_numbers_are_rejected(template):
    texts = [template.format(1000 + 37.5 * index).replace("_", "\N{NO-BREAK SPACE}") for index in range(40)]
    with pytest.raises(BrmxError, match="'x' is text"):
        Variable.from_data(parse("x"), pd.DataFrame({"x": texts * 3}))


def test_few_numbers_with_a_missing_marker_are_a_factor_with_a_warning():
    with pytest.warns(BrmxWarning, match="'n/a'.*factor with 3 levels"):
        Variable.from_data(parse("x"), pd.DataFrame({"x": ["1", "2", "n/a"] * 10}))


def test_text_with_a_level_for_most_rows_gives_a_warning():
    with pytest.warns(BrmxWarning, match="'x' is text.*40 levels for 40 rows"):
        Variable.from_data(parse("x"), pd.DataFrame({"x": [f"{index} kg" for index in range(40)]}))


@pytest.mark.parametrize(
    "label", ["Genève.", "Gene\N{COMBINING GRAVE ACCENT}ve", "Genève\N{ZERO WIDTH SPACE}"]
)
def test_nearly_identical_labels_give_a_warning(label):
    with pytest.warns(BrmxWarning, match="'x' has labels that differ only"):
        Variable.from_data(parse("x"), pd.DataFrame({"x": ["Genève", label]}))


@pytest.mark.parametrize(("separator", "name"), [(";", "semicolons"), ("\t", "tabs")])
def test_wrong_separator_is_named(separator, name):
    data = pd.read_csv(io.StringIO(CARS.to_csv(index=False, sep=separator)))
    with pytest.raises(BrmxError, match=f"Unknown column 'mpg'.*separator.*{name}.*sep="):
        brmx.Model("mpg ~ wt", data)


def test_absent_grouping_column_with_a_similar_name_is_rejected():
    data = create_small_data().assign(site=lambda frame: frame.g, site2=lambda frame: frame.f)
    fit = sample_from_prior("y ~ x + (1 | site) + (1 | site2)", data)
    new = data[["x", "site2"]]
    for name in ("Site", " site", "sites", "stie", "site_id"):
        with pytest.raises(BrmxError, match=f"lack the grouping column 'site', but have '{name}'"):
            fit.posterior_linpred(new.assign(**{name: "a"}), allow_new_levels=True)
    with pytest.raises(BrmxError, match="'site' as their index"):
        fit.posterior_linpred(data.set_index("site"), allow_new_levels=True)
    assert np.isfinite(fit.posterior_linpred(new.assign(note=1), allow_new_levels=True)).all()


def test_summary_names_the_success_level():
    data = create_small_data().assign(outcome=["survived", "died"] * 12)
    assert "Success: outcome = 'survived'" in str(
        sample_from_prior("outcome ~ x", data, "bernoulli").summary()
    )
    assert "Success" not in str(sample_from_prior("b ~ x", data, "bernoulli").summary())


def test_scale_standardizes_each_column_of_a_matrix():
    basis = Variable.from_data(parse("poly(wt, 2)"), CARS).evaluate(CARS)
    variable = Variable.from_data(parse("scale(poly(wt, 2))"), CARS)
    np.testing.assert_allclose(variable.evaluate(CARS[:3]), (basis / basis.std(0, ddof=1))[:3])


def test_interaction_has_the_levels_of_r():
    data = pd.DataFrame({"a": ["q", "p", "p", "q", None], "b": [1, 10, 2, 2, 1]})
    variable = Variable.from_data(parse("interaction(a, b)"), data)
    assert variable.levels == ("q.1", "p.2", "q.2", "p.10")
    np.testing.assert_array_equal(variable.evaluate(data[::-1]), [np.nan, 2, 1, 3, 0])
    ordered = Variable.from_data(parse("interaction(a, b, sep = '_', lex.order = TRUE)"), data)
    assert ordered.levels == ("p_2", "p_10", "q_1", "q_2")


def test_spline_by_an_interaction_of_numbers_has_conditional_effects():
    fit = sample_from_prior("y ~ s(x, by = interaction(b, f), k = 4)")
    table = fit.conditional_effects("x:b", resolution=3)["x:b"]
    assert set(table.b) == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "prior"), [(1, None), (2, "prior(normal(0, 1e9))")])
def test_fit_with_a_large_offset_matches_least_squares(seed, prior):
    rng = np.random.default_rng(seed)
    seconds, g = rng.uniform(0, 300, 200), rng.integers(0, 2, 200)
    y = 0.01 * seconds * g + rng.normal(size=200)
    design = np.column_stack([np.ones(200), seconds, g, seconds * g])
    data = {"y": y, "time": 1.7e9 + seconds, "g": g}
    fit = brmx.brm("bf(y ~ time * g, sigma = 1)", data, prior=prior, seed=1)
    actual = fit.fixef().loc[["time", "time:g"]]
    expected_error = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))[1::2]
    np.testing.assert_allclose(actual["Est.Error"], expected_error, rtol=0.06)
    np.testing.assert_allclose(actual["Estimate"], np.linalg.lstsq(design, y)[0][1::2], atol=2e-4)


def test_dozens_of_correlated_effects_are_allowed():
    index = np.arange(256)
    brmx.Model("y ~ (factor(f) | g)", {"y": np.sin(index), "f": index % 64, "g": index // 64})


def assert_rejected_without_allocating(function, message):
    tracemalloc.start()
    try:
        with pytest.raises(BrmxError, match=message):
            function()
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (factor(f) | g)", "1,000 correlated effects, past the limit of 64"),
        ("bf(y ~ (factor(f %% 40) | p | g), sigma ~ (factor(f %% 40) | p | g))", "80 correlated effects"),
        ("y ~ factor(f):factor(x)", "limit of 10,000 columns"),
        ("y ~ ordered(f)", "polynomial contrasts allow 50"),
        ("y ~ bs(x, knots = 1:5000)", "limit of 1,000 degrees of freedom"),
        ("y ~ ns(x, df = 1e9)", "from 1 to 1000"),
        ("y ~ poly(x, 1e9)", "from 1 to 25"),
        ("y ~ mo(x)", "200 steps"),
        ("y ~ s(x, k = 5000)", "2,000"),
        ("y ~ gp(x, f)", "limit of 2,000"),
        ("y ~ gp(x, f, k = 1000)", "limit of 10,000 columns"),
        ("y ~ ar(x, cov = TRUE)", "2,000 time points"),
        ("y ~ unstr(f, g)", "40 time points"),
    ],
)
def test_model_limit_is_checked_before_allocating(formula, message):
    index = np.arange(6000)
    data = pd.DataFrame({"y": np.sin(index), "x": index, "f": index % 1000, "g": index // 1000})
    assert_rejected_without_allocating(lambda: brmx.Model(formula, data), message)


def test_grid_limit_is_checked_before_allocating():
    fit = sample_from_prior("y ~ t2(x, z, t, k, k = 3)")
    large_conditions = dict.fromkeys(["t", "k"], np.arange(5000.0))
    for function in (
        lambda: fit.conditional_effects("x", resolution=10**9),
        lambda: fit.conditional_smooths(resolution=10**9),
        lambda: fit.conditional_smooths(int_conditions=large_conditions),
    ):
        assert_rejected_without_allocating(function, "limit of 1,000,000 rows")


def test_long_form_limit_counts_categories(monkeypatch):
    fit = sample_from_prior(
        "f ~ x",
        family="categorical",
        prior="prior(normal(0, 1), dpar = muv) + prior(normal(0, 1), dpar = muw)",
    )
    monkeypatch.setattr("brmx.prediction.tidy.MAX_ROWS", 2 * 24 * fit.ndraws)
    with pytest.raises(BrmxError, match="would exceed the limit"):
        fit.epred_draws()


def test_category_limit_covers_a_matrix_response():
    shares = pd.DataFrame(np.full((3, 501), 1 / 501)).add_prefix("y")
    with pytest.raises(BrmxError, match="limit of 500 categories"):
        brmx.Model(f"cbind({', '.join(shares)}) ~ 1", shares, "dirichlet")


def test_a_label_that_other_rows_share_does_not_mark_a_total():
    data = {"y": [1, 2, 3, 6], "operation": ["total knee", "hip", "hip", "total knee"]}
    assert len(brmx.Model("y ~ operation", data).data) == 4


def test_recurring_decimal_codes_are_labels():
    codes = [f"{250 + index // 10}.{index % 10}" for index in range(40)] * 10
    with pytest.warns(brmx.BrmxWarning, match="factor with 40 levels"):
        brmx.Model("y ~ code", {"y": np.arange(400.0) % 7, "code": codes})
