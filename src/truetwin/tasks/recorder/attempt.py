"""What is handed to the recorder: plain data, made in worker processes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.formats.lerobot.video import Video

Outcome = Literal["accepted", "failed", "unreachable"]

REQUIRED_CHECKS = (
    "geometry",
    "motion_limits",
    "phase_mapping",
    "plan_collision",
    "observed_collision",
    "task",
)
"""An attempt of `expand` becomes an episode only if these are present, and every check is true."""


@dataclass(frozen=True)
class Call:
    """One skill's plan. A sample is `weight` of the way from `left` to `right` in the source."""

    source: str  # its prototype bundle among the attachments, such as "sources/3-0-pick_up"
    left: Ints  # (plan samples,)
    right: Ints
    weight: Floats
    source_events: Ints  # phase starts and the last sample, in the bundle's normalized samples
    plan_events: Ints  # the same moments in the plan


@dataclass(frozen=True)
class PlanTrace:
    """The plan sample behind each action. Both indices are -1 for an action that has none."""

    step_call_index: Ints  # (frames,)
    step_plan_index: Ints  # (frames,)
    calls: tuple[Call, ...]


@dataclass(frozen=True)
class Attempt:
    """One try at the task. Only an accepted one has frames, a trace and videos."""

    number: int  # 0, 1, 2...
    outcome: Outcome
    reason: str | None  # a short key, such as "slip"
    checks: Mapping[str, bool]
    record: Mapping[str, Any]  # JSON; a number that is not finite is stored as null
    frames: Mapping[str, Floats] = field(default_factory=dict)  # each (frames, width)
    terminal: Mapping[str, Floats] = field(default_factory=dict)  # after the last action; (width,)
    trace: PlanTrace | None = None
    videos: Mapping[str, Video] = field(default_factory=dict)
    task: str | None = None  # the episode's text; None for the schema's
