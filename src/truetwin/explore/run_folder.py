"""A run's folder. Its journal is the record; the recordings and the report follow from it."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ConfigDict, NonNegativeInt

from truetwin import storage
from truetwin.errors import OutputError, WorkbenchError
from truetwin.explore.history import Event
from truetwin.lab.trace import Trace
from truetwin.recorder import disk

MANIFEST, JOURNAL, REPORT = "run.json", "journal.jsonl", "report.html"
TRANSCRIPT, WORKSPACE = "transcript.jsonl", "workspace"  # of a language model

_FORMAT, _VERSION, _LOCK = "truetwin.run", 1, ".lock"
_NUMBERED = re.compile(r"(recordings/episode_\d+\.csv|models/model_\d+\.py)(\.part)?")
_MOST_BYTES = 256 * storage.MIB
_START_OVER = "Pass --force to start over, or choose another --out."


class _Line(disk.Record):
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
        self._versions = sum(own["event"] == "model" for own in self.events)
        self._frames: dict[int, int] = {}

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
            disk.write(self.path / facts["file"], facts.pop("text").encode())
        line = _Line(number=self._count, **facts).sealed()
        disk.write_from(self.path / JOURNAL, self._size, line)
        self._size, self._count = self._size + len(line), self._count + 1

    def keep(self, recordings: Sequence[Trace]) -> None:
        """Write each recording that has grown."""
        for k, trace in enumerate(recordings, 1):
            if self._frames.get(k) != len(trace.observations):
                disk.write(self.path / f"recordings/episode_{k}.csv", trace.to_csv().encode())
                self._frames[k] = len(trace.observations)

    def finish(self, result: Mapping[str, Any], page: str) -> None:
        """Write the report, and the result as `--json` prints it."""
        disk.write(self.path / REPORT, page.encode())
        disk.write(self.path / MANIFEST, _manifest(self._identity, result))

    def _check_identity(self) -> None:
        file = self.path / MANIFEST
        stored = storage.read_json(file, storage.MIB, WorkbenchError)
        if not (isinstance(stored, dict) and isinstance(stored.get("run"), dict)):
            raise WorkbenchError(f"{file} is damaged. {_START_OVER}")
        if stored.get("version") != _VERSION:
            raise WorkbenchError(f"{file} is from a newer truetwin. Upgrade to resume it.")
        for key, value in self._identity.items():
            if stored["run"].get(key) != value:
                raise WorkbenchError(
                    f"{self.path} holds a run whose {key} is {stored['run'].get(key)}, not {value}."
                    f" {_START_OVER}"
                )

    def _read_journal(self) -> None:
        data = storage.read_bytes(self.path / JOURNAL, _MOST_BYTES, WorkbenchError)
        for number, line in enumerate(disk.whole_lines(data)):
            entry = disk.unseal(_Line, line.rstrip(b"\r\n") + b"\n")
            if entry is None or entry.number != number:
                raise WorkbenchError(
                    f"{self.path / JOURNAL} is damaged at line {number + 1}. {_START_OVER}"
                )
            self.events.append(entry.model_dump(exclude={"number", "sha256"}))
            self._size += len(line)


@contextmanager
def open_run(path: Path, identity: Mapping[str, Any], force: bool) -> Iterator[RunFolder]:
    """Start a run, or go on with the same one, as the folder's only writer."""
    if not _ours(path):
        with storage.publish_folder(path, force, _ours) as draft:
            (draft / MANIFEST).write_bytes(_manifest(identity, None))
            (draft / JOURNAL).touch()
    try:
        with FileLock(path / _LOCK).acquire(timeout=0):
            if force:
                disk.write(path / JOURNAL, b"")
                disk.write(path / MANIFEST, _manifest(identity, None))
                for name in set(_ours(path)) - {JOURNAL, MANIFEST}:
                    (path / name).unlink(missing_ok=True)
                _set_aside(path / WORKSPACE)
            yield RunFolder(path, identity)
    except Timeout:
        raise OutputError(
            f"Another process is running in {path}. Wait for it, or choose another --out."
        ) from None
    except OSError as cause:
        raise OutputError(f"Cannot write {path}: {cause.strerror or cause}.") from cause


def _set_aside(folder: Path) -> None:
    """A new run must not find an earlier one's notes, and they are not ours to delete."""
    if folder.is_dir():
        names = (folder.with_name(f"{folder.name}-{k}") for k in itertools.count(1))
        folder.rename(next(own for own in names if not own.exists()))


def _ours(folder: Path) -> list[str]:
    if not storage.marked_by(_FORMAT.encode())(folder / MANIFEST):
        return []
    names = (own.relative_to(folder).as_posix() for own in folder.glob("*/*"))
    return [MANIFEST, JOURNAL, REPORT, TRANSCRIPT, *filter(_NUMBERED.fullmatch, names)]


def _manifest(identity: Mapping[str, Any], result: Mapping[str, Any] | None) -> bytes:
    content = {"format": _FORMAT, "version": _VERSION, "run": identity, "result": result}
    return json.dumps(content, indent=2).encode() + b"\n"
