"""A model's prior table: the default rows, overridden by the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isfinite

import numpy as np
import pandas as pd

from brmx.errors import BrmxError, format_names, format_suggestion, warn
from brmx.formula import Call, Literal, evaluate_constant, parse
from brmx.priors.rows import FLAT_TEXT, INHERITED, Key, Prior
from brmx.priors.scalar import CONSTANT, ScalarPrior

COLUMNS = ("prior", "class", "coef", "group", "resp", "dpar", "nlpar", "lb", "ub", "tag", "source")
JOINT_CLASSES = {"cor", "rescor", "corme", "cortime", "theta", "simo"}
SHRINKAGE_PREFIXES = ("horseshoe(", "R2D2(")
SHRINKABLE_CLASSES = ("b", "sd", "sds", "sdgp", "ar", "ma", "sderr")


@dataclass(frozen=True)
class PriorTable:
    """Resolves the key of a parameter to its prior. Every user row has the key of a default row."""

    defaults: tuple[Prior, ...]
    user_rows: tuple[Prior, ...]

    def __post_init__(self) -> None:
        seen_keys = set()
        for row in self.user_rows:
            if row.key not in self._defaults_by_key:
                raise _make_unmatched_row_error(row, set(self._defaults_by_key))
            if row.key in seen_keys:
                raise BrmxError(f"Two priors are given for {row.key}. Keep one.")
            if row.key.coef and _has_bounds(row):
                raise BrmxError(
                    f"In {row}, lb and ub cannot be combined with coef. Bound the whole class, or give this "
                    "coefficient a prior with that range, such as uniform() or lognormal()."
                )
            if row.prior.startswith(SHRINKAGE_PREFIXES):
                self._validate_shrinkage(row)
            seen_keys.add(row.key)

    def with_user_rows(self, rows: Sequence[Prior]) -> PriorTable:
        """Return a table with `rows` as the user's rows.

        Rows that only repeat an inherited prior are omitted, so that an edit to their class applies to them.
        """
        explicit_table = replace(self, user_rows=tuple(row for row in rows if row.source != INHERITED))

        def is_edited(row: Prior) -> bool:
            if row.key not in self._defaults_by_key:
                return True
            return all(
                row.prior != table.find_effective_row(row.key).prior for table in (explicit_table, self)
            )

        edited_rows = [
            replace(row, source="user") for row in rows if row.source == INHERITED and is_edited(row)
        ]
        return replace(self, user_rows=(*explicit_table.user_rows, *edited_rows))

    def _validate_shrinkage(self, row: Prior) -> None:
        class_key = _get_class_key(row.key)
        class_rows = [other for other in self.user_rows if _get_class_key(other.key) == class_key]
        covers_class = class_rows == [replace(row, key=class_key, lb=None, ub=None)]
        if row.key.class_ not in SHRINKABLE_CLASSES or not covers_class:
            raise BrmxError(
                f"{row} must cover one whole class of {format_names(SHRINKABLE_CLASSES)}, with no bounds "
                "and no other prior in that class."
            )

    @cached_property
    def _defaults_by_key(self) -> dict[Key, Prior]:
        return {row.key: row for row in self.defaults}

    @cached_property
    def _user_rows_by_key(self) -> dict[Key, Prior]:
        return {row.key: row for row in self.user_rows}

    def find_effective_row(self, key: Key) -> Prior:
        """Return the row whose prior applies to `key`."""
        rows = _find_applicable_rows(key, self._defaults_by_key)
        for row in rows:
            if row.key in self._user_rows_by_key:
                return self._user_rows_by_key[row.key]
            if row.prior:
                return row
        return rows[-1]

    def _resolve_bounds(self, key: Key) -> tuple[float, float]:
        """Return the intersection of the default bounds and the user's."""
        lower, upper = -inf, inf
        for rows_by_key in (self._defaults_by_key, self._user_rows_by_key):
            rows = _find_applicable_rows(key, rows_by_key)
            lower = max(lower, next((row.lb for row in rows if row.lb is not None), -inf))
            upper = min(upper, next((row.ub for row in rows if row.ub is not None), inf))
        if not lower < upper:
            raise BrmxError(f"The bounds of {key} give an empty range: lb is {lower:g} and ub is {upper:g}.")
        return lower, upper

    def resolve_scalar(self, key: Key) -> ScalarPrior:
        """Return the prior of the scalar parameter `key`, with its bounds."""
        row = self.find_effective_row(key)
        lower, upper = self._resolve_bounds(key)
        if not row.prior.startswith(SHRINKAGE_PREFIXES):
            return ScalarPrior.parse(row.prior, lower, upper, parameter=f"({key})")
        if lower == 0:  # a standard deviation equals its shrinkage scale, without a normal multiplier
            return ScalarPrior(CONSTANT, (1.0,), lower, shrinkage=row)
        if isfinite(lower):
            raise BrmxError(f"{row} cannot apply to a bounded parameter. Use another prior.")
        return ScalarPrior("std_normal", (), lower, upper, shrinkage=row)

    def resolve_number(self, key: Key, names: tuple[str, ...]) -> float:
        """Return the single positive argument of the prior of `key`, which must be one of `names`."""
        return float(self.resolve_concentration(key, names, 1)[0])

    def resolve_concentration(self, key: Key, names: tuple[str, ...], size: int) -> np.ndarray:
        """Return the concentration, (size,), of an LKJ or Dirichlet prior, which must be one of `names`."""
        row = self.find_effective_row(key)
        match parse(row.prior or f"{names[0]}(1)"):
            case Call(name, (argument,), ()) | Call(name, (), ((_, argument),)) if name in names:
                constant = evaluate_constant(argument)
                values = constant if isinstance(constant, tuple) else (constant,)
                are_positive = all(isinstance(value, float) and 0 < value < inf for value in values)
                if are_positive and len(values) in (1, size) and not _has_bounds(row):
                    return np.resize(values, size)
        expected = f"one positive number, or {size} of them" if size > 1 else "one positive number"
        raise BrmxError(
            f"The prior of ({key}) must be {names[0]}() of {expected}, with no bounds, not {row}."
        )

    def warn_about_unused_rows(self) -> None:
        """Warn about user rows that more specific rows override for every parameter."""
        parent_keys = {
            parent.key
            for row in self.defaults
            for parent in _find_applicable_rows(row.key, self._defaults_by_key)[1:]
        }
        used_keys = {
            self.find_effective_row(row.key).key for row in self.defaults if row.key not in parent_keys
        }
        for row in self.user_rows:
            if row.key not in used_keys and row.prior:
                warn(f"{row} has no effect: every parameter that it covers has a more specific prior.")

    def to_frame(self, order: tuple[str, ...]) -> pd.DataFrame:
        """Return brms's table of effective priors and bounds, sorted by the columns in `order`."""
        records = []
        for key in self._defaults_by_key:
            row = self.find_effective_row(key)
            bounds = ("", "")
            if key.class_ not in JOINT_CLASSES and not row.prior.startswith("decov("):
                prior = self.resolve_scalar(key)
                bounds = (_format_bound(prior.lower), _format_bound(prior.upper))
            source = row.source if row.key == key else INHERITED
            records.append((row.prior or FLAT_TEXT, *key, *bounds, row.tag, source))
        return pd.DataFrame(records, columns=COLUMNS).sort_values(
            list(order), key=lambda column: column.str.lower(), ignore_index=True
        )


def _get_class_key(key: Key) -> Key:
    return key._replace(coef="", group="")


def _has_bounds(row: Prior) -> bool:
    return row.lb is not None or row.ub is not None


def _format_bound(bound: float) -> str:
    return str(Literal(float(bound))) if isfinite(bound) else ""


def _find_applicable_rows(key: Key, rows_by_key: dict[Key, Prior]) -> list[Prior]:
    """Return the rows that apply to `key`, most specific first. All have its resp, dpar and nlpar."""
    candidates = dict.fromkeys((key, key._replace(coef=""), _get_class_key(key)))
    return [rows_by_key[candidate] for candidate in candidates if candidate in rows_by_key]


def _make_unmatched_row_error(row: Prior, valid_keys: set[Key]) -> BrmxError:
    same_class = [key for key in valid_keys if key.class_ == row.key.class_]
    choices = sorted(map(str, same_class or {Key(key.class_) for key in valid_keys}))
    return BrmxError(
        f"{row} matches no parameter of the model.{format_suggestion(row.key, choices)} Choose from "
        f"{format_names(choices)}; default_prior() lists them all."
    )
