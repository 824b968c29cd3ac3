"""Narrow a model to the joints that a log drives."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace

import mujoco

from truetwin.errors import RobotError
from truetwin.robots.robot import Robot, compile_spec, is_gripper, spec_to_xml

logger = logging.getLogger(__name__)

_TOOL_NAMES = (  # the likeliest first
    r"gripper_?frame|pinch|tcp|grasp|tool_?(point|tip)",
    r"end_?effector|(^|[^a-z])(ee|eef|tool0?|tip)($|[^a-z])",
    r"attachment|flange",
)


def driving(robot: Robot, joint_names: Collection[str]) -> Robot:
    """Return the robot with these joints driven, its other joints welded, and a tool point.

    Joints that mimic a driven one, and loose objects in the scene, stay as they are.
    """
    names = tuple(name for name in robot.joint_names if name in joint_names)
    if names == robot.joint_names and robot.tool_sites:
        return robot
    model, spec = robot.model, robot.spec()
    driven = {model.joint(name).id for name in names}
    _check_fixed_base(robot, driven)
    trees = {model.body_rootid[model.jnt_bodyid[joint]] for joint in driven}
    free = driven | _mimics(model, driven)
    welded = [
        joint
        for index, joint in enumerate(spec.joints)
        if index not in free and model.body_rootid[model.jnt_bodyid[index]] in trees
    ]
    if welded:
        listed = ", ".join(joint.name or "(unnamed)" for joint in welded)
        logger.warning("The log does not move %s, so the twin holds them still.", listed)
        _weld(spec, model, welded)
    tool_sites = tuple(_choose_tool(spec, model, arm) for arm in _arms(model, names))
    if compile_spec(spec, robot.name).ntendon:
        logger.warning("%s has tendons. The fit leaves their forces out.", robot.name)
    return replace(robot, xml=spec_to_xml(spec), joint_names=names, tool_sites=tool_sites)


def _ancestry(model: mujoco.MjModel, body: int) -> list[int]:
    return [] if body == 0 else [body, *_ancestry(model, model.body_parentid[body])]


def _check_fixed_base(robot: Robot, driven: set[int]) -> None:
    model = robot.model
    carriers = {body for joint in driven for body in _ancestry(model, model.jnt_bodyid[joint])}
    for joint in range(model.njnt):
        loose = model.jnt_type[joint] in (mujoco.mjtJoint.mjJNT_FREE, mujoco.mjtJoint.mjJNT_BALL)
        if loose and model.jnt_bodyid[joint] in carriers:
            raise RobotError(
                f"In {robot.name}, the arm hangs on a free or ball joint of body"
                f" {model.body(model.jnt_bodyid[joint]).name!r}. Remove it: truetwin needs a fixed"
                " base, and hinge or slide joints."
            )


def _mimics(model: mujoco.MjModel, driven: set[int]) -> set[int]:
    pairs = [
        {int(model.eq_obj1id[k]), int(model.eq_obj2id[k])}
        for k in range(model.neq)
        if model.eq_type[k] == mujoco.mjtEq.mjEQ_JOINT
    ]
    return {joint for pair in pairs if pair & driven for joint in pair}


def _weld(spec: mujoco.MjSpec, model: mujoco.MjModel, joints: list[mujoco.MjsJoint]) -> None:
    """Delete joints, and everything that refers to them."""
    gone = {joint.name for joint in joints} - {""}
    bodies = {joint.parent.name for joint in joints} - {""}
    tendons = set()
    for tendon in map(model.tendon, range(model.ntendon)):
        wraps = range(model.tendon_adr[tendon.id], model.tendon_adr[tendon.id] + tendon.num[0])
        on_joints = [w for w in wraps if model.wrap_type[w] == mujoco.mjtWrap.mjWRAP_JOINT]
        if any(model.joint(model.wrap_objid[w]).name in gone for w in on_joints):
            tendons.add(tendon.name)
    targets = gone | tendons
    actuators = [a for a in spec.actuators if a.target in targets]
    read = targets | {a.name for a in actuators} - {""}
    doomed = [
        *(s for s in spec.sensors if s.objname in read),
        *actuators,
        *(e for e in spec.equalities if {e.name1, e.name2} & (targets | bodies)),
        *(t for t in spec.tendons if t.name in tendons),
        *spec.keys,
        *joints,
    ]
    for element in doomed:
        spec.delete(element)


def _arms(model: mujoco.MjModel, names: tuple[str, ...]) -> list[list[str]]:
    """Group joints by the first driven joint that carries them."""
    bodies = {name: int(model.joint(name).bodyid[0]) for name in names}
    arms: dict[int, list[str]] = {}
    for name, body in bodies.items():
        root = [b for b in _ancestry(model, body) if b in bodies.values()][-1]
        arms.setdefault(root, []).append(name)
    return list(arms.values())


def _choose_tool(spec: mujoco.MjSpec, model: mujoco.MjModel, names: list[str]) -> str:
    """Pick a site or a body that is named like a tool, or else the arm's last body."""
    arm = [name for name in names if not is_gripper(name)] or names
    wrist = model.jnt_bodyid[model.joint(arm[-1]).id]
    beyond = [body for body in range(model.nbody) if wrist in _ancestry(model, body)]
    sites = [model.site(k).name for k in range(model.nsite) if model.site_bodyid[k] in beyond]
    body = [b for b in beyond if model.body_weldid[b] == wrist][-1]
    for pattern in _TOOL_NAMES:
        if found := [name for name in sites if re.search(pattern, name, re.IGNORECASE)]:
            return str(found[0])
        if named := [b for b in beyond if re.search(pattern, model.body(b).name, re.IGNORECASE)]:
            body = named[0]
            break
    name = f"{arm[-1]}_tool"
    spec.bodies[body].add_site(name=name, group=3)
    return name
