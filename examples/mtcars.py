"""Fuel economy by weight: complete, no and partial pooling over the number of cylinders."""

import tempfile
from pathlib import Path

import pandas as pd

import brmx

mtcars = pd.read_csv(Path(__file__).parent / "data" / "mtcars.csv")

partial = brmx.brm("mpg ~ wt + (1 + wt | cyl)", mtcars, seed=1)
print(partial)

print("\nranef: how each group's slope differs from the population's")
print(partial.ranef()["cyl"]["wt"].round(2))
print("\ncoef: each group's total slope")
print(partial.coef()["cyl"]["wt"].round(2))

# No car here has 12 cylinders, so that group's effects are drawn from the fitted group distribution.
cars = pd.DataFrame({"wt": 3.5, "cyl": [8, 12]}, index=["8 cylinders", "12 cylinders"])
predicted = partial.predict(cars, allow_new_levels=True, seed=1)
print("\nMiles per gallon at 3,500 lb")
print(predicted.round(1))

complete = brmx.brm("mpg ~ wt", mtcars, seed=1)
none = brmx.brm("mpg ~ 0 + factor(cyl) + wt", mtcars, seed=1)
comparison = brmx.loo_compare(complete=complete, none=none, partial=partial)
print("\nKinds of pooling by leave-one-out, best first")
print(comparison.round(1))

output_directory = Path(tempfile.mkdtemp(prefix="brmx-"))
lines = partial.plot_conditional_effects("wt", {"cyl": [4, 6, 8]}, re_formula=None, points=True)
lines.savefig(output_directory / "lines.png")
partial.plot_forest(scope="coef").savefig(output_directory / "coefficients.png")
print(f"\nThe plots are in {output_directory}")
