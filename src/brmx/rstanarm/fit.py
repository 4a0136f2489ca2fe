"""A fit that also has rstanarm's attributes."""

from functools import cached_property

import jax
import numpy as np
import pandas as pd

from brmx.api.fit import Fit
from brmx.families.links import LINKS
from brmx.fork_guard import validate_not_forked
from brmx.priors.defaults import compute_mad
from brmx.stored_types import stored_as
from brmx.terms.queries import HasPopulationCoefficients

AUXILIARY_NAMES = {"negbinomial": "reciprocal_dispersion", "inverse.gaussian": "lambda", "Beta": "(phi)"}


@stored_as("StanReg")
class StanReg(Fit):
    """The fit that the `stan_` functions return. The point estimates of rstanarm's attributes are medians."""

    @property
    def _population_term(self) -> HasPopulationCoefficients:
        return next(term for term in self.specification.terms if isinstance(term, HasPopulationCoefficients))

    @cached_property
    def _coefficient_draws(self) -> dict[str, np.ndarray]:
        population = self._population_term
        values = (entry.value for entry in self.summary_variables if entry.class_ in ("b_Intercept", "b"))
        draws_by_name = dict(zip(population.matrix.r_names, values, strict=True))
        by_level_count = sorted(
            zip(self.specification.groups, self.samples.effects, strict=True),
            key=lambda pair: -pair[1].shape[1],
        )
        for term, effects in by_level_count:
            for level, cell in enumerate(term.grouping.cells):
                label = f"{term.name}:{':'.join(cell)}".replace(" ", "_")
                draws_by_name |= {
                    f"b[{name} {label}]": draws[level]
                    for name, draws in zip(term.r_names, effects, strict=True)
                }
        return draws_by_name

    @property
    def coefficients(self) -> pd.Series:
        """The posterior medians of the coefficients, then of group effects such as `b[(Intercept) g:a]`."""
        return pd.Series({name: np.median(draws) for name, draws in self._coefficient_draws.items()})

    @property
    def ses(self) -> pd.Series:
        """The median absolute deviation of each coefficient, scaled like a standard deviation."""
        return pd.Series({name: compute_mad(draws) for name, draws in self._coefficient_draws.items()})

    @property
    def linear_predictors(self) -> pd.Series:
        """The linear predictor of each training row, at the median coefficients."""
        frame = self.get_training_data()
        population = self._population_term
        medians = self.coefficients.to_numpy(copy=True)[: len(population.matrix.names)]
        if population.means is not None:
            medians[0] += population.means @ medians
        effects = [np.median(draws, axis=-1) for draws in self.samples.effects]
        arrays = self.specification.build_training_arrays(frame)
        return pd.Series(arrays.predictors(medians, effects)[0], frame.index)

    @property
    def fitted_values(self) -> pd.Series:
        """The inverse link of `linear_predictors`: for a binomial response, a probability."""
        validate_not_forked()
        predictors = self.linear_predictors
        with jax.enable_x64(True):
            means = LINKS[self.specification.family.get_dpar("mu").link].inverse(predictors.to_numpy())
        return pd.Series(np.array(means), predictors.index)

    def as_data_frame(self) -> pd.DataFrame:
        """Return the draws under rstanarm's names, with variances and covariances as `Sigma[g:a,b]`."""
        draws_by_name, values = dict(self._coefficient_draws), self.samples.values
        for entry in self.summary_variables:
            if entry.class_ == "dpar":
                draws_by_name[AUXILIARY_NAMES.get(self.specification.family.name, entry.name)] = entry.value
        for term in self.specification.groups:
            sd, names = term.get_sd(values), term.r_names
            correlations = term.get_correlations(values) | {(k, k): 1.0 for k in range(len(sd))}
            for a, b in sorted(correlations):
                draws_by_name[f"Sigma[{term.name}:{names[b]},{names[a]}]"] = (
                    sd[a] * sd[b] * correlations[a, b]
                )
        return pd.DataFrame(draws_by_name)
