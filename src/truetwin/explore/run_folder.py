"""A run's folder. Its journal is the record; the recordings and the report follow from it."""

import itertools
import json
import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.core.storage.sealed import SealedRecord, whole_lines
from truetwin.errors import OutputError, WorkbenchError
from truetwin.explore.history import Event
from truetwin.explore.lab.trace import Trace

logger = logging.getLogger(__name__)

MANIFEST = "run.json"
JOURNAL = "journal.jsonl"
REPORT = "report.html"
TRANSCRIPT = "transcript.jsonl"  # a language model's messages
WORKSPACE = "workspace"  # a language model's files

_FORMAT = storage.FileFormat(
    "truetwin.run", 2, WorkbenchError, {1: dict}
)  # Laws are migrated as read.
_LOCK = ".lock"
_KIND = "run"  # in its receipt
_NUMBERED = re.compile(r"recordings/episode_\d+\.csv|models/model_\d+\.py")
_MOST_JOURNAL_BYTES = 256 * storage.MIB  # far more than any world's budget of steps fills
_START_OVER = "Pass --force to start over, or choose another --out."


class _RunManifest(BaseModel):
    run: dict[str, Any]  # what makes it the same run


class _Line(SealedRecord):
    model_config = ConfigDict(extra="allow")

    number: NonNegativeInt
    event: str


class RunFolder:
    """`events` are those of the journal when it was opened."""

    def __init__(self, path: Path, identity: Mapping[str, Any]) -> None:
        self.path, self._identity = path, identity
        self._check_identity()
        self._size, self.events = 0, list[Event]()
        self._read_journal()
        self._count = len(self.events)
        self._versions = sum(event["event"] == "model" for event in self.events)
        self._frames: dict[int, int] = {}
        self._receipt = storage.Receipt(path / storage.RECEIPT)
        if self._receipt.kind != _KIND:
            self._receipt = storage.Receipt.start(path / storage.RECEIPT, _KIND)

    @property
    def last_model(self) -> str | None:
        """The file of the model's newest version, within the folder."""
        return f"models/model_{self._versions}.py" if self._versions else None

    def last_model_text(self) -> str | None:
        """Read that file."""
        if self.last_model is None:
            return None
        data = storage.read_bytes(self.path / self.last_model, 4 * storage.MIB, WorkbenchError)
        return data.decode(errors="replace")

    def append(self, event: Event) -> None:
        """Confirm an event. A model's text goes in a file of its own."""
        facts = dict(event)
        if event["event"] == "model":
            self._versions += 1
            facts["file"] = self.last_model
            self._write(facts["file"], facts.pop("text").encode())
        line = _Line(number=self._count, **facts).sealed()
        disk.write_from(self.path / JOURNAL, self._size, line)
        self._size, self._count = self._size + len(line), self._count + 1

    def keep(self, recordings: Sequence[Trace]) -> None:
        """Write each recording that has grown."""
        for k, trace in enumerate(recordings, 1):
            if self._frames.get(k) != len(trace.observations):
                self._write(f"recordings/episode_{k}.csv", trace.to_csv().encode())
                self._frames[k] = len(trace.observations)

    def finish(self, result: Mapping[str, Any], page: str) -> None:
        """Write the report, and the result as `--json` prints it."""
        self._write(REPORT, page.encode())
        disk.write(self.path / MANIFEST, _manifest(self._identity, result))

    def _write(self, name: str, data: bytes) -> None:
        """The receipt comes first, so that a run that is killed leaves no file unproven."""
        file = self.path / name
        is_foreign = os.path.lexists(file) and not self._receipt.proves(name)
        if is_foreign and storage.fault(file, storage.digest(data)):
            logger.warning(
                "%s may hold your edits, and is kept as %s.", file, _set_aside(file).name
            )
        self._receipt.add({name: storage.digest(data)})
        disk.write(file, data)

    def _check_identity(self) -> None:
        file = self.path / MANIFEST
        content = _FORMAT.upgraded(storage.read_json(file, storage.MIB, WorkbenchError), file)
        stored = storage.validated(_RunManifest, content, file, WorkbenchError, _START_OVER).run
        for key, value in self._identity.items():
            if stored.get(key) != value:
                raise WorkbenchError(
                    f"{self.path} holds a run whose {key} is {stored.get(key)}, not {value}."
                    f" {_START_OVER}"
                )

    def _read_journal(self) -> None:
        data = storage.read_bytes(self.path / JOURNAL, _MOST_JOURNAL_BYTES, WorkbenchError)
        for number, line in enumerate(whole_lines(data)):
            entry = _Line.unseal(line.rstrip(b"\r\n") + b"\n")
            if entry is None or entry.number != number:
                raise WorkbenchError(
                    f"{self.path / JOURNAL} is damaged at line {number + 1}. {_START_OVER}"
                )
            self.events.append(entry.model_dump(exclude={"number", "sha256"}))
            self._size += len(line)


@contextmanager
def open_run(
    path: Path, identity: Mapping[str, Any], force: bool, inputs: Collection[Path]
) -> Iterator[RunFolder]:
    """Start a run, or go on with the same one, as the folder's only writer."""
    is_new = not storage.has_mark(path / MANIFEST, _FORMAT.name)
    if is_new:
        with storage.Output(path, folder=True).publish() as draft:
            (draft / MANIFEST).write_bytes(_manifest(identity, None))
            (draft / JOURNAL).touch()
            storage.Receipt.start(draft / storage.RECEIPT, _KIND)
    busy = OutputError(
        f"Another process is running in {path}. Wait for it, or choose another --out."
    )
    with disk.writing_to(path), disk.locked(path / _LOCK, busy):
        if force and not is_new:
            _start_over(path, identity, inputs)
        yield RunFolder(path, identity)


def _start_over(path: Path, identity: Mapping[str, Any], inputs: Collection[Path]) -> None:
    """Discard an earlier run, unless that would cost an input or a file that is not proven ours."""
    receipt = storage.Receipt(path / storage.RECEIPT)
    if receipt.kind != _KIND:
        raise OutputError(
            f"{path} has no {storage.RECEIPT} to show what truetwin wrote there, so it is kept even"
            " with --force. Choose another --out."
        )
    below = (file.relative_to(path).as_posix() for file in sorted(path.glob("*/*")))
    names = [
        name for name in (REPORT, *filter(_NUMBERED.fullmatch, below)) if (path / name).exists()
    ]
    storage.spare_inputs([*(path / name for name in names), *(path / WORKSPACE).rglob("*")], inputs)
    if unproven := [name for name in names if not receipt.proves(name)]:
        raise OutputError(
            f"{path / unproven[0]} is not as truetwin wrote it, and may hold your edits, so it is"
            " kept even with --force. Move it away, or choose another --out."
        )
    disk.write(path / JOURNAL, b"")
    disk.write(path / MANIFEST, _manifest(identity, None))
    for name in names:
        (path / name).unlink()
    # A new run must not find an earlier one's notes, and they are not ours to delete.
    for notes in filter(Path.exists, (path / WORKSPACE, path / TRANSCRIPT)):
        _set_aside(notes)
    storage.Receipt.start(receipt.file, _KIND)


def _set_aside(path: Path) -> Path:
    """Give a file or folder the next free number, and return its new path."""
    names = (path.with_stem(f"{path.stem}-{k}") for k in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def _manifest(identity: Mapping[str, Any], result: Mapping[str, Any] | None) -> bytes:
    content = _FORMAT.head | {"run": identity, "result": result}
    return json.dumps(content, indent=2).encode() + b"\n"
