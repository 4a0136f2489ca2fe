"""A prior table that also stores the rstanarm arguments behind its rows."""

from dataclasses import dataclass

from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.stored_types import stored_as

# The value of each prior argument. One that was recovered from an older file can have several candidates.
type PriorArguments = dict[str, tuple[str | None, ...]]


@stored_as("RstanarmPriorTable", "arguments", "overrides")
@dataclass(frozen=True)
class RstanarmPriorTable(PriorTable):
    """`update` translates `arguments` again, so that autoscaled priors follow the new model and data."""

    arguments: PriorArguments
    overrides: tuple[Prior, ...]  # rows in brms's syntax that `update` received
