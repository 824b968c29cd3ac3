"""Judge one pick and place from measured states."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat

from truetwin.core.arrays import Floats
from truetwin.core.storage import Record
from truetwin.robots.poses import angle_of, inverse, tilt_of, wrapped, yaw_of

PHASES = ("approach", "close", "lift", "transport", "lower", "release", "retract")

TOPPLED_DEG = 20.0


_Metres = Annotated[float, Field(gt=0, lt=1)]  # From 1 up, millimetres were surely meant.


class Acceptance(Record):
    """The limits. Their defaults are those of EmbodiChain's tabletop collection."""

    lift_m: _Metres = 0.03
    slip_m: _Metres = 0.015
    slip_deg: PositiveFloat = 8.0
    placement_xy_m: _Metres = 0.025
    placement_height_m: _Metres = 0.01
    placement_yaw_deg: PositiveFloat | None = None
    drift_m: _Metres = 0.003
    contact_depth_m: _Metres = 0.002


@dataclass(frozen=True)
class Violation:
    """Why an episode is rejected."""

    reason: str
    detail: str
    sample: int = 0


@dataclass(frozen=True)
class Events:
    """The samples at which the phases of one move begin, and the one at which it ends."""

    approach: int
    close: int
    lift: int
    transport: int
    lower: int
    release: int
    retract: int
    end: int

    @classmethod
    def of(cls, starts: Mapping[str, int]) -> Self:
        """Give each phase that is not named no length, just before the next."""
        marks = [starts["end"]]
        for name in PHASES[::-1]:
            marks.append(starts.get(name, marks[-1]))
        return cls(*marks[::-1])

    def until(self, end: int) -> Self:
        """Let the last phase that has a length go on to another sample."""
        return type(self)(*(end if mark == self.end else mark for mark in astuple(self)))

    def phases(self) -> dict[str, tuple[int, int]]:
        """Return each phase's first sample, and the next one's. The last runs to `end`."""
        return dict(zip(PHASES, itertools.pairwise(astuple(self)), strict=True))


def judge_move(
    limits: Acceptance,
    tool: Floats,
    item: Floats,
    target: Floats,
    events: Events,
    T_object_tool: Floats,
) -> tuple[dict[str, float], list[Violation]]:
    """Return the metrics, and each limit that they break. `tool` and `item` are (samples, 4, 4).

    `T_object_tool` is the grasp that was planned.
    """
    held = slice(events.lift, events.release + 1)
    relation = inverse(tool[held]) @ item[held]
    slip_m = np.linalg.norm(relation[:, :3, 3] - relation[0, :3, 3], axis=1)
    slip_deg = np.degrees(angle_of(relation[0, :3, :3].T @ relation[:, :3, :3]))
    released_m, last = item[events.retract : events.end + 1, :3, 3], item[events.end]
    metrics = {
        "grasp_m": np.linalg.norm((item[events.lift] @ T_object_tool - tool[events.lift])[:3, 3]),
        "lift_m": item[events.transport, 2, 3] - item[events.approach, 2, 3],
        "slip_m": slip_m.max(),
        "slip_deg": slip_deg.max(),
        "placement_xy_m": np.linalg.norm(last[:2, 3] - target[:2, 3]),
        "placement_height_m": abs(last[2, 3] - target[2, 3]),
        "placement_yaw_deg": abs(math.degrees(wrapped(yaw_of(last) - yaw_of(target)))),
        "placement_tilt_deg": math.degrees(tilt_of(last)),
        "drift_m": np.linalg.norm(released_m - released_m[0], axis=1).max(),
    }
    slipped = events.lift + int(np.argmax((slip_m > limits.slip_m) | (slip_deg > limits.slip_deg)))
    most = {
        "grasp_m": ("grasp", limits.placement_xy_m, events.lift),
        "slip_m": ("slip", limits.slip_m, slipped),
        "slip_deg": ("slip", limits.slip_deg, slipped),
        "placement_xy_m": ("placement", limits.placement_xy_m, events.end),
        "placement_height_m": ("placement", limits.placement_height_m, events.end),
        "placement_tilt_deg": ("toppled", TOPPLED_DEG, events.end),
        "placement_yaw_deg": ("yaw", limits.placement_yaw_deg or math.inf, events.end),
        "drift_m": ("drift", limits.drift_m, events.end),
    }
    faults = [
        Violation(reason, f"{name} is {metrics[name]:.3g}, above {limit:g}", sample)
        for name, (reason, limit, sample) in most.items()
        if not metrics[name] <= limit
    ]
    if not metrics["lift_m"] >= limits.lift_m:
        detail = f"lift_m is {metrics['lift_m']:.3g}, below {limits.lift_m:g}"
        faults.append(Violation("lift", detail, events.transport))
    return {name: float(value) for name, value in metrics.items()}, faults
