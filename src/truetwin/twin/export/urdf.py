"""A twin as URDF: its links, and what a URDF joint can say about its motion."""

import math
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from truetwin.robots.mimics import Mimic, mimics_of
from truetwin.twin.export.cameras import camera_notes
from truetwin.twin.export.markup import comment
from truetwin.twin.export.native import (
    MARK,
    NO_SPEED_LIMIT,
    Exported,
    NativeJoint,
    gravity_notes,
    left_out,
    linear_joints,
)
from truetwin.twin.export.urdf_shapes import numbers
from truetwin.twin.export.urdf_tree import UrdfTree
from truetwin.twin.twin import Twin

# Of the native mechanisms:
_HELD = (
    *("damping", "quadratic_damping", "dry_friction", "torque_limit"),
    *("zero_angle", "lower_stop", "upper_stop"),
)

# URDF demands these limits. Where the twin has none, they are set out of the way.
_NO_EFFORT_LIMIT = 1e4
_NO_STOP = 1e3

_SERVOS = (
    "URDF has no servos. Drive each joint with the torque gain * (command(t - delay) + offset -"
    " position) - derivative_gain * velocity, within its effort limit, and add its armature to its"
    " inertia. Its damping is already in the file. In SI units:"
)


def to_urdf(twin: Twin, asset_folder: str) -> Exported:
    """Return the model. It looks for its meshes in a folder beside it."""
    robot, natives = twin.geometry, linear_joints(twin)
    model, driven = robot.model, robot.joint_ids.tolist()
    mimics = mimics_of(model, driven)
    tree = UrdfTree(robot, [*driven, *mimics], asset_folder)
    speeds = {e.joint: e.values["speed"] for e in twin.effects if e.name == "speed_limit"}
    for joint, native in zip(driven, natives, strict=True):
        speed = speeds.get(native.name, math.inf)
        _set_limits(tree.joints[joint], native.low, native.high, native.torque_limit, speed)
        _set_dynamics(tree.joints[joint], native.damping, native.friction)
    for joint in mimics.keys() & tree.joints.keys():
        _set_mimic(tree, model, joint, mimics[joint])
    for camera in twin.cameras.values():
        tree.add_camera(camera)
    # MuJoCo's defaults for URDF would drop the colours, the fixed links and the meshes' folder.
    settings = dict.fromkeys(("discardvisual", "fusestatic", "strippath"), "false")
    SubElement(SubElement(tree.root, "mujoco"), "compiler", settings)
    ElementTree.indent(tree.root)

    notes = [_SERVOS, *map(_servo_line, natives), *_limit_notes(natives, set(speeds))]
    notes += gravity_notes(twin, "Add that share of the holding torque in your controller.")
    notes += _model_notes(model, driven, mimics) + camera_notes(twin)
    names = [e.name for e in twin.native_effects or twin.effects if e.mechanism.native]
    lost = tuple(name for name in dict.fromkeys(names) if name not in _HELD)
    header = comment([MARK, f"Left out: {', '.join([*lost, *left_out(twin)])}.", *notes])
    body = ElementTree.tostring(tree.root, encoding="unicode")
    text = f'<?xml version="1.0" encoding="utf-8"?>\n{header}{body}\n'
    return Exported(text, tree.assets, tuple(notes), lost)


def _set_limits(joint: Element, low: float, high: float, effort: float, speed: float) -> None:
    limit = SubElement(joint, "limit")
    if joint.get("type") == "revolute" and math.isinf(low) and math.isinf(high):
        joint.set("type", "continuous")
    else:
        limit.set("lower", numbers(low if math.isfinite(low) else -_NO_STOP))
        limit.set("upper", numbers(high if math.isfinite(high) else _NO_STOP))
    limit.set("effort", numbers(effort if math.isfinite(effort) else _NO_EFFORT_LIMIT))
    limit.set("velocity", numbers(speed if math.isfinite(speed) else NO_SPEED_LIMIT))


def _set_dynamics(joint: Element, damping: float, friction: float) -> None:
    SubElement(joint, "dynamics", damping=numbers(damping), friction=numbers(friction))


def _set_mimic(tree: UrdfTree, model: mujoco.MjModel, joint: int, mimic: Mimic) -> None:
    element, dof = tree.joints[joint], model.jnt_dofadr[joint]
    low, high = model.jnt_range[joint] if model.jnt_limited[joint] else (-math.inf, math.inf)
    _set_limits(element, low, high, math.inf, math.inf)
    _set_dynamics(element, model.dof_damping[dof], model.dof_frictionloss[dof])
    leader = tree.joints[mimic.leader].attrib["name"]
    line = {"multiplier": numbers(mimic.multiplier), "offset": numbers(mimic.offset)}
    SubElement(element, "mimic", {"joint": leader, **line})


def _servo_line(joint: NativeJoint) -> str:
    return (
        f"{joint.name}: gain {joint.gain:.6g}, armature {joint.armature:.6g},"
        f" delay {joint.delay_s:.6g}, offset {joint.offset:.6g},"
        f" derivative_gain {joint.derivative_gain:.6g}"
    )


def _limit_notes(joints: list[NativeJoint], speed_limited: set[str | None]) -> list[str]:
    notes = []
    if names := [joint.name for joint in joints if math.isinf(joint.torque_limit)]:
        notes.append(
            f"The twin has no torque limit for {', '.join(names)}. Their effort of"
            f" {_NO_EFFORT_LIMIT:g} is a placeholder, not a rating of the real arm."
        )
    if names := [joint.name for joint in joints if joint.name not in speed_limited]:
        notes.append(
            f"The twin has no speed limit for {', '.join(names)}. Their velocity of"
            f" {NO_SPEED_LIMIT:g} is a placeholder, not a rating of the real arm."
        )
    if speed_limited:
        notes.append(
            "The twin limits the speed of a servo's target. The file gives that speed as the"
            " joint's velocity limit, for planners. The other values were refitted without it, so"
            " a simulator should not enforce it. The export for Isaac Lab lifts it."
        )
    return notes


def _model_notes(model: mujoco.MjModel, driven: list[int], mimics: dict[int, Mimic]) -> list[str]:
    notes = []
    if names := [model.joint(j).name for j in (*driven, *mimics) if model.jnt_stiffness[j]]:
        notes.append(f"URDF has no springs, so those of {', '.join(names)} are left out.")
    if names := [model.joint(j).name for j, mimic in mimics.items() if mimic.curved]:
        notes.append(f"URDF's mimics are linear, which only approximates {', '.join(names)}.")
    if model.neq > len(mimics) or model.ntendon:
        notes.append("The model's tendons and constraints are left out, except for mimic joints.")
    if not np.allclose(model.opt.gravity, [0, 0, -9.81], atol=0.05):
        notes.append(f"Set your simulator's gravity to the model's: {numbers(model.opt.gravity)}.")
    return notes
