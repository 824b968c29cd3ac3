"""What an episode must show before it gets a receipt. `verify` applies the same rules again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.logs.formats.lerobot.video import Video, read_stream
from truetwin.tasks.recorder.attempt import REQUIRED_CHECKS, Call, PlanTrace
from truetwin.tasks.recorder.manifest import DatasetManifest


class RuleError(Exception):
    """An episode breaks a rule. The text says which, and the caller says where."""


@dataclass(frozen=True)
class Demands:
    """What one dataset asks of its episodes. Its manifest decides, and never an episode."""

    checks: tuple[str, ...]
    bundles: Collection[str]
    trace: bool
    terminal: bool

    @classmethod
    def of(cls, manifest: DatasetManifest) -> "Demands":
        """`expand` must show everything. A user's loop has its own checks, and may have no plan."""
        bundles = manifest.bundles
        if manifest.own_checks is None:
            return cls(REQUIRED_CHECKS, bundles, trace=True, terminal=True)
        return cls(manifest.own_checks, bundles, trace=bool(bundles), terminal=False)

    def check(
        self,
        checks: Mapping[str, bool],
        terminal: Mapping[str, Floats],
        trace: PlanTrace | None,
        frames: int,
        schema: Schema,
    ) -> None:
        """Require what is demanded, and that whatever else is given is sound too."""
        _check_checks(checks, self.checks)
        if trace is not None and (trace.calls or self.trace):
            _check_trace(trace, frames, self.bundles)
        elif self.trace:
            raise RuleError("it has no trace")
        if terminal or self.terminal:
            _check_terminal(terminal, schema)


def _check_checks(checks: Mapping[str, bool], required: Collection[str]) -> None:
    """Require that every check was made, and passed."""
    if missing := [name for name in required if name not in checks]:
        raise RuleError(f"it lacks the checks {', '.join(missing)}")
    if not checks:
        raise RuleError("it has no check, and needs at least one")
    if failed := [name for name, passed in checks.items() if not passed]:
        raise RuleError(f"it failed the checks {', '.join(failed)}")


def _check_terminal(terminal: Mapping[str, Floats], schema: Schema) -> None:
    """Require a last value of every observed vector."""
    for key in schema.vectors:
        if key.startswith("observation.") and key not in terminal:
            raise RuleError(f"its terminal observation lacks {key}")
    for key, values in terminal.items():
        if key not in schema.vectors:
            raise RuleError(f"its terminal observation has {key!r}, which is not a vector feature")
        width = len(schema.vectors[key].names)
        if np.shape(values) != (width,) or not np.isfinite(values).all():
            raise RuleError(f"its terminal {key} is not {width} finite numbers")


def check_videos(videos: Mapping[str, Video], schema: Schema, frames: int) -> None:
    """Require one image a frame from each camera, as the schema describes it."""
    if set(videos) != set(schema.cameras):
        raise RuleError(f"it has the videos {sorted(videos)}, not {sorted(schema.cameras)}")
    for key, camera in schema.cameras.items():
        stream = read_stream(videos[key].data)
        found = stream.frames, stream.width, stream.height, stream.codec
        wanted = frames, camera.width, camera.height, camera.codec
        if found != wanted:
            words = "{} frames of {}x{} {}".format
            raise RuleError(f"its video {key} has {words(*found)}, not {words(*wanted)}")


def _check_trace(trace: PlanTrace, frames: int, bundles: Collection[str]) -> None:
    """Require that the actions follow every sample of every plan, and the plans their sources."""
    calls = _indices(trace.step_call_index, "step_call_index", frames)
    samples = _indices(trace.step_plan_index, "step_plan_index", frames)
    if not trace.calls:
        raise RuleError("its trace has no call")
    if calls.min() < -1 or calls.max() >= len(trace.calls):
        raise RuleError(f"its trace names a call outside its {len(trace.calls)}")
    if samples.min() < -1 or ((calls == -1) != (samples == -1)).any():
        raise RuleError("its trace must mark an action without a plan sample by -1 in both indices")
    for number, call in enumerate(trace.calls):
        try:
            if call.source not in bundles:
                raise RuleError(f"names the bundle {call.source!r}, which is not attached")
            _check_plan(call)
            _check_followed(samples[calls == number], len(call.weight))
        except RuleError as error:
            raise RuleError(f"call {number} of its trace {error}") from None


def _check_plan(call: Call) -> None:
    weight = np.asarray(call.weight)
    if weight.ndim != 1 or not ((weight >= 0) & (weight <= 1)).all():
        raise RuleError("has a weight outside 0 to 1")
    left = _indices(call.left, "left", len(weight))
    right = _indices(call.right, "right", len(weight))
    in_source = _indices(call.source_events, "source_events", np.size(call.source_events))
    in_plan = _indices(call.plan_events, "plan_events", len(in_source))
    if any(events[0] < 0 or (np.diff(events) < 0).any() for events in (in_source, in_plan)):
        raise RuleError("has events out of order")
    if in_plan[-1] != len(weight) - 1:
        raise RuleError("does not have its last plan sample as its last event")
    if left.min() < 0 or (right < left).any() or right.max() > in_source[-1]:
        raise RuleError("has a bracket outside its source")
    position = left + weight * (right - left)
    if (missed := np.flatnonzero(position[in_plan] != in_source)).size:
        event = missed[0]
        raise RuleError(
            f"maps event {event} to source sample {position[in_plan[event]]}, not exactly to"
            f" {in_source[event]}"
        )


def _check_followed(samples: Ints, count: int) -> None:
    if samples.size and samples.max() >= count:
        raise RuleError(f"names plan sample {samples.max()}, but its plan has {count}")
    if (missed := np.flatnonzero(np.bincount(samples, minlength=count) == 0)).size:
        raise RuleError(f"misses plan sample {missed[0]}")
    if (np.diff(samples) < 0).any():
        raise RuleError("goes back in its plan")


def _indices(values: Ints, name: str, count: int) -> Ints:
    array = np.asarray(values)
    if not count or array.shape != (count,) or array.dtype.kind not in "iu":
        raise RuleError(
            f"has {array.dtype} {array.shape} as {name}, not {count or 'some'} integers"
        )
    return array.astype(np.int64)
