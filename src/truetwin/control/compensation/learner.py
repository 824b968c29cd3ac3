"""Iterative learning: run the commands on draws from the belief, and correct the mean error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from truetwin.control.compensation.response import Filters, Response
from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import Channel, Episode
from truetwin.twin.effect import to_settings
from truetwin.twin.engines.kernel.engine import Candidates
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.safety.bounds import command_bounds
from truetwin.twin.safety.pace import Pace
from truetwin.twin.twin import Twin

_DRAWS = 8
_LARGEST_CORRECTION = 0.35  # of a joint's travel; more only winds up where the arm cannot follow
_LARGEST_LEAD = 0.6  # the same for a known draw. A brisk operator leads an arm by that much.
_FIRST_CORRECTION, _RAMP_PER_S = 0.06, 1.5  # likewise
_ITERATIONS, _FOR_ONE_DRAW = 40, 4
_CLOSE_ENOUGH = 0.005  # of a joint's travel, as an RMS
_LEFT_TO_LIMITS = 0.2  # of the error. The last of it comes from limits, which no command removes.
_SPEED_S = 0.05  # over which a command's speed is taken
_SLUGGISH, _SLUGGISH_S = 10.0, 0.1  # Under this acceleration, errors are smoothed over this long.


@dataclass(frozen=True, eq=False)
class Compensation:
    """Commands, and where they take draws from the belief that played no part in finding them."""

    command: Floats  # (frames, joints), in SI units
    reached: Floats  # (frames, joints, draws)
    uncompensated: Floats  # the same, for sending the path itself

    @property
    def predicted(self) -> Floats:
        """The mean over the draws. It lies closer to the path than any of them."""
        return np.asarray(self.reached.mean(axis=-1))


class Learner:
    """A twin, prepared for finding commands at one rate."""

    def __init__(
        self, twin: Twin, pose: Floats, period_s: float, channels: Sequence[Channel], seed: int
    ) -> None:
        # Against a table, the correction would only push harder.
        self._twin = twin = replace(
            twin, effects=tuple(e for e in twin.effects if e.name != "surface")
        )
        self.low, self.high = command_bounds(twin, channels).T
        self.travel = twin.travel
        self._pose = np.clip(pose, self.low, self.high)
        self.response = Response.of(twin, self._pose, self.travel, period_s)
        best = to_settings(twin.effects, twin.robot)
        self._taught, self._fresh = (
            twin.simulator.kernel.pack(
                twin.ensemble(_DRAWS, 2 * seed + k) if twin.uncertainty else best
            )
            for k in (0, 1)
        )

    def run(
        self,
        time_s: Floats,
        command: Floats,
        start: Floats,
        velocity: Floats,
        arms: Candidates | None = None,
    ) -> Floats:
        """Return the readings, (frames, joints, draws). A draw that diverges stays at the start."""
        simulator = self._twin.simulator
        timeline = Timeline.of(Episode("", time_s, start[None], time_s, command), self._twin.step_s)
        inputs = simulator.prepare(replace(timeline, start_velocity=velocity))
        readings = simulator.kernel.rollout(arms or self._taught, inputs)
        return np.where(np.abs(readings) < 1e3, readings, start[:, None])

    def improved(
        self,
        command: Floats,
        error: Floats,
        path: Floats,
        filters: Filters,
        largest: float = _LARGEST_CORRECTION,
    ) -> Floats:
        """Return commands that are one step better, and within the limits."""
        command = command + self.travel * filters.step(error / self.travel, command / self.travel)
        reach = largest * self.travel
        command = self._gripping(np.clip(command, path - reach, path + reach), path)
        return np.clip(command, self.low, self.high)

    def solve(self, time_s: Floats, path: Floats, pace: Pace, grip: Floats | None) -> Compensation:
        """Find the commands for a whole path, from rest at its first pose.

        `grip` has the commands that a log was recorded with. They, and not its states, squeezed.
        """
        path, rest = np.clip(path, self.low, self.high), np.zeros(path.shape[1])
        nothing = np.zeros(len(rest), bool)
        command = self._learn(
            time_s,
            path,
            self._twin,
            self._taught,
            self.response,
            _ITERATIONS,
            nothing,
            _LARGEST_CORRECTION,
        )[0]
        if grip is not None:
            command = self._gripping(command, np.clip(grip, self.low, self.high))
        command = pace.slowed(time_s, command)
        reached = (self.run(time_s, sent, path[0], rest, self._fresh) for sent in (command, path))
        return Compensation(command, *reached)

    def solve_for(self, drawn: Twin, time_s: Floats, path: Floats, given: Bools) -> Floats:
        """Find the commands for one draw of the twin. For the `given` joints, they are the path."""
        drawn = replace(drawn, effects=tuple(e for e in drawn.effects if not e.mechanism.scene))
        arm = self._twin.simulator.kernel.pack(to_settings(drawn.effects, drawn.robot))
        path = np.clip(path, self.low, self.high)
        quick, errors = self._learn(
            time_s, path, drawn, arm, self.response, _FOR_ONE_DRAW, given, _LARGEST_LEAD
        )
        if errors[-1] < max(_CLOSE_ENOUGH, _LEFT_TO_LIMITS * errors[0]):
            return quick
        # A draw from a wide belief may answer quite unlike the twin.
        own = Response.of(drawn, self._pose, self.travel, self.response.period_s)
        thorough, others = self._learn(
            time_s, path, drawn, arm, own, _ITERATIONS // 2, given, _LARGEST_LEAD
        )
        return thorough if others[-1] < errors[-1] else quick

    def _gripping(self, command: Floats, grip: Floats) -> Floats:
        """Return commands whose fingers are no more open than in `grip`.

        The twin holds no object, so it cannot tell which correction would drop one.
        """
        robot = self._twin.robot
        loosens = ~robot.arm_joints & (robot.closing * (command - grip) <= 0)
        return np.where(loosens, grip, command)

    def _learn(
        self,
        time_s: Floats,
        path: Floats,
        twin: Twin,
        arms: Candidates,
        response: Response,
        iterations: int,
        given: Bools,
        largest: float,
    ) -> tuple[Floats, list[float]]:
        """Return the commands, and the RMS error before each iteration, in travels."""
        filters, rest, period_s = (
            response.filters(len(path)),
            np.zeros(path.shape[1]),
            response.period_s,
        )
        names = (f"{joint}.acceleration_limit.acceleration" for joint in twin.joint_names)
        braking = np.array([twin.parameters.get(name, np.inf) for name in names])
        # The arm waits at the first pose, so the corrections must not begin with a jump.
        reach = np.minimum(_FIRST_CORRECTION + _RAMP_PER_S * time_s[:, None], 1) * self.travel
        reach = np.minimum(reach, largest * self.travel) * ~given

        def sent(wanted: Floats) -> Floats:
            """A servo with a limit on acceleration trails its target by its braking distance.

            No linear filter undoes that, and one that tries sets the arm swinging.
            """
            if np.isfinite(braking).any() and len(wanted) > 1:
                even = gaussian_filter1d(wanted, _SPEED_S / period_s, axis=0, mode="nearest")
                speed = np.gradient(even, period_s, axis=0)
                wanted = self._gripping(wanted + speed * np.abs(speed) / (2 * braking), path)
            return np.asarray(wanted.clip(path - reach, path + reach).clip(self.low, self.high))

        command, later, errors = path, [], []
        for iteration in range(iterations):
            error = (
                path - self.run(time_s, sent(command), path[0], rest, arms).mean(axis=-1)
            ) * ~given
            errors.append(float(np.sqrt(np.mean((error / self.travel)[:, ~given] ** 2))))
            if iteration and (slow := braking < _SLUGGISH * self.travel).any():
                error[:, slow] = gaussian_filter1d(error[:, slow], _SLUGGISH_S / period_s, axis=0)
            command = self.improved(command, error, path, filters, largest).clip(
                path - reach, path + reach
            )
            later += [command] if iteration >= int(0.75 * iterations) else []
        # Stick-slip makes the last steps wander, so their mean is taken.
        return sent(np.mean(later, axis=0)), errors
