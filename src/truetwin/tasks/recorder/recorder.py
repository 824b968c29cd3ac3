"""Record attempts into a LeRobot dataset, each exactly once, whenever the process dies.

An accepted attempt takes three steps. Its payload is written and read back. A line with its receipt
is added to the journal, which confirms it. With a batch of others it then enters LeRobot's files,
and the payloads are removed. Opening the dataset carries on from whichever step was last done.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.errors import DatasetError, TruetwinError
from truetwin.logs.formats.lerobot.schema import Schema, SchemaError
from truetwin.tasks.recorder import opening
from truetwin.tasks.recorder.attempt import Attempt
from truetwin.tasks.recorder.contents import add_episodes
from truetwin.tasks.recorder.journal import MAX_LINE_BYTES, Entry, Journal
from truetwin.tasks.recorder.manifest import (
    HOME,
    PENDING,
    STAGING,
    DatasetManifest,
    payload_name,
    read_manifest,
)
from truetwin.tasks.recorder.payload import EpisodePayload, read_payload
from truetwin.tasks.recorder.rules import RuleError
from truetwin.tasks.recorder.transaction import PLAN, Transaction, complete

BATCH = 25
"""Episodes enter LeRobot's files this many at a time, because each entry rewrites some files."""

_CARRY_ON = "What is confirmed is safe. Remove the cause, and run the same command to carry on."


class Recorder:
    """A dataset that is being recorded. Make one with `open`."""

    _manifest: DatasetManifest
    _journal: Journal

    def __init__(self, folder: Path, schema: Schema) -> None:
        self.folder, self._schema = folder, schema
        self._recover()
        self._settled = True

    @classmethod
    @contextmanager
    def open(
        cls,
        folder: Path,
        schema: Schema,
        identity: Mapping[str, str],
        attachments: Callable[[Path], None],
        force: bool = False,
        inputs: Collection[Path] = (),
    ) -> Iterator["Recorder"]:
        """Start a dataset, or resume the one that has this schema and identity.

        `attachments` fills a folder, once, with what the episodes were made from. `force` replaces
        a dataset of ours that cannot be resumed, unless one of its files is among the `inputs`.
        """
        folder = Path(folder)
        with ExitStack() as stack:
            with disk.writing_to(folder, _CARRY_ON):
                stack.enter_context(opening.locked(folder))
                stack.callback(_discard_drafts, folder)
                opening.prepare(folder, schema, identity, attachments, force, inputs)
                recorder = cls(folder, schema)
            try:
                yield recorder
            except BaseException:
                with suppress(TruetwinError):  # The first error is the one to report.
                    recorder._flush()
                raise
            recorder._flush()

    @property
    def attempted(self) -> int:
        """How many attempts are confirmed, of any outcome. It is the next one's number."""
        return self._journal.attempts

    @property
    def accepted(self) -> int:
        """How many episodes are confirmed."""
        return self._journal.episodes

    def commit(self, attempt: Attempt) -> None:
        """Record the next attempt durably. After an `OutputError` it may be committed again."""
        if not self._settled:
            self._flush()
        last = self._journal.last
        again = last is not None and last.number == attempt.number
        if not again and attempt.number != self.attempted:
            raise DatasetError(
                f"Attempt {attempt.number} is out of turn: {self.folder} needs {self.attempted}."
            )
        episode = self.accepted - (1 if again and last and last.receipt else 0)
        entry, payload = self._checked(attempt, episode)
        data = payload.to_bytes() if payload else None
        if again and last:
            if not _is_entry_of(last, entry, data):
                raise DatasetError(f"{self.folder} already has another attempt {attempt.number}.")
            return
        with self._changing():
            if self._manifest.finished:
                self._publish()
            if payload and data:
                disk.write(self.folder / payload_name(episode), data)
                self._confirm(payload, storage.digest(data))
            else:
                self._journal.append(entry)
            if self._batch_is_due():
                self._publish()

    def attempts(self) -> Iterator[Entry]:
        """Yield the confirmed attempts, from the disk."""
        return iter(self._journal)

    def finish(self, extras: Mapping[str, bytes]) -> None:
        """Mark the dataset whole, with these files at its top in place of any earlier ones."""
        for name in extras:
            if Path(name).name != name or name in ("", "..", HOME, "meta", "data", "videos"):
                raise DatasetError(f"{name!r} cannot be a file at the top of a dataset.")
        with self._changing():
            self._publish(extras)

    def _checked(self, attempt: Attempt, episode: int) -> tuple[Entry, EpisodePayload | None]:
        try:
            entry = _entry(attempt)
            if attempt.outcome != "accepted":
                return entry, None
            return entry, EpisodePayload.of(attempt, entry, episode, self._schema, self._bundles)
        except (RuleError, SchemaError) as error:
            cause = str(error).rstrip(".")
            raise DatasetError(f"Attempt {attempt.number} gets no receipt: {cause}.") from error

    def _confirm(self, payload: EpisodePayload, sha256: str) -> None:
        last = self._journal.last_receipt
        shares_files = self.accepted % self._manifest.filing.episodes_per_file
        offset = last.offset + last.frames if last and shares_files else 0
        receipt = payload.receipt(offset, sha256)
        self._journal.append(payload.entry.model_copy(update={"receipt": receipt}))

    def _batch_is_due(self) -> bool:
        # The first batches are small, so that a dataset can be looked at from its first episode.
        full = len(self._journal.waiting) >= min(BATCH, max(self._manifest.episodes, 1))
        ends_file = self.accepted % self._manifest.filing.episodes_per_file == 0
        return full or (ends_file and bool(self._journal.waiting))

    def _publish(self, extras: Mapping[str, bytes] | None = None) -> None:
        """Bring LeRobot's files and the manifest up to the journal. With `extras`, finish."""
        manifest, journal = self._manifest, self._journal
        change = Transaction(self.folder, manifest)
        if journal.waiting:
            add_episodes(change, self.folder, self._schema, manifest.filing, journal.waiting)
        for name, content in (extras or {}).items():
            change.new(name).write_bytes(content)
        self._manifest = change.commit(
            journal.payloads if extras is None else [*journal.payloads, *manifest.extras],
            finished=extras is not None,
            attempts=journal.attempts,
            episodes=journal.episodes,
            journal_bytes=journal.size,
            journal_sha256=journal.sha256,
        )
        journal.waiting.clear()

    def _flush(self) -> None:
        with self._changing():
            if self._journal.attempts > self._manifest.attempts:
                self._publish()

    def _recover(self) -> None:
        """Take the state from the disk, and finish what was begun there."""
        complete(self.folder)
        self._manifest = read_manifest(self.folder)
        self._bundles = self._manifest.bundles  # once, since it goes through every file's name
        self._journal = Journal(self.folder, self._manifest)
        self._journal.settle()
        file = self.folder / payload_name(self.accepted)
        # A damaged payload was never confirmed, so its attempt is simply made again.
        with suppress(DatasetError):
            if file.exists() and (payload := read_payload(file)).entry.number == self.attempted:
                disk.sync(file.parent)
                self._confirm(payload, storage.file_digest(file))
        if self._journal.attempts > self._manifest.attempts:
            self._publish()
        if (self.folder / PENDING).exists():
            shutil.rmtree(self.folder / PENDING)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Write. If that fails, only the disk knows how far it got, so it is asked next time."""
        with disk.writing_to(self.folder, _CARRY_ON):
            if not self._settled:
                self._recover()
            self._settled = False
            yield
            self._settled = True


def _entry(attempt: Attempt) -> Entry:
    try:
        text = json.dumps(dict(attempt.record), default=_plain)
        if len(text) > MAX_LINE_BYTES // 2:
            raise RuleError(f"its record takes over {MAX_LINE_BYTES // 2 // storage.MIB} MiB")
        return Entry(
            number=int(attempt.number),
            outcome=attempt.outcome,
            reason=attempt.reason,
            checks={name: bool(passed) for name, passed in attempt.checks.items()},
            record=json.loads(text, parse_constant=lambda _: None),
        )
    except (TypeError, ValueError) as error:
        raise RuleError(f"it cannot be stored: {' '.join(str(error).split())[:200]}") from error


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"its record holds a {type(value).__name__}, which is not JSON")
    return value.tolist()


def _is_entry_of(stored: Entry, entry: Entry, payload: bytes | None) -> bool:
    if stored.receipt and payload:
        return stored.receipt.payload_sha256 == storage.digest(payload)
    return stored == entry


def _discard_drafts(folder: Path) -> None:
    """Give back the space that a failed change took."""
    if not (folder / PLAN).exists():
        shutil.rmtree(folder / STAGING, ignore_errors=True)
