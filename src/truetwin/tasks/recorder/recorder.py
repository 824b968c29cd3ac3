"""Record attempts into a LeRobot dataset, each exactly once, whenever the process dies.

An accepted attempt takes three steps. Its payload is written and read back. A line with its receipt
is added to the journal, which confirms it. With a batch of others it then enters LeRobot's files,
and the payloads are removed. Opening the dataset carries on from whichever step was last done.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.errors import DatasetError, TruetwinError
from truetwin.logs.formats.lerobot.schema import Schema, SchemaError
from truetwin.tasks.recorder import opening
from truetwin.tasks.recorder.advice import FOR_EXPAND, FOR_OWN_LOOP, Advice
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
from truetwin.tasks.recorder.rules import Demands, RuleError
from truetwin.tasks.recorder.transaction import PLAN, Transaction, complete

BATCH = 25
"""Episodes enter LeRobot's files this many at a time, because each entry rewrites some files."""


class Recorder:
    """A dataset that is being recorded. Make one with `open`."""

    _manifest: DatasetManifest
    _journal: Journal

    def __init__(self, folder: Path, schema: Schema, advice: Advice) -> None:
        self.folder, self._schema, self._advice = folder, schema, advice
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
        own_checks: Sequence[str] | None = None,
    ) -> Iterator["Recorder"]:
        """Start a dataset, or resume the one that has this schema and identity.

        `attachments` fills a folder, once, with what the episodes were made from. `force` replaces
        a dataset of ours that cannot be resumed, unless one of its files is among the `inputs`.
        `own_checks` makes it a user's own dataset, with these in place of the rules of `expand`.
        """
        folder, advice = Path(folder), FOR_EXPAND if own_checks is None else FOR_OWN_LOOP
        fresh = opening.new_manifest(schema, identity, own_checks)
        with ExitStack() as stack:
            with disk.writing_to(folder, advice.carry_on):
                stack.enter_context(opening.locked(folder, advice))
                stack.callback(_discard_drafts, folder)
                opening.prepare(folder, schema, fresh, attachments, force, inputs, advice)
                recorder = cls(folder, schema, advice)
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

    def commit(self, attempt: Attempt) -> Entry:
        """Record the next attempt durably. After an `OutputError` it may be committed again."""
        self.settle()
        if (last := self._journal.last) and last.number == attempt.number:
            if not self.holds(attempt):
                raise DatasetError(f"{self.folder} already has another attempt {attempt.number}.")
            return last
        if attempt.number != self.attempted:
            raise DatasetError(
                f"Attempt {attempt.number} is out of turn: {self.folder} needs {self.attempted}."
            )
        entry, payload, data = self._checked(attempt, self.accepted)
        with self._changing():
            if self._manifest.finished:
                self._publish()
            if payload:
                disk.write(self.folder / payload_name(self.accepted), data)
                self._confirm(payload, storage.digest(data))
            else:
                self._journal.append(entry)
            if self._batch_is_due():
                self._publish()
        assert self._journal.last
        return self._journal.last

    def settle(self) -> None:
        """After a write that failed, finish what it began. Its attempt may then be confirmed."""
        if not self._settled:
            self._flush()

    def holds(self, attempt: Attempt) -> bool:
        """Tell whether the last confirmed attempt is this very one."""
        last = self._journal.last
        receipt = last.receipt if last else None
        entry, _, data = self._checked(attempt, receipt.episode if receipt else self.accepted)
        return receipt.payload_sha256 == storage.digest(data) if receipt else last == entry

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

    def _checked(
        self, attempt: Attempt, episode: int
    ) -> tuple[Entry, EpisodePayload | None, bytes]:
        try:
            entry = _entry(attempt)
            if attempt.outcome != "accepted":
                return entry, None, b""
            payload = EpisodePayload.of(attempt, entry, episode, self._schema, self._demands)
            return entry, payload, payload.to_bytes()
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
        self._demands = Demands.of(self._manifest)  # once, since it goes through every file's name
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
        with disk.writing_to(self.folder, self._advice.carry_on):
            if not self._settled:
                self._recover()
            self._settled = False
            yield
            self._settled = True


def _entry(attempt: Attempt) -> Entry:
    try:
        text = json.dumps(dict(attempt.record), default=_plain)
        entry = Entry(
            number=int(attempt.number),
            outcome=attempt.outcome,
            reason=attempt.reason,
            checks={name: bool(passed) for name, passed in attempt.checks.items()},
            record=json.loads(text, parse_constant=lambda _: None),
        )
        size = len(entry.sealed())
    except (TypeError, ValueError, RecursionError) as error:
        raise RuleError(f"it cannot be stored: {' '.join(str(error).split())[:200]}") from error
    if size > MAX_LINE_BYTES // 2:
        raise RuleError(f"its record takes over {MAX_LINE_BYTES // 2 // storage.MIB} MiB")
    return entry


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"its record holds a {type(value).__name__}, which is not JSON")
    return value.tolist()


def _discard_drafts(folder: Path) -> None:
    """Give back the space that a failed change took."""
    if not (folder / PLAN).exists():
        shutil.rmtree(folder / STAGING, ignore_errors=True)
