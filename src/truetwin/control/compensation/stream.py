"""Compensation as the path arrives, between a policy and the robot."""

import math
import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from truetwin.control.compensation.learner import Learner
from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.recording import Channel, Recording
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.safety.hazard import Hazard
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

_PAST_S, _HORIZON_S = 0.8, 0.6
_COASTING_S = 0.1  # how long a path is taken to go on beyond its last known pose
_ITERATIONS_A_SECOND = 150


@dataclass(frozen=True, eq=False)
class _Past:
    """The window of time around the next step, as the last one left it."""

    path: Floats  # (frames, joints)
    command: Floats
    start: Floats  # (joints,) the twin's reading at the window's first frame
    velocity: Floats
    steps: int


class Compensator:
    """Call `step` once a period, and send what it returns. The arm starts at rest on the path.

    Poses and commands are in the names, order and units of the twin's logs; with `si`, in SI units
    and the twin's order. It is open loop: it follows the twin, and reads nothing from the arm.
    `table_height` and `max_speed` are those of `compensate`.
    """

    def __init__(
        self,
        twin: Twin | str | os.PathLike[str],
        rate_hz: float,
        *,
        si: bool = False,
        table_height: float | None = None,
        max_speed: float | None = None,
        seed: int = 0,
    ) -> None:
        twin = as_twin(twin, ())
        if not 10 <= rate_hz <= 1000:
            raise TwinError(f"rate_hz must be from 10 to 1000, not {rate_hz}.")
        channels = () if si else twin.channels
        channels = channels or tuple(Channel(name, name, "SI", 1.0) for name in twin.joint_names)
        self._units = Recording(twin.joint_names, (), channels)
        self._now, self._period_s = round(_PAST_S * rate_hz), 1 / rate_hz
        self._time_s = np.arange(self._now + round(_HORIZON_S * rate_hz)) / rate_hz
        pose = twin.envelope.rest if twin.envelope else np.zeros(len(channels))
        self._learner = Learner(twin, pose, self._period_s, channels, seed)
        self.check = SafetyCheck(twin, table_height, max_speed, channels)
        self._filters = self._learner.response.filters(len(self._time_s))
        self.reset()

    @property
    def names(self) -> tuple[str, ...]:
        """The joints, in the order of poses and commands."""
        return tuple(channel.name for channel in self._units.channels)

    def reset(self, pose: ArrayLike | None = None) -> None:
        """Forget the past, for a new episode. The arm rests at `pose`, or else on the path."""
        self._past = None if pose is None else self._at_rest(self._in_si(pose)[0])

    def step(self, upcoming: ArrayLike) -> Floats:
        """Return the command for now, from (poses, joints): the one wanted now, and later ones.

        A fifth of a second ahead is enough. A lone pose gets only sag and friction made up for.
        Unsafe poses raise `UnsafeMotionError`, and leave the stream as it was.
        """
        learner, now, poses = self._learner, self._now, self._in_si(upcoming)
        time_s, known = self._time_s, slice(self._now, self._now + len(poses))
        past = self._past or self._at_rest(np.clip(poses[0], learner.low, learner.high))
        self._refuse(self.check.unit(time_s[known], poses), past)
        poses = np.clip(poses, learner.low, learner.high)
        so_far = np.vstack([past.path[:now], poses])
        self._refuse(self.check.of_rows(time_s[: known.stop], so_far), past)
        # The last step has tested its whole path, so only what differs from that is new.
        differs = np.append((so_far != past.path[: known.stop]).any(axis=1)[now:-1], True)
        new = slice(now - 1 + int(np.argmax(differs)) * bool(past.steps), known.stop)
        self._refuse(self.check.collision(time_s[new], so_far[new]), past)

        path = np.vstack([so_far, self._coasting(poses)])
        # Each command keeps the correction that earlier calls found for it.
        command = past.command + path - past.path
        for _ in range(math.ceil(_ITERATIONS_A_SECOND * self._period_s)):
            readings = learner.run(time_s, command, past.start, past.velocity).mean(axis=-1)
            error = path - readings
            error[: now + 1] = 0  # too late to change
            command[now:] = learner.improved(command, error, path, self._filters)[now:]
        command[now] = self.check.pace.slowed(time_s[: now + 1], command[: now + 1])[now]
        soon = slice(now, now + 2)
        self._refuse(self.check.of_prediction(time_s[soon], readings[soon]), past)

        velocity = (readings[2] - readings[0]) / 2 / self._period_s
        later = (np.vstack([rows[1:], rows[-1]]) for rows in (path, command))
        self._past = _Past(next(later), next(later), readings[1], velocity, past.steps + 1)
        return np.asarray(self._units.as_commands(command[[now]])[0])

    def _at_rest(self, pose: Floats) -> _Past:
        still = np.tile(pose, (len(self._time_s), 1))
        return _Past(still, still, pose, np.zeros_like(pose), 0)

    def _refuse(self, hazard: Hazard | None, past: _Past) -> None:
        if hazard:
            since_s = max(hazard.time_s + (past.steps - self._now) * self._period_s, 0.0)
            units = ", ".join(dict.fromkeys(channel.unit for channel in self._units.channels))
            raise replace(hazard, time_s=since_s).error(f"The path, read in {units},")

    def _in_si(self, upcoming: ArrayLike) -> Floats:
        """Return the poses that lie within the horizon."""
        try:
            poses = np.atleast_2d(np.asarray(upcoming, dtype=float))
        except (TypeError, ValueError):
            poses = np.empty(0)
        if poses.shape[1:] != (len(self.names),) or not (poses.size and np.isfinite(poses).all()):
            raise TwinError(
                f"Each pose must be one finite number for each of {', '.join(self.names)}."
            )
        return self._units.in_si_units(poses[: len(self._time_s) - self._now])

    def _coasting(self, poses: Floats) -> Floats:
        """Guess the rest of the horizon: the path slows to a stop, or stops at once if it must."""
        beyond_s = self._period_s * np.arange(1, len(self._time_s) - self._now - len(poses) + 1)
        # A finger that snaps open or shut is not on its way anywhere.
        velocity = (poses[-1] - poses[-2:][0]) / self._period_s * self.check.twin.robot.arm_joints
        coasted = poses[-1] + velocity * _COASTING_S * np.tanh(beyond_s[:, None] / _COASTING_S)
        coasted = np.clip(coasted, self._learner.low, self._learner.high)
        if self.check.collision(np.append(0, beyond_s), np.vstack([poses[-1], coasted])):
            coasted[:] = poses[-1]
        return np.asarray(coasted)
