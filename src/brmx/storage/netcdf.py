"""The layout of a file: ArviZ's groups and the group `brmx`, which has a format number and a checksum."""

import io
import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from brmx.errors import BrmxError, BrmxWarning
from brmx.storage.migrations import CURRENT_FORMAT, Document, migrate_document
from brmx.storage.netcdf_groups import escape_name, write_group

if TYPE_CHECKING:
    from xarray import DataTree

GROUP = "brmx"


class FileContents(NamedTuple):
    """The parts of a file from which a fit is rebuilt."""

    document: Document
    buffer: bytes  # the arrays that the document refers to by offset
    effects: tuple[np.ndarray, ...]  # read from the variables of `posterior` that the document names


def serialize_contents(tree: DataTree, contents: FileContents) -> memoryview:
    """Return the bytes of the file.

    HDF5 crashes the process some time after one of its writes fails, so it only ever writes to memory.
    """
    import h5py
    from xarray import Dataset

    text = json.dumps(contents.document, allow_nan=False, separators=(",", ":")).encode()
    datasets = {name: node.dataset for name, node in tree.children.items()}
    datasets[GROUP] = Dataset(
        {
            "model": ("model_byte", np.frombuffer(text, np.uint8)),
            "arrays": ("arrays_byte", np.frombuffer(contents.buffer, np.uint8)),
        },
        attrs={"format": [CURRENT_FORMAT], "checksum": [_compute_checksum(text, contents)]},
    )
    memory = io.BytesIO()
    with h5py.File(memory, "w", track_order=True) as root:
        root.attrs.update(tree.attrs)
        for name, dataset in datasets.items():
            write_group(root.create_group(name, track_order=True), dataset)
    return memory.getbuffer()


def read_contents(path: Path) -> FileContents:
    """Read and verify a file, and migrate its document to the current format."""
    import h5py

    try:
        file = path.open("rb")
    except OSError as error:
        raise BrmxError(f"'{path}' cannot be read: {error.strerror}. Check the path.") from None
    with file:
        try:
            with h5py.File(file) as root:
                return _read_root(path, root)
        except BrmxError, BrmxWarning:
            raise
        except Exception as error:  # HDF5 reports damage as errors of almost every type
            raise BrmxError(f"'{path}' is damaged, or is not a fit saved by brmx.") from error


def _read_root(path: Path, root: Any) -> FileContents:
    if GROUP not in root:
        raise BrmxError(f"'{path}' is not a fit saved by brmx. ArviZ or xarray may be able to open it.")
    group = root[GROUP]
    if (format_number := group.attrs["format"].item()) > CURRENT_FORMAT:
        raise make_version_error(
            path, f"has format {format_number}, and this one reads up to format {CURRENT_FORMAT}"
        )
    text = group["model"][:].tobytes()
    document = json.loads(text)
    # From (chain, draw, level, coefficient) in the file to (coefficient, level, draw) in a fit.
    by_chain = (root["posterior"][escape_name(name)][:] for name in document["effects"])
    effects = tuple(np.ascontiguousarray(draws.reshape(-1, *draws.shape[2:]).T) for draws in by_chain)
    contents = FileContents(document, group["arrays"][:].tobytes(), effects)
    if _compute_checksum(text, contents) != group.attrs["checksum"].item():
        raise BrmxError(f"'{path}' is damaged: its contents have changed since it was saved.")
    return contents._replace(document=migrate_document(document, format_number))


def make_version_error(path: Path, evidence: str) -> BrmxError:
    """Return the error for a file from a later version. `evidence` completes a sentence that starts "it"."""
    return BrmxError(f"'{path}' comes from a newer brmx: it {evidence}. Upgrade brmx to load it.")


def _compute_checksum(text: bytes, contents: FileContents) -> int:
    checksum = zlib.crc32(contents.buffer, zlib.crc32(text))
    for draws in contents.effects:
        checksum = zlib.crc32(np.ascontiguousarray(draws).data, checksum)
    return checksum
