"""`DatasetRecorder`: the durable recorder, for episodes from a user's own loop."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from truetwin.core import storage
from truetwin.errors import DatasetError, OutputError
from truetwin.logs.formats.lerobot.schema import SchemaError
from truetwin.logs.formats.lerobot.tables import frame_count, stored_vectors
from truetwin.tasks.recorder import own_features
from truetwin.tasks.recorder.attempt import Attempt, Outcome
from truetwin.tasks.recorder.journal import Entry, EpisodeReceipt
from truetwin.tasks.recorder.own_features import OwnFeatures, OwnFrames
from truetwin.tasks.recorder.own_sources import OwnSources, SourceBundle
from truetwin.tasks.recorder.own_trace import OwnTrace, plan_trace
from truetwin.tasks.recorder.recorder import Recorder
from truetwin.tasks.recorder.rules import RuleError

_Path = str | os.PathLike[str]


class DatasetRecorder:
    """Record episodes into a LeRobot dataset, each exactly once, whenever the process dies.

    Use it in a `with` block, which starts the dataset or resumes it, and keeps out other writers.
    Leaving the block without an exception marks the dataset finished.

    Args:
        features: By key: a vector's names or their number, a camera's (height, width), or
            LeRobot's dict of either. Or the path of a LeRobot dataset, to copy its features.
        task: The text of the episodes that are given none.
        required_checks: The checks that every episode must have among its own.
        identity: Whatever else must be the same for a run to resume, such as a seed.
        attachments: Files, folders or bytes to keep in the dataset, by name.
        bundles: The prototype bundles that the episodes follow, by name. Each is a path, or a dict
            of its `folder`, its source's `videos`, and DROID's `evidence` and `recording`.
        calibrations: Files to pin by their digests.
    """

    def __init__(
        self,
        folder: _Path,
        features: OwnFeatures,
        *,
        fps: int,
        task: str,
        robot_type: str | None = None,
        required_checks: Sequence[str] = (),
        identity: Mapping[str, str | int | float] | None = None,
        attachments: Mapping[str, _Path | bytes] | None = None,
        bundles: Mapping[str, _Path | Mapping[str, Any]] | None = None,
        calibrations: Sequence[_Path] = (),
    ) -> None:
        self.folder = Path(folder).absolute()  # A loop may change its working directory.
        self._schema = own_features.schema_of(features, fps, task, robot_type)
        given = {"required_checks": required_checks, "calibrations": calibrations}
        named = {"identity": identity, "attachments": attachments, "bundles": bundles}
        try:
            self._sources = OwnSources.model_validate(
                given | {k: v or {} for k, v in named.items()}
            )
        except ValidationError as error:
            raise DatasetError(storage.explain(error, SourceBundle)) from error
        self._events = self._sources.events()
        self._stack, self._turn = ExitStack(), threading.RLock()
        self._recorder: Recorder | None = None
        self._closed: Recorder | None = None
        self._unanswered: int | None = None  # the attempt whose write ended in an exception

    def __enter__(self) -> Self:
        sources, provenance = self._sources, self._sources.pinned()
        opening = Recorder.open(
            self.folder,
            self._schema,
            sources.fingerprint(provenance, self.folder),
            partial(sources.attach, provenance),
            own_checks=sources.required_checks,
        )
        self._recorder = self._stack.enter_context(opening)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._turn:
            recorder = self._closed = self._open
            self._recorder = None
            if kind is not None:
                self._stack.__exit__(kind, error, traceback)
                return
            with self._stack:
                recorder.finish({})

    @property
    def attempted(self) -> int:
        """How many attempts are confirmed, failed ones too. It is the next one's number."""
        return self._latest.attempted

    @property
    def accepted(self) -> int:
        """How many episodes are confirmed."""
        return self._latest.accepted

    def attempts(self) -> Iterator[Entry]:
        """Yield the journal: each attempt's number, outcome, reason, checks, record and receipt."""
        return self._latest.attempts()

    def add(
        self,
        frames: OwnFrames,
        checks: Mapping[str, bool],
        *,
        task: str | None = None,
        record: Mapping[str, Any] | None = None,
        terminal: Mapping[str, Any] | None = None,
        trace: OwnTrace | None = None,
        number: int | None = None,
    ) -> EpisodeReceipt | None:
        """Store an episode, and return its receipt once it is on the disk.

        If a check is false, the attempt is journalled as failed, and None is returned. After an
        `OutputError` the same call may be made again, and the episode is still stored once.

        Args:
            frames: By feature, an array of (frames, width) or RGB images. Or one dict a frame.
            record: Anything that JSON can hold, for the journal.
            terminal: The vector observations after the last action.
            trace: With bundles, each frame's (bundle, sample), or None where it follows none.
            number: The attempt's. Repeating the last one stores nothing, even in another process.
        """
        try:
            attempt = _judged(checks, record)
            if attempt.outcome == "accepted":
                attempt = self._filled(replace(attempt, task=task), frames, terminal, trace)
        except (RuleError, SchemaError) as error:
            cause = str(error).rstrip(".")
            raise DatasetError(f"Attempt {self.attempted} gets no receipt: {cause}.") from error
        return self._commit(attempt, number).receipt

    def reject(
        self, reason: str, *, record: Mapping[str, Any] | None = None, number: int | None = None
    ) -> None:
        """Journal an attempt that gave no episode to check. `reason` is a short key."""
        self._commit(Attempt(0, "failed", reason, {}, {} if record is None else record), number)

    @property
    def _open(self) -> Recorder:
        if self._recorder is None:
            raise DatasetError(f"{self.folder} is not open. Use the recorder in a `with` block.")
        return self._recorder

    @property
    def _latest(self) -> Recorder:
        return self._recorder or self._closed or self._open

    def _filled(
        self, attempt: Attempt, frames: OwnFrames, terminal: object, trace: OwnTrace | None
    ) -> Attempt:
        schema, numbers_of = self._schema, own_features.numbers_of
        columns = own_features.columns_of(frames, schema)
        vectors = {key: numbers_of(key, columns[key], 2) for key in schema.vectors}
        count = frame_count(stored_vectors(schema, vectors, self.accepted))  # before any encoding
        if not isinstance(terminal, Mapping | None):
            raise RuleError("its terminal observation must be a dict by feature")
        # A loop's last observation has its images too, for which there is no frame.
        last = {key: own for key, own in (terminal or {}).items() if key not in schema.cameras}
        return replace(
            attempt,
            frames=vectors,
            terminal={key: numbers_of(key, own, 1) for key, own in last.items()},
            trace=None if trace is None else plan_trace(trace, count, self._events),
            videos={k: own_features.video_of(k, columns[k], schema) for k in schema.cameras},
        )

    def _commit(self, attempt: Attempt, number: int | None) -> Entry:
        if not isinstance(number, int | np.integer | None):
            raise DatasetError(f"An attempt's number must be a whole number, not {number!r:.40}.")
        with self._turn:
            recorder = self._open
            recorder.settle()
            if number is None:
                number, last = recorder.attempted, recorder.attempted - 1
                # A write that failed late has confirmed its attempt, though the caller cannot know.
                if self._unanswered == last and recorder.holds(replace(attempt, number=last)):
                    number = last
            try:
                entry = recorder.commit(replace(attempt, number=number))
            except (OutputError, KeyboardInterrupt):
                self._unanswered = number
                raise
            self._unanswered = None
            return entry


def _judged(checks: object, record: Mapping[str, Any] | None) -> Attempt:
    """A check must be a boolean, since a distance or a message would count as passed."""
    if not isinstance(checks, Mapping):
        raise RuleError('its checks must be a dict, such as {"lifted": True}')
    for name, passed in checks.items():
        if not isinstance(passed, bool | np.bool_):
            raise RuleError(f"its check {name} is {passed!r:.40}, not True or False")
    failed = next((name for name, passed in checks.items() if not passed), None)
    outcome: Outcome = "accepted" if failed is None else "failed"
    return Attempt(0, outcome, failed, checks, {} if record is None else record)
