"""The files of a bundle: written once, the same bytes each time, and read within limits."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import SkipValidation

from truetwin.core import storage
from truetwin.errors import OutputError, PrototypeError

MAX_MANIFEST_BYTES = storage.MIB
MAX_NPZ_BYTES = 512 * storage.MIB

StrPath = SkipValidation[str | os.PathLike[str]]  # `Path` itself refuses anything else.


class DestinationExistsError(PrototypeError, FileExistsError):
    """Bundles and evidence are never replaced."""


@contextmanager
def write_once(path: Path, *, folder: bool) -> Iterator[Path]:
    """Yield a draft of a file or folder, which appears at `path` whole or not at all."""
    try:
        with storage.Output(path, folder=folder).publish() as draft:
            yield draft
    except OutputError as error:
        if not _is_taken(path, folder):
            raise PrototypeError(str(error)) from error
        free = "a new or empty folder" if folder else "a new file"
        raise DestinationExistsError(
            f"{path} already exists, and is never replaced. Choose {free}."
        ) from None


def _is_taken(path: Path, folder: bool) -> bool:
    try:
        return any(path.iterdir()) if folder and path.is_dir() else path.exists()
    except OSError:
        return False


def write_json(path: Path, content: Mapping[str, object]) -> str:
    """Write a manifest, and return its digest."""
    data = (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()
    return _write(path, path.name, data, MAX_MANIFEST_BYTES)


def write_npz(path: Path, arrays: Mapping[str, Any]) -> str:
    """Write arrays, and return the file's digest. No clock, system or zlib version shows in it."""
    entries = {f"{name}.npy": storage.npy_bytes(array) for name, array in sorted(arrays.items())}
    return _write(path, "The NPZ file", storage.zipped(entries, mode=0o600), MAX_NPZ_BYTES)


def _write(path: Path, name: str, data: bytes, limit: int) -> str:
    check_readable(name, len(data), limit)
    path.write_bytes(data)
    return storage.digest(data)


def check_readable(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise PrototypeError(
            f"{name} would have {size:,} bytes, and readers stop at {limit:,}. Store less in it."
        )


def check_digest(path: Path, sha256: str, limit_bytes: int) -> None:
    storage.check_size(path, limit_bytes, PrototypeError)
    storage.check_digest(path, sha256, PrototypeError)


def read_arrays(path: Path, limit_bytes: int = MAX_NPZ_BYTES) -> dict[str, Any]:
    arrays = storage.read_npz(path, limit_bytes, PrototypeError)
    # One-byte numbers would grow eightfold on their way to float64.
    if 8 * sum(array.size for array in arrays.values()) > limit_bytes:
        raise PrototypeError(
            f"{path} holds more than {limit_bytes // 8:,} numbers. Store a shorter unit."
        )
    return arrays
