"""Find a twin's arm in a user's scene: its joints, its tool, its base, and the ground under it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import RobotError, TwinError
from truetwin.robots.collision.overlaps import SLACK_M, Overlaps
from truetwin.robots.collision.parts import Parts, moved_by
from truetwin.robots.links import build_tree
from truetwin.robots.matching import ArmMatch
from truetwin.robots.reach import reach_m
from truetwin.robots.robot import Robot

# Zeros that are a few degrees off put a fingertip this far into the table that the arm stands on.
# An arm that was seen deeper had a lower table, which says nothing about this scene's.
_DEEPEST_BY_ERROR_M = 0.04
_LEVEL = np.cos(np.radians(2))
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


@dataclass(frozen=True, eq=False)
class SceneArm:
    """Where a robot's joints are in a scene."""

    model: mujoco.MjModel
    robot: Robot
    joints: list[int]
    shifts: Floats  # (joints,) a link's position in the robot's model, minus the scene's qpos
    tools_m: list[Floats]  # each tool point, in the frame of the body that carries it
    base_plane_m: float | None = None  # its height in the scene, if it is level there

    @classmethod
    def built_on(cls, model: mujoco.MjModel, robot: Robot) -> "SceneArm":
        """Take a scene that was made from the robot's own model."""
        joints = [model.joint(name).id for name in robot.joint_names]
        return cls(model, robot, joints, np.zeros(len(joints)), _tools_m(robot))

    @classmethod
    def find(
        cls, model: mujoco.MjModel, robot: Robot, names: Mapping[str, str], zeros: Floats
    ) -> "SceneArm":
        """Look each joint up by its name in the scene, and refuse an arm of other kinematics."""
        joints, shifts = _joints_named(model, robot, names), np.zeros(len(zeros))
        tools_m, base_plane_m = [], None
        for tool, local_m in zip(build_tree(robot).tools, _tools_m(robot), strict=True):
            match = _matched(robot, tool.joints, model, joints, zeros)
            shifts[tool.joints] = match.shifts
            tools_m.append(match.in_body(tool.joints.index(tool.link), local_m))
            origin_m, above_m = match.in_scene(np.array([[0.0, 0, 0], [0, 0, 1]]))
            base_plane_m = float(origin_m[2]) if (above_m - origin_m)[2] > _LEVEL else None
        return cls(model, robot, joints, shifts, tools_m, base_plane_m)

    def overlaps(self, seen: Floats) -> Overlaps:
        """Return what the scene must allow for the links to reach the positions that were seen."""
        ground, base = self._ground_and_base()
        parts = Parts(self.model, self.joints, base, ground)
        overlaps = Overlaps(parts, reach_m(self.robot))
        overlaps.add(seen - self.shifts)
        if overlaps.deepest_in_ground_m > _DEEPEST_BY_ERROR_M:
            overlaps.forget_ground()
        return overlaps

    def _ground_and_base(self) -> tuple[list[int], list[int]]:
        """Sort out the fixed geoms. What stands on the ground is an obstacle, and neither."""
        model, data = self.model, mujoco.MjData(self.model)
        mujoco.mj_kinematics(model, data)
        moving = moved_by(model, self.joints)
        first = [j for j in self.joints if not moving[model.body_parentid[model.jnt_bodyid[j]]]]
        carriers = model.body_weldid[model.body_parentid[model.jnt_bodyid[first]]]
        ground, base = [], []
        for geom in np.flatnonzero(~moving[model.geom_bodyid]).tolist():
            weld = model.body_weldid[model.geom_bodyid[geom]]
            low_m, high_m = _bounds_m(model, data, geom)
            is_below = self.base_plane_m is not None and high_m[2] < self.base_plane_m + SLACK_M
            if is_below and not model.body_dofnum[weld]:
                ground.append(geom)
            elif weld in carriers and self._is_around(data.xanchor[first], low_m, high_m):
                base.append(geom)
        return ground, base

    def _is_around(self, anchors_m: Floats, low_m: Floats, high_m: Floats) -> bool:
        """Tell a base's geom, whichever body holds it: a small one at an arm's first axis."""
        near_m = 0.03 * reach_m(self.robot)
        inside = ((low_m - near_m < anchors_m) & (anchors_m < high_m + near_m))[:, :2].all(axis=1)
        return bool(inside.any() and (high_m - low_m).max() < reach_m(self.robot) / 2)


def _bounds_m(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> tuple[Floats, Floats]:
    """Return the lowest and the highest corner of a geom, in the world."""
    rotation, origin_m = data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom]
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE:
        top_m = origin_m[2] if rotation[2, 2] > _LEVEL else np.inf
        return np.full(3, -np.inf), np.array([np.inf, np.inf, top_m])
    centre_m, half_m = np.split(model.geom_aabb[geom], 2)
    corners_m = (centre_m + _CORNERS * half_m) @ rotation.T + origin_m
    return corners_m.min(axis=0), corners_m.max(axis=0)


def _joints_named(model: mujoco.MjModel, robot: Robot, names: Mapping[str, str]) -> list[int]:
    if not isinstance(model, mujoco.MjModel):
        raise TwinError(f"attach needs a compiled mujoco.MjModel, not {type(model).__name__}.")
    present, joints = [model.joint(k).name for k in range(model.njnt)], list[int]()
    for own, kind, is_arm in zip(
        robot.joint_names, robot.model.jnt_type[robot.joint_ids], robot.arm_joints, strict=True
    ):
        alone = "" if is_arm else " For the arm alone, pass gripper=False."
        if names[own] not in present:
            raise TwinError(
                f"The scene has no joint {names[own]!r}; it has {', '.join(filter(None, present))}."
                f" Pass a prefix of the arm's names as prefix=, or map them with joints=.{alone}"
            )
        if (joint := present.index(names[own])) in joints:
            raise TwinError(f"Two of the twin's joints are mapped to {names[own]!r}.")
        if model.jnt_type[joint] != kind:
            raise TwinError(f"The scene's {names[own]!r} is another type of joint.{alone}")
        joints.append(joint)
    return joints


def _matched(
    robot: Robot, arm: list[int], model: mujoco.MjModel, joints: list[int], zeros: Floats
) -> ArmMatch:
    def match(kept: list[int]) -> ArmMatch:
        return ArmMatch(robot, kept, model, [joints[k] for k in kept], zeros)

    try:
        return match(arm)
    except RobotError as difference:
        advice = "Use a model of the arm like the one in twin.robot.spec(), or fit with --robot."
        try:
            match([k for k in arm if robot.arm_joints[k]])
            advice = "If the scene has another gripper, pass gripper=False."
        except RobotError:
            pass
        raise TwinError(f"The scene's arm is not the twin's: {difference}. {advice}") from None


@lru_cache(maxsize=8)
def _tools_m(robot: Robot) -> list[Floats]:
    """Return each tool point in its joint's body, because the user's scene may lack the site."""
    data, points = mujoco.MjData(robot.model), []
    mujoco.mj_kinematics(robot.model, data)
    for name, tool in zip(robot.tool_sites, build_tree(robot).tools, strict=True):
        body = data.body(robot.model.jnt_bodyid[robot.joint_ids[tool.link]])
        points.append((data.site(name).xpos - body.xpos) @ body.xmat.reshape(3, 3))
    return points
