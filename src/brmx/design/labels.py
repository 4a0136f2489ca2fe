"""Level labels: formatting, collation, and detection of near duplicates."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal

import numpy as np

from brmx.errors import format_names, warn

# Dictionary order, as in R's usual locales: punctuation, then digits, then letters.
PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
PUNCTUATION_RANKS = {ord(mark): rank for rank, mark in enumerate(PUNCTUATION)}
ACCENTS = dict.fromkeys(range(0x300, 0x370))
# White space, control and zero-width characters, and punctuation at the end of a label.
IGNORED_CHARACTERS = re.compile(r"[\s\x00-\x1f\xad\u200b-\u200f\u2060\ufeff]|[.,;]+\s*$")


def format_label(value: object) -> str:
    """Return a label that does not depend on the type of `value`: 20, 20.0 and "20" all give "20"."""
    match value:
        case bool() | np.bool_():
            return "TRUE" if value else "FALSE"
        case Decimal() if value.is_finite() and value == value.to_integral_value():
            return str(int(value))
        case Decimal() if value.is_finite() and value != Decimal(f"{float(value):.15g}"):
            return f"{value:f}".rstrip("0")
        case float() | np.floating() | Decimal():
            number = float(str(value))  # parsed from text, so that a 32-bit 0.1 stays 0.1
            return str(int(number)) if number.is_integer() else f"{number:.15g}"
        case datetime():
            return str(value).removesuffix(" 00:00:00")
    # pandas cannot put a lone surrogate, as left by a wrong encoding, in the name of a row or column.
    return str(value).encode(errors="backslashreplace").decode()


def compute_collation_key(text: str) -> tuple[str, str]:
    """Return a sort key that ignores case and accents, and breaks ties with lower case first."""
    letters = unicodedata.normalize("NFD", text.casefold()).translate(ACCENTS)
    return letters.translate(PUNCTUATION_RANKS), text.swapcase()


def make_labels_unique(names: Sequence[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """Give each repeated or `taken` name the first free suffix of _2, _3, ..."""
    used_names, original_names = set(taken), set(names)
    result = []
    for name in names:
        candidate, suffix = name, 1
        while candidate in used_names or (suffix > 1 and candidate in original_names):
            suffix += 1
            candidate = f"{name}_{suffix}"
        used_names.add(candidate)
        result.append(candidate)
    return tuple(result)


def warn_about_similar_labels(source: object, levels: Sequence[str]) -> None:
    """Warn if `levels` has labels that are equal except for case, white space or final punctuation."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        normalized = unicodedata.normalize("NFKC", level).casefold()
        spellings.setdefault(IGNORED_CHARACTERS.sub("", normalized), []).append(level)
    similar_labels = [level for group in spellings.values() if len(group) > 1 for level in group]
    if similar_labels:
        warn(
            f"'{source}' has labels that differ only by case or spaces, or by final punctuation: "
            f"{format_names(similar_labels)}. They are separate levels; clean the column to merge them."
        )
