"""`truetwin/journal.jsonl`: one line an attempt, in order. An attempt is confirmed by its line."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.core.storage.sealed import SealedRecord, is_whole
from truetwin.errors import DatasetError
from truetwin.tasks.recorder.attempt import Outcome
from truetwin.tasks.recorder.manifest import JOURNAL, DatasetManifest, payload_name
from truetwin.tasks.recorder.sparse import Sparse

MAX_LINE_BYTES = 4 * storage.MIB  # An attempt's line takes about 10 KiB.


class EpisodeReceipt(Sparse):
    """What was read back of an episode. The digests are of content, whichever file holds it."""

    episode: NonNegativeInt
    frames: PositiveInt
    offset: NonNegativeInt  # the frames before it in its files of data and video
    payload_sha256: str
    frames_sha256: str
    lineage_sha256: str
    video_sha256: dict[str, str]
    task: str | None = None  # its text, unless that is the dataset's own


class Entry(SealedRecord):
    """A confirmed attempt."""

    number: NonNegativeInt
    outcome: Outcome
    reason: str | None
    checks: dict[str, bool]
    record: dict[str, Any]
    receipt: EpisodeReceipt | None = None

    @property
    def episode(self) -> int | None:
        """Its `episode_index`, if it was accepted."""
        return self.receipt.episode if self.receipt else None


class Journal:
    """The end of a dataset's journal. Opening reads and checks all of it, and changes nothing."""

    def __init__(self, folder: Path, manifest: DatasetManifest) -> None:
        self._file = folder / JOURNAL
        self._hash = hashlib.sha256()
        self.size = self.attempts = self.episodes = 0
        self.last: Entry | None = None
        self.last_receipt: EpisodeReceipt | None = None
        self.waiting: list[EpisodeReceipt] = []
        """Of the episodes that are not yet in LeRobot's files."""
        self._read(manifest)

    @property
    def sha256(self) -> str:
        """The digest of the confirmed lines."""
        return self._hash.hexdigest()

    @property
    def payloads(self) -> dict[str, str]:
        """The digest of each waiting episode's file, by its name."""
        return {payload_name(receipt.episode): receipt.payload_sha256 for receipt in self.waiting}

    def append(self, entry: Entry) -> None:
        """Confirm an attempt. A line that an earlier write left unfinished is written over."""
        line = entry.sealed()
        disk.write_from(self._file, self.size, line)
        self._count(entry, line, waiting=True)

    def settle(self) -> None:
        """Remove a line that a crash cut short, and make sure that the others are on the disk."""
        disk.write_from(self._file, self.size, b"")

    def __iter__(self) -> Iterator[Entry]:
        for number, line in zip(range(self.attempts), self._lines(), strict=False):
            yield self._entry(line, number)

    def _read(self, manifest: DatasetManifest) -> None:
        lines = self._lines()
        while self.size < manifest.journal_bytes:
            line = next(lines, b"")
            self._count(self._entry(line, self.attempts), line, waiting=False)
        expected = manifest.journal_sha256, manifest.attempts, manifest.episodes
        if (self.sha256, self.attempts, self.episodes) != expected:
            raise DatasetError(f"{self._file} is not the journal that the manifest describes.")
        for line in lines:
            if manifest.finished:
                raise DatasetError(f"{self._file} has grown since the dataset was finished.")
            if is_whole(line):
                self._count(self._entry(line, self.attempts), line, waiting=True)

    def _lines(self) -> Iterator[bytes]:
        if not self._file.is_file():
            raise DatasetError(f"{self._file} is missing.")
        with self._file.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                yield line

    def _entry(self, line: bytes, number: int) -> Entry:
        entry = Entry.unseal(line)
        if entry is None or entry.number != number:
            raise DatasetError(f"{self._file} is damaged or cut short at line {number + 1}.")
        return entry

    def _count(self, entry: Entry, line: bytes, waiting: bool) -> None:
        if entry.episode != (self.episodes if entry.outcome == "accepted" else None):
            raise DatasetError(f"{self._file} has a wrong receipt at line {entry.number + 1}.")
        self._hash.update(line)
        self.size, self.attempts, self.last = self.size + len(line), self.attempts + 1, entry
        if entry.receipt:
            self.episodes, self.last_receipt = self.episodes + 1, entry.receipt
            if waiting:
                self.waiting.append(entry.receipt)
