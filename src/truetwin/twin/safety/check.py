"""Judge a path, or the commands for one, before a real arm is given it.

A pose is allowed if the model or the logs show it clear. A path is where the arm should be.
Commands lead it and pull against its weight, so they are judged by where they take the twin.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.recording import Channel, Episode
from truetwin.robots.collision.clearance import TABLE, Clearance
from truetwin.robots.collision.overlaps import Overlaps
from truetwin.robots.reach import rated_speed, reach_m
from truetwin.twin.safety.bounds import command_bounds
from truetwin.twin.safety.hazard import Hazard, Kind
from truetwin.twin.safety.pace import Pace
from truetwin.twin.twin import Twin
from truetwin.twin.units import spell_position

SETTLE_S = 0.4
"""An arm goes on moving for about this long after its last command."""

_GRAZE_M = 0.001
_PREDICTION_SLACK = 0.015  # of the arm's reach; what following a path that just clears may cost
# These are shares of a joint's travel.
_LEEWAY = 0.08  # for a single row. Real teleoperation's jitter stays within it.
_FINGER_SPIKE = 0.6  # A gripper may snap open or shut, but not there and back at once.
_PAST_A_LIMIT = 0.03  # Real commands lean this far on a stop.
_SPACING = 0.01  # between the poses that are tested for collisions

_ABOVE_THE_LOGS = 1.25  # times the speed that a joint was seen to keep up
_ANOTHER_UNIT = 0.3  # of a joint's range, beyond it


class SafetyCheck:
    """What one arm may do. Each test returns the first hazard, if there is one.

    Without `table_height_m`, the table is the base plane, and the logs may show room below it.
    `max_speed` is in rad/s, or travels a second. `channels` may know of a calibration.
    """

    def __init__(
        self,
        twin: Twin,
        table_height_m: float | None = None,
        max_speed: float | None = None,
        channels: Sequence[Channel] = (),
    ) -> None:
        if table_height_m is not None and not abs(table_height_m) < 10:
            raise TwinError(
                f"--table-height is in metres above the base plane, not {table_height_m}."
            )
        if max_speed is not None and not 0 < max_speed < 1e3:
            raise TwinError(f"--max-speed must be a positive number, not {max_speed}.")
        self.twin, robot, travel = twin, twin.geometry, twin.travel
        self.low, self.high = command_bounds(twin, channels).T

        speed = (max_speed or rated_speed(robot)) * travel
        if twin.envelope and not max_speed:
            speed = np.maximum(speed, _ABOVE_THE_LOGS * twin.envelope.fastest)
        self.pace = Pace(speed, np.where(robot.arm_joints, _LEEWAY * travel, 1e9))

        found_m = max(twin.parameters.get("arm.surface.height", 0.0), 0.0)
        self.table_m = found_m if table_height_m is None else table_height_m
        self.clearance: Clearance | None = None
        self._overlaps: Overlaps | None = None
        if robot.has_geometry:
            self.clearance = Clearance(robot, self.table_m)
            self._overlaps = Overlaps(self.clearance.parts, reach_m(robot))
            self._overlaps.add(twin.seen)
            if table_height_m is not None:  # The user knows today's table better than old logs.
                self._overlaps.forget_ground()

    def note_reading(self, reading: Floats) -> None:
        """Take it as evidence that the real arm stands here now."""
        if self._overlaps is not None:
            self._overlaps.add([reading])

    def of_rows(self, time_s: Floats, rows: Floats) -> Hazard | None:
        """Test the numbers themselves: their unit, and their steps from row to row."""
        return self._spike(time_s, rows) or self._too_fast(time_s, rows) or self.unit(time_s, rows)

    def of_path(self, time_s: Floats, path: Floats) -> Hazard | None:
        """Test where the arm should be. Beyond a limit, it is only ever sent to that limit."""
        within = np.clip(path, self.low, self.high)
        hazard = self.of_rows(time_s, path) or self.collision(time_s, within)
        if (
            hazard
            and hazard.kind in ("table", "self")
            and (also := self._past_a_limit(time_s, path))
        ):
            return replace(hazard, what=f"{hazard.what} At {also.time_s:.2f} s, {also.what}")
        return hazard

    def of_commands(self, time_s: Floats, command: Floats) -> Hazard | None:
        """Test commands for an arm that waits at the first of them."""
        return (
            self.of_rows(time_s, command)
            or self._past_a_limit(time_s, command)
            or self.of_prediction(*self.predict(time_s, command))
        )

    def of_prediction(self, time_s: Floats, predicted: Floats) -> Hazard | None:
        """Test where the twin goes."""
        return self.collision(time_s, predicted, _PREDICTION_SLACK * reach_m(self.twin.geometry))

    def predict(
        self, time_s: Floats, command: Floats, start: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return times and readings in free air, until the arm has settled after the last."""
        until_s = np.append(time_s, time_s[-1] + np.linspace(0, SETTLE_S, 9)[1:])
        first = np.clip(command[0], self.low, self.high) if start is None else start
        episode = Episode("commands", until_s, first[None], time_s, command)
        return until_s, self._in_free_air.predict([episode], workers=1)[0]

    def unit(self, time_s: Floats, rows: Floats) -> Hazard | None:
        """Find a value so far outside its joint's range that it must be in another unit."""
        room = _ANOTHER_UNIT * np.maximum(self.high - self.low, 2 * self.twin.travel)
        if not (found := _first(np.maximum(self.low - rows, rows - self.high) - room)):
            return None
        advice = "Check the value, and its unit."
        return self._outside("unit", time_s[found[0]], found[1], rows[found], advice)

    def collision(self, time_s: Floats, path: Floats, slack_m: float = _GRAZE_M) -> Hazard | None:
        """Find the first overlap that the logs do not excuse, between the rows too."""
        if self.clearance is None or self._overlaps is None:
            return None
        first: tuple[float, tuple[int, int]] | None = None
        deepest_m, data = 0.0, self.clearance.parts.data
        for at_s, pose in zip(*_evenly_spaced(time_s, path, self.twin.travel), strict=True):
            wrong = {
                pair: depth_m
                for pair, depth_m in self.clearance.depths_m(pose).items()
                if depth_m > slack_m and depth_m > slack_m + self._overlaps.allowed_m(data, pair)
            }
            if first is None and wrong:
                first = float(at_s), max(wrong, key=lambda pair: wrong[pair])
            if first is not None:
                if first[1] not in wrong:
                    break
                deepest_m = max(deepest_m, wrong[first[1]])
        return first and self._overlap(*first, deepest_m)

    @cached_property
    def _in_free_air(self) -> Twin:
        """A table that stops the twin would hide the very commands that drive the arm into it."""
        return replace(
            self.twin, effects=tuple(e for e in self.twin.effects if not e.mechanism.touches())
        )

    def _overlap(self, time_s: float, pair: tuple[int, int], depth_m: float) -> Hazard:
        assert self.clearance is not None
        outer, inner = map(self.clearance.name, pair)
        what = f"{outer} runs into {inner}, by up to {1000 * depth_m:.0f} mm in the model."
        if inner == TABLE:
            what += " Raise the path, or give the table's true height with --table-height."
        else:
            what += " The logs never show the arm there. Change the path."
        return Hazard("table" if inner == TABLE else "self", time_s, (outer, inner), what)

    def _too_fast(self, time_s: Floats, rows: Floats) -> Hazard | None:
        if not (found := _first(self.pace.excess(time_s, rows))):
            return None
        (row, joint), name = found, self.twin.joint_names[found[1]]
        steps, periods_s = np.abs(np.diff(rows[:, joint])), np.diff(time_s)
        limit = self._spell(self.pace.speed[joint], joint)
        others = np.delete(steps[max(row - 3, 0) : row + 2], min(row - 1, 2))
        if steps[row - 1] > 3 * np.median(np.append(others, 0.0)) and periods_s[row - 1] < 0.2:
            size = self._spell(steps[row - 1], joint)
            what = (
                f"{name} jumps by {size} in {1000 * periods_s[row - 1]:.0f} ms, and may move"
                f" {limit} a second. Correct that row, or give the move more time."
            )
            return Hazard("jump", float(time_s[row]), (name,), what)
        what = (
            f"{name} moves {self._spell(steps[row - 1] / periods_s[row - 1], joint)} a second, and"
            f" may move {limit}. Slow the path, check its times, or raise --max-speed."
        )
        return Hazard("speed", float(time_s[row]), (name,), what)

    def _spike(self, time_s: Floats, rows: Floats) -> Hazard | None:
        steps, travel = np.diff(rows, axis=0), self.twin.travel
        excess = np.abs(steps) - np.diff(time_s)[:, None] * self.pace.speed - _FINGER_SPIKE * travel
        returns = (steps[:-1] * steps[1:] < 0) & ~self.twin.robot.arm_joints
        if not (found := _first(np.minimum(excess[:-1], excess[1:]) * returns)):
            return None
        name, size = self.twin.joint_names[found[1]], self._spell(abs(steps[found]), found[1])
        what = f"{name} jumps by {size} for a single row. Correct that row."
        return Hazard("jump", float(time_s[found[0] + 1]), (name,), what)

    def _past_a_limit(self, time_s: Floats, command: Floats) -> Hazard | None:
        beyond = np.maximum(self.low - command, command - self.high)
        if not (found := _first(beyond - _PAST_A_LIMIT * self.twin.travel)):
            return None
        furthest = command[np.argmax(beyond[:, found[1]]), found[1]]
        return self._outside("limit", time_s[found[0]], found[1], furthest, "Keep it within that.")

    def _outside(self, kind: Kind, time_s: float, joint: int, value: float, advice: str) -> Hazard:
        name = self.twin.joint_names[joint]
        to, low, high = (self._spell(x, joint) for x in (value, self.low[joint], self.high[joint]))
        known = "its range is" if self.twin.robot.has_geometry else "its logs cover"
        what = f"{name} leaves its range for {to}, and {known} {low} to {high}. {advice}"
        return Hazard(kind, float(time_s), (name,), what)

    def _spell(self, value: float, joint: int) -> str:
        return spell_position(value, self.twin.robot.slides[joint])


def _first(excess: Floats) -> tuple[int, int] | None:
    """Return the first row of (rows, joints) with a positive value, and its worst joint."""
    rows = np.flatnonzero((excess > 0).any(axis=1))
    return (int(rows[0]), int(np.argmax(excess[rows[0]]))) if len(rows) else None


def _evenly_spaced(time_s: Floats, path: Floats, travel: Floats) -> tuple[Floats, Floats]:
    """Return times and poses along a path, with no joint moving further than `_SPACING` between."""
    covered = np.cumsum(np.abs(np.diff(path, axis=0, prepend=path[:1]) / travel).max(axis=1))
    marks = np.append(np.arange(0, covered[-1], _SPACING), covered[-1])
    at_s = np.interp(marks, covered, time_s)
    at_s[0] = time_s[0]
    return at_s, np.column_stack([np.interp(marks, covered, joint) for joint in path.T])
