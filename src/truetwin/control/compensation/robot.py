"""A LeRobot robot whose actions are compensated and checked on their way to the servos."""

import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from truetwin.control.compensation.stream import Compensator
from truetwin.control.playing.lerobot_units import follower_channels
from truetwin.core.arrays import Floats
from truetwin.errors import ArmError, UnsafeMotionError
from truetwin.logs.columns import key_of, listed
from truetwin.logs.identify import so101_roles
from truetwin.logs.recording import Channel, Recording
from truetwin.logs.units.ranges import LEROBOT_TICK_RAD
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

logger = logging.getLogger(__name__)

_CATCHING_UP = 0.25  # of the allowed speed, on the way to a path that the arm is not yet on
_PAUSE_S = 1.0  # After so long without an action, the arm may be anywhere.
_LOST = 0.6  # of a joint's travel, between the arm and its path; more than it lags at full speed


class CompensatedRobot:
    """Use it in the robot's place, and call `send_action` `fps` times a second.

    An action is a pose that the arm should really reach, in the robot's own keys and units. The
    arm is eased to the first from where it stands. At an unsafe one it holds still, and `refusal`
    says why: an exception would end LeRobot's loop, which takes the torque away.
    """

    _units: Recording | None  # known once the robot is connected
    _seen: Mapping[str, Any] | None  # the observation since the last action
    _pose: Floats  # where the arm should now be
    _command: Floats | None  # the last one sent

    def __init__(
        self,
        robot: Any,
        twin: Twin | str | os.PathLike[str],
        fps: float,
        *,
        table_height: float | None = None,
        max_speed: float | None = None,
        mechanisms: MechanismFiles = (),
    ) -> None:
        self.robot, self._twin = robot, as_twin(twin, mechanisms)
        self._stream = Compensator(
            self._twin, fps, si=True, table_height=table_height, max_speed=max_speed
        )
        self._reach = self._stream.check.pace.speed / fps
        self._is_arm = self._twin.robot.arm_joints
        self.refusal: UnsafeMotionError | None = None
        self._forget()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "robot"), name)

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.robot.disconnect()

    def connect(self, *arguments: Any, **options: Any) -> None:
        """Connect the robot."""
        self._forget()
        self.robot.connect(*arguments, **options)

    def get_observation(self) -> dict[str, Any]:
        """Return the robot's own."""
        observation: dict[str, Any] = self.robot.get_observation()
        self._seen = dict(observation)
        return observation

    def send_action(
        self, action: Mapping[str, Any], upcoming: Sequence[Mapping[str, Any]] = ()
    ) -> dict[str, Any]:
        """Send one pose, and return what the robot was sent.

        With the `upcoming` actions of the next 0.2 s, the servos' lag is made up for too.
        """
        if self._units is None:
            self._units = Recording(self._twin.joint_names, (), _channels(self.robot, self._twin))
        try:
            wanted = np.array([self._in_si(own) for own in (action, *upcoming)])
            if hazard := self._stream.check.unit(np.zeros(len(wanted)), wanted):
                raise hazard.error("The action")
        except (ArmError, UnsafeMotionError) as error:
            if self._command is None:  # Nothing has moved yet, so it is safe to stop.
                raise
            self._anchor()
            self._hold(
                error if isinstance(error, UnsafeMotionError) else UnsafeMotionError(str(error), {})
            )
        else:
            self._anchor()
            self._follow(np.clip(wanted, self._stream.check.low, self._stream.check.high))
        assert self._command is not None
        names = [channel.name for channel in self._units.channels]
        values = self._units.as_commands(self._command[None])[0].tolist()
        self._sent_s, self._seen = time.monotonic(), None
        return dict(self.robot.send_action({**action, **dict(zip(names, values, strict=True))}))

    def _forget(self) -> None:
        self._units = self._command = None
        self._seen, self._sent_s = None, -math.inf

    def _anchor(self) -> None:
        """Begin at the arm's reading, unless it is still following the stream."""
        paused = time.monotonic() - self._sent_s > _PAUSE_S
        if not (paused or (self._seen and self._is_lost(self._reading(self._seen)))):
            return
        reading = self._reading(self.robot.get_observation())  # One odd reading is no evidence.
        if hazard := self._stream.check.unit(np.zeros(1), reading[None]):
            if self._command is None:
                raise ArmError(f"The arm is not where the twin can be: {hazard.what}")
            return
        if not (paused or self._is_lost(reading)):
            return
        # A finger that is gripping stands short of its command, and must not be told to stay there.
        pose = reading if self._command is None else np.where(self._is_arm, reading, self._pose)
        self._pose = np.clip(pose, self._stream.check.low, self._stream.check.high)
        self._command, self._is_behind = self._pose, True
        self._stream.check.note_reading(reading)
        self._stream.reset(self._pose)

    def _reading(self, observation: Mapping[str, Any]) -> Floats:
        assert self._units is not None
        values = [observation[channel.name] for channel in self._units.channels]
        return np.asarray(self._units.in_si_units(np.array([values], float))[0])

    def _is_lost(self, reading: Floats) -> bool:
        return bool((np.abs(reading - self._pose) > _LOST * self._twin.travel)[self._is_arm].any())

    def _follow(self, wanted: Floats) -> None:
        path, reach = [self._pose], self._reach * (_CATCHING_UP if self._is_behind else 1.0)
        for pose in wanted:  # in a straight line, and no faster than is allowed
            steps = np.max(np.abs(pose - path[-1]) / reach, where=self._is_arm, initial=1.0)
            path.append(np.where(self._is_arm, path[-1] + (pose - path[-1]) / steps, pose))
        try:
            self._command = self._stream.step(path[1:])
        except UnsafeMotionError as error:
            self._hold(error)
        else:
            self._pose, self.refusal = path[1], None
            self._is_behind &= not np.allclose(path[1], wanted[0])

    def _hold(self, error: UnsafeMotionError) -> None:
        if self.refusal is None:
            logger.warning("The arm holds still. %s", error)
        self.refusal, self._is_behind = error, True
        try:
            self._command = self._stream.step(self._pose)
        except UnsafeMotionError:  # It is stopping too near, and gets the bare pose, which passed.
            self._command = self._pose
            self._stream.reset(self._pose)

    def _in_si(self, action: Mapping[str, Any]) -> Floats:
        assert self._units is not None
        channels = {channel.joint: channel for channel in self._units.channels}
        pose = []
        for channel in (channels[joint] for joint in self._twin.joint_names):
            if not math.isfinite(value := float(action.get(channel.name, math.nan))):
                raise ArmError(f"An action needs a finite number for {channel.name}.")
            scale, offset = channel.command_mapping
            pose.append(scale * value + offset)
        return np.array(pose)


def _channels(robot: Any, twin: Twin) -> tuple[Channel, ...]:
    """Return the twin's joints under the robot's keys, and in its units."""
    keys, roles = list(robot.action_features), so101_roles(twin.robot)
    servos = getattr(getattr(robot, "bus", None), "calibration", None)
    use_degrees = getattr(getattr(robot, "config", None), "use_degrees", None)
    if (
        servos
        and use_degrees is not None
        and sorted(keys) == sorted(f"{own}.pos" for own in roles.values())
    ):
        ranges = {name: (own.range_min, own.range_max) for name, own in servos.items()}
        return tuple(
            replace(
                own,
                unit="normalized",
                scale=own.scale * math.degrees(own.range_ticks * LEROBOT_TICK_RAD) / 200,
            )
            if own.unit == "deg" and own.range_ticks and not use_degrees
            else own
            for own in follower_channels(twin, roles, ranges, ())
        )
    # Any other robot must speak as the twin's logs did.
    named = {key_of(key): key for key in keys}
    joints = [key for key in keys if not key.endswith(".vel")]  # A mobile base's are passed on.
    if not twin.channels or sorted(key_of(c.name) for c in twin.channels) != sorted(
        map(key_of, joints)
    ):
        ours = listed([channel.name for channel in twin.channels]) or "no joints"
        raise ArmError(f"The robot takes {listed(keys)}, and the twin's logs have {ours}.")
    return tuple(replace(channel, name=named[key_of(channel.name)]) for channel in twin.channels)
