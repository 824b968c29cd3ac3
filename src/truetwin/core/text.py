"""Text files as people, Windows and spreadsheets save them."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import LogError

MAX_TEXT_BYTES = 512 * storage.MIB


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, with every line ending in \\n."""
    data = storage.read_bytes(path, MAX_TEXT_BYTES, LogError)
    text = decode(data)
    if not text.strip():
        raise LogError(f"{path} is empty.")
    if "\0" in text.rstrip("\0"):
        raise LogError(f"{path} is not a text file, or is damaged: it has NUL bytes in it.")
    return text.rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes) -> str:
    """Decode text, telling its encoding from its mark or its zero bytes."""
    head = data[:200]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > 0.9 * len(high_bytes) and head.count(0) < 0.6 * len(head):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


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
