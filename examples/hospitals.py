"""Deaths from heart attack in 13 Manhattan hospitals. Usage: hospitals.py [path or URL]"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import brmx

URL = "https://raw.githubusercontent.com/bayesball/ProbBayes/HEAD/data/DeathHeartAttackManhattan.txt"

source = sys.argv[1] if len(sys.argv) > 1 else URL
hospitals = pd.read_csv(source, sep=None, engine="python").set_index("Hospital", drop=False)

fit = brmx.brm("Deaths | trials(Cases) ~ 1 + (1 | Hospital)", hospitals, family="binomial", seed=1)
print(fit)

print("\nThe priors, all defaults")
print(fit.prior_summary().to_string())

rates = fit.fitted(dpar="mu").assign(Raw=hospitals["Deaths"] / hospitals["Cases"])
print("\nDeaths per 100 cases")
print((100 * rates).round(1).to_string())

output_directory = Path(tempfile.mkdtemp(prefix="brmx-"))
fit.plot_shrinkage().savefig(output_directory / "shrinkage.png")
fit.plot_diagnostics().savefig(output_directory / "diagnostics.png")
print(f"\nThe plots are in {output_directory}")
