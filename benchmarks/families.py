"""One simulated grouped model for each family: `y ~ x + (1 | g)`, with 20 rows in a group."""

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax

from brmx.families.arguments import FamilyArguments
from brmx.families.links import LINKS
from brmx.families.registry import as_family

ROWS_PER_GROUP = 20
SLOPE, GROUP_SD, TRIALS = 0.4, 0.5, 12
THRESHOLDS = np.array([-1.5, -0.3, 0.6, 1.8])
ZERO_PROBABILITY = 0.25  # of zero inflation and hurdles

# The intercept, on the link's scale, and the other parameters.
TRUE_PARAMETERS = {
    "gaussian": (1.0, {"sigma": 1.0}),
    "student": (1.0, {"sigma": 1.0, "nu": 5.0}),
    "skew_normal": (1.0, {"sigma": 1.0, "alpha": 3.0}),
    "exgaussian": (1.0, {"sigma": 0.5, "beta": 1.0}),
    "asym_laplace": (1.0, {"sigma": 0.4, "quantile": 0.25}),
    "lognormal": (1.0, {"sigma": 0.5}),
    "shifted_lognormal": (0.0, {"sigma": 0.5, "ndt": 0.3}),
    "Gamma(log)": (1.0, {"shape": 3.0}),
    "exponential": (1.0, {}),
    "weibull": (1.0, {"shape": 1.6}),
    "frechet": (1.0, {"nu": 4.0}),
    "inverse.gaussian(log)": (0.5, {"shape": 5.0}),
    "Beta": (-0.5, {"phi": 10.0}),
    "von_mises": (0.2, {"kappa": 4.0}),
    "bernoulli": (-0.5, {}),
    "bernoulli(probit)": (-0.5, {}),
    "bernoulli(cloglog)": (-0.5, {}),
    "binomial": (-0.5, {}),
    "beta_binomial": (-0.5, {"phi": 10.0}),
    "poisson": (1.0, {}),
    "negbinomial": (1.0, {"shape": 2.0}),
    "geometric": (1.0, {}),
    "zero_inflated_poisson": (1.0, {"zi": ZERO_PROBABILITY}),
    "zero_inflated_negbinomial": (1.5, {"shape": 3.0, "zi": ZERO_PROBABILITY}),
    "zero_inflated_binomial": (-0.5, {"zi": ZERO_PROBABILITY}),
    "zero_inflated_beta_binomial": (-0.5, {"phi": 10.0, "zi": ZERO_PROBABILITY}),
    "zero_inflated_beta": (-0.5, {"phi": 10.0, "zi": ZERO_PROBABILITY}),
    "zero_one_inflated_beta": (-0.5, {"phi": 10.0, "zoi": ZERO_PROBABILITY, "coi": 0.3}),
    "hurdle_poisson": (1.0, {"hu": ZERO_PROBABILITY}),
    "hurdle_negbinomial": (1.5, {"shape": 3.0, "hu": ZERO_PROBABILITY}),
    "hurdle_gamma": (1.0, {"shape": 3.0, "hu": ZERO_PROBABILITY}),
    "hurdle_lognormal": (1.0, {"sigma": 0.5, "hu": ZERO_PROBABILITY}),
}
ORDINAL = ("cumulative", "cumulative(probit)", "sratio", "cratio", "acat", "hurdle_cumulative")
NAMES = (*TRUE_PARAMETERS, *ORDINAL, "categorical", "multinomial", "dirichlet", "mixture(gaussian, gaussian)")


def simulate_workload(name: str, row_count: int, seed: int) -> tuple[str, pd.DataFrame, str]:
    """Return the formula, the data and the family, as text that brms reads too."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "g": np.arange(row_count) // ROWS_PER_GROUP})

    def simulate_predictor() -> np.ndarray:
        return (SLOPE * data.x + rng.normal(0, GROUP_SD, data.g.max() + 1)[data.g]).to_numpy()

    left = "y"
    if name in TRUE_PARAMETERS:
        data["y"] = _simulate_numeric(name, simulate_predictor(), rng)
    elif name in ORDINAL:
        data["y"] = _simulate_ordinal(name, simulate_predictor(), rng)
    elif name.startswith("mixture"):
        data["y"] = rng.normal(
            np.where(rng.random(row_count) < 0.4, simulate_predictor(), 6 + simulate_predictor())
        )
    else:
        probabilities = softmax(
            np.column_stack([np.zeros(row_count), 0.5 + simulate_predictor(), -0.5 + simulate_predictor()]),
            axis=1,
        )
        if name == "categorical":
            data["y"] = np.array(list("abc"))[rng.multinomial(1, probabilities).argmax(1)]
        else:
            left = "cbind(a, b, c)"
            if name == "multinomial":
                data[["a", "b", "c"]] = rng.multinomial(TRIALS, probabilities)
            else:
                data[["a", "b", "c"]] = _simulate_dirichlet(20 * probabilities, rng)
    if as_family(name).has_trials:
        left, data["n"] = f"{left} | trials(n)", TRIALS
    return f"{left} ~ x + (1 | g)", data, name


def _simulate_numeric(name: str, predictor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    family, (intercept, other_parameters) = as_family(name), TRUE_PARAMETERS[name]
    with jax.enable_x64(True):
        values = other_parameters | {
            "mu": LINKS[family.get_dpar("mu").link].inverse(intercept + predictor),
            "trials": TRIALS,
        }
        arguments = FamilyArguments(
            {key: np.full(len(predictor), value, float) for key, value in values.items()}
        )
        return np.asarray(arguments.call(family.random, rng=rng), float)


def _simulate_ordinal(name: str, latent: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    threshold_distances = latent[:, None] - THRESHOLDS
    if name == "acat":
        return 1 + rng.multinomial(
            1, softmax(np.pad(threshold_distances.cumsum(1), ((0, 0), (1, 0))), axis=1)
        ).argmax(1)
    if name in ("sratio", "cratio"):
        return 1 + (threshold_distances + rng.logistic(size=threshold_distances.shape) > 0).cumprod(1).sum(1)
    noise = (rng.normal if "probit" in name else rng.logistic)(size=(len(latent), 1))
    ratings = 1 + (threshold_distances + noise > 0).sum(1)
    if name == "hurdle_cumulative":
        return np.where(rng.random(len(latent)) > ZERO_PROBABILITY, ratings, 0)
    return ratings


def _simulate_dirichlet(concentrations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gamma_draws = rng.gamma(concentrations)
    return gamma_draws / gamma_draws.sum(1, keepdims=True)
