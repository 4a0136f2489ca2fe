"""A parameter of the family that has no formula, such as a constant sigma."""

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from brmx.arrays import Values
from brmx.errors import BrmxError
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Key, Prior
from brmx.priors.scalar import CONSTANT, ScalarPrior
from brmx.priors.table import PriorTable
from brmx.terms.base import Term, add_response_suffix
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class Auxiliary(Term):
    """A scalar parameter of the family, which is estimated unless `fixed` gives its value."""

    dpar: str
    prior: str
    lower: float
    upper: float
    initial_value: float
    fixed: float | None
    resp: str = ""

    @property
    def response(self) -> str:
        return self.resp

    @property
    def name(self) -> str:
        return add_response_suffix(self.dpar, self.resp)

    @property
    def _prior_key(self) -> Key:
        return Key(self.dpar, resp=self.resp)

    def share_between_responses(self) -> Auxiliary:
        return replace(self, resp="")

    def get_default_priors(self) -> list[Prior]:
        if self.fixed is not None:
            return []
        lower, upper = (bound if isfinite(bound) else None for bound in (self.lower, self.upper))
        return [Prior(self.prior, self._prior_key, lower, upper)]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        if self.fixed is not None:
            prior = ScalarPrior(CONSTANT, (self.fixed,))
        else:
            prior = priors.resolve_scalar(self._prior_key)
            if prior == ScalarPrior(CONSTANT, (self.lower,)) and self.upper == np.inf:
                raise BrmxError(
                    f"{self.name} must be above {self.lower:g}, so it cannot be constant({self.lower:g})."
                )
        initial_values = np.array([self.initial_value])
        initial_scales = np.array([abs(self.initial_value) or 1.0])
        return [Scalars(self.name, (self.name,), (prior,), initial_values, initial_scales)]

    def compute_family_constants(self, values: Values) -> Values:
        return {self.name: values[self.name][0]}

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return [SummaryVariable(self.name, "dpar", self.name, values[self.name][0])]
