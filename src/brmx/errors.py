"""The exception and warning classes, and helpers that format their messages."""

import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path

MAX_LISTED_NAMES = 12


class BrmxError(ValueError):
    """Raised for invalid input. The message names the cause and the remedy."""


class BrmxWarning(UserWarning):
    """Issued for a possible problem in the data or the fit."""


def warn(message: str) -> None:
    """Issue a BrmxWarning that is attributed to the first stack frame outside brmx."""
    warnings.warn(message, BrmxWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def format_names(items: Iterable[object], max_count: int = MAX_LISTED_NAMES) -> str:
    """Return the first `max_count` items quoted and separated by commas, and the count of the others."""
    texts = [f"'{item}'" for item in items]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def format_suggestion(name: object, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name closest to `name`, or "" if none is close."""
    by_lowercase = {choice.lower(): choice for choice in valid}
    matches = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1)
    return f" Did you mean '{by_lowercase[matches[0]]}'?" if matches else ""


def make_unknown_name_error(kind: str, name: object, valid: Iterable[str]) -> BrmxError:
    """Return the error for a `name` that is not in `valid`, with the closest valid name."""
    valid = list(valid)
    choices = f"Choose from {format_names(valid)}." if valid else "There is none to choose."
    return BrmxError(f"Unknown {kind} '{name}'.{format_suggestion(name, valid)} {choices}")
