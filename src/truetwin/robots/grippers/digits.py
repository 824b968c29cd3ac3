"""A branch of a model that may be a finger, and the path of its tip as a joint moves."""

from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.shapes import in_world, local_outline
from truetwin.robots.mimics import mimics_of
from truetwin.robots.topology import is_slide

_TIP_SHARE = 0.2  # of a digit's length
_STEPS = 17  # fine enough to find the closest approach of a jaw that can pass it
_WIDEST_RAD = 3.2  # No finger turns further, so a wider range says nothing of where it stops.
_UNLIMITED_RAD = np.pi / 2  # tried either way of the reference position
_UNLIMITED_M = 0.05  # likewise: half the opening of a large gripper
_MOST_CORNERS = 1000  # of one shape. A visual mesh may have a hundred times as many.
_FILLERS = 12  # points of a shape that are joined, since a long face has corners only at its ends


@dataclass(frozen=True, eq=False)
class Digit:
    """All that hangs on one moving child of a body. Points are in the world, as modelled."""

    bodies: list[int]
    joints: list[int]  # the first one holds it
    has_shape: bool  # Without one, its centres of mass stand for it.
    points_m: Floats  # (points, 3)
    length_m: float  # across its first joint's axis
    tip_m: Floats  # (points, 3) the outermost of them
    tip_body: int


@dataclass(frozen=True, eq=False)
class Sweep:
    """One joint's travel from low to high, with the joints that mimic it."""

    position: Floats  # (steps,)
    tips_m: Floats  # (digits, steps, 3)


def shape_points(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> Floats:
    """Return points all over a body's shapes, whether they collide or are only drawn."""
    parts: list[Floats] = [np.empty((0, 3))]
    for geom in np.flatnonzero(model.geom_bodyid == body).tolist():
        corners = local_outline(model, geom)
        corners = corners[:: len(corners) // _MOST_CORNERS + 1]
        few = corners[np.linspace(0, len(corners) - 1, min(len(corners), _FILLERS)).astype(int)]
        between = [
            (share * few + (1 - share) * few[:, None]).reshape(-1, 3) for share in (0.25, 0.5)
        ]
        parts.append(in_world(data, geom, np.vstack([corners, *between])))
    return np.vstack(parts)


def across(vectors: Floats, axis: Floats) -> Floats:
    """Return vectors without their part along a unit axis."""
    return np.asarray(vectors - (vectors @ axis)[..., None] * axis)


def measure(
    model: mujoco.MjModel, data: mujoco.MjData, bodies: list[int], wrist_m: Floats
) -> Digit:
    """Find the tip: furthest from the hinge, or for a slide, from the wrist."""
    joints = np.flatnonzero(np.isin(model.jnt_bodyid, bodies)).tolist()
    parts = [shape_points(model, data, body) for body in bodies]
    has_shape = any(len(part) for part in parts)
    if not has_shape:
        parts = [data.xipos[[body]] for body in bodies]
    points, owners = np.vstack(parts), np.repeat(bodies, [len(part) for part in parts])
    slides = is_slide(model, joints[0])
    outward = across(
        points - (wrist_m if slides else data.xanchor[joints[0]]), data.xaxis[joints[0]]
    )
    reach = np.linalg.norm(outward, axis=1)
    length_m = float(np.ptp(reach) if slides else reach.max())
    tip = reach >= reach.max() - _TIP_SHARE * length_m
    return Digit(bodies, joints, has_shape, points, length_m, points[tip], owners[reach.argmax()])


def tips_at(
    model: mujoco.MjModel,
    modelled: mujoco.MjData,
    digits: list[Digit],
    poses: list[dict[int, float]],
) -> Floats:
    """Return (digits, poses, 3). The digits' other joints are as modelled, but within range."""
    data, bodies = mujoco.MjData(model), [digit.tip_body for digit in digits]
    for joint in (joint for digit in digits for joint in digit.joints if model.jnt_limited[joint]):
        address = model.jnt_qposadr[joint]
        data.qpos[address] = np.clip(data.qpos[address], *model.jnt_range[joint])
    levers = [digit.tip_m.mean(axis=0) for digit in digits] - modelled.xpos[bodies]
    levers = np.einsum("dji,dj->di", modelled.xmat[bodies].reshape(-1, 3, 3), levers)
    followers, tips = mimics_of(model, poses[0]), []
    for pose in poses:
        whole = pose | {
            joint: mimic.curve(pose[mimic.leader]) for joint, mimic in followers.items()
        }
        data.qpos[model.jnt_qposadr[list(whole)]] = list(whole.values())
        mujoco.mj_kinematics(model, data)
        turns = data.xmat[bodies].reshape(-1, 3, 3)
        tips.append(data.xpos[bodies] + np.einsum("dij,dj->di", turns, levers))
    return np.stack(tips, axis=1)


def sweep(model: mujoco.MjModel, modelled: mujoco.MjData, digits: list[Digit], joint: int) -> Sweep:
    """Move a joint through its range."""
    (low, high), slides = model.jnt_range[joint], is_slide(model, joint)
    if not model.jnt_limited[joint] or (not slides and high - low > _WIDEST_RAD):
        either_way = np.array([-1, 1]) * (_UNLIMITED_M if slides else _UNLIMITED_RAD)
        low, high = model.qpos0[model.jnt_qposadr[joint]] + either_way
    position = np.linspace(low, high, _STEPS)
    return Sweep(position, tips_at(model, modelled, digits, [{joint: value} for value in position]))
