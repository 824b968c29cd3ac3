"""What a log format provides. A module that has one as its `FORMAT` is listed in `detect.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from truetwin.core.text import decode
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.raw import RawLog

_HEAD_BYTES = 4096  # the first page of an SQLite file, and far more than any other mark needs


@dataclass(frozen=True)
class LogPath:
    """A file or a folder that may be a log."""

    path: Path
    is_folder: bool
    head: bytes  # of a file; a folder has none
    is_named: bool  # by the user, and not found in a folder: give it the benefit of the doubt

    @property
    def is_json(self) -> bool:
        """Whether it begins as a JSON object does."""
        # The first test spares a folder's many images and videos the decoding.
        return b"{" in self.head[:64] and decode(self.head).lstrip().startswith("{")


@dataclass(frozen=True)
class LogFormat:
    """How to tell a format, and how to read it."""

    name: str  # as it follows "Pass" in a message
    recognises: Callable[[LogPath], bool]
    read: Callable[[Path, ReadOptions], RawLog]


def head_of(file: Path) -> bytes:
    """Return enough of a file to recognise it."""
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
