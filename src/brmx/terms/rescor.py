"""The correlations between the residuals of several responses."""

from dataclasses import dataclass

from brmx.arrays import Values
from brmx.families.multivariate import FACTOR
from brmx.parameters.base import Parameter
from brmx.parameters.correlation import LKJ_NAMES, Correlation, extract_correlations
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Term
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class ResidualCorrelation(Term):
    """The correlation matrix of the responses with these `labels`."""

    labels: tuple[str, ...]

    def get_default_priors(self) -> list[Prior]:
        return [Prior("lkj(1)", Key("rescor"))]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        return [Correlation("Lrescor", len(self.labels), priors.resolve_number(Key("rescor"), LKJ_NAMES))]

    def compute_family_constants(self, values: Values) -> Values:
        return {FACTOR: values["Lrescor"]}

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        names = self.labels
        return [
            SummaryVariable(
                f"rescor__{names[a]}__{names[b]}", "rescor", f"rescor({names[a]},{names[b]})", value
            )
            for (a, b), value in extract_correlations(values["Lrescor"]).items()
        ]
