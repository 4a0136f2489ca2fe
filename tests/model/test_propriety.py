"""Improper posteriors are rejected by name, and similar proper ones are accepted."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import brmx
from brmx import BrmxError, BrmxWarning
from brmx.model.propriety import check_flat_priors


def check_model(formula, data, family=None, prior=None):
    """Run the check that precedes sampling."""
    model = brmx.Model(formula, data, family, prior)
    check_flat_priors(model.specification, model.rows)


def make_data():
    rng, index = np.random.default_rng(1), np.arange(120)
    data = pd.DataFrame({"g": np.array(list("abc"))[index % 3], "x": rng.normal(size=120)})
    data["in_c"] = 1 * (data.g == "c")
    data["time"] = rng.gamma(3, size=120)
    data["count"] = rng.poisson(2, 120)
    data["share"] = rng.choice([0, 0.2, 0.5, 0.7, 1], 120)
    data["rating"] = rng.integers(1, 5, 120)
    data["signed"] = np.where(data.x > 0, 1, -1) * (1 + np.abs(data.x))
    data["signed"] -= data.signed.mean()
    return data


IMPROPER = [
    ("time | weights(1 * (rating == 1)) ~ mo(rating)", "gaussian", "'bsp_morating' are zero"),
    ("I(rating > 1 | x > 0) ~ mo(rating)", "bernoulli", "'bsp_morating'.*separation"),
    ("time | weights(1 - in_c) ~ 0 + g", "gaussian", "'gc' are zero or collinear.*weight of 0"),
    ("time | weights(1 - in_c) ~ g", "gaussian", "'gc' are zero or collinear.*weight of 0"),
    ("bf(time | weights(1 - in_c) ~ 1, sigma ~ 0 + g)", "gaussian", "'sigma_gc'"),
    ("I(count * (1 - in_c)) | trials(20 * (1 - in_c)) ~ 0 + g", "binomial", "'gc'.*no trials"),
    ("time | cens(in_c) ~ 0 + g", "weibull", "'gc'.*censored"),
    ("time | cens(-in_c) ~ 0 + g + x", "gaussian", "'gc'.*censored"),
    ("time | cens(2 * in_c, Inf) ~ 0 + g", "lognormal", "'gc'.*censored"),
    ("count | cens(in_c) ~ 0 + g", "poisson", "'gc'.*censored"),
    ("bf(time | cens(in_c) ~ 1, sigma ~ 0 + g)", "gaussian", "'sigma_gc'.*censored"),
    ("I(count * (1 - in_c)) ~ 0 + g", "poisson(softplus)", "'gc' predict"),
    ("I(0 * count) ~ 0 + Intercept", "negbinomial", "'Intercept' predict"),
    ("I(count * (1 - in_c) + 1) | trunc(lb = 1) ~ 0 + g", "poisson", "'gc' predict"),
    ("I(count * (1 - in_c)) ~ 0 + g", "zero_inflated_poisson", "'gc' predict"),
    ("I(count * (1 - in_c)) ~ 0 + g", "hurdle_poisson", "'gc'.*hurdle"),
    ("I(time * (1 - in_c)) ~ 0 + g", "hurdle_gamma", "'gc'.*hurdle"),
    ("bf(I(count + in_c) ~ 1, hu ~ 0 + g)", "hurdle_poisson", "'hu_gc' predict"),
    ("bf(I(count * (1 - in_c)) ~ 1, zi ~ 0 + g)", "zero_inflated_negbinomial", "'zi_gc' predict"),
    ("bf(I(time * (x > 0)) ~ 1, hu ~ signed)", "hurdle_lognormal", "'hu_signed' predict"),
    ("bf(pmax(share, in_c / 2) ~ 1, coi ~ 0 + g)", "zero_one_inflated_beta", "'coi_gc' predict"),
    ("ifelse(x > 0, 1, 2 + in_c) ~ signed", "categorical", "'signed' predict"),
    ("cbind(1 * (x > 0), count * (x < 0), 2 * (x < 0)) | trials(ifelse(x > 0, 1, count + 2)) ~ signed",
     "multinomial", "'signed' predict"),
    ("rating ~ x", "categorical(refcat = NA)", "'x' can change together"),
    ("pmax(rating, 2 * in_c) ~ cs(g)", "sratio", r"'bcs_gc\[1\]' predict"),
    ("pmax(rating, 4 * in_c) | thres(3, gr = in_c * 0) ~ g", "cumulative", "'gc' predict"),
    ("pmax(rating, 4 * in_c) | thres(3, gr = in_c * 0) ~ g", "acat", "'gc' predict"),
    ("bf(time | cens(in_c) ~ 0 + g) + bf(count ~ x) + set_rescor(FALSE)", "gaussian", "'gc'.*'time'"),
    ("bf(time | subset(x > 0) ~ x) + bf(I(count * (1 - in_c)) ~ 0 + g)", ["gaussian", "poisson"], "'gc'"),
]  # fmt: skip


@pytest.mark.parametrize(("formula", "family", "message"), IMPROPER)
def test_improper_posterior_is_rejected_by_name(formula, family, message):
    with pytest.raises(BrmxError, match=message) as caught:
        brmx.brm(formula, make_data(), family)
    assert "improper" in str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("time | weights(count) ~ 0 + g + x", "gaussian"),
        ("time | cens(1 * (x > 0)) ~ 0 + g", "weibull"),
        ("time | cens(in_c * sign(x)) ~ 0 + g", "gaussian"),
        ("time | cens(2 * in_c, time + 1) ~ 0 + g", "gaussian"),
        ("I(count * (1 - in_c)) ~ 0 + g", "poisson(identity)"),
        ("bf(count ~ g + x, hu ~ 0 + g + x)", "hurdle_poisson"),
        ("bf(count ~ g + x, zi ~ 0 + g + x)", "zero_inflated_poisson"),
        ("bf(share ~ g, phi ~ g, zoi ~ g, coi ~ g)", "zero_one_inflated_beta"),
        ("bf(I(rating - 1) ~ g, hu ~ g)", "hurdle_cumulative"),
        ("rating ~ g * x", "categorical(refcat = 3)"),
        ("rating ~ x + cs(g)", "acat"),
        ("rating | thres(5) ~ g + x", "cumulative"),
        ("rating | thres(gr = g) ~ x", "cratio(threshold = 'equidistant')"),
        ("ifelse(in_c, 2, rating) ~ g", "cumulative"),
        ("time ~ I(x * 100 + 1.7e9) * g", "gaussian"),
        ("I(count > 1) ~ I(x * 100 + 1.7e12) * g", "bernoulli"),
    ],
)
def test_proper_posterior_is_accepted(formula, family):
    check_model(formula, make_data(), family)


@pytest.mark.parametrize(
    ("formula", "family", "prior"),
    [
        ("time | cens(in_c) ~ g", "weibull", None),
        ("bf(I(count + in_c) ~ 1, hu ~ g)", "hurdle_poisson", None),
        ("I(count * (1 - in_c)) ~ g", "poisson", "prior(student_t(3, 0, 1), class = Intercept)"),
    ],
)
def test_effect_that_only_the_intercept_prior_limits_gives_a_warning(formula, family, prior):
    with pytest.warns(BrmxWarning, match="gc'.*only the prior of class Intercept"):
        check_model(formula, make_data(), family, prior)


def test_one_sided_flat_prior_is_improper_only_on_the_separating_side():
    arguments = "I(x > 0) ~ 0 + signed", make_data(), "bernoulli"
    check_model(*arguments, brmx.set_prior("", ub=0))
    with pytest.raises(BrmxError, match="'signed' predict"):
        check_model(*arguments, brmx.set_prior("", lb=0))


def test_one_overlapping_row_among_many_makes_the_posterior_proper():
    x = np.random.default_rng(1).normal(size=30_000)
    y = x > 0
    with pytest.raises(BrmxError, match="'x' predict"):
        check_model("y ~ 0 + x", {"x": x, "y": y}, "bernoulli")
    y[np.abs(x).argmin()] ^= True
    check_model("y ~ 0 + x", {"x": x, "y": y}, "bernoulli")


def test_rare_separated_level_is_detected_among_many_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": rng.choice(list("abc"), 30_000), "y": rng.integers(0, 2, 30_000)})
    data.loc[[5, 20_000], ["g", "y"]] = "rare", 1
    with pytest.raises(BrmxError, match="columns 'grare' predict"):
        check_model("y ~ 0 + g", data, "bernoulli")
    data.loc[5, "y"] = 0
    check_model("y ~ 0 + g", data, "bernoulli")


def test_outlier_is_not_separation():
    data = make_data().eval("y = count > 1")
    data.loc[data.y.idxmax(), "x"] = 1e9
    check_model("y ~ x", data, "bernoulli")


def test_collinearity_is_detected_despite_an_offset():
    with pytest.raises(BrmxError, match="constant or collinear"):
        check_model("time ~ x + I(x + 1.7e9)", make_data())


@pytest.mark.slow
@pytest.mark.parametrize("category_count", [2, 3])
def test_rejection_agrees_with_a_linear_program(category_count):
    rng, outcomes = np.random.default_rng(category_count), []
    for _ in range(60):
        row_count = rng.integers(6, 16)
        x = np.column_stack([rng.normal(size=row_count), rng.integers(-1, 2, (row_count, 2))])
        y = np.arange(row_count) % category_count
        if np.linalg.matrix_rank(x) < 3:
            continue
        identity = np.eye(category_count)[:, 1:]
        matrix = np.array(
            [np.kron(identity[y[i]] - other, x[i]) for i in range(row_count) for other in identity]
        )
        expected = linprog(-matrix.sum(0), -matrix, np.zeros(len(matrix)), bounds=(-1, 1)).fun < -1e-7
        data, actual = {"y": y, "a": x[:, 0], "b": x[:, 1], "c": x[:, 2]}, False
        try:
            check_model("y ~ 0 + a + b + c", data, "bernoulli" if category_count == 2 else "categorical")
        except BrmxError as error:
            actual = "separation" in str(error)
        assert actual == expected
        outcomes.append(actual)
    assert 5 < sum(outcomes) < len(outcomes) - 5


@pytest.mark.parametrize("terms", ["mo(rating) + rating", "mo(rating) * mo(count) + x", "mo(rating) * g"])
def test_identified_monotonic_effects_are_accepted(terms):
    check_model(f"I(time > 3) ~ {terms}", make_data(), "bernoulli")
