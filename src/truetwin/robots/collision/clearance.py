"""A robot alone on a table, for asking what a pose would hit."""

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.parts import Pair, Parts, moved_by
from truetwin.robots.reach import random_poses
from truetwin.robots.robot import Robot, compile_spec

TABLE = "the table"

_SURVEY_POSES = 64
_BY_DESIGN = 0.9  # Parts that overlap in this share of all poses are built that way.
_POINT_M = 1e-3
_ONLY_THE_TABLE = 2**30  # a collision bit that no model is likely to use


class Clearance:
    """The model's collision shapes, and a level plane. Loose objects in its file are left out."""

    def __init__(self, robot: Robot, table_height_m: float) -> None:
        model = _on_a_table(robot, table_height_m)
        joints = [model.joint(name).id for name in robot.joint_names]
        static = np.flatnonzero(model.body_weldid[model.geom_bodyid] == 0)
        planes = model.geom_type[static] == int(mujoco.mjtGeom.mjGEOM_PLANE)
        self.parts = Parts(model, joints, static[~planes], static[planes])
        fingers = [joint for joint, arm in zip(joints, robot.arm_joints, strict=True) if not arm]
        self._ignored = _closing_on_each_other(model, joints, fingers) | self._by_design(robot)

    def depths_m(self, pose: Floats, within_m: float = 0.0) -> dict[Pair, float]:
        """Return the overlaps that a motion could cause or avoid; see `Parts.depths_m`."""
        found = self.parts.depths_m(pose, within_m)
        return {pair: depth_m for pair, depth_m in found.items() if pair not in self._ignored}

    def name(self, part: int) -> str:
        """Return what to call a part."""
        if part == self.parts.ground:
            return TABLE
        return "the scene" if part == 0 else self.parts.model.body(part).name or f"body {part}"

    def _by_design(self, robot: Robot) -> set[Pair]:
        seen = [self.parts.depths_m(pose) for pose in random_poses(robot, _SURVEY_POSES)]
        found = set()
        for pair in {pair for depths in seen for pair in depths}:
            depths_m = [depths[pair] for depths in seen if pair in depths]
            # A turret may reach below the table's top. A link that can dig in is never excused.
            steady = pair[1] != self.parts.ground or np.ptp(depths_m) < _POINT_M
            if len(depths_m) >= _BY_DESIGN * _SURVEY_POSES and steady:
                found.add(pair)
        return found


def _on_a_table(robot: Robot, table_height_m: float) -> mujoco.MjModel:
    spec = robot.spec()
    for pair in list(spec.pairs):  # They may carry the allowances of an earlier export.
        pair.margin = pair.gap = 0
    for geom in spec.geoms:
        geom.margin = geom.gap = 0
        if geom.type == mujoco.mjtGeom.mjGEOM_PLANE:
            geom.contype = geom.conaffinity = 0
    every_kind = 2**31 - 1
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        pos=[0, 0, table_height_m],
        contype=every_kind,
        conaffinity=every_kind,
    )
    # A model may have no collision shapes. Its joints and tools still stay above the table.
    for point in [*map(spec.site, robot.tool_sites), *map(spec.joint, robot.joint_names)]:
        point.parent.add_geom(
            type=mujoco.mjtGeom.mjGEOM_SPHERE,
            size=[_POINT_M, 0, 0],
            pos=point.pos,
            contype=0,
            conaffinity=_ONLY_THE_TABLE,
            mass=0,
        )
    return compile_spec(spec, robot.name)


def _closing_on_each_other(
    model: mujoco.MjModel, joints: list[int], fingers: list[int]
) -> set[Pair]:
    """Return the pairs within each hand, which meet whenever it closes on nothing."""
    pairs: set[Pair] = set()
    for finger in fingers:
        carriers = [j for j in joints if j not in fingers]
        carriers = [j for j in carriers if moved_by(model, [j])[model.jnt_bodyid[finger]]]
        hand = np.flatnonzero(moved_by(model, carriers[-1:])).tolist()
        pairs |= {(outer, inner) for outer in hand for inner in hand}
    return pairs
