"""The variables that terms report, and their order in draws and summaries."""

from collections.abc import Iterable
from typing import NamedTuple

from brmx.arrays import Array

COEFFICIENT_CLASSES = ("b_Intercept", "b", "bs", "bsp")
# brms fixes the order and the summary table of these classes. A new class needs no entry here.
BRMS_CLASSES = (
    *COEFFICIENT_CLASSES,
    *("autocor", "sd", "cor", "df", "sds", "sdgp", "lscale", "dpar"),
    *("shrinkage", "Intercept", "rescor", "simo", "me"),
)


class SummaryVariable(NamedTuple):
    """One scalar variable of the draws and the summary."""

    name: str  # in the draws
    class_: str
    label: str  # in the summary
    value: Array  # a scalar, or (draws,)
    group: str = ""
    table_title: str = "Further Parameters"  # in the summary, unless `class_` is one of brms's

    @property
    def has_brms_class(self) -> bool:
        return self.class_ in BRMS_CLASSES


def sort_summary_variables(variables: Iterable[SummaryVariable]) -> list[SummaryVariable]:
    """Sort by class in brms's order. Other classes follow, in the order of their terms."""
    ranks = {class_: rank for rank, class_ in enumerate(BRMS_CLASSES)}
    return sorted(variables, key=lambda variable: ranks.get(variable.class_, len(ranks)))
