"""Convert between a fit and the contents of its file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from brmx.errors import BrmxError, format_names
from brmx.families.family import Family
from brmx.families.registry import as_family
from brmx.latent.samples import Samples
from brmx.posterior.arviz_export import build_data_tree
from brmx.posterior.container import Posterior
from brmx.storage import netcdf
from brmx.storage.codec import (
    Decoder,
    Encoder,
    UnknownNameError,
    compute_digest,
    decode_value_keys,
    encode_value_keys,
)
from brmx.storage.criteria import convert_from_record, convert_to_record
from brmx.storage.paths import get_file_version, replace_atomically
from brmx.storage.provenance import Provenance, compute_draws_digest, describe_source
from brmx.stored_types import SchemaError


@dataclass(frozen=True)
class SavedFit:
    """A file as it was when it was read. Only `decode_fit` needs the fit's custom families."""

    path: Path
    version: tuple[int, ...] | None  # from `get_file_version`
    contents: netcdf.FileContents

    @classmethod
    def from_path(cls, path: Path) -> Self:
        return cls(path, get_file_version(path), netcdf.read_contents(path))

    @cached_property
    def provenance(self) -> Provenance:
        document = self.contents.document
        with self._translate_errors():
            log_likelihood = self._decode(document["log_likelihood"])
            return Provenance(dict(document["source"]), tuple(document["custom_families"]), log_likelihood)

    @property
    def has_data(self) -> bool:
        with self._translate_errors():
            return self._get_encoded_field("data") is not None

    @cached_property
    def draws_digest(self) -> str:
        with self._translate_errors():
            samples = self._decode(self._get_encoded_field("samples"))
            return compute_draws_digest(self._complete_samples(samples))

    def contains_fit(self, fit: Posterior) -> bool:
        """Return whether the file has this fit's model, data and draws, whatever its criteria."""
        other_data = getattr(fit, "other_data", "")
        differences = self.find_differences(describe_source(fit, fit.settings, other_data))
        if "data" in differences and (fit.data is None or self._contains_data(fit.data)):
            differences.remove("data")
        return not differences and self.draws_digest == compute_draws_digest(fit.samples)

    def find_differences(self, source: dict[str, str]) -> list[str]:
        """Return the keys of a `describe_source` result whose values differ from the file's."""
        return [key for key, value in source.items() if self.provenance.source.get(key) != value]

    def decode_fit(self, families: Iterable[Family]) -> Posterior:
        """Rebuild the fit, with its custom families taken from `families` by name."""
        families, document = list(families), self.contents.document
        with self._translate_errors():
            if missing := set(self.provenance.custom_families) - {family.name for family in families}:
                raise BrmxError(
                    f"'{self.path}' needs the custom family {format_names(sorted(missing))}. Pass it, "
                    "as in load(path, families=[my_family])."
                )
            fit = self._decode(document["fit"], families)
            records = self._decode(document["criteria"])
            criteria = {name: convert_from_record(record) for name, record in records.items()}
            fit = replace(fit, samples=self._complete_samples(fit.samples), file=self.path, criteria=criteria)
            _validate_draw_shapes(fit)
        return fit

    def _contains_data(self, data: pd.DataFrame) -> bool:
        """Return whether the file's data, once decoded, equal `data`.

        Loaded data do not have the recorded digest if pandas could not restore one of their dtypes.
        """
        with self._translate_errors():
            return compute_digest(self._decode(self._get_encoded_field("data"))) == compute_digest(data)

    def _get_encoded_field(self, name: str) -> Any:
        (fields,) = self.contents.document["fit"].values()
        return fields[name]

    def _decode(self, encoded: Any, families: Iterable[Family] = ()) -> Any:
        return Decoder(self.contents.buffer, partial(self._parse_family, families)).decode(encoded)

    def _parse_family(self, families: Iterable[Family], text: str) -> Family:
        try:
            return as_family(text, custom=families)
        except BrmxError as error:
            raise BrmxError(
                f"'{self.path}' needs the family {text}. If that is a custom family, pass it, "
                f"as in load(path, families=[my_family]). {error}"
            ) from None

    def _complete_samples(self, samples: Samples) -> Samples:
        return replace(samples, values=decode_value_keys(samples.values), effects=self.contents.effects)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnknownNameError as error:
            raise netcdf.make_version_error(self.path, f"uses '{error}'") from None
        except BrmxError, SchemaError:
            raise
        except Exception as error:  # the checksum is valid, so another program wrote an inconsistent document
            raise BrmxError(f"'{self.path}' is damaged: its model cannot be rebuilt.") from error


def _validate_draw_shapes(fit: Posterior) -> None:
    arrays = [*(entry.value for entry in fit.summary_variables), *fit.samples.effects]
    draw_counts = {array.shape[-1] for array in arrays}
    if len(fit.specification.groups) != len(fit.samples.effects) or draw_counts != {fit.ndraws}:
        raise ValueError("The draws do not match the model.")


def read_if_exists(path: Path, remedy: str) -> SavedFit | None:
    """Read a file that is about to be replaced. If it is not a readable fit, the error ends with `remedy`."""
    if get_file_version(path) is None:
        return None
    try:
        return SavedFit.from_path(path)
    except BrmxError as error:
        raise BrmxError(f"{error} The file is left as it is. {remedy}") from error.__cause__


def write_fit(
    path: Path,
    fit: Posterior,
    provenance: Provenance,
    include_data: bool,
    replaced: SavedFit | None = None,
    force: bool = False,
) -> None:
    """Write atomically. Unless `force`, `path` must still be `replaced`, or absent if that is None."""
    if not include_data:
        per_draw = {name: value for name, value in fit.criteria.items() if isinstance(value, np.ndarray)}
        fit = replace(fit, data=None, criteria=per_draw)

    # Group effects can be most of a fit, so they are stored only in ArviZ's `posterior` group.
    tree, encoder = build_data_tree(fit), Encoder()
    variables = tree["posterior"].variables
    effect_names = [name for name, draws in variables.items() if name.startswith("r_") and draws.ndim == 4]
    if len(effect_names) != len(fit.samples.effects):
        group_names = format_names(term.name for term in fit.specification.groups)
        raise BrmxError(
            f"The groups {group_names} do not have distinct names in a netCDF file, where '/' becomes 'D'. "
            "Rename a grouping column."
        )
    samples = replace(fit.samples, values=encode_value_keys(fit.samples.values), effects=())
    records = {name: convert_to_record(criterion) for name, criterion in fit.criteria.items()}
    document = {
        "source": provenance.source,
        "custom_families": provenance.custom_families,
        "log_likelihood": encoder.encode(provenance.log_likelihood),
        "effects": effect_names,
        "fit": encoder.encode(replace(fit, samples=samples)),
        "criteria": encoder.encode(records),
    }
    contents = netcdf.FileContents(document, bytes(encoder.buffer), fit.samples.effects)
    serialized = netcdf.serialize_contents(tree, contents)
    with replace_atomically(path) as file:
        file.write(serialized)
        file.flush()
        os.fsync(file.fileno())
        expected_version = replaced.version if replaced else None
        if not force and get_file_version(path) != expected_version:
            raise BrmxError(f"'{path}' was changed by another writer during the save, and is left as it is.")
