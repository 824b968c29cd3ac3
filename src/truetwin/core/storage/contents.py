"""What files hold: reads with a stated limit, archives and digests."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from truetwin.core.storage.inputs import note_input
from truetwin.errors import TruetwinError, first_line

MIB = 2**20

Record = TypeVar("Record", bound=BaseModel)


def read_bytes(path: Path, limit_bytes: int, error: type[TruetwinError]) -> bytes:
    """Read a regular file, refusing one above the limit before any memory is taken."""
    check_size(path, limit_bytes, error)
    try:
        return path.read_bytes()
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause


def check_size(path: Path, limit_bytes: int, error: type[TruetwinError]) -> None:
    """Refuse anything but a regular file within the limit, and count it as an input."""
    note_input(path)
    if not path.is_file():
        raise error(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > limit_bytes:
        raise error(f"{path} has {size // MIB} MiB; the limit is {limit_bytes // MIB} MiB.")


def read_json(path: Path, limit_bytes: int, error: type[TruetwinError]) -> Any:
    """Read a JSON file of bounded size, in any Unicode encoding."""
    data = read_bytes(path, limit_bytes, error)
    if not data.strip():
        raise error(f"{path} is empty.")
    try:
        return json.loads(data)
    except json.JSONDecodeError as cause:
        place = f"line {cause.lineno}, column {cause.colno}"
        raise error(f"{path} is damaged or cut short: not JSON at {place}.") from cause
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is damaged: it is not JSON text.") from cause


def read_npz(path: Path, limit_bytes: int, error: type[TruetwinError]) -> dict[str, Any]:
    """Read an NPZ file's arrays. Nothing is unpickled, and the limit holds once unpacked too."""
    check_size(path, limit_bytes, error)
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > limit_bytes:
                raise error(
                    f"{path} unpacks to {size // MIB} MiB; the limit is {limit_bytes // MIB}."
                )
            names = archive.namelist()
            return {n.removesuffix(".npy"): array_from_npy(archive.read(n)) for n in names}
    except TruetwinError:
        raise
    except Exception as cause:  # zipfile, zlib and NumPy each have errors of their own.
        raise error(f"{path} is damaged, or not an NPZ file: {first_line(cause)}") from cause


def array_from_npy(data: bytes) -> Any:
    """Read NPY data in place, so that a false header cannot claim memory."""
    import numpy as np

    stream, npy = io.BytesIO(data), np.lib.format
    old = npy.read_magic(stream) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
        stream
    )
    values = np.frombuffer(data, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy()


def zipped(entries: Mapping[str, bytes], *, compress: bool = False, mode: int = 0o644) -> bytes:
    """Return a ZIP archive in which no clock or system shows, so that it is the same each time."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED if compress else None)
    return buffer.getvalue()


def read_manifest(
    file: Path,
    limit_bytes: int,
    error: type[TruetwinError],
    record: type[Record],
    name: str,
    version: int,
    migrations: Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]] | None = None,
) -> Record:
    """Read a JSON file whose "format" is truetwin.`name`, and check it against its `record`.

    Each of the `migrations` takes the content from its version to the next.
    """
    content, kind = read_json(file, limit_bytes, error), f"truetwin.{name}"
    if not isinstance(content, dict) or content.get("format") != kind:
        raise error(f'{file} is not a {name}: its "format" is not "{kind}".')
    for old, migrate in sorted((migrations or {}).items()):
        if content.get("version") == old:
            content = migrate(content) | {"version": old + 1}
    if content.get("version") != version:
        raise error(
            f"{file} has format version {str(content.get('version'))[:20]}, and this truetwin reads"
            f" version {version}. Upgrade truetwin."
        )
    try:
        return record.model_validate(content)
    except ValidationError as cause:
        first = cause.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise error(
            f"{file} is damaged at {place}: {first['msg'].lower()}. Restore it, or make it again."
        ) from cause


def digest(data: bytes) -> str:
    """Return the SHA-256 of the data, in hex."""
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """Return a file's SHA-256, in hex, without holding the file in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_mark(path: Path, mark: str) -> bool:
    """Tell a file's format by a mark near its start. It does not show who wrote the file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark.encode() in file.read(1024)
