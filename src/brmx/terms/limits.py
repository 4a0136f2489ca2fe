"""Limits on the size of terms."""

from brmx.errors import BrmxError

MAX_CORRELATED_EFFECTS = 64  # the memory of a correlation matrix's transform grows with the fourth power


def check_correlated_effects(count: int, group: str) -> None:
    """Raise an error if `count` correlated effects of `group` exceed the limit."""
    if count > MAX_CORRELATED_EFFECTS:
        raise BrmxError(
            f"'{group}' has {count:,} correlated effects, past the limit of {MAX_CORRELATED_EFFECTS}. Leave "
            f"them uncorrelated with ||, or write a factor f with many levels as (1 | {group}) + "
            f"(1 | {group}:f)."
        )
