"""Which countries submit to The BMJ at weekends? Usage: bmj.py [path or URL]"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from scipy.special import expit

import brmx

URL = "https://raw.githubusercontent.com/rmcelreath/stat_rethinking_2026/HEAD/homework/BMJSubmissions.csv"

# One row per submission; W is 1 at a weekend. There is no need to aggregate: brmx merges identical rows.
submissions = pd.read_csv(sys.argv[1] if len(sys.argv) > 1 else URL)

unpooled = brmx.brm(
    "W ~ 0 + country_name", submissions, family="bernoulli", prior="prior(normal(0, 1), class = b)", seed=1
)
pooled = brmx.brm(
    "W ~ 1 + (1 | country_name)",
    submissions,
    family="bernoulli",
    prior="prior(normal(0, 1.5), class = Intercept) + prior(exponential(1), class = sd)",
    seed=1,
)
print(pooled)

countries = submissions.groupby("country_name")["W"].agg(submissions="size", raw="mean")
for name, fit in {"unpooled": unpooled, "pooled": pooled}.items():
    countries[name] = expit(fit.posterior_linpred(countries.reset_index()).mean(axis=0))

print("\nProportion of submissions at weekends: pooling moves the small countries most")
print(countries.sort_values("unpooled", ascending=False).round(3).head(10))
for name in ("unpooled", "pooled"):
    print(f"Highest {name}: {countries[name].idxmax()} ({countries[name].max():.1%})")

output_directory = Path(tempfile.mkdtemp(prefix="brmx-"))
pooled.plot_shrinkage().savefig(output_directory / "shrinkage.png")
pooled.plot_forest().savefig(output_directory / "countries.png")
print(f"\nThe plots are in {output_directory}")
