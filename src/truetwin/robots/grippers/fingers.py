"""Find a gripper's two fingers in a robot's model, and give them flat pads."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import RobotError
from truetwin.robots.collision.shapes import in_world, is_box, mesh_of, outline, solid_geoms
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.robot import Robot, compile_spec, spec_to_xml
from truetwin.robots.topology import subtree

_ALONG_THE_WRIST = np.cos(np.radians(35))  # Fingers this near the wrist's axis point along it.
_SLAB_M = 0.012  # the height of each box in a finger's stack
_LEAST_STROKE_M = 0.005  # A joint that moves no shape this far opens nothing.


@dataclass(frozen=True, eq=False)
class Fingers:
    """Which bodies are fingers, and how they close. Directions are in the model's own pose."""

    hand: int  # the body that the last joint of the arm moves
    sides: tuple[tuple[int, ...], tuple[int, ...]]  # the bodies at -x and at +x
    closed: Floats  # (gripper's joints,)
    open: Floats
    axes: Floats  # (3, 3) columns: across the pads, along them, and back towards the wrist


def posed(robot: Robot, gripper_position: Floats) -> mujoco.MjData:
    """Return the model with its arm as modelled, and its gripper at this position."""
    data, pose = mujoco.MjData(robot.model), robot.model.qpos0[robot.qpos_ids]
    pose[~robot.arm_joints] = gripper_position
    data.qpos = full_qpos(robot, pose)
    mujoco.mj_kinematics(robot.model, data)
    return data


def find_fingers(robot: Robot) -> Fingers:
    """Tell the fingers by how the gripper's joints move the model's solid shapes."""
    model, limits = robot.model, robot.limits[~robot.arm_joints]
    if len(robot.tool_sites) != 1 or not len(limits) or not np.isfinite(limits).all():
        raise RobotError(
            f"{robot.name} must be one arm with a model, and a gripper whose joint has a range and"
            " is in the logs. Fit the twin with --robot, and with --joints to keep one arm."
        )
    wrist = robot.joint_ids[robot.arm_joints][-1]
    hand = int(model.jnt_bodyid[wrist])
    beyond = [body for body in subtree(model, hand) if solid_geoms(model, [body])]
    fixed = [body for body in beyond if model.body_weldid[body] == hand]

    def centres(position: Floats) -> dict[int, Floats]:
        data = posed(robot, position)
        return {b: outline(model, data, solid_geoms(model, [b])).mean(axis=0) for b in beyond}

    closed, opened = np.where(robot.closing[~robot.arm_joints] > 0, limits.T[::-1], limits.T)
    data = posed(robot, closed)
    anchor, axis = data.xanchor[wrist], data.xaxis[wrist]
    shut, wide = centres(closed), centres(opened)
    moves = {b: wide[b] - shut[b] for b in beyond if np.abs(wide[b] - shut[b]).max() > 1e-4}
    if max(map(np.linalg.norm, moves.values()), default=0) < _LEAST_STROKE_M:
        raise RobotError(
            f"The gripper's joint moves no solid finger of {robot.name}. Give the fingers collision"
            " shapes, and fit the twin again."
        )
    ahead = _unit(np.mean([shut[body] for body in moves], axis=0) - anchor)
    ahead = axis * np.sign(axis @ ahead) if abs(axis @ ahead) > _ALONG_THE_WRIST else ahead
    stroke = next(iter(moves.values()))
    across = _unit(stroke - ahead * (ahead @ stroke))
    near, far = (
        tuple(b for b, way in moves.items() if sign * way @ across > 0) for sign in (-1, 1)
    )
    if not near and not fixed:
        raise RobotError(f"{robot.name} has only one finger with a collision shape.")
    axes = np.column_stack([across, np.cross(-ahead, across), -ahead])
    return Fingers(hand, (near or (*{hand, *fixed},), far), closed, opened, axes)


def tip_geom(robot: Robot, fingers: Fingers, side: int) -> int:
    """Return the shape of one finger that reaches furthest."""
    model, data = robot.model, posed(robot, fingers.closed)
    geoms = solid_geoms(model, fingers.sides[side])
    return min(geoms, key=lambda geom: (outline(model, data, [geom]) @ fingers.axes[:, 2]).min())


def for_grasping(robot: Robot) -> Robot:
    """Return the robot alone, without its file's floor and loose objects, and with flat pads.

    MuJoCo collides a mesh's convex hull, which fills a jaw and pushes objects out of it. So a
    finger that does not end in a box becomes a stack of boxes.
    """
    fingers, spec = find_fingers(robot), robot.spec()
    model = compile_spec(spec, robot.name)  # This gives the spec's elements their ids.
    data, geoms = posed(robot, fingers.closed), {geom.id: geom for geom in spec.geoms}
    bodies = {body.id: body for body in spec.bodies}
    tips = [tip_geom(robot, fingers, side) for side in (0, 1)]
    for body in {int(model.geom_bodyid[tip]) for tip in tips if not is_box(model, tip)}:
        turn, solids = data.xmat[body].reshape(3, 3), solid_geoms(model, [body])
        quat = np.empty(4)
        mujoco.mju_mat2Quat(quat, (turn.T @ fingers.axes).ravel())
        for low, high in _slabs(
            np.vstack([_surface(model, data, g) for g in solids]) @ fingers.axes
        ):
            box = bodies[body].add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, quat=quat, mass=0, group=3)
            box.size = np.maximum(high - low, 1e-3) / 2
            box.pos = turn.T @ (fingers.axes @ (low + high) / 2 - data.xpos[body])
            box.contype, box.conaffinity = 1, 1
        for geom in solids:
            geoms[geom].contype = geoms[geom].conaffinity = 0

    root = model.body_rootid[fingers.hand]
    planes = [g for g in geoms.values() if g.type == mujoco.mjtGeom.mjGEOM_PLANE]
    others = [b for k, b in bodies.items() if k and model.body_rootid[k] == k != root]
    loose = [b for b in others if (model.body_rootid[model.jnt_bodyid] == b.id).any()]
    for element in [*spec.keys, *spec.sensors, *planes, *loose]:
        spec.delete(element)
    for k, body in enumerate(spec.bodies):
        body.name = body.name or f"body_{k}"
    compile_spec(spec, robot.name)
    return replace(robot, xml=spec_to_xml(spec))


def _surface(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Floats:
    """Return points all over a shape, because the corners of long faces would miss a slab."""
    if mesh := mesh_of(model, geom):
        vertices = in_world(data, geom, mesh[0])
        ends = vertices[mesh[1]].reshape(-1, 3), vertices[np.roll(mesh[1], 1, 1)].reshape(-1, 3)
    else:
        corners = outline(model, data, [geom])
        ends = np.repeat(corners, len(corners), 0), np.tile(corners, (len(corners), 1))
    long = np.linalg.norm(ends[1] - ends[0], axis=1) > _SLAB_M / 4
    shares = np.linspace(0, 1, 33)[:, None, None]
    return np.vstack([ends[0], *(ends[0][long] + shares * (ends[1] - ends[0])[long])])


def _slabs(points_m: Floats) -> list[tuple[Floats, Floats]]:
    """Return the corners of boxes around the points, in slices from the fingertip up."""
    level = ((points_m[:, 2] - points_m[:, 2].min()) // _SLAB_M).astype(int)
    return [(points_m[level == k].min(0), points_m[level == k].max(0)) for k in np.unique(level)]


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))
