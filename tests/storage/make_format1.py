"""Write any missing fit of tests/storage/format1/, and record the results of all of them.

Only commit b942f7b writes format 1, so run this with its source:
PYTHONPATH=<checkout of b942f7b>/src:tests python tests/storage/make_format1.py
"""

import datetime
import warnings
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
from saved_fits import CARS, FORMAT_1_DIRECTORY, LOGISTIC, compute_results
from support import load_dataset

import brmx

SHORT_RUN = {"chains": 2, "warmup": 300, "iter": 350, "seed": 1}
PRIOR_RUN = {"sample_prior": "only", "chains": 1, "iter": 10, "seed": 1}
SLOPE_PRIOR = "prior(normal(0, 20), class = b)"
EVERY_TERM = """
    bf(a | weights(se) ~ s(x, k = 4) + t2(x, w, k = 3) + gp(w, k = 3) + gp(t) + offset(x))
  + bf(b ~ mo(dose) + me(u, se) + mi(mass) + (x | gr(g, cov = A, dist = "student")))
  + bf(mass | mi() ~ (1 | mm(g, h)), family = lognormal())
  + bf(c ~ cosy(t, g)) + bf(d ~ x + w + arma(t, g)) + bf(k ~ unstr(t, g), family = poisson())
  + bf(decay | subset(early) ~ top * t, top ~ (1 | gr(t, by = early)), nl = TRUE)
  + bf(rating ~ cs(x), family = sratio()) + bf(p ~ 1, family = mixture(gaussian, gaussian))
  + set_rescor(FALSE)
"""


def fit_student():
    formula = "bf(mpg ~ poly(hp, 2) + factor(am) + (1 + scale(wt) | cyl), sigma ~ wt)"
    fit = brmx.brm(formula, CARS, "student", SLOPE_PRIOR, **SHORT_RUN)
    return fit.add_criterion(["waic", "loo", "bayes_R2"])


def fit_terms():
    panel = load_dataset("panel").query("g < 's06'")
    panel["h"] = np.roll(panel.g, 1)
    data2 = {"A": pd.DataFrame(0.5 + 0.5 * np.eye(6), *[sorted(set(panel.g))] * 2)}
    table = brmx.default_prior(EVERY_TERM, panel, data2=data2).query("coef == '' and prior == '(flat)'")
    table = table[table["class"] != "lscale"].assign(prior="uniform(0.1, 0.5)", source="user")
    table.loc[table["resp"] == "d", "prior"] = "horseshoe()"
    return brmx.brm(EVERY_TERM, panel, None, table, data2, **PRIOR_RUN)


def fit_rstanarm():
    fit = brmx.stan_lmer("mpg ~ wt + (wt | cyl)", CARS, **SHORT_RUN)
    fit.add_criterion("loo", group="cyl", reloo=False).add_criterion("kfold", K=2)
    return fit.add_criterion("loo_R2")


def fit_multiple():
    return brmx.brm_multiple("mpg ~ wt", [CARS, CARS.assign(wt=CARS.wt + 0.1)], **SHORT_RUN)


def fit_without_data():
    return brmx.brm("mpg ~ wt", CARS, **SHORT_RUN).add_criterion(["loo", "bayes_R2"])


def fit_custom_family():
    return brmx.brm("mpg ~ wt", CARS, LOGISTIC, **SHORT_RUN)


def fit_residual_correlation():
    formula = 'bf(mpg ~ wt + hp) + bf(qsec ~ s(wt, bs = "cc", k = 4)) + set_rescor(TRUE)'
    prior = "prior(R2D2(), class = b, resp = mpg)"
    return brmx.brm(formula, CARS, None, prior, knots={"wt": [1, 6]}, **PRIOR_RUN)


def fit_containers():
    """The index holds one value of each type that a cell can have."""
    labels = [
        *(pd.Timestamp("2024-03-31 00:30", tz="UTC"), datetime.date(2024, 1, 2), datetime.time(1, 2)),
        *(pd.Timedelta(days=3), pd.Period("2024-03", "M"), pd.Interval(1, 2), Decimal("0.10")),
        *(UUID(int=7), b"\xff", np.float32(0.5), pd.NA, [1, np.inf]),
    ]
    data = CARS.head(len(labels)).astype({"cyl": "category", "hp": "Int64"})
    data.index = pd.Index(labels, dtype=object, name="row")
    data2 = {"unused": pd.DataFrame(np.eye(2), pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]))}
    return brmx.brm("mpg ~ cyl + hp", data, None, SLOPE_PRIOR, data2, **PRIOR_RUN)


FITTERS = {
    "student": fit_student,
    "terms": fit_terms,
    "rstanarm": fit_rstanarm,
    "multiple": fit_multiple,
    "without_data": fit_without_data,
    "custom_family": fit_custom_family,
    "residual_correlation": fit_residual_correlation,
    "containers": fit_containers,
}

warnings.simplefilter("ignore", brmx.BrmxWarning)  # a small file has too few draws to converge
for name, fit_model in FITTERS.items():
    path = FORMAT_1_DIRECTORY / f"{name}.nc"
    if not path.exists():
        fit_model().save(path, data=name != "without_data")
    np.savez_compressed(path.with_suffix(".npz"), **compute_results(brmx.load(path, LOGISTIC)))
