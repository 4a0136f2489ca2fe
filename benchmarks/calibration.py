"""Simulation-based calibration of the default sampler (Talts et al., 2018).

    python benchmarks/calibration.py [--simulations 200] [--seed 1] [--without-jacobian] [MODEL ...]

Parameters are drawn from the prior and a response from them. If the sampler is exact, the rank of each
true value among the posterior's draws is uniform. That is tested for every summarised parameter, one
effect of each grouping factor, and the log-likelihood.
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import brmx
from brmx.inference import partition
from brmx.parameters.scalars import Scalars

FALSE_ALARM_RATE = 0.01  # for each model, over all its quantities
PRIORS = {
    "b": "normal(0, 0.5)",
    "Intercept": "normal(0, 1)",
    "sd": "normal(0, 0.7)",
    "sigma": "lognormal(0, 0.5)",
}
# The formula, the family, the row count, and the level count of each factor.
MODELS = {
    "few_groups": ("y ~ x + (1 | g)", "gaussian", 30, {"g": 4}),
    "many_groups": ("y ~ x + (1 | g)", "poisson", 2048, {"g": 400}),
    "correlated_slopes": ("y ~ x + z + (x + z | g)", "gaussian", 150, {"g": 15}),
    "crossed_gaussian": ("y ~ x + (1 | g) + (1 | h) + (1 | k)", "gaussian", 400, {"g": 6, "h": 70, "k": 90}),
    "crossed_binomial": ("y | trials(5) ~ x + (x | g) + (1 | h)", "binomial", 200, {"g": 8, "h": 30}),
    "nested": ("y ~ x + (1 | g / h)", "poisson", 120, {"g": 6, "h": 4}),
    "sparse_binary": ("y ~ z + (1 | g)", "bernoulli", 200, {"g": 80}),
    "distributional": ("bf(y ~ x + (1 | p | g), sigma ~ z + (1 | p | g))", "gaussian", 120, {"g": 12}),
    "quantile": ("bf(y ~ x + (1 | g), quantile = 0.25)", "asym_laplace", 100, {"g": 10}),
    "ordinal": ("y | thres(3) ~ x + (1 | g)", "acat", 200, {"g": 8}),
}


def simulate_ranks(name: str, simulation_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the fraction of draws below each true value, and the divergences of kept and discarded runs."""
    formula, family, row_count, level_counts = MODELS[name]
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=row_count),
            "z": rng.integers(2, size=row_count),
            "y": np.arange(row_count) % 2 + (1 if family == "acat" else 0),
        }
    )
    data = data.assign(
        **{factor: rng.integers(count, size=row_count) for factor, count in level_counts.items()}
    )
    table = brmx.default_prior(formula, data, family).query("coef == '' and group == ''")
    priors = [
        brmx.prior(PRIORS[row["class"]], row["class"], dpar=row["dpar"])
        for _, row in table.iterrows()
        if row["class"] in PRIORS
    ]
    prior_fit = brmx.brm(
        formula,
        data,
        family,
        priors,
        sample_prior="only",
        chains=1,
        iter=simulation_count,
        warmup=0,
        seed=seed,
    )
    names = [entry.name for entry in prior_fit.summary_variables if entry.value.std() > 0] + [
        term.get_effect_names()[0] for term in prior_fit.specification.groups
    ]
    true_values = prior_fit.posterior_samples()[names]
    ranks, divergences = [], np.zeros(2, int)
    for index, y in enumerate(prior_fit.posterior_predict(seed=seed + 1)):
        fit = brmx.brm(formula, data.assign(y=y), family, priors, seed=index, silent=2)
        fractions_below = (fit.posterior_samples()[names] < true_values.iloc[index]).mean()
        fractions_below["log_lik"] = np.mean(
            fit.log_lik(ndraws=400, seed=index).sum(1)
            < prior_fit.log_lik(fit.data, draw_ids=[index + 1]).sum()
        )
        ranks.append(fractions_below)
        divergences += fit.samples.statistics["diverging"].sum(), fit.samples.discarded_divergences
    return pd.DataFrame(ranks), divergences


def compute_p_values(ranks: pd.DataFrame) -> pd.Series:
    """Test the uniformity of the ranks, and of their distances from 0.5, which detects a wrong width."""
    statistics = pd.concat([ranks, (2 * ranks - 1).abs().add_suffix(", dispersion")], axis=1)
    return statistics.apply(lambda column: stats.kstest(column, "uniform").pvalue)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-jacobian", action="store_true", help="omit Jacobians, so that tests fail")
    arguments = parser.parse_args()
    if arguments.without_jacobian:
        constrain = Scalars.constrain
        Scalars.constrain = lambda *args: (constrain(*args)[0], 0.0)
    partition.MIN_CHUNK_ROWS = 1024  # so that many_groups is processed in chunks, as large data are
    warnings.simplefilter("ignore", brmx.BrmxWarning)

    failure_count = 0
    for name in arguments.models:
        ranks, divergences = simulate_ranks(name, arguments.simulations, arguments.seed)
        p_values = compute_p_values(ranks)
        adjusted_p = min(1.0, p_values.min() * len(p_values))
        has_failed = adjusted_p < FALSE_ALARM_RATE
        failure_count += int(has_failed)
        verdict = "FAILS" if has_failed else "passes"
        print(
            f"{name:18} {verdict:6} adjusted p = {adjusted_p:.2g} of {len(p_values)} tests "
            f"({p_values.idxmin()}); "
            f"{divergences[0]} divergences, and {divergences[1]} in first runs that were repeated",
            flush=True,
        )
    sys.exit(int(failure_count > 0))


if __name__ == "__main__":
    main()
