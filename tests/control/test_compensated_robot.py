"""The wrapper for a LeRobot robot, on the stand-in's firmware."""

from dataclasses import replace
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from support.twins import INTO_THE_TABLE, UPRIGHT, eased, make_twin

import truetwin
from truetwin.errors import ArmError, UnsafeMotionError
from truetwin.logs.recording import Channel
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.grippers.gripper import Gripper
from truetwin.worlds.standin import Faults, Firmware, StandInArm

KEYS = [f"{joint}.pos" for joint in SO101_JOINTS]
RANGES = np.array([2688, 2345, 2200, 2234, 4095, 1252])
FAULTS = Faults(*(np.full(6, value) for value in (15.0, 0.8, 0.02, 0.024, 0.12)))


class Follower:
    """Speaks as LeRobot's SO101Follower does, in degrees or in -100..100."""

    action_features = dict.fromkeys(KEYS, float)

    def __init__(self, use_degrees=True):
        self.config = SimpleNamespace(use_degrees=use_degrees)
        ends = [SimpleNamespace(range_min=0, range_max=int(ticks)) for ticks in RANGES]
        self.bus = SimpleNamespace(calibration=dict(zip(SO101_JOINTS, ends, strict=True)))
        arm = np.radians(np.ones(5) if use_degrees else RANGES[:5] * 360 / 4095 / 200)
        self.scale = np.append(arm, RANGES[5] * 2 * np.pi / 4096 / 100)
        self.offset = np.append(np.zeros(5), builtin("so101").limits[5, 0])
        model = StandInArm(0, FAULTS)._model
        self._firmware = Firmware(FAULTS, model, mujoco.MjData(model), UPRIGHT, UPRIGHT)
        self.readings, self.commands = [UPRIGHT], []

    def action(self, pose):
        return dict(zip(KEYS, (pose - self.offset) / self.scale, strict=True))

    def get_observation(self):
        return self.action(self.readings[-1])

    def send_action(self, action):
        self.commands.append(np.array([action[key] for key in KEYS]) * self.scale + self.offset)
        self.readings.append(self._firmware.hold(self.commands[-1], 1 / 30))
        return action


def follow(robot, path, ahead=0):
    for k, pose in enumerate(path):
        robot.get_observation()
        upcoming = [[robot.action(later) for later in path[k + 1 : k + 1 + ahead]]] * bool(ahead)
        robot.send_action(robot.action(pose), *upcoming)
    return np.array(robot.readings[:-1])


@pytest.mark.parametrize("use_degrees", [True, False])
def test_the_arm_follows_several_times_closer_in_either_unit(use_degrees):
    path = eased(UPRIGHT, np.add(UPRIGHT, [0.7, 0.3, -0.5, 0.4, 0.8, 0]), 1.5, 30)[1]
    bare = follow(Follower(use_degrees), path)
    wrapped = follow(truetwin.CompensatedRobot(Follower(use_degrees), make_twin(), 30), path, 6)
    assert np.abs(wrapped - path)[:, :5].mean() < np.abs(bare - path)[:, :5].mean() / 4


def test_a_far_first_action_is_approached_slowly():
    robot, far = truetwin.CompensatedRobot(Follower(), make_twin(), 30), UPRIGHT + np.eye(6)[0]
    readings = follow(robot, [far] * 45)
    assert np.abs(np.diff(readings[:, 0])).max() * 30 < 1.6
    assert abs(robot.commands[0][0]) < 0.15
    assert readings[-1, 0] == pytest.approx(1.0, abs=0.02)


def test_before_the_table_it_holds_without_raising_and_then_goes_on():
    robot = truetwin.CompensatedRobot(Follower(), make_twin(), 30)
    down = eased(UPRIGHT, INTO_THE_TABLE, 1.5, 30)[1]
    gripper = Gripper(builtin("so101"))
    assert gripper.poses(down)[:, 2, 3].min() < -0.03
    readings = follow(robot, [*down, *[down[-1]] * 10])
    assert gripper.poses(readings)[:, 2, 3].min() > -0.008
    assert robot.refusal.hazard["kind"] == "table"
    robot.send_action({**robot.action(UPRIGHT), "elbow_flex.pos": np.nan})
    robot.send_action({**robot.action(UPRIGHT), "elbow_flex.pos": 2000})
    assert robot.commands[-1] == pytest.approx(readings[-1], abs=0.1)
    assert follow(robot, [UPRIGHT] * 50)[-1] == pytest.approx(UPRIGHT, abs=0.02)
    assert robot.refusal is None


def test_an_arm_that_was_moved_is_taken_from_there_but_one_odd_reading_is_ignored():
    follower = Follower()
    robot, aside = truetwin.CompensatedRobot(follower, make_twin(), 30), UPRIGHT + np.eye(6)[0]
    follow(robot, [UPRIGHT] * 3)
    for is_odd in (True, False):
        follower.readings.append(aside)
        robot.get_observation()
        follower.readings.append(UPRIGHT if is_odd else aside)
        robot.send_action(follower.action(UPRIGHT))
        assert follower.commands[-1][0] == pytest.approx(0 if is_odd else 1, abs=0.15)


def test_other_units_or_another_arm_are_refused_before_anything_moves():
    twin, follower = make_twin(), Follower()
    with pytest.raises(UnsafeMotionError, match="its unit"):
        truetwin.CompensatedRobot(follower, twin, 30).send_action(dict.fromkeys(KEYS, 2048))
    logged = tuple(Channel(j, j, "deg", np.radians(1), range_ticks=3000) for j in SO101_JOINTS)
    with pytest.raises(ArmError, match="another arm than the twin's"):
        follow(truetwin.CompensatedRobot(follower, replace(twin, channels=logged), 30), [UPRIGHT])
    follower.action_features = {"x.pos": float}
    with pytest.raises(ArmError, match=r"The robot takes x\.pos"):
        follow(truetwin.CompensatedRobot(follower, twin, 30), [UPRIGHT])
    assert not follower.commands
