"""The state that terms read and extend while one draw is evaluated on a set of rows."""

from dataclasses import dataclass, field

from brmx.arrays import Array, Values
from brmx.terms.base import LinearPredictor


@dataclass(frozen=True)
class TermOutputs:
    """What one term passes to the family and to later terms."""

    family_inputs: Values = field(default_factory=dict)  # by the name of a family function's argument
    latent_covariates: Values = field(default_factory=dict)  # (rows,), by `format_covariate_key`
    log_densities: Values = field(default_factory=dict)  # (rows,), added to the posterior but not to LOO


@dataclass
class TermContext:
    """One draw's parameters, the rows' data, and the results of the terms that were evaluated so far."""

    values: Values
    data: Values  # from the response and the terms' designs, and the family inputs of earlier terms
    predictors: Values  # (rows,), by the name of the linear predictor
    latent_covariates: Values = field(default_factory=dict)
    log_densities: Values = field(default_factory=dict)

    def get_predictor(self, predictor: LinearPredictor) -> Array:
        """Return the (rows,) value of `predictor`, with the additions of earlier terms."""
        return self.predictors[predictor.name]

    def add_outputs(self, outputs: TermOutputs) -> None:
        self.data = self.data | outputs.family_inputs
        self.latent_covariates |= outputs.latent_covariates
        self.log_densities |= outputs.log_densities
