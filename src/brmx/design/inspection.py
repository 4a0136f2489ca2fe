"""Inspect the transform state of a model, and compare its columns with those of new data."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from difflib import SequenceMatcher
from typing import Any

import pandas as pd

from brmx.design.frames import make_unknown_column_error, split_unparsed_header
from brmx.design.scope import TransformState
from brmx.errors import BrmxError

MIN_SIMILARITY = 0.8


def find_instances[T](value: Any, cls: type[T]) -> Iterator[T]:
    """Yield the instances of `cls` in nested dataclasses, lists, tuples and dicts."""
    if isinstance(value, cls):
        yield value
    elif is_dataclass(value):
        yield from find_instances([getattr(value, field.name) for field in fields(value)], cls)
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from find_instances(part, cls)


def check_absent_columns(names: Iterable[str], frame: pd.DataFrame, model: object) -> None:
    """Reject `frame` if it lacks one of `names` but has a similar column name that `model` does not read."""
    absent = [name for name in names if name not in frame]
    if not absent:
        return
    model_columns = {name for state in find_instances(model, TransformState) for name in state.kinds}
    unused = [str(name) for name in frame.columns if name not in model_columns]
    for name in absent:
        if name in split_unparsed_header(frame)[1]:
            raise make_unknown_column_error(frame, name)
        if name in frame.index.names:
            raise BrmxError(
                f"The new data have the grouping column '{name}' as their index. Call reset_index(), "
                "with drop=True to predict for a new group."
            )
        if similar_names := [candidate for candidate in unused if _is_similar_name(name, candidate)]:
            raise BrmxError(
                f"The new data lack the grouping column '{name}', but have '{similar_names[0]}'. "
                f"Rename it to '{name}', or drop it to predict for a new group."
            )


def _is_similar_name(name: str, candidate: str) -> bool:
    """Ignore case, punctuation and a suffix "id", and allow a typing error."""
    first, second = (re.sub(r"[\W_]|(?<=.)id\s*$", "", text.casefold()) for text in (name, candidate))
    transpositions = (first[:i] + first[i + 1] + first[i] + first[i + 2 :] for i in range(len(first) - 1))
    return second in transpositions or SequenceMatcher(None, first, second).ratio() >= MIN_SIMILARITY
