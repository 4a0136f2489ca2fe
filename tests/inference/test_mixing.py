"""Models whose hyperparameters move the predictor, or approach a bound, must still mix well."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import brmx
from brmx.compilation import cache
from brmx.posterior.convergence import compute_fit_convergence


def simulate_data():
    rng, rows = np.random.default_rng(1), 1000
    x, z, g = *rng.normal(size=(2, rows)), np.arange(rows) // 40
    eta = 0.4 * x + rng.normal(0, 0.15, 25)[g]
    steps = np.pad(eta[:, None] - [-1.5, -0.3, 0.6, 1.8], ((0, 0), (1, 0)))
    rating = 1 + rng.multinomial(1, softmax(steps.cumsum(1), axis=1)).argmax(1)
    return pd.DataFrame({"x": x, "z": z, "g": g, "rating": rating, "time": 0.3 + rng.lognormal(eta - 1, 0.5)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family"),
    [("rating ~ x + (1 | g)", "acat"), ("bf(time ~ x, ndt ~ z + (1 | g))", "shifted_lognormal")],
)
def test_many_effective_draws_and_no_divergences(formula, family):
    fit = brmx.brm(formula, simulate_data(), family, seed=1)
    assert np.nanmin(compute_fit_convergence(fit).bulk_ess) > 1500
    assert not fit.samples.statistics["diverging"].any()


@pytest.mark.slow
def test_other_ratings_reuse_the_compiled_program(monkeypatch):
    data = simulate_data()
    brmx.brm("rating ~ x + (1 | g)", data, "acat", seed=1)
    monkeypatch.setattr(cache, "_write_entry", lambda *_: pytest.fail("compiled anew"))
    fit = brmx.brm("rating ~ x + (1 | g)", data.assign(rating=6 - data.rating), "acat", seed=1)
    assert fit.fixef().Estimate["x"] < 0
