"""The files of a bundle: written once, the same bytes each time, and read within limits."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.errors import OutputError, PrototypeError

MAX_MANIFEST_BYTES = storage.MIB
MAX_NPZ_BYTES = 512 * storage.MIB

StrPath = str | os.PathLike[str]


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
    check_readable(path.name, len(data), MAX_MANIFEST_BYTES)
    path.write_bytes(data)
    return storage.digest(data)


def write_npz(path: Path, arrays: Mapping[str, Any]) -> str:
    """Write arrays, and return the file's digest. No clock, system or zlib version shows in it."""
    entries = {}
    for name, array in sorted(arrays.items()):
        np.save(stream := io.BytesIO(), array, allow_pickle=False)
        entries[f"{name}.npy"] = stream.getvalue()
    path.write_bytes(storage.zipped(entries, mode=0o600))
    check_readable("The NPZ file", path.stat().st_size, MAX_NPZ_BYTES)
    return digest_of(path)


def check_readable(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise PrototypeError(
            f"{name} would have {size:,} bytes, and readers stop at {limit:,}. Store less in it."
        )


def digest_of(path: Path) -> str:
    try:
        return storage.file_digest(path)
    except OSError as error:
        raise PrototypeError(f"Cannot read {path}: {error.strerror}.") from error


def check_digest(path: Path, sha256: str, limit_bytes: int) -> None:
    storage.check_size(path, limit_bytes, PrototypeError)
    if digest_of(path) != sha256:
        raise PrototypeError(
            f"{path} does not have the SHA-256 digest that its manifest gives, so one of them has"
            " changed. Restore the bundle, or write it again."
        )


def read_arrays(path: Path, limit_bytes: int = MAX_NPZ_BYTES) -> dict[str, Any]:
    arrays = storage.read_npz(path, limit_bytes, PrototypeError)
    # One-byte numbers would grow eightfold on their way to float64.
    if 8 * sum(array.size for array in arrays.values()) > limit_bytes:
        raise PrototypeError(
            f"{path} holds more than {limit_bytes // 8:,} numbers. Store a shorter unit."
        )
    return arrays
