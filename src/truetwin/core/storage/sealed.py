"""Records that prove themselves, and the journals that hold one a line."""

import json
from typing import Self

from pydantic import BaseModel, ConfigDict

from truetwin.core.storage.reading import digest

_SEAL = b'{"sha256":"%s",'
_SEAL_LENGTH = len(_SEAL % digest(b"").encode())


class SealedRecord(BaseModel):
    """JSON whose first field is the SHA-256 of all the bytes after that field."""

    model_config = ConfigDict(frozen=True)

    def sealed(self, indent: int | None = None) -> bytes:
        """Return the record as it is stored; without `indent`, as one line."""
        separators = None if indent else (",", ":")
        text = json.dumps(self.model_dump(), indent=indent, separators=separators, allow_nan=False)
        rest = text.encode("ascii")[1:] + b"\n"
        return _SEAL % digest(rest).encode() + rest

    @classmethod
    def unseal(cls, data: bytes) -> Self | None:
        """Read a stored record, or return None if it is damaged."""
        try:
            return cls.model_validate(json.loads(data)) if is_sealed(data) else None
        except (ValueError, RecursionError):
            return None


def is_sealed(data: bytes) -> bool:
    """Tell whether every byte of a stored record is as it was written."""
    return data[:_SEAL_LENGTH] == _SEAL % digest(data[_SEAL_LENGTH:]).encode()


def is_whole(line: bytes) -> bool:
    """Tell whether a line was finished. A kill leaves it unended, and a power cut zeros in it."""
    return line.endswith(b"\n") and b"\0" not in line


def whole_lines(data: bytes) -> list[bytes]:
    """Split a file that is only added to, less a last line that a crash left unfinished."""
    lines = data.splitlines(keepends=True)
    return lines[:-1] if lines and not is_whole(lines[-1]) else lines
