"""The robots that ship with truetwin, and the names that logs give their joints."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import resources

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.robot import Robot, spec_to_xml

SO101_JOINTS = (
    "shoulder_pan",
    "shoulder_lift",
    "elbow_flex",
    "wrist_flex",
    "wrist_roll",
    "gripper",
)
PANDA_JOINTS = (*(f"joint{k}" for k in range(1, 8)), "gripper")

_ROBOTS = {"so101": (SO101_JOINTS, "gripperframe"), "panda": (PANDA_JOINTS, "pinch")}
BUILTIN_NAMES = tuple(_ROBOTS)

_REST = {
    "so101": (0.0, -1.72, 1.55, 1.1, 0.0, -0.13),  # folded, and 5 mm clear of itself and the table
    "panda": (0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785, 0.04),
}
_ARM_SPACING_M = {"so101": 0.4, "panda": 1.2}

# Patterns for the end of a joint's key; what comes before is its arm's prefix.
_SPELLINGS = {
    "so101": {
        "shoulder_pan": "shoulder_pan|rotation",
        "shoulder_lift": "shoulder_lift|(?<!wrist_)pitch",
        "elbow_flex": "elbow_flex|elbow",
        "wrist_flex": "wrist_flex|wrist_pitch",
        "wrist_roll": "wrist_roll",
        "gripper": "gripper|jaw",
    },
    "panda": {
        **{f"joint{k}": f"(?:panda|fer|franka)_joint_?{k}" for k in range(1, 8)},
        "gripper": "(?:(?:panda|fer|franka)_)?(?:gripper|finger_joint_?1)",
    },
}
# Patterns for what datasets call each robot. LeKiwi and XLeRobot carry SO-101 arms.
_TYPES = {
    "so101": r"so[-_ ]?(arm[-_ ]?)?10[01]|(^|_)so_(arm|follower|leader)|lekiwi|xlerobot",
    "panda": "panda|franka",
}


@cache
def builtin(name: str, prefixes: tuple[str, ...] = ("",)) -> Robot:
    """Return a built-in robot, or several side by side whose names carry these prefixes."""
    joints, tool = _ROBOTS[name]
    xml = (
        resources.files("truetwin.robots")
        .joinpath(f"models/{name}.xml")
        .read_text(encoding="utf-8")
    )
    if prefixes != ("",):
        both = mujoco.MjSpec()
        both.modelname, both.compiler.degree = name, False
        both.option.integrator = mujoco.MjSpec.from_string(xml).option.integrator
        for k, prefix in enumerate(prefixes):
            y_m = ((len(prefixes) - 1) / 2 - k) * _ARM_SPACING_M[name]
            frame = both.worldbody.add_frame(pos=[0, y_m, 0])
            both.attach(mujoco.MjSpec.from_string(xml), prefix=prefix, frame=frame)
        both.compile()
        xml = spec_to_xml(both)
    names = tuple(prefix + joint for prefix in prefixes for joint in joints)
    return Robot(name, xml, names, tuple(prefix + tool for prefix in prefixes))


def rest_pose(robot: Robot) -> Floats | None:
    """Return the pose in which a built-in robot usually waits."""
    pose = _REST.get(robot.name, ())
    if not pose or robot is not builtin(robot.name):
        return None
    return np.array(pose)


def builtin_of_type(robot_type: str) -> str | None:
    """Return the built-in robot that a dataset's `robot_type` stands for."""
    return next(
        (name for name, pattern in _TYPES.items() if re.search(pattern, robot_type.lower())), None
    )


def role_of(key: str, robot: str) -> tuple[str, str] | None:
    """Split a joint's key into its arm's prefix and the built-in robot's name for the joint."""
    for joint, spelling in _SPELLINGS[robot].items():
        if match := re.fullmatch(rf"(|.*?_)(?:{spelling})(?:_joint)?(?:_angle)?", key):
            return match[1], joint
    return None


def recognise(keys: Sequence[str]) -> tuple[Robot, list[str | None]] | None:
    """Return the built-in robot that has exactly these joints, and its name for each.

    Every joint must be there and no other: other arms share most of the SO-101's names. Only a
    Panda's gripper may be absent, and its second finger, which mirrors the first, is dropped.
    """
    for name in BUILTIN_NAMES:
        mirrored = [name == "panda" and re.search("finger_joint_?2$", key) for key in keys]
        roles = [role_of(key, name) for key in keys]
        found = [role for role in roles if role]
        if not found or len(set(found)) != len(keys) - sum(map(bool, mirrored)):
            continue
        prefixes = tuple(dict.fromkeys(prefix for prefix, _ in found))
        needed = _ROBOTS[name][0][: 7 if name == "panda" else None]
        if all((prefix, joint) in found for prefix in prefixes for joint in needed):
            several = len(prefixes) > 1
            joints = [role and (role[0] if several else "") + role[1] for role in roles]
            return builtin(name, prefixes if several else ("",)), joints
    return None


def without_model(joint_names: Sequence[str], slides: Sequence[bool]) -> Robot:
    """Return independent joints with no gravity: a stand-in for an arm whose model is unknown."""
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = "model-free", False
    spec.option.gravity = [0, 0, 0]
    for k, (name, slide) in enumerate(zip(joint_names, slides, strict=True)):
        # The masses only set a scale, which positions cannot reveal.
        body = spec.worldbody.add_body(pos=[0.1 * k, 0, 0], mass=0.1, inertia=[1e-4] * 3)
        body.explicitinertial, body.ipos = True, [0, 0, 0]
        kind = mujoco.mjtJoint.mjJNT_SLIDE if slide else mujoco.mjtJoint.mjJNT_HINGE
        # Gravity moves neither kind along these axes, even in a simulator that has it on.
        axis = [0, 1, 0] if slide else [0, 0, 1]
        body.add_joint(name=name, type=kind, axis=axis, armature=1.0 if slide else 0.01)
    return Robot("model-free", spec_to_xml(spec), tuple(joint_names))
