"""A real SO-101, through LeRobot's `SO101Follower`."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.extras import needing
from truetwin.errors import ArmError
from truetwin.logs.recording import Channel, Recording

_BUS_ERRORS = (OSError, RuntimeError)  # LeRobot's ConnectionError is an OSError.
_UNCALIBRATED = (0, 4095)  # a servo's range as it leaves the factory


class Follower:
    """It is connected by `connected`, and moves nothing until `engage`.

    `ranges` has each servo's lowest and highest tick. Before reading or sending, call `speak`.
    """

    def __init__(self, robot: Any, port: str) -> None:
        self._robot, self._port = robot, port
        servos = robot.bus.calibration
        self.ranges = {name: (own.range_min, own.range_max) for name, own in servos.items()}

    def speak(self, joint_names: Sequence[str], channels: Sequence[Channel]) -> None:
        """Take the mapping from LeRobot's keys, degrees and percent to the twin's joints."""
        self._units = Recording(tuple(joint_names), (), tuple(channels))

    def read(self) -> Floats:
        with _talking(self._port):
            return self._in_si(self._robot.get_observation())

    def goal(self) -> Floats:
        with _talking(self._port):
            goals, powered = self._robot.bus.sync_read("Goal_Position"), self._powered()
            held = {f"{name}.pos": goal for name, goal in goals.items() if powered[name]}
            return self._in_si(self._robot.get_observation() | held)

    def engage(self) -> None:
        with _talking(self._port):
            bus, powered = self._robot.bus, self._powered()
            # A servo remembers its last goal, and would leap there as its torque comes on.
            here = bus.sync_read("Present_Position", normalize=False)
            if limp := {name: tick for name, tick in here.items() if not powered[name]}:
                bus.sync_write("Goal_Position", limp, normalize=False)
            # `configure` takes the torque away for a moment, so an arm that holds is left as it is.
            if any(powered.values()):
                bus.enable_torque(list(limp))
            else:
                self._robot.configure()

    def send(self, command: Floats) -> None:
        values = self._units.in_log_units(command[None])[0].tolist()
        with _talking(self._port):
            names = (channel.name for channel in self._units.channels)
            self._robot.send_action(dict(zip(names, values, strict=True)))

    def release(self) -> None:
        with _talking(self._port):
            self._robot.bus.disable_torque(num_retry=5)

    def now_s(self) -> float:
        return time.perf_counter()

    def wait_until(self, time_s: float) -> None:
        time.sleep(max(time_s - self.now_s(), 0.0))

    def _powered(self) -> dict[str, Any]:
        return dict(self._robot.bus.sync_read("Torque_Enable", normalize=False))

    def _in_si(self, values: Mapping[str, float]) -> Floats:
        row = [values.get(channel.name, math.nan) for channel in self._units.channels]
        return np.asarray(self._units.in_si_units(np.array([row]))[0])


@contextmanager
def connected(port: str, arm_id: str | None) -> Iterator[Follower]:
    """Open the bus, and close it without touching the torque. The servos hold their calibration."""
    with needing("lerobot", "--port", ArmError):
        from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

        robot = SO101Follower(
            SO101FollowerConfig(
                port=port, id=arm_id, use_degrees=True, disable_torque_on_disconnect=False
            )
        )
    with _talking(port):
        robot.bus.connect()  # The robot's own would drop the torque, and may start a calibration.
    try:
        with _talking(port):
            _take_calibration(robot, port, arm_id)
        yield Follower(robot, port)
    finally:
        robot.disconnect()


def _take_calibration(robot: Any, port: str, arm_id: str | None) -> None:
    if arm_id is not None:
        if not robot.calibration:
            raise ArmError(f"There is no calibration {robot.calibration_fpath}. Check --id.")
        if not robot.is_calibrated:
            raise ArmError(
                f"The arm on {port} does not have the calibration of {arm_id}. Check that it is"
                " the follower, or run lerobot-calibrate."
            )
        return
    robot.bus.calibration = robot.calibration = robot.bus.read_calibration()
    if all((own.range_min, own.range_max) == _UNCALIBRATED for own in robot.calibration.values()):
        raise ArmError(f"The arm on {port} is not calibrated. Run lerobot-calibrate.")


@contextmanager
def _talking(port: str) -> Iterator[None]:
    try:
        yield
    except _BUS_ERRORS as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise ArmError(f"The arm on {port} does not answer: {cause}.") from error
