"""Iterative learning: run the commands on draws from the belief, and correct the mean error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.arrays import Floats
from truetwin.logs.ranges import calibrated_ranges
from truetwin.logs.recording import Channel, Episode
from truetwin.twin.compensation.response import Filters, Response
from truetwin.twin.effect import to_settings
from truetwin.twin.export.native import native_joints
from truetwin.twin.timeline import Timeline
from truetwin.twin.twin import Twin

_DRAWS = 8
_LARGEST_CORRECTION = (
    0.35  # of a joint's travel; where the arm cannot follow, more would only wind up
)
_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Compensation:
    """Commands, and where they should take the arm. All are (frames, joints), in SI units."""

    command: Floats
    predicted: Floats  # the mean over the belief
    spread: Floats  # its standard deviation
    uncompensated: Floats  # predicted for sending the path itself


class Learner:
    """A twin, prepared for finding commands at one rate."""

    def __init__(
        self, twin: Twin, pose: Floats, period_s: float, channels: Sequence[Channel], seed: int
    ) -> None:
        # Against a table, the correction would only push harder.
        self._twin = twin = replace(
            twin, effects=tuple(e for e in twin.effects if e.name != "surface")
        )
        stops = np.array([(j.low, j.high) for j in native_joints(replace(twin, native_effects=()))])
        names, arm = twin.joint_names, twin.robot.arm_joints
        ranges = np.array(
            [stops, *(calibrated_ranges(names, own, arm) for own in (twin.channels, channels))]
        )
        self.low, self.high = ranges[:, :, 0].max(axis=0), ranges[:, :, 1].min(axis=0)
        self.travel = twin.travel
        self.response = Response.of(twin, np.clip(pose, self.low, self.high), self.travel, period_s)
        settings = (
            twin.ensemble(_DRAWS, seed)
            if twin.uncertainty
            else to_settings(twin.effects, twin.robot)
        )
        self._candidates = twin.simulator.kernel.pack(settings)

    def run(self, time_s: Floats, command: Floats, start: Floats, velocity: Floats) -> Floats:
        """Return the readings, (frames, joints, draws). A draw that diverges stays at the start."""
        simulator = self._twin.simulator
        timeline = Timeline.of(Episode("", time_s, start[None], time_s, command), self._twin.step_s)
        inputs = simulator.prepare(replace(timeline, start_velocity=velocity))
        readings = simulator.kernel.rollout(self._candidates, inputs)
        return np.where(np.abs(readings) < 1e3, readings, start[:, None])

    def improved(self, command: Floats, error: Floats, path: Floats, filters: Filters) -> Floats:
        """Return commands that are one step better, and within the limits."""
        command = command + self.travel * filters.step(error / self.travel, command / self.travel)
        reach = _LARGEST_CORRECTION * self.travel
        return np.clip(np.clip(command, path - reach, path + reach), self.low, self.high)

    def solve(self, time_s: Floats, path: Floats) -> Compensation:
        """Find the commands for a whole path, from rest at its first pose."""
        command = path = np.clip(path, self.low, self.high)
        filters, rest = self.response.filters(len(path)), np.zeros(path.shape[1])
        uncompensated = readings = self.run(time_s, command, path[0], rest)
        # Stick-slip makes the last steps wander, so their mean is taken.
        later = []
        for iteration in range(_ITERATIONS):
            command = self.improved(command, path - readings.mean(axis=-1), path, filters)
            later += [command] if iteration >= 0.75 * _ITERATIONS else []
            if iteration == _ITERATIONS - 1:
                command = np.clip(np.mean(later, axis=0), self.low, self.high)
            readings = self.run(time_s, command, path[0], rest)
        return Compensation(command, readings.mean(-1), readings.std(-1), uncompensated.mean(-1))
