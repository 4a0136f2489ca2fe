"""What a mixture adds to its components: their weights, and an ordering that identifies them."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Values
from brmx.parameters.base import Parameter
from brmx.parameters.cutpoints import Cutpoints
from brmx.parameters.simplex import Simplex
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import LinearPredictor, Term, add_response_suffix
from brmx.terms.context import TermContext
from brmx.terms.queries import HasPopulationCoefficients
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class MixtureWeights(Term):
    """The weights that have no formula. The family receives their logarithms, and normalises all weights."""

    names: tuple[str, ...]
    fixed: tuple[float, ...] | None  # None if the weights are estimated
    resp: str = ""

    @property
    def response(self) -> str:
        return self.resp

    @property
    def _simplex_name(self) -> str:
        return add_response_suffix("theta", self.resp)

    @property
    def _labels(self) -> list[str]:
        return [add_response_suffix(name, self.resp) for name in self.names]

    def get_default_priors(self) -> list[Prior]:
        return [] if self.fixed else [Prior("dirichlet(1)", Key("theta", resp=self.resp))]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        if self.fixed:
            return []
        key = Key("theta", resp=self.resp)
        concentration = priors.resolve_concentration(key, ("dirichlet",), len(self.names))
        return [Simplex(self._simplex_name, concentration)]

    def compute_family_constants(self, values: Values) -> Values:
        log_weights = np.log(self.fixed) if self.fixed else jnp.log(values[self._simplex_name])
        return dict(zip(self._labels, log_weights, strict=True))

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        if self.fixed:
            return []
        return [
            SummaryVariable(label, "dpar", label, weight)
            for label, weight in zip(self._labels, values[self._simplex_name], strict=True)
        ]


@dataclass(frozen=True)
class OrderedIntercepts(Term):
    """The centred intercepts of several formulas, constrained to be increasing."""

    populations: tuple[HasPopulationCoefficients, ...]

    @property
    def response(self) -> str:
        return self.populations[0].response

    @property
    def name(self) -> str:
        return add_response_suffix("ordered_Intercept", self.response)

    @property
    def _predictors(self) -> list[LinearPredictor]:
        return [population.predictor for population in self.populations]

    def get_default_priors(self) -> list[Prior]:
        return [
            Prior(predictor.intercept_prior, predictor.get_prior_key("Intercept"))
            for predictor in self._predictors
        ]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        predictors = self._predictors
        labels = tuple(predictor.add_suffix("Intercept") for predictor in predictors)
        keys = (predictor.get_prior_key("Intercept") for predictor in predictors)
        scales = np.array([predictor.scale for predictor in predictors])
        locations = np.sort([predictor.initial_location for predictor in predictors])
        initial_values = locations + 0.01 * scales[0] * np.arange(len(predictors))  # strictly increasing
        return [Cutpoints(self.name, labels, tuple(map(priors.resolve_scalar, keys)), initial_values, scales)]

    def compute_predictor_terms(self, context: TermContext) -> Values:
        names = (predictor.name for predictor in self._predictors)
        return dict(zip(names, context.values[self.name], strict=True))

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return [
            variable
            for population, intercept in zip(self.populations, values[self.name], strict=True)
            for variable in population.get_intercept_variables(intercept, values)
        ]
