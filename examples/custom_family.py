"""Add the log-logistic distribution, whose hazard can rise and then fall, and fit censored times with it."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import brmx
from brmx.testing import check_family

loglogistic = brmx.custom_family(
    "loglogistic",
    ["mu", "shape"],  # mu is the median
    lambda log_mu, shape: dist.TransformedDistribution(
        dist.Logistic(log_mu, 1 / shape), dist.transforms.ExpTransform()
    ),
    links="log",
    type="positive",
    mean=lambda mu, shape: jnp.where(shape > 1, mu / jnp.sinc(1 / shape), jnp.inf),
    log_survival=lambda y, log_mu, shape: -jnp.logaddexp(0, shape * (jnp.log(y) - log_mu)),
)
checks = check_family(loglogistic, {"mu": 3, "shape": 4}, stats.fisk(4, scale=3), with_brm=False)
print(checks)

kidney = pd.read_csv(Path(__file__).parent / "data" / "kidney.csv")
formula = "time | cens(censored) ~ age + sex + (1 | patient)"
fit = brmx.brm(formula, kidney, loglogistic, seed=1)
print(fit)

patients = pd.DataFrame({"age": 45, "sex": ["female", "male"]}, index=["female", "male"])
medians = fit.fitted(patients, dpar="mu", re_formula="NA")
print("\nMedian days until an infection, at age 45")
print(medians.round())

comparison = brmx.loo_compare(loglogistic=fit, weibull=brmx.brm(formula, kidney, "weibull", seed=1))
print("\nFamilies by leave-one-out, best first")
print(comparison.round(1))
