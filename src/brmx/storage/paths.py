"""Paths of saved fits, and atomic replacement of their files."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from brmx.errors import BrmxError

type PathLike = str | os.PathLike[str]

SUFFIX = ".nc"


def normalize_path(path: PathLike) -> Path:
    """Return an absolute path that has a suffix."""
    if not isinstance(path, str | os.PathLike) or not Path(path).name or "\0" in os.fspath(path):
        raise BrmxError(f"The path must name a file, such as 'fits/model.nc', not {path!r}.")
    path = Path(path).expanduser().absolute()
    return path if path.suffix else path.with_suffix(SUFFIX)


def get_file_version(path: Path) -> tuple[int, ...] | None:
    """Return a value that changes whenever the file is replaced, or None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise BrmxError(f"'{path}' cannot be accessed: {error.strerror}. Choose another path.") from None
    return status.st_ino, status.st_mtime_ns, status.st_size


def validate_writable(path: Path) -> None:
    """Raise a BrmxError unless `path` can be written. This creates missing directories."""
    with _open_temporary_file(path) as file:
        file.write(b"\0")


@contextmanager
def replace_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block ends without an exception."""
    with _open_temporary_file(path) as file:
        yield file
        file.close()
        Path(file.name).replace(path.resolve())


@contextmanager
def _open_temporary_file(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()  # a symbolic link keeps pointing at the fit
    temporary_path = target.with_name(f".brmx-{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrmxError(
            f"The directory of '{path}' cannot be created: {error.strerror}. Choose another path."
        ) from None
    try:
        with temporary_path.open("xb") as file:
            if target.is_file():
                if not os.access(target, os.W_OK):  # a rename would ignore the file's permissions
                    raise PermissionError(errno.EACCES, "the file is read-only")
                shutil.copymode(target, temporary_path)
            yield file
    except OSError as error:
        raise BrmxError(
            f"'{path}' cannot be written: {error.strerror or error}. Choose another path."
        ) from error
    finally:
        with suppress(OSError):  # it was renamed, or could not be created
            temporary_path.unlink()
