"""Iron intake of hippos, by sex and year. Usage: hippos.py [path or URL]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import brmx

URL = (
    "https://raw.githubusercontent.com/ggkuhnle/data-analysis-projects/HEAD/"
    "notebooks/03_data_handling/data/hippo_nutrients.csv"
)
FORMULA = "Value ~ 1 + (1 | Sex:Year)"
PRIORS = [
    brmx.prior("normal(8, 2)", class_="Intercept"),
    brmx.prior("normal(0, 1)", class_="sd"),
    brmx.prior("normal(0, 1)", class_="sigma"),
]

nutrients = pd.read_csv(sys.argv[1] if len(sys.argv) > 1 else URL)
iron = nutrients[nutrients["Nutrient"] == "Iron"].dropna(subset="Value")

prior_fit = brmx.brm(FORMULA, iron, prior=PRIORS, sample_prior="only", seed=1)
low, high = np.quantile(prior_fit.posterior_predict(seed=1), [0.025, 0.975])
print(f"The priors expect intakes from {low:.1f} to {high:.1f}.")
print(f"The data run from {iron['Value'].min()} to {iron['Value'].max()}.\n")

normal = brmx.brm(FORMULA, iron, prior=PRIORS, seed=1)
print(normal)

student = brmx.brm(FORMULA, iron, "student", [*PRIORS, brmx.prior("exponential(0.1)", class_="nu")], seed=1)
comparison = brmx.loo_compare(normal=normal, student=student)
print("\nDo heavier tails predict better?")
print(comparison.round(1))

means = normal.posterior_epred({"Sex": ["F", "M"], "Year": [2025, 2025]})
contrast = pd.Series(means[:, 0] - means[:, 1])
print(
    f"\nFemales minus males in 2025: {contrast.mean():.2f} "
    f"({contrast.quantile(0.025):.2f} to {contrast.quantile(0.975):.2f}); "
    f"above zero with probability {(contrast > 0).mean():.0%}"
)

by_age = brmx.brm(
    "Value ~ scale(Age) + (1 + scale(Age) | Sex:Year)",
    iron,
    prior=[*PRIORS, brmx.prior("normal(0, 1)", class_="b")],
    seed=1,
)
slopes = by_age.coef()["Sex:Year"]["scaleAge"]
print("\nEach group's change in intake for one standard deviation of age")
print(slopes.round(2))

output_directory = Path(tempfile.mkdtemp(prefix="brmx-"))
prior_fit.pp_check(seed=1).savefig(output_directory / "prior_check.png")
normal.pp_check(seed=1).savefig(output_directory / "posterior_check.png")
difference = {"Females above males in 2025": "r_Sex:Year[F_2025,Intercept] > r_Sex:Year[M_2025,Intercept]"}
normal.plot_hypothesis(difference).savefig(output_directory / "contrast.png")
print(f"\nThe plots are in {output_directory}")
