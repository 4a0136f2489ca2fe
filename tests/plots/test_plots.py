"""Plots draw the values of the corresponding tables, and render the user's labels literally."""

from functools import cache
from io import StringIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats
from support import create_small_data, fit_case, sample_from_prior

import brmx
from brmx.analysis.densities import estimate_density_curve

RESPONSE, SLOPE, GROUP, GROUP_LEVEL, FACTOR_LEVEL = (
    "$y^$ <b>",
    "_x $a$",
    "<g> & $\\no$",
    "_$1$ <i>",
    "_$\\bad$",
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@cache
def build_special_label_fit():
    data = create_small_data().replace({"g": {"a": GROUP_LEVEL}, "f": {"u": FACTOR_LEVEL}})
    data = data.rename(columns={"y": RESPONSE, "x": SLOPE, "g": GROUP})
    group = GROUP.replace("\\", "\\\\")
    return sample_from_prior(f"`{RESPONSE}` ~ `{SLOPE}` * f + (1 | `{group}`)", data)


def get_rendered_texts(figure):
    """Return the SVG's text nodes. A label parsed as mathtext would be split into glyphs or raise."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := StringIO(), format="svg")
    return [node.text or "" for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


@pytest.mark.parametrize(
    ("plot", "labels"),
    [
        (lambda fit: fit.pp_check(group=GROUP), [RESPONSE, f"{GROUP} = {GROUP_LEVEL}", "From the prior"]),
        (lambda fit: fit.pp_check("intervals", x=SLOPE), [RESPONSE, SLOPE]),
        (lambda fit: fit.pp_check("stat", stat="sd"), [f"sd({RESPONSE})"]),
        (
            lambda fit: fit.plot_conditional_effects(f"{SLOPE}:f", points=True),
            [RESPONSE, SLOPE, FACTOR_LEVEL],
        ),
        (lambda fit: fit.plot_forest(), [GROUP, GROUP_LEVEL]),
        (lambda fit: fit.plot_shrinkage(), [f"Mean {RESPONSE}", f"{GROUP_LEVEL} (6)"]),
        (lambda fit: fit.plot_hypothesis({FACTOR_LEVEL: "Intercept > 0"}), [FACTOR_LEVEL]),
    ],
)
def test_labels_are_rendered_literally(plot, labels):
    assert set(labels) <= set(get_rendered_texts(plot(build_special_label_fit())))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", [brmx.plot_shrinkage, brmx.plot_forest])
def test_long_labels_do_not_shrink_the_panel(plot):
    figure = plot(
        sample_from_prior(
            "y ~ x + (1 | g)", create_small_data().assign(g=lambda data: "Long name " * 20 + data["g"])
        )
    )
    assert len({text for text in get_rendered_texts(figure) if "…" in text}) == 4
    assert min(figure.axes[0].bbox.size / figure.dpi) > 1.5


def test_plotting_does_not_change_rcparams():
    before = dict(matplotlib.rcParams)
    build_special_label_fit().pp_check()
    assert dict(matplotlib.rcParams) | {"backend": None} == before | {"backend": None}


def test_traces_match_the_chains():
    fit = fit_case("mtcars_intercept")
    density, trace = fit.plot("b_wt").axes
    draws = fit.as_draws_df()["b_wt"]
    np.testing.assert_array_equal(np.concatenate([line.get_ydata() for line in trace.lines]), draws)
    x, density = density.lines[0].get_data()
    assert np.average(x, weights=density) == pytest.approx(draws.mean(), abs=0.01)
    titles = [axes.get_title() for axes in fit.plot().axes[::2]]
    assert titles == ["b_Intercept", "b_wt", "sd_cyl__Intercept", "sigma"]


def test_diagnostics_show_divergences():
    fit = brmx.update(fit_case("mtcars_intercept"))
    fit.samples.statistics["diverging"][:] = np.arange(fit.ndraws) < 3
    convergence, _, divergences, ranks = fit.plot_diagnostics().axes
    assert convergence.get_title() == "0 of 5 variables beyond the limits"
    assert divergences.get_title() == "3 of 4000 draws diverged"
    assert [len(collection.get_offsets()) for collection in divergences.collections] == [3997, 3]
    assert len(ranks.containers) == 4


def test_density_matches_scipy_and_integrates_to_one_within_bounds():
    sample = np.random.default_rng(1).normal(size=50)
    x, density = estimate_density_curve(sample, -6, 6)
    width = 0.9 * min(sample.std(ddof=1), stats.iqr(sample) / 1.34) * 50**-0.2
    np.testing.assert_allclose(density, stats.gaussian_kde(sample, width / sample.std(ddof=1))(x), atol=0.004)
    x, density = estimate_density_curve(np.abs(sample), 0, 6)
    assert density.sum() * (x[1] - x[0]) == pytest.approx(1)


def test_overlaid_curves_share_one_range_within_the_support():
    lines = (
        sample_from_prior("t ~ 1", family="lognormal", prior=None).pp_check(ndraws=5, seed=1).axes[0].lines
    )
    assert len(lines) == 6
    assert len({tuple(line.get_xdata()[[0, -1]]) for line in lines}) == 1
    assert lines[0].get_xdata()[0] > 0


def test_ecdf_and_statistic_match_the_data():
    fit = fit_case("mtcars_intercept")
    y = fit.data["mpg"]
    x, proportion = fit.pp_check("ecdf_overlay").axes[0].lines[-1].get_data()
    np.testing.assert_allclose(proportion[1:], stats.ecdf(y).cdf.evaluate(x[1:]))
    (axes,) = fit.pp_check("stat", stat="max", seed=1).axes
    assert axes.lines[0].get_xdata()[0] == y.max()
    proportion = np.mean(fit.posterior_predict(seed=1).max(1) >= y.max())
    assert float(axes.texts[0].get_text().split("%")[0]) == pytest.approx(100 * proportion, abs=3)


def test_bars_and_rootograms_count_the_rows():
    fit = fit_case("cbpp")
    counts = np.bincount(fit.data["incidence"])
    bars, hanging = (
        np.array([bar.get_height() for bar in fit.pp_check(check_type).axes[0].patches])[: len(counts)]
        for check_type in ("bars", "rootogram")
    )
    np.testing.assert_array_equal(bars, counts)
    np.testing.assert_allclose(hanging, -np.sqrt(counts))


def test_bars_have_category_labels():
    (axes,) = sample_from_prior("f ~ 1", family="categorical", prior=None).pp_check().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["u", "v", "w"]


@pytest.mark.slow
def test_loo_pit_is_drawn_as_its_distance_from_uniform():
    fit = fit_case("cbpp")
    x, difference = fit.pp_check("loo_pit", seed=1).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(difference, stats.ecdf(fit.loo_pit(seed=1)).cdf.evaluate(x) - x, atol=1e-12)


def test_condition_panels_show_matching_estimates_and_points():
    fit, arguments = fit_case("mtcars_intercept"), ("wt", {"cyl": [4, 6, 8]})
    figure = fit.plot_conditional_effects(*arguments, re_formula=None, points=True)
    table = fit.conditional_effects(*arguments, re_formula=None)["wt"]
    for axes, (cylinders, rows) in zip(figure.axes, table.groupby("cyl"), strict=True):
        assert axes.get_title() == f"cyl = {cylinders}"
        np.testing.assert_allclose(axes.lines[0].get_ydata(), rows["estimate__"])
        expected_points = fit.data.loc[fit.data["cyl"] == cylinders, ["wt", "mpg"]]
        np.testing.assert_array_equal(axes.collections[-1].get_offsets(), expected_points)


@pytest.mark.parametrize("scope", ["ranef", "coef"])
def test_forest_estimates_match_level_labels(scope):
    fit = fit_case("cbpp")
    (axes,) = fit.plot_forest(scope=scope).axes
    expected = getattr(fit, scope)()["herd"]["Intercept"]["Estimate"].sort_values()
    assert [label.get_text() for label in axes.get_yticklabels()] == list(expected.index)
    np.testing.assert_allclose(axes.collections[-1].get_offsets()[:, 0], expected)


@pytest.mark.slow
def test_shrinkage_shows_raw_rates_by_size():
    fit = fit_case("baseball300")
    raw, pooled = (
        np.array(collection.get_offsets()) for collection in fit.plot_shrinkage().axes[0].collections[-2:]
    )
    players = fit.data.groupby("name")[["H", "AB"]].sum()
    np.testing.assert_allclose(raw, sorted(zip(players["AB"], players["H"] / players["AB"], strict=True)))
    assert pooled[:, 1].std() < raw[:, 1].std() / 3


def test_hypothesis_title_has_the_probability():
    fit = fit_case("mtcars_intercept")
    (axes,) = fit.plot_hypothesis("wt < -4").axes
    assert axes.get_title() == f"wt < -4\nProbability {np.mean(fit.as_draws_df()['b_wt'] < -4):.3f}"


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda fit: fit.pp_check("dens_overly"), "Did you mean 'dens_overlay'"),
        (lambda fit: fit.pp_check("bars"), "for counts and categories"),
        (lambda fit: fit.pp_check("stat_grouped"), "needs group="),
        (lambda fit: fit.pp_check(group="absent"), "no column 'absent'"),
        (lambda fit: fit.pp_check("loo_pit"), "needs a posterior"),
        (lambda fit: fit.plot_diagnostics(), "needs Markov chains"),
        (lambda fit: fit.plot_forest(pars="x"), "Unknown coefficient"),
        (lambda fit: fit.plot("b_nothing"), "Unknown variable"),
    ],
)
def test_invalid_arguments_raise_before_a_figure_is_created(plot, message):
    with pytest.raises(brmx.BrmxError, match=message):
        plot(build_special_label_fit())
    assert not pyplot.get_fignums()
