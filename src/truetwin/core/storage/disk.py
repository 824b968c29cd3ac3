"""Changes to files that are on the disk when they return, and records that prove themselves."""

import json
import os
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict

from truetwin.core import storage

_SEAL = b'{"sha256":"%s",'
_SEAL_LENGTH = len(_SEAL % (b"0" * 64))


def _inside(name: str) -> str:
    if not name or ".." in PureWindowsPath(name).parts or PureWindowsPath(name).anchor:
        raise ValueError(f"{name!r} is not a path inside the dataset")
    return str(PurePosixPath(name))


Name = Annotated[str, AfterValidator(_inside)]
"""A file's path from the dataset's folder, with forward slashes."""


class SealedRecord(BaseModel):
    """JSON whose first field is the SHA-256 of all the bytes after that field."""

    model_config = ConfigDict(frozen=True)

    def sealed(self, indent: int | None = None) -> bytes:
        """Return the record as it is stored; without `indent`, as one line."""
        separators = None if indent else (",", ":")
        text = json.dumps(self.model_dump(), indent=indent, separators=separators, allow_nan=False)
        rest = text.encode("ascii")[1:] + b"\n"
        return _SEAL % storage.digest(rest).encode() + rest


R = TypeVar("R", bound=SealedRecord)


def is_sealed(data: bytes) -> bool:
    """Tell whether every byte of a stored record is as it was written."""
    return data[:_SEAL_LENGTH] == _SEAL % storage.digest(data[_SEAL_LENGTH:]).encode()


def unseal(kind: type[R], data: bytes) -> R | None:
    """Read a stored record, or None if it is damaged."""
    try:
        return kind.model_validate(json.loads(data)) if is_sealed(data) else None
    except (ValueError, RecursionError):
        return None


def whole_lines(data: bytes) -> list[bytes]:
    """Split an appended file. A kill leaves a last line unended, and a power cut zeros in it."""
    lines = data.splitlines(keepends=True)
    return lines[:-1] if lines and (not lines[-1].endswith(b"\n") or b"\0" in lines[-1]) else lines


def fault(path: Path, sha256: str) -> str | None:
    """Say how a file differs from the one that had this digest, if it does."""
    if not path.is_file():
        return "is missing"
    return None if storage.file_digest(path) == sha256 else "has changed since it was recorded"


def write(path: Path, data: bytes) -> None:
    """Write a file whole or not at all, and read it back."""
    make_folder(path.parent)
    draft = path.with_name(path.name + ".part")
    write_from(draft, 0, data)
    move(draft, path)


def write_from(path: Path, offset: int, data: bytes) -> None:
    """Replace whatever a file holds from `offset` on, and read it back."""
    with path.open("a+b") as file:
        file.truncate(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        file.seek(offset)
        if file.read(len(data) + 1) != data:
            raise OSError(f"{path.name} did not read back as it was written")


def move(source: Path, target: Path) -> None:
    """Put a file in place in one step."""
    make_folder(target.parent)
    source.replace(target)
    storage.sync(target.parent)


def make_folder(path: Path) -> None:
    """Create a folder and those above it."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        storage.sync(path.parent)
