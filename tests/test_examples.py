"""The examples run, and give the published figures or brms's."""

import json
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr
from support import FIXTURES, assert_agrees, load_brms_results

ROOT = Path(__file__).parents[1]
UNCOMMITTED_DATA = ROOT.parent / "shared" / "data"


@pytest.fixture
def run_example(monkeypatch, tmp_path):
    """Run an example as a script, and return its variables."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run_example(name, *data_files):
        if data_files and not UNCOMMITTED_DATA.is_dir():
            pytest.skip("this example's data may not be distributed")
        script = str(ROOT / "examples" / f"{name}.py")
        monkeypatch.setattr(sys, "argv", [script, *(str(UNCOMMITTED_DATA / file) for file in data_files)])
        return runpy.run_path(script, run_name="__main__")

    return run_example


@pytest.mark.slow
def test_mtcars(run_example, capsys):
    variables = run_example("mtcars")
    assert "Formula: mpg ~ wt + (1 + wt | cyl)" in capsys.readouterr().out.splitlines()[2]
    comparison = variables["comparison"]
    for name, case in {"complete": "pooled", "none": "unpooled", "partial": "slope"}.items():
        brms = load_brms_results(f"mtcars_{case}")
        assert_agrees(variables[name], brms["variables"])
        assert comparison.loc[name, "elpd_loo"] == pytest.approx(brms["loo"]["elpd"], abs=0.5)
    assert comparison.index[-1] == "complete"
    error = variables["predicted"]["Est.Error"]
    assert error["12 cylinders"] > 2 * error["8 cylinders"]


@pytest.mark.slow
def test_hospitals(run_example):
    variables = run_example("hospitals", "hospital.csv")
    summary = variables["fit"].summary()
    columns = ["Estimate", "Est.Error"]
    assert list(summary.fixed.loc["Intercept", columns]) == pytest.approx([-2.60, 0.11], abs=0.015)
    sd = summary.random["Hospital"].loc["sd(Intercept)", columns]
    assert list(sd) == pytest.approx([0.19, 0.15], abs=0.02)
    assert variables["rates"]["Estimate"].std() < variables["rates"]["Raw"].std() / 3


@pytest.mark.slow
def test_bmj(run_example):
    variables = run_example("bmj", "bmj.csv")
    pooled, countries = variables["pooled"], variables["countries"]
    assert pooled.observations == 49_464
    assert pooled.fixef().loc["Intercept", "Estimate"] == pytest.approx(-1.77, abs=0.01)
    sd = pooled.VarCorr()["country_name"]["sd"]
    assert sd.loc["Intercept", "Estimate"] == pytest.approx(0.29, abs=0.01)
    assert list(countries[["unpooled", "pooled"]].idxmax()) == ["Cameroon", "China"]
    assert list(countries[["unpooled", "pooled"]].max()) == pytest.approx([0.274, 0.224], abs=0.004)


def test_baseball(run_example):
    variables = run_example("baseball")
    glmer = json.loads((FIXTURES / "rstanarm.json").read_text())["baseball300"]["glmer"]
    estimates, expected = variables["estimates"], [glmer["intercept"], glmer["sd"], *glmer["fitted_values"]]
    assert list(estimates["glmer"]) == pytest.approx(expected, abs=5e-5)
    assert list(estimates["stan_glmer"]) == pytest.approx(expected, abs=0.003)
    assert (variables["output_directory"] / "shrinkage.png").read_bytes().startswith(b"\x89PNG")
    averages = variables["averages"]
    shrinkage = (averages["Estimate"] - averages["Raw"]).abs()
    assert shrinkage[averages["AB"] > 3000].max() < 0.01 < shrinkage[averages["AB"] < 20].median()
    mean, error = (
        averages.loc[[variables["first"], variables["second"]], ["Estimate", "Est.Error"]].to_numpy().T
    )
    assert variables["probability"] == pytest.approx(ndtr((mean[0] - mean[1]) / np.hypot(*error)), abs=0.03)


@pytest.mark.slow
def test_custom_family(run_example):
    variables = run_example("custom_family")
    fit, kidney = variables["fit"], variables["kidney"]
    assert not fit.summary().problems
    reference = stats.fisk(fit.as_draws_df()["shape"][0], scale=fit.posterior_epred(dpar="mu")[0])
    expected = np.where(kidney.censored, reference.logsf(kidney.time), reference.logpdf(kidney.time))
    np.testing.assert_allclose(fit.log_lik()[0], expected)
    assert variables["medians"].Estimate["female"] > 2 * variables["medians"].Estimate["male"]
    assert np.isfinite(variables["comparison"].loc[["loglogistic", "weibull"], "elpd_loo"]).all()


@pytest.mark.slow
def test_hippos(run_example):
    """The figures are brms 2.23's."""
    variables = run_example("hippos", "hippo_nutrients.csv")
    assert (
        variables["low"]
        < variables["iron"]["Value"].min()
        < variables["iron"]["Value"].max()
        < variables["high"]
    )
    assert variables["normal"].observations == 88
    assert variables["normal"].fixef().loc["Intercept", "Estimate"] == pytest.approx(8.01, abs=0.02)
    assert variables["student"].summary().spec_pars.loc["nu", "Estimate"] == pytest.approx(16.8, abs=1)
    elpd = variables["comparison"]["elpd_loo"]
    assert list(elpd[["normal", "student"]]) == pytest.approx([-70.55, -71.02], abs=0.3)
    assert variables["contrast"].quantile(0.025) < 0 < variables["contrast"].quantile(0.975)
    assert list(variables["slopes"].index) == ["F_2024", "F_2025", "M_2024", "M_2025"]
