"""Compensation as the path arrives, between a policy and the robot."""

import math
import os

import numpy as np
from numpy.typing import ArrayLike

from truetwin.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.recording import Channel, Recording
from truetwin.twin.compensation.learner import Learner
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

_PAST_S, _HORIZON_S = 0.8, 0.6
_COASTING_S = 0.1  # how long a path is taken to go on beyond its last known pose
_ITERATIONS_A_SECOND = 150


class Compensator:
    """Call `step` once a period, and send what it returns. The arm starts at rest on the path.

    Poses and commands are in the names, order and units of the twin's logs; with `si`, in SI units
    and the twin's order. It is open loop: it follows the twin, and reads nothing from the arm.
    """

    def __init__(
        self,
        twin: Twin | str | os.PathLike[str],
        rate_hz: float,
        *,
        si: bool = False,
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
        self._filters = self._learner.response.filters(len(self._time_s))
        self.reset()

    @property
    def names(self) -> tuple[str, ...]:
        """The joints, in the order of poses and commands."""
        return tuple(channel.name for channel in self._units.channels)

    def reset(self) -> None:
        """Forget the past, for a new episode."""
        self._command: Floats | None = None

    def step(self, upcoming: ArrayLike) -> Floats:
        """Return the command for now, from (poses, joints): the one wanted now, and later ones.

        A fifth of a second ahead is enough. A lone pose gets only sag and friction made up for.
        """
        learner, now, ahead = self._learner, self._now, self._ahead(upcoming)
        if self._command is None:
            self._path = np.vstack([[ahead[0]] * now, ahead])
            self._command = self._path.copy()
            self._start, self._velocity = ahead[0], np.zeros_like(ahead[0])
        # Each command keeps the correction that earlier calls found for it.
        self._command[now:] += ahead - self._path[now:]
        self._path[now:] = ahead
        for _ in range(math.ceil(_ITERATIONS_A_SECOND * self._period_s)):
            readings = learner.run(self._time_s, self._command, self._start, self._velocity).mean(
                -1
            )
            error = self._path - readings
            error[: now + 1] = 0  # too late to change
            better = learner.improved(self._command, error, self._path, self._filters)
            self._command[now:] = better[now:]

        command = self._command[now]
        self._start, self._velocity = readings[1], (readings[2] - readings[0]) / 2 / self._period_s
        self._command, self._path = (np.vstack([a[1:], a[-1]]) for a in (self._command, self._path))
        return np.asarray(self._units.as_commands(command[None])[0])

    def _ahead(self, upcoming: ArrayLike) -> Floats:
        """Return the path over the horizon, in SI units and within the limits."""
        try:
            poses = np.atleast_2d(np.asarray(upcoming, dtype=float))
        except (TypeError, ValueError):
            poses = np.empty(0)
        if poses.shape[1:] != (len(self.names),) or not (poses.size and np.isfinite(poses).all()):
            raise TwinError(
                f"Each pose must be one finite number for each of {', '.join(self.names)}."
            )
        frames = len(self._time_s) - self._now
        poses = self._units.in_si_units(poses[:frames])
        velocity = (poses[-1] - poses[-2:][0]) / self._period_s
        beyond_s = self._period_s * np.arange(1, frames - len(poses) + 1)[:, None]
        coasted = poses[-1] + velocity * _COASTING_S * np.tanh(beyond_s / _COASTING_S)
        return np.clip(np.vstack([poses, coasted]), self._learner.low, self._learner.high)
