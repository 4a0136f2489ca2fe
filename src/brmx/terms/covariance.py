"""rstanarm's `decov` prior on the standard deviations of group effects."""

from dataclasses import dataclass

import numpy as np

from brmx.arrays import Array, Values
from brmx.errors import BrmxError
from brmx.formula import Call, Literal, bind_arguments, parse
from brmx.formula.arithmetic import evaluate_number
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.parameters.simplex import Simplex
from brmx.priors.scalar import ScalarPrior
from brmx.priors.table import PriorTable
from brmx.terms.base import Term
from brmx.terms.groups import GroupLevelTerm


@dataclass(frozen=True)
class DecomposedGroupLevelTerm(GroupLevelTerm):
    """A block of p effects has sd_k = tau * sqrt(p * share_k), for a gamma tau and Dirichlet shares."""

    concentration: float
    shape: float
    rate: float
    multiplier_dpar: str | None  # a parameter of the family that multiplies tau

    def _get_simplex_name(self, block_index: int) -> str:
        return f"shares_{self.name}_{block_index + 1}"

    def _build_sd_parameters(self, priors: PriorTable) -> list[Parameter]:
        block_count, name = len(self.block_sizes), f"tau_{self.name}"
        labels = tuple(f"{name}[{index + 1}]" for index in range(block_count))
        prior = ScalarPrior("gamma", (self.shape, self.rate), lower=0.0)
        initial_tau = np.full(block_count, 0.5 * self.shape / self.rate)
        simplexes = (
            Simplex(self._get_simplex_name(index), np.full(size, self.concentration))
            for index, size in enumerate(self.block_sizes)
            if size > 1
        )
        tau = Scalars(name, labels, (prior,) * block_count, initial_tau, initial_tau, is_sd=True)
        return [tau, *simplexes]

    def get_sd(self, values: Values) -> Array:
        tau = values[f"tau_{self.name}"] * (values[self.multiplier_dpar] if self.multiplier_dpar else 1.0)
        by_block = [
            tau[index : index + 1] * (size * values.get(self._get_simplex_name(index), 1.0)) ** 0.5
            for index, size in enumerate(self.block_sizes)
        ]
        return tau.__array_namespace__().concat(by_block)


def apply_covariance_prior(term: Term, priors: PriorTable, constant_dpars: list[str]) -> Term:
    """Return `term`, decomposed if it holds group effects with `prior(decov(...), class = sd)`."""
    if not isinstance(term, GroupLevelTerm):
        return term
    keys = (effect.predictor.get_prior_key("sd", effect.coef, term.name) for effect in term.effects)
    prior_texts = {priors.find_effective_row(key).prior for key in keys}
    if not any(text.startswith("decov(") for text in prior_texts):
        return term
    call = parse(prior_texts.pop())
    if prior_texts or not isinstance(call, Call):
        raise BrmxError(
            f"decov() must be the prior of all the standard deviations of '{term.name}', or of none."
        )
    if term.level_prior:
        raise BrmxError(
            f"decov() cannot go with by, cov or dist. Give the sds of '{term.name}' another prior."
        )
    arguments = bind_arguments(call, "concentration", "shape", "scale", "times")
    multiplier_dpar = str(arguments["times"]) if "times" in arguments else None
    concentration, shape, scale = (
        evaluate_number(arguments.get(name, Literal(1.0))) for name in ("concentration", "shape", "scale")
    )
    if min(concentration, shape, scale) <= 0 or multiplier_dpar not in (None, *constant_dpars):
        raise BrmxError(
            f"In {call}, the numbers must be positive, and times must be a parameter without a formula."
        )
    return DecomposedGroupLevelTerm(
        term.grouping, term.components, term.block_sizes, concentration, shape, 1 / scale, multiplier_dpar
    )
