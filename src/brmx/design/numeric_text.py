"""Detect a numeric column that was read as text, and would get a coefficient for each value."""

import re
from collections.abc import Sequence

from brmx.errors import BrmxError, format_names, warn

# A number with any sign, currency, digit grouping, decimal separator, exponent or percent sign.
FORMATTED_NUMBER = re.compile(
    r"\(?[-+\N{MINUS SIGN}]?[$€£¥]?\s?[-+\N{MINUS SIGN}]?[.,]?\d+([.,'\N{RIGHT SINGLE QUOTATION MARK}\s]\d+)*"
    r"\.?(e[-+]?\d+)?\s?[%$€£¥]?[-)]?",
    re.IGNORECASE,
)
INTEGER = re.compile(r"[-+]?\d+")
DECIMAL = re.compile(r"[-+]?\d*\.?\d+")
MISSING_MARKER = re.compile(
    r"[-.?*\N{EN DASH}\N{EM DASH}]*|n[./]?a\.?|nan|null|missing|#[a-z/0]+[!?]?", re.IGNORECASE
)
MAX_NUMERIC_LABELS = 30  # more than there are chromosomes, school grades or hours of the day
MIN_ROWS_PER_CODE = 10


def check_numeric_text(name: str, levels: Sequence[str], row_count: int) -> None:
    """Reject text that is mostly numbers and has too many values for a factor. Warn in unclear cases."""
    markers = [level for level in levels if MISSING_MARKER.fullmatch(level.strip())]
    numbers = [level for level in levels if FORMATTED_NUMBER.fullmatch(level.strip())]
    if 2 * len(numbers) <= len(levels) - len(markers):
        if len(levels) > max(MAX_NUMERIC_LABELS, row_count / 2):  # such as dates, or numbers with units
            warn(
                f"'{name}' is text, so it is a factor with {len(levels):,} levels for {row_count:,} rows: "
                f"{format_names(levels, 3)}. Convert it to numbers, or write factor({name}) "
                "if these are labels."
            )
        return
    words = sorted(set(levels) - {*markers, *numbers})
    non_integers = [level for level in numbers if not INTEGER.fullmatch(level)]
    formatted = [level for level in non_integers if not DECIMAL.fullmatch(level)]
    # Among integers, a word such as "X" or "11+" makes the column a set of labels.
    unparsed = [*formatted, *markers] if non_integers or not words else formatted
    has_many_values = len(numbers) > min(MAX_NUMERIC_LABELS, row_count / 2)

    def format_message(examples: list[str]) -> str:
        return (
            f"'{name}' is text but looks like measurements: {format_names(dict.fromkeys(examples), 4)}. "
            "Convert it to numbers, for example with the decimal=, thousands= and na_values= options of "
            f"pandas.read_csv, or write factor({name}) if these are labels."
        )

    # Decimals that all parse and recur, such as diagnosis codes, can be labels that were kept as text.
    are_codes = not (unparsed or words) and row_count >= MIN_ROWS_PER_CODE * len(levels)
    if are_codes and has_many_values and non_integers:
        warn(f"{format_message(non_integers)} It is used as a factor with {len(levels)} levels.")
        return
    has_repeated_header = name in words
    if has_repeated_header or (has_many_values and (unparsed or non_integers)):
        raise BrmxError(format_message([*unparsed, *words, *non_integers]))
    if unparsed or (has_many_values and words):
        warn(f"{format_message([*unparsed, *words])} It is used as a factor with {len(levels)} levels.")
