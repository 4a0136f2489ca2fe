"""The approximate algorithms: close to brms's exact answers, and labelled wherever they show."""

from functools import cache

import pytest
from matplotlib import pyplot
from support import fit_case, get_case_arguments, load_brms_results

import brmx


@cache
def fit_approximation(algorithm, case):
    return brmx.brm(*get_case_arguments(case), algorithm=algorithm, chains=1, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "case"), [("meanfield", "cbpp"), ("fullrank", "mtcars_pooled"), ("laplace", "sleepstudy")]
)
def test_approximation_is_close_and_marked(algorithm, case):
    fit = fit_approximation(algorithm, case)
    draws = fit.as_draws_df()
    for row in load_brms_results(case)["variables"]:
        if row["variable"].startswith(("b_", "sd_", "sigma", "r_")):
            assert draws[row["variable"]].median() == pytest.approx(row["q50"], abs=0.4 * row["sd"])
            assert draws[row["variable"]].std() == pytest.approx(row["sd"], rel=0.25)
    assert f"APPROXIMATE ({algorithm})" in str(fit)
    assert "APPROXIMATE" in fit._repr_html_()
    assert "Rhat" not in fit.summary().fixed


@pytest.mark.parametrize(
    "call",
    [
        brmx.fixef,
        brmx.ranef,
        brmx.coef,
        brmx.VarCorr,
        brmx.fitted,
        brmx.marginal_fitted,
        brmx.posterior_interval,
        brmx.as_draws_df,
        brmx.conditional_effects,
        brmx.bayes_R2,
        brmx.to_arviz,
        lambda fit: fit.hypothesis("Intercept < 0").to_html(),
    ],
)
def test_tables_are_marked(call):
    assert str(call(fit_approximation("meanfield", "cbpp"))).count("APPROXIMATE (meanfield)") >= 1
    assert "APPROXIMATE" not in str(call(fit_case("cbpp")))


@pytest.mark.parametrize("call", [brmx.plot, brmx.pp_check, brmx.plot_forest])
def test_plots_are_marked(call):
    figure = call(fit_approximation("meanfield", "cbpp"))
    pyplot.close(figure)
    assert figure.get_suptitle() == "APPROXIMATE (meanfield)"


@pytest.mark.slow
def test_scores_are_marked():
    with pytest.warns(brmx.BrmxWarning, match=r"APPROXIMATE \(fullrank\)"):
        table = brmx.loo_compare(fit_approximation("fullrank", "mtcars_pooled"), fit_case("mtcars_intercept"))
    assert "APPROXIMATE (fullrank)" in str(table)
