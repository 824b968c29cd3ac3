"""Proof that truetwin wrote a file: its digest, in a hidden file near it.

A header or a phrase proves nothing. A user's file can have it too, and it outlasts their edits.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from truetwin.core.storage.reading import MIB, file_digest
from truetwin.core.storage.records import FileFormat
from truetwin.errors import OutputError

RECEIPT = ".truetwin-receipt"
"""The name of a folder's receipt, and the end of the name of a file's."""

_FORMAT = FileFormat("truetwin.receipt", 1, OutputError)
_MOST_BYTES = 64 * MIB  # half a million files


class Receipt:
    """JSON lines: the kind of output, and then a name and a digest for each write.

    `kind` is None if there is no receipt. Names start at the receipt's folder.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self.kind: str | None = None
        self.digests: dict[str, set[str]] = {}
        if not file.is_file() or file.stat().st_size > _MOST_BYTES:
            return
        head, *entries = map(_parsed, file.read_bytes().split(b"\n"))
        if all(head.get(key) == value for key, value in _FORMAT.head.items()):
            self.kind = str(head.get("kind"))
            for entry in entries:
                if "name" in entry:
                    self.digests.setdefault(str(entry["name"]), set()).add(str(entry.get("sha256")))

    @classmethod
    def start(cls, file: Path, kind: str) -> "Receipt":
        """Write a receipt that proves nothing yet, in place of any earlier one."""
        cls(file).check_replaceable()
        file.unlink(missing_ok=True)  # A copy of the output may share it, as a hard link.
        file.write_text(json.dumps(_FORMAT.head | {"kind": kind}), encoding="ascii")
        return cls(file)

    def check_replaceable(self) -> None:
        """Refuse another file that has a receipt's name. A crash can leave an empty one."""
        if self.kind is None and self.file.exists() and self.file.stat().st_size:
            raise OutputError(f"{self.file} is damaged, or is not truetwin's. Move it away.")

    def add(self, digests: Mapping[str, str]) -> None:
        """Vouch for these contents, by name. What was vouched for before still is."""
        # An entry begins its own line, so that one which a crash cut short spoils no other.
        lines = [
            "\n" + json.dumps({"name": name, "sha256": sha256})
            for name, sha256 in digests.items()
            if sha256 not in self.digests.get(name, ())
        ]
        with self.file.open("a", encoding="ascii", newline="") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        for name, sha256 in digests.items():
            self.digests.setdefault(name, set()).add(sha256)

    def proves(self, name: str) -> bool:
        """Tell whether a file holds, to the byte, what truetwin wrote under that name."""
        file = self.file.parent / name
        if name not in self.digests or file.is_symlink() or not file.is_file():
            return False
        return file_digest(file) in self.digests[name]


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        content = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
