"""Narrow a model to the joints that a log drives."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.errors import RobotError
from truetwin.robots.grippers.hands import Hand, find_hands
from truetwin.robots.grippers.linkages import couple_linkages
from truetwin.robots.mimics import mimics_of
from truetwin.robots.robot import Robot, compile_spec, spec_to_xml
from truetwin.robots.topology import ancestry, have_one_axis
from truetwin.robots.welding import weld

logger = logging.getLogger(__name__)

_TOOL_NAMES = (  # the likeliest first
    r"gripper_?frame|pinch|tcp|grasp|tool_?(point|tip)",
    r"end_?effector|(^|[^a-z])(ee|eef|tool0?|tip)($|[^a-z])",
    r"attachment|flange",
)


def driving(robot: Robot, joint_names: Collection[str]) -> Robot:
    """Return the robot with these joints driven, its other joints welded, and a tool point.

    Joints that mimic a driven one or share a finger's linkage with it, and loose objects in the
    scene, still move.
    """
    names = tuple(name for name in robot.joint_names if name in joint_names)
    if not names:
        raise RobotError(f"The log moves no joint of {robot.name}. Map some with --joints.")
    if names == robot.joint_names and robot.tool_sites:
        return robot
    spec = robot.spec()
    model = compile_spec(spec, robot.name)  # This also gives the spec's elements their ids.
    driven = {model.joint(name).id for name in names}
    _check_fixed_base(robot, driven)
    fingers = {joint for hand in robot.hands for joint in hand.closing}
    linked = couple_linkages(spec, model, driven, fingers)
    model = compile_spec(spec, robot.name)
    trees = {model.body_rootid[model.jnt_bodyid[joint]] for joint in driven}
    followers = mimics_of(model, driven).keys()
    for joint in spec.joints:
        if joint.id in followers & fingers:
            # The fit lumps these into the driven joint's, so here they would count twice.
            joint.stiffness, joint.damping, joint.frictionloss = [0, 0, 0], [0, 0, 0], 0
    welded = [
        joint
        for joint in range(model.njnt)
        if joint not in driven | followers and model.body_rootid[model.jnt_bodyid[joint]] in trees
    ]
    # A linkage's joint that stands still anyway is no loss.
    idle = [j for j in welded if j not in linked]
    if idle:
        listed = ", ".join(model.joint(joint).name or "(unnamed)" for joint in idle)
        logger.warning("The log does not move %s, so the twin holds them still.", listed)
    if welded:
        weld(spec, model, welded)
    model = compile_spec(spec, robot.name)
    # A tendon without these only shares out an actuator's force, and the twin replaces that.
    passive = (model.tendon_stiffness, model.tendon_damping, model.tendon_frictionloss)
    if any(values.any() for values in (*passive, model.tendon_limited)):
        logger.warning("%s has tendons. The fit leaves their forces out.", robot.name)
    bodies, hands = {body.id: body for body in spec.bodies}, find_hands(model)
    tool_sites = tuple(_choose_tool(bodies, model, arm, hands) for arm in _arms(model, names))
    compile_spec(spec, robot.name)
    return replace(robot, xml=spec_to_xml(spec), joint_names=names, tool_sites=tool_sites)


def _check_fixed_base(robot: Robot, driven: set[int]) -> None:
    model = robot.model
    carriers = {body for joint in driven for body in ancestry(model, model.jnt_bodyid[joint])}
    for joint in range(model.njnt):
        if not have_one_axis(model, joint) and model.jnt_bodyid[joint] in carriers:
            raise RobotError(
                f"In {robot.name}, the arm hangs on a free or ball joint of body"
                f" {model.body(model.jnt_bodyid[joint]).name!r}. Remove it: truetwin needs a fixed"
                " base, and hinge or slide joints."
            )


def _arms(model: mujoco.MjModel, names: tuple[str, ...]) -> list[list[str]]:
    """Group joints by the first driven joint that carries them."""
    bodies = {name: int(model.joint(name).bodyid[0]) for name in names}
    arms: dict[int, list[str]] = {}
    for name, body in bodies.items():
        root = [b for b in ancestry(model, body) if b in bodies.values()][-1]
        arms.setdefault(root, []).append(name)
    return list(arms.values())


def _choose_tool(
    bodies: dict[int, mujoco.MjsBody], model: mujoco.MjModel, names: list[str], hands: list[Hand]
) -> str:
    """Pick what is named like a tool, or else the closed fingertips, or the arm's last body."""
    fingers = {model.joint(joint).name for hand in hands for joint in hand.closing}
    arm = [name for name in names if name not in fingers] or names
    wrist = model.jnt_bodyid[model.joint(arm[-1]).id]
    # A point on a finger would move as the gripper opens.
    rigid = [body for body in range(model.nbody) if model.body_weldid[body] == wrist]
    sites = [model.site(k).name for k in range(model.nsite) if model.site_bodyid[k] in rigid]
    pinches = [(h.body, h.pinch_m) for h in hands if h.body == wrist and h.pinch_m is not None]
    # The origin of a pendulum's one link does not move.
    end_m = model.body_ipos[rigid[-1]] if rigid[-1:] == [wrist] and len(arm) == 1 else np.zeros(3)
    body, point_m = pinches[0] if pinches else (rigid[-1], end_m)
    for pattern in _TOOL_NAMES:
        if found := [name for name in sites if re.search(pattern, name, re.IGNORECASE)]:
            return str(found[0])
        if named := [b for b in rigid if re.search(pattern, model.body(b).name, re.IGNORECASE)]:
            body, point_m = named[0], np.zeros(3)
            break
    name = f"{arm[-1]}_tool"
    if name not in sites:  # An export has it already.
        bodies[body].add_site(name=name, pos=point_m, group=3)
    return name
