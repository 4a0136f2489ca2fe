"""Career batting averages, shrunk towards the league's."""

import tempfile
from pathlib import Path

import pandas as pd

import brmx

DATA = Path(__file__).parent / "data"

players = pd.read_csv(DATA / "baseball300.csv").set_index("name", drop=False)

fit = brmx.stan_glmer(
    "cbind(H, AB - H) ~ (1 | name)", players, family="binomial", prior_intercept="normal(-1.2, 1)", seed=1
)
print(fit)

# The maximum-likelihood estimates of lme4's glmer, for the same model and data.
glmer = [-1.1183, 0.1563, 0.2240, 0.2442, 0.2809, 0.2124, 0.2721, 0.2637]
population = pd.Series(
    {"(Intercept)": fit.coefficients["(Intercept)"], "sd": fit.as_draws_df()["sd_name__Intercept"].median()}
)
estimates = pd.DataFrame({"stan_glmer": pd.concat([population, fit.fitted_values[:6]]), "glmer": glmer})
print("\nPosterior medians beside maximum likelihood")
print(estimates.round(3))

averages = players[["H", "AB"]].assign(Raw=players["H"] / players["AB"]).join(fit.fitted(dpar="mu"))
print("\nThe best raw averages come from few at-bats")
print(averages.nlargest(5, "Raw").round(3))
print("\nThe best shrunken averages")
print(averages.nlargest(5, "Estimate").round(3))

first, second = averages.nlargest(2, "Estimate").index
draws = fit.posterior_epred(players.loc[[first, second]], dpar="mu")
probability = (draws[:, 0] > draws[:, 1]).mean()
print(f"\nThe probability that {first} was a better batter than {second}: {probability:.0%}")

output_directory = Path(tempfile.mkdtemp(prefix="brmx-"))
brmx.plot_shrinkage(fit).savefig(output_directory / "shrinkage.png")
print(f"\nThe plot is in {output_directory}")
