"""Work out which robot a log comes from, and which joint each column is."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truetwin.errors import LogError, RobotError
from truetwin.logs.columns import key_of, listed
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Channel
from truetwin.logs.units.encoder import Readings, find_lattice
from truetwin.robots.builtin import (
    BUILTIN_NAMES,
    SO101_JOINTS,
    builtin,
    builtin_of_type,
    recognise,
    role_of,
)
from truetwin.robots.files import read_robot
from truetwin.robots.grippers.drivers import finger_driver
from truetwin.robots.grippers.hands import named_like_a_gripper
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.robots.topology import ancestry

NO_ROBOT = "none"

_NUMBERED = re.compile(r"(.*?_|)(?:j|q|joint|motor|servo)?_?(\d{1,9})")
_NO_TYPE = re.compile(r"|unknown|none|null|custom|robot|arm|sim(_robot)?|truetwin.*", re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    """A log's robot, or None if there is no model of it."""

    robot: Robot | None
    joints: list[str | None]  # the robot's, one a column; None for a column that is dropped
    evidence: str
    findings: tuple[Finding, ...] = ()


def open_robot(name: str | Path) -> Robot:
    """Return a built-in robot by its name, or read a model file."""
    if str(name).lower() in BUILTIN_NAMES and not Path(name).is_file():
        return builtin(str(name).lower())
    if not Path(name).exists():
        known = ", ".join([*BUILTIN_NAMES, NO_ROBOT])
        raise RobotError(
            f"The robot {name} does not exist. Pass an MJCF or URDF file, or: {known}."
        )
    return read_robot(Path(name))


def identify(
    log: RawLog,
    names: Sequence[str],
    readings: list[Readings],
    wanted: str | os.PathLike[str] | None,
) -> Identity:
    """Choose the robot. `names` are the columns' joints as far as the log and the flags say."""
    keys = [key_of(name) for name in names]
    if str(wanted or "").lower() == NO_ROBOT:
        return Identity(None, list(names), "set by --robot")
    recognised = recognise(keys)
    if wanted is not None or log.robot:
        robot = open_robot(os.fspath(wanted or log.robot or ""))
        if recognised and robot is builtin(recognised[0].name):
            robot = recognised[0]  # which may be two of them
        joints = match_joints(log, names, robot)
        return _narrowed(robot, joints, "set by --robot" if wanted else f"implied by {log.format}")
    if stated := _as_stated(log, names, recognised[0].name if recognised else None):
        return stated
    if recognised:
        twice = ", for each of two arms" if len(recognised[0].tool_sites) > 1 else ""
        return _narrowed(*recognised, f"the log has exactly its joints{twice}")
    if prefixes := _so101_by_steps(log, keys, readings):
        robot = builtin("so101", prefixes)
        reason = "the joints' names do not tell, but their number and encoder steps are an SO-101's"
        return Identity(robot, _in_number_order(keys, robot.joint_names), reason)
    return Identity(None, list(names), "its joints' names are no built-in robot's; see --robot")


def _as_stated(log: RawLog, names: Sequence[str], guess: str | None) -> Identity | None:
    """Go by the dataset's `robot_type`, where that says more than the joints' names or another."""
    if _NO_TYPE.fullmatch(log.robot_type or ""):
        return None
    name, says = builtin_of_type(log.robot_type or ""), f"meta/info.json says {log.robot_type!r}"
    if name is None or guess not in (None, name):
        return Identity(None, list(names), f"{says}; --robot gives it a model")
    # Columns such as motor_0 may as well hold a tool's pose.
    arm = [key for key in map(key_of, names) if not named_like_a_gripper(key)]
    numbered = log.named and all(re.fullmatch(r"joint_?\d", key) for key in arm)
    robot = builtin(name)
    if guess or not numbered or len(arm) != robot.arm_joints.sum() or len(names) > len(arm) + 1:
        return None
    return _narrowed(robot, match_joints(log, names, robot), says)


def confirm(
    log: RawLog, names: Sequence[str], robot: Robot, channels: Sequence[Channel]
) -> Identity:
    """Match a log to the robot of a twin or an earlier log, all of whose joints it must have."""
    try:
        joints = match_joints(log, names, robot, channels)
    except (LogError, RobotError) as error:
        raise type(error)(f"{error} If it is another arm, it needs a twin of its own.") from error
    if absent := [joint for joint in robot.joint_names if joint not in joints]:
        raise LogError(f"{log.source} lacks {listed(absent)}, which the twin or first log has.")
    is_stated = not _NO_TYPE.fullmatch(log.robot_type or "")
    stated = builtin_of_type(log.robot_type or "")
    if is_stated and robot.name in BUILTIN_NAMES and stated != robot.name:
        message = (
            f"{log.source} calls its robot {log.robot_type!r}, and the twin or first log is of"
            f" {robot.name}. If those are different arms, fit a twin to each."
        )
        return Identity(robot, joints, "", (Finding("robot_type", message),))
    return Identity(robot, joints, "")


def match_joints(
    log: RawLog, names: Sequence[str], robot: Robot, channels: Sequence[Channel] = ()
) -> list[str | None]:
    """Return the robot's joint for each column, by name; for nameless columns, by order."""
    by_key = {key_of(joint): joint for joint in robot.joint_names}
    # An earlier mapping holds for the columns that --joints leaves as they are.
    before = {key_of(channel.name): channel.joint for channel in channels}
    keys = [key_of(name) for name in names]
    named = [
        (before.get(key) if name == column else None) or by_key.get(key)
        for column, name, key in zip(log.state_names, names, keys, strict=True)
    ]
    spelt = {
        key: joint or _by_role(key, robot) or _by_letters(key, robot)
        for joint, key in zip(named, keys, strict=True)
    }
    counted = [key for key in keys if not named_like_a_gripper(key)]
    if not log.named or _are_counted({key: spelt[key] for key in counted}):
        counted = counted if log.named else keys
        order = _joints_to_count(robot, channels, len(counted), len(counted) < len(keys))
        if order is None:
            raise LogError(
                f"{log.source} has {len(counted)} joints without names, and {robot.name} has"
                f" {listed(robot.joint_names)}. Give each column's joint with --joints."
            )
        spelt |= dict(zip(counted, _in_number_order(counted, order), strict=True))
        named = [spelt[k] if k in counted else joint for k, joint in zip(keys, named, strict=True)]
    joints = [
        exact or _finger_for(key, spelt, robot) or spelt[key]
        for key, exact in zip(keys, named, strict=True)
    ]
    for name, key, joint in zip(names, keys, joints, strict=True):
        if joint is None and not (re.search("finger_joint_?2$", key) and "gripper" in by_key):
            raise RobotError(
                f"{log.source} has a joint {name!r} that {robot.name} lacks; its joints are"
                f" {listed(robot.joint_names)}. Map it with --joints {name}=JOINT, or leave it out"
                f" with --joints {name}=-."
            )
        if joint is not None and joints.count(joint) > 1:
            raise LogError(f"Several columns of {log.source} match {joint}. Choose with --joints.")
    return joints


def so101_roles(robot: Robot) -> dict[str, str]:
    """Return each joint's name on an SO-101, or nothing if the robot is another arm."""
    roles = {joint: role_of(key_of(joint), "so101") for joint in robot.joint_names}
    found = recognise([key_of(joint) for joint in robot.joint_names])
    is_so101 = robot.name == "so101" or (found is not None and found[0].name == "so101")
    return {j: role[1] for j, role in roles.items() if role and is_so101 and robot.has_geometry}


def _are_counted(matched: dict[str, str | None]) -> bool:
    """Tell whether columns go by their numbers. From 0, joint1 is not the model's joint1."""
    numbers = {int(m[2]) if (m := _NUMBERED.fullmatch(key)) else -1 for key in matched}
    if -1 in numbers or all(matched.values()):
        return False
    in_a_row = min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)
    return in_a_row or not any(matched.values())


def _joints_to_count(
    robot: Robot, channels: Sequence[Channel], count: int, has_gripper: bool
) -> list[str] | None:
    """Return the joints that so many numbered columns stand for, beside any named gripper."""
    order = [channel.joint for channel in channels] or list(robot.joint_names)
    arm = [joint for joint, own in zip(robot.joint_names, robot.arm_joints, strict=True) if own]
    motors = {finger_driver(robot, hand) for hand in robot.hands}
    driven = [joint for joint in robot.joint_names if joint in arm or joint in motors]
    options = [arm] if has_gripper else [order, arm, driven]
    return next((option for option in options if len(option) == count), None)


def _in_number_order(keys: Sequence[str], joints: Sequence[str]) -> list[str | None]:
    """Deal joints out to columns such as q2, q1, q3 by their numbers, one prefix after another."""
    matches = [_NUMBERED.fullmatch(key) for key in keys]
    labels = [(match[1], int(match[2])) if match else ("", 0) for match in matches]
    prefixes = [prefix for prefix, _ in labels]
    ranked = sorted(range(len(keys)), key=lambda k: (prefixes.index(prefixes[k]), labels[k][1]))
    return [joints[ranked.index(k)] for k in range(len(keys))]


def _by_letters(key: str, robot: Robot) -> str | None:
    """Match joint_1 to joint1, and wrist to wrist_angle, which a table's header leaves in doubt."""

    def letters(name: str) -> str:
        return key_of(name).removesuffix("_angle").replace("_", "")

    same = [joint for joint in robot.joint_names if letters(joint) == letters(key)]
    return same[0] if len(same) == 1 else None


def _by_role(key: str, robot: Robot) -> str | None:
    """Match other spellings, such as Wrist_Pitch for wrist_flex or panda_joint1 for joint1."""
    for family in BUILTIN_NAMES:
        if (role := role_of(key, family)) is None:
            continue
        own = {j: role_of(key_of(j), family) or ("", key_of(j)) for j in robot.joint_names}
        same = [joint for joint, (_, name) in own.items() if name == role[1]]
        if chosen := [j for j in same if len(same) == 1 or own[j][0] == role[0]]:
            return chosen[0]
    return None


def _finger_for(key: str, matched: dict[str, str | None], robot: Robot) -> str | None:
    """Match a column such as gripper or left_gripper to the one driven finger joint of its arm."""
    prefix, role = role_of(key, "so101") or ("", "")
    if role != "gripper":
        return None
    model = robot.model
    others = {own: model.joint(joint) for own, joint in matched.items() if joint and own != key}
    arm = {int(joint.bodyid[0]) for own, joint in others.items() if own.startswith(prefix)}
    taken = {joint.id for joint in others.values()}
    hands = [
        hand
        for hand in robot.hands
        if (arm & set(ancestry(model, hand.body)) or not (arm or prefix))
    ]
    if len(hands) != 1 or taken & hands[0].closing.keys():
        return None
    return finger_driver(robot, hands[0])


def _narrowed(robot: Robot, joints: list[str | None], evidence: str) -> Identity:
    return Identity(driving(robot, [joint for joint in joints if joint]), joints, evidence)


def _so101_by_steps(log: RawLog, keys: list[str], readings: list[Readings]) -> tuple[str, ...]:
    """Return the arms' prefixes if nameless columns are six an arm, with a servo's steps."""
    matches = [_NUMBERED.fullmatch(key) for key in keys]
    width = len(SO101_JOINTS)
    if not all(matches) or len(keys) not in (width, 2 * width):
        return ()
    is_arm = np.arange(len(keys)) % width < width - 1
    lattice = find_lattice([joint for joint, arm in zip(readings, is_arm, strict=True) if arm])
    if lattice is None or lattice.unit == "rad":
        return ()
    # Other servos have 4096 ticks too, but outside LeRobot nothing else scales them to ±100.
    if lattice.unit != "normalized" and not log.format.startswith("LeRobot"):
        return ()
    if len(keys) == width:
        return ("",)
    prefixes = tuple(dict.fromkeys(match[1] for match in matches if match))
    return prefixes if len(prefixes) == 2 else ("left_", "right_")
