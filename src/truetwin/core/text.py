"""Text files as people, Windows and spreadsheets save them."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from truetwin.core import storage
from truetwin.errors import LogError

MAX_TEXT_BYTES = 512 * storage.MIB  # about four million rows of a six-joint table

# Latin-1 fits any bytes, so a comment in another code page costs only its own letters.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, with every line ending in \\n."""
    data = storage.read_bytes(path, MAX_TEXT_BYTES, LogError)
    text = decode(data)
    if not text.strip():
        raise LogError(f"{path} is empty.")
    if "\0" in text.rstrip("\0"):
        raise LogError(
            f"{path} is not a text file, or is damaged: it has NUL bytes in it. If it is UTF-16"
            " without a byte-order mark, save it as UTF-8."
        )
    return text.rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with its byte-order mark, or else Windows-1252."""
    # With no sample to score, the first encoding that fits all the bytes wins. The scores are made
    # for prose: in a table of numbers they take UTF-8's "°" or "θ" for two Windows characters.
    matches = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(matches[0])


@contextmanager
def writing_csv(path: Path, header: Iterable[str]) -> Iterator[Any]:
    """Yield a CSV writer, with the same encoding and line ends on every system."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        yield writer


def as_cell(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    is_number = text.lstrip("+-").replace(".", "", 1).isdigit()
    return "'" + text if text.startswith(tuple("=+-@\t\r")) and not is_number else text
