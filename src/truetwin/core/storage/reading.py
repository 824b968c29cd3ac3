"""Reads with a stated limit, and digests that show whether a file has changed.

Each reader takes the class of `error` to raise, since only its caller knows what the file is for.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from truetwin.core.storage.inputs import note_input
from truetwin.errors import TruetwinError

MIB = 2**20
RESTORE = "Restore it, or make it again."

_MARK_WITHIN_BYTES = 1024  # Every format of ours names itself in its first field or entry.


def check_size(path: Path, limit_bytes: int, error: type[TruetwinError]) -> None:
    """Refuse anything but a regular file within the limit, and count it as an input."""
    note_input(path)
    if not path.is_file():
        raise error(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > limit_bytes:
        raise error(f"{path} has {size // MIB} MiB; the limit is {limit_bytes // MIB} MiB.")


def read_bytes(path: Path, limit_bytes: int, error: type[TruetwinError]) -> bytes:
    """Read a regular file, refusing one above the limit before any memory is taken."""
    check_size(path, limit_bytes, error)
    try:
        return path.read_bytes()
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause


def read_json(path: Path, limit_bytes: int, error: type[TruetwinError]) -> Any:
    """Read a JSON file of bounded size, in any Unicode encoding."""
    return parse_json(read_bytes(path, limit_bytes, error), path, error)


def parse_json(data: bytes, place: Path | str, error: type[TruetwinError]) -> Any:
    """Parse JSON that came from `place`."""
    if not data.strip():
        raise error(f"{place} is empty.")
    try:
        return json.loads(data)
    except json.JSONDecodeError as cause:
        position = f"line {cause.lineno}, column {cause.colno}"
        raise error(f"{place} is damaged or cut short: not JSON at {position}.") from cause
    except (ValueError, RecursionError) as cause:
        raise error(f"{place} is damaged: it is not JSON text.") from cause


def has_mark(path: Path, mark: str) -> bool:
    """Tell a file's format by a mark near its start. It does not show who wrote the file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark.encode() in file.read(_MARK_WITHIN_BYTES)


def digest(data: bytes) -> str:
    """Return the SHA-256 of the data, in hex."""
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """Return a file's SHA-256, in hex, without holding the file in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fault(path: Path, sha256: str) -> str | None:
    """Say how a file differs from the one that had this digest, if it does."""
    if not path.is_file():
        return "is missing"
    return None if file_digest(path) == sha256 else "has changed since it was recorded"


def check_digest(path: Path, sha256: str, error: type[TruetwinError], fix: str = RESTORE) -> None:
    """Refuse a file that is not the one that had this digest."""
    try:
        if difference := fault(path, sha256):
            raise error(f"{path} {difference}. {fix}".rstrip())
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause
