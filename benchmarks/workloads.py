"""The models that are timed. Some read a directory of CSV files, and the others are simulated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import families
import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Workload:
    formula: str
    family: str
    data: str | Callable[[], pd.DataFrame]  # a file's name, or a simulation
    prior: str | None = None
    lme4: str | None = None  # the formula for rstanarm, if it differs
    bambi: str | None = None
    bambi_family: str | None = None

    def load_data(self, data_directory: Path) -> pd.DataFrame:
        return pd.read_csv(data_directory / f"{self.data}.csv") if isinstance(self.data, str) else self.data()


def _create_binomial_workload(successes: str, trials: str, right: str, data: str) -> Workload:
    return Workload(
        f"{successes} | trials({trials}) ~ {right}",
        "binomial",
        data,
        lme4=f"cbind({successes}, {trials} - {successes}) ~ {right}",
        bambi=f"p({successes}, {trials}) ~ {right}",
    )


SMALL = {
    "hospital": _create_binomial_workload("Deaths", "Cases", "1 + (1 | Hospital)", "hospital"),
    "mtcars": Workload("mpg ~ wt + (1 + wt | cyl)", "gaussian", "mtcars"),
    "sleepstudy": Workload("Reaction ~ Days + (Days | Subject)", "gaussian", "sleepstudy"),
    "baseball300": _create_binomial_workload("H", "AB", "(1 | name)", "baseball300"),
    "epilepsy": Workload("count ~ zAge + zBase * Trt + (1 | patient) + (1 | obs)", "poisson", "epilepsy"),
    "radon": Workload("log_radon ~ floor + log_uranium + (1 + floor | county)", "gaussian", "radon"),
}
LARGE = {
    "verbagg": Workload("r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "bernoulli", "verbagg"),
    "baseball": _create_binomial_workload("H", "AB", "(1 | name)", "baseball"),
    "bmj": Workload("W ~ 1 + (1 | L)", "bernoulli", "bmj"),
    "insteval": Workload("y ~ service + (1 | s) + (1 | d) + (1 | dept)", "gaussian", "insteval"),
}


def _format_predictors(count: int) -> str:
    return " + ".join(f"x{k}" for k in range(count))


def simulate_grouped_data(
    row_count: int,
    group_count: int,
    predictor_count: int,
    family: str,
    sd: float = 0.7,
    slope_count: int = 0,
    intercept: float = 0.0,
) -> pd.DataFrame:
    rng = np.random.default_rng(row_count + predictor_count)
    x, g = rng.normal(size=(row_count, predictor_count)), rng.integers(group_count, size=row_count)
    effects = sd * (
        0.8 * rng.normal(size=(group_count, 1 + slope_count)) + 0.6 * rng.normal(size=(group_count, 1))
    )
    eta = (
        intercept
        + x @ rng.normal(0, predictor_count**-0.5, predictor_count)
        + effects[g, 0]
        + (effects[g, 1:] * x[:, :slope_count]).sum(1)
    )
    y = {
        "gaussian": rng.normal,
        "bernoulli": lambda eta: rng.binomial(1, expit(eta)),
        "poisson": lambda eta: rng.poisson(np.exp(eta)),
    }[family](eta)
    return pd.DataFrame(x, columns=[f"x{k}" for k in range(predictor_count)]).assign(g=g, y=y)


def _simulate_nested_data() -> pd.DataFrame:
    rng, room = np.random.default_rng(1), np.arange(3000) // 10
    data = pd.DataFrame({"x0": rng.normal(size=3000), "room": room, "school": room // 5, "town": room // 25})
    effects = sum(rng.normal(0, 0.5, 300)[data[level]] for level in ("room", "school", "town"))
    return data.assign(y=rng.poisson(np.exp(0.3 * data.x0 + effects)))


def _simulate_badly_scaled_data() -> pd.DataFrame:
    data = simulate_grouped_data(1000, 40, 3, "bernoulli")
    return data.assign(x0=data.x0 * 1e5, x1=data.x1 / 1e5, x2=data.x2 + 2000)


def _create_simulated_workload(
    row_count: int,
    group_count: int,
    predictor_count: int,
    family: str,
    slope_count: int = 0,
    **settings: float,
) -> Workload:
    formula = f"y ~ {_format_predictors(predictor_count)} + ({_format_predictors(slope_count) or 1} | g)"
    return Workload(
        formula,
        family,
        partial(
            simulate_grouped_data,
            row_count,
            group_count,
            predictor_count,
            family,
            slope_count=slope_count,
            **settings,
        ),
    )


# The sampler was not tuned on these.
UNSEEN = {
    "five_slopes": _create_simulated_workload(1500, 50, 4, "gaussian", slope_count=4),
    "three_slopes_binary": _create_simulated_workload(2000, 40, 2, "bernoulli", slope_count=2),
    "three_levels": Workload(
        "y ~ x0 + (1 | town) + (1 | school) + (1 | room)", "poisson", _simulate_nested_data
    ),
    "hundred_predictors": _create_simulated_workload(3000, 50, 100, "bernoulli"),
    "sparse_binary": _create_simulated_workload(2000, 700, 1, "bernoulli", sd=1.0, intercept=-2.0),
    "badly_scaled": Workload("y ~ x0 + x1 + x2 + (1 | g)", "bernoulli", _simulate_badly_scaled_data),
    "sd_near_zero": _create_simulated_workload(1000, 30, 2, "gaussian", sd=0.01),
}
HUGE = {
    f"{family}_{row_count}": _create_simulated_workload(row_count, row_count // 100, 5, family)
    for family in ("gaussian", "bernoulli")
    for row_count in (100_000, 1_000_000)
}
BAMBI_FAMILIES = {
    "student": "t",
    "asym_laplace": "asymmetriclaplace",
    "negbinomial": "negativebinomial",
    "Beta": "beta",
    "Gamma(log)": "gamma",
}


def _create_family_workload(name: str, row_count: int) -> Workload:
    formula, _, family = families.simulate_workload(name, 400, seed=1)
    return Workload(
        formula,
        family,
        lambda: families.simulate_workload(name, row_count, seed=1)[1],
        bambi_family=BAMBI_FAMILIES.get(name),
    )


def _create_censored_workload(name: str) -> Workload:
    """Return a workload of 40,000 rows whose responses are right-censored at their upper quartile."""

    def simulate_data() -> pd.DataFrame:
        frame = families.simulate_workload(name, 40_000, seed=1)[1]
        censoring_point = frame.y.quantile(0.75, interpolation="lower")
        return frame.assign(y=frame.y.clip(upper=censoring_point), c=(frame.y > censoring_point).astype(int))

    return Workload("y | cens(c) ~ x + (1 | g)", name, simulate_data)


def _replicate_data(
    name: str, copy_count: int, jittered: tuple[str, ...], relabelled: tuple[str, ...], data_directory: Path
) -> pd.DataFrame:
    """Return copies of a file's rows, with new levels in each copy and jitter that makes every row unique."""
    rng, original = np.random.default_rng(1), pd.read_csv(data_directory / f"{name}.csv")
    data = pd.concat([original] * copy_count, keys=range(copy_count), names=["copy", None]).reset_index(0)
    for column in jittered:
        data[column] += rng.normal(0, 0.02 * data[column].std(), len(data))
    return data.assign(
        **{column: data[column].astype(str) + "_" + data["copy"].astype(str) for column in relabelled}
    ).reset_index(drop=True)


LOSS_PRIORS = (
    "prior(normal(5000, 1000), nlpar = ult) + prior(normal(1, 2), nlpar = omega, lb = 0) "
    "+ prior(normal(45, 10), nlpar = theta, lb = 0)"
)
# Each workload, then the columns that are jittered and those that are relabelled in its larger version.
TERMS = {
    "smooth": (
        Workload("bf(accel ~ s(times), sigma ~ s(times, k = 5))", "gaussian", "mcycle"),
        ("times", "accel"),
        (),
    ),
    "gp_approximate": (
        Workload("accel ~ gp(times, k = 25, c = 1.5)", "gaussian", "mcycle"),
        ("times", "accel"),
        (),
    ),
    "monotonic": (Workload("ymo ~ mo(dose) + (1 | g)", "gaussian", "simulated"), ("ymo",), ("g",)),
    "multi_membership": (Workload("y ~ x + (1 | mm(g, g2))", "gaussian", "simulated"), ("y",), ("g", "g2")),
    "measurement_error": (Workload("y ~ me(x, x_se)", "gaussian", "simulated"), ("y",), ()),
    "multivariate": (
        Workload("bf(mvbind(y, y2) ~ x + (1 | p | g)) + set_rescor(TRUE)", "gaussian", "simulated"),
        ("y",),
        ("g",),
    ),
    "missing_values": (
        Workload(
            "bf(Temp ~ mi(Ozone) + Wind) + bf(Ozone | mi() ~ Wind) + set_rescor(FALSE)",
            "gaussian",
            "airquality",
        ),
        ("Wind",),
        (),
    ),
    "autoregressive": (
        Workload("level ~ I(year - 1920) + ar(time = year, p = 2)", "gaussian", "lakehuron"),
        ("level",),
        (),
    ),
    "nonlinear": (
        Workload(
            "bf(cum ~ ult * (1 - exp(-(dev / theta)^omega)), ult ~ 1 + (1 | AY), "
            "omega ~ 1, theta ~ 1, nl = TRUE)",
            "gaussian",
            "loss",
            LOSS_PRIORS,
        ),
        ("dev",),
        ("AY",),
    ),
    "horseshoe": (
        Workload(
            "mpg ~ scale(wt) + scale(hp) + scale(disp) + scale(drat) + scale(qsec) + am",
            "gaussian",
            "mtcars",
            "prior(horseshoe(1), class = b)",
        ),
        ("mpg",),
        (),
    ),
}


def _simulate_panel_data(row_count: int) -> pd.DataFrame:
    """Return groups of five rows, each of which is a time series."""
    rng, g = np.random.default_rng(row_count), np.arange(row_count) // 5
    x, z = rng.uniform(-2, 2, (2, row_count))
    y = np.sin(x) * (1 + z / 2) + rng.normal(0, 0.7, g.max() + 1)[g] + rng.normal(0, 0.5, row_count)
    return pd.DataFrame({"x": x, "z": z, "g": g, "t": np.arange(row_count) % 5, "f": g % 2, "y": y})


# Each formula, then its smaller and its larger row count. The runner creates the matrix A.
OTHER_TERMS = {
    "tensor": ("y ~ t2(x, z)", 150, 15_000),
    "gp_exact": ("y ~ gp(x)", 20, 200),
    "strata": ("y ~ x + (1 | gr(g, by = f))", 150, 15_000),
    "heavy_tails": ('y ~ x + (1 | gr(g, dist = "student"))', 150, 15_000),
    "relatives": ("y ~ x + (1 | gr(g, cov = A))", 50, 5000),
    "arma": ("y ~ x + arma(t, g, cov = TRUE)", 150, 15_000),
    "cosy": ("y ~ x + cosy(t, g)", 150, 15_000),
    "unstr": ("y ~ x + unstr(t, g)", 150, 15_000),
}


def create_workload_sets(data_directory: Path) -> dict[str, dict[str, Workload]]:
    """Return the workloads by the name of their set, and then by name."""
    larger = {}
    for name, (workload, *columns) in TERMS.items():
        formula = workload.formula.replace("p = 2", "gr = copy, p = 2")
        larger[f"{name}_x100"] = Workload(
            formula,
            workload.family,
            partial(_replicate_data, workload.data, 100, *columns, data_directory),
            workload.prior,
        )
    return {
        "small": SMALL,
        "large": LARGE,
        "unseen": UNSEEN,
        "huge": HUGE,
        **{
            f"families_{row_count}": {
                f"{name}_{row_count}": _create_family_workload(name, row_count) for name in families.NAMES
            }
            for row_count in (400, 40_000)
        },
        "censored": {
            f"{name}_censored": _create_censored_workload(name)
            for name in ("gaussian", "weibull", "Gamma(log)", "negbinomial")
        },
        "terms": {name: workload for name, (workload, *_) in TERMS.items()},
        "terms_x100": larger,
        "other_terms": {
            f"{name}_{row_count}": Workload(formula, "gaussian", partial(_simulate_panel_data, row_count))
            for name, (formula, *sizes) in OTHER_TERMS.items()
            for row_count in sizes
        },
    }
