"""A robot's mass and geometry as one rigid link for each driven joint."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Value
from truetwin.robots.robot import Robot

Array: TypeAlias = Any
"""A NumPy vector or matrix of `Value`s."""


@dataclass(frozen=True)
class Inertia:
    """Mass properties about a frame's origin. In this form they simply add."""

    mass_kg: Value
    moment: Array  # (3,) mass times centre of mass
    rotational: Array  # (3, 3)

    @classmethod
    def point(cls, mass_kg: Value, position_m: Array) -> "Inertia":
        """Return the inertia of a point mass."""
        spread = position_m @ position_m * np.eye(3) - np.outer(position_m, position_m)
        return cls(mass_kg, position_m * mass_kg, spread * mass_kg)

    def __add__(self, other: "Inertia") -> "Inertia":
        return Inertia(
            self.mass_kg + other.mass_kg,
            self.moment + other.moment,
            self.rotational + other.rotational,
        )

    def scaled(self, factor: Value) -> "Inertia":
        """Return the same shape with its density multiplied."""
        return Inertia(self.mass_kg * factor, self.moment * factor, self.rotational * factor)

    def moved(self, rotation: Array, origin_m: Array) -> "Inertia":
        """Express it in the frame in which its own frame has this rotation and origin."""
        moment = rotation @ self.moment
        lever = moment + origin_m * (0.5 * self.mass_kg)
        cross_term = np.outer(lever, origin_m)
        turned = rotation @ self.rotational @ rotation.T
        full = turned + np.eye(3) * (2 * (lever @ origin_m)) - cross_term - cross_term.T
        # Mirroring one triangle leaves the other out of the kernel.
        symmetric = np.where(np.tri(3, dtype=bool), full, full.T)
        return Inertia(self.mass_kg, moment + origin_m * self.mass_kg, symmetric)


@dataclass(frozen=True)
class Link:
    """All that one joint moves and no later joint does. The joint acts along the frame's z."""

    parent: int  # -1 for the base
    rotation: Floats  # (3, 3) of this frame in the parent's, at the reference position
    origin_m: Floats  # (3,) of this frame in the parent's
    slides: bool
    reference: float  # the joint's position in the pose as modelled
    inertia: Inertia
    weight: Inertia  # the part of the inertia that the model's `gravcomp` leaves to gravity
    stiffness: float  # of the joint's passive spring
    spring_rest: float


@dataclass(frozen=True)
class ToolPoint:
    """The working point of one arm."""

    link: int
    point_m: Floats  # (3,) in that link's frame
    joints: list[int]  # all of that arm's
    gripper: int | None  # among them
    closing: float  # the sign of its motion as it closes; -1 where that is unknown


@dataclass(frozen=True)
class Tree:
    """Links in the robot's joint order, which puts parents first."""

    links: tuple[Link, ...]
    gravity: Floats  # (3,) m/s², in the world
    tools: tuple[ToolPoint, ...]

    def adjusted(self, mass_factors: list[Value], payloads_kg: list[Value]) -> "Tree":
        """Return the tree with each link's mass multiplied, and a point mass at each tool."""
        links = [
            replace(link, inertia=link.inertia.scaled(factor), weight=link.weight.scaled(factor))
            for link, factor in zip(self.links, mass_factors, strict=True)
        ]
        for tool, mass_kg in zip(self.tools, payloads_kg, strict=True):
            link, load = links[tool.link], Inertia.point(mass_kg, tool.point_m)
            links[tool.link] = replace(link, inertia=link.inertia + load, weight=link.weight + load)
        return replace(self, links=tuple(links))


def link_of_bodies(model: mujoco.MjModel, joint_ids: list[int]) -> list[int]:
    """Return, for each body, the index of the last driven joint that moves it, or -1."""
    owner = [-1] * model.nbody
    for body in range(1, model.nbody):
        on_body = [k for k, joint in enumerate(joint_ids) if model.jnt_bodyid[joint] == body]
        owner[body] = on_body[-1] if on_body else owner[model.body_parentid[body]]
    return owner


@lru_cache(maxsize=8)
def build_tree(robot: Robot) -> Tree:
    """Read the links from the compiled model. Joints that are not driven count as locked."""
    model, joint_ids = robot.model, robot.joint_ids.tolist()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    owner = link_of_bodies(model, joint_ids)
    frames = [_joint_frame(model, data, joint) for joint in joint_ids]
    frames.append((np.eye(3), np.zeros(3)))  # so that index -1 is the world

    def within(link: int, rotation: Floats, origin_m: Floats) -> tuple[Floats, Floats]:
        axes, anchor = frames[link]
        return _snap(axes.T @ rotation), _snap(axes.T @ (origin_m - anchor))

    links = []
    for index, joint in enumerate(joint_ids):
        body = model.jnt_bodyid[joint]
        shares_body = index > 0 and model.jnt_bodyid[joint_ids[index - 1]] == body
        parent = index - 1 if shares_body else owner[model.body_parentid[body]]
        inertia = weight = Inertia.point(0.0, np.zeros(3))
        for part in np.flatnonzero(np.equal(owner, index)):
            share = Inertia(model.body_mass[part], np.zeros(3), np.diag(model.body_inertia[part]))
            share = share.moved(*within(index, data.ximat[part].reshape(3, 3), data.xipos[part]))
            inertia, weight = inertia + share, weight + share.scaled(1 - model.body_gravcomp[part])
        address = model.jnt_qposadr[joint]
        links.append(
            Link(
                parent,
                *within(parent, *frames[index]),
                slides=bool(robot.slides[index]),
                reference=float(model.qpos0[address]),
                inertia=inertia,
                weight=weight,
                stiffness=float(model.jnt_stiffness[joint]),
                spring_rest=float(model.qpos_spring[address]),
            )
        )

    roots: list[int] = []
    for index, link in enumerate(links):
        roots.append(index if link.parent < 0 else roots[link.parent])
    tools = []
    for site in (model.site(name).id for name in robot.tool_sites):
        carrier = owner[model.site_bodyid[site]]
        joints = [k for k, root in enumerate(roots) if root == roots[carrier]]
        gripper = next((k for k in joints if not robot.arm_joints[k]), None)
        point_m = within(carrier, np.eye(3), data.site_xpos[site])[1]
        closing = 1.0 if gripper is not None and robot.closing[gripper] > 0 else -1.0
        tools.append(ToolPoint(carrier, point_m, joints, gripper, closing))
    return Tree(tuple(links), model.opt.gravity.copy(), tuple(tools))


def _joint_frame(model: mujoco.MjModel, data: mujoco.MjData, joint: int) -> tuple[Floats, Floats]:
    # Borrowing x from the body's own axes keeps right angles exact, and the kernel sparse.
    z = data.xaxis[joint]
    body_axes = data.xmat[model.jnt_bodyid[joint]].reshape(3, 3)
    x = body_axes[:, np.argmin(np.abs(model.jnt_axis[joint]))]
    x = x - z * (x @ z)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(z, x), z]), data.xanchor[joint].copy()


def _snap(values: Floats) -> Floats:
    """Round away noise around 0 and ±1, whose products the kernel then leaves out."""
    whole = np.round(values)
    return np.where(np.abs(values - whole) < 1e-14, whole, values) + 0.0
