"""An arm with a two-fingered gripper, measured from its model.

The tool frame lies between the closed fingertips. Its x crosses the pads and its z points back to
the wrist, so it matches the frame of an upright object that is grasped from above. An `opening`
is the share of the gripper's travel: 0 is closed and 1 is open.
"""

import numpy as np
from numpy.typing import ArrayLike

from truetwin.core.arrays import Floats
from truetwin.robots.collision.shapes import geometry_digest, outline, solid_geoms
from truetwin.robots.grippers.fingers import find_fingers, for_grasping, posed, tip_geom
from truetwin.robots.kinematics import Kinematics
from truetwin.robots.poses import apply, inverse, pose_of
from truetwin.robots.robot import Robot
from truetwin.robots.topology import subtree

_OPENINGS = np.linspace(0, 1, 65)
_MOST_POINTS = 32  # of one shape; beyond that, its bounding box stands for it


class Gripper:
    """`robot` is the given one with flat pads. Positions are of links, not of encoders."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot = for_grasping(robot)
        self.fingers = fingers = find_fingers(robot)
        self.joints = np.flatnonzero(~robot.arm_joints)
        model, shut = robot.model, posed(robot, fingers.closed)
        self.bodies = subtree(model, fingers.hand)
        self.digest = geometry_digest(model, range(model.nbody))

        pads = [tip_geom(robot, fingers, side) for side in (0, 1)]
        edges = [
            _tip_edge(outline(model, shut, [pad]) @ fingers.axes, inward)
            for pad, inward in zip(pads, (1, -1), strict=True)
        ]
        between = np.mean(
            [outline(model, shut, [pad])[edge] for pad, edge in zip(pads, edges, strict=True)],
            (0, 1),
        )
        T_world_tool = pose_of(fingers.axes, between)
        T_world_hand = pose_of(shut.xmat[fingers.hand].reshape(3, 3), shut.xpos[fingers.hand])
        self.T_hand_tool = inverse(T_world_hand) @ T_world_tool
        self.kinematics = Kinematics(robot, T_world_tool)

        tips, corners = [], []
        for opening in _OPENINGS:
            data = posed(robot, self.position(opening))
            shapes = {
                geom: apply(inverse(T_world_tool), outline(model, data, [geom]))
                for geom in solid_geoms(model, self.bodies)
            }
            tips.append([shapes[p][e].mean(axis=0) for p, e in zip(pads, edges, strict=True)])
            corners.append(np.vstack([_few(points) for points in shapes.values()]))
        self._tips_m, self._corners_m = np.array(tips), np.array(corners)
        self._gaps_m = np.maximum.accumulate(np.diff(self._tips_m[:, :, 0])[:, 0])

    def position(self, opening: ArrayLike) -> Floats:
        """Return (..., gripper's joints)."""
        closed, wide = self.fingers.closed, self.fingers.open
        return np.asarray(closed + np.asarray(opening)[..., None] * (wide - closed))

    def opening(self, path: Floats) -> Floats:
        """Return the opening of (..., robot's joints)."""
        closed, wide = self.fingers.closed, self.fingers.open
        return np.asarray(((path[..., self.joints] - closed) / (wide - closed)).mean(axis=-1))

    def gap_m(self, opening: ArrayLike) -> Floats:
        """Return the distance between the fingertips."""
        return np.asarray(np.interp(np.asarray(opening), _OPENINGS, self._gaps_m))

    def opening_for(self, gap_m: float) -> float:
        """Reverse `gap_m`, as far as the gripper opens."""
        return float(np.interp(gap_m, self._gaps_m, _OPENINGS))

    def centre_m(self, opening: float) -> Floats:
        """Return the point between the fingertips, in the tool frame."""
        return _at(self._tips_m, opening).mean(axis=0)  # type: ignore[no-any-return]

    def grasp_point_m(self, T_frame_tool: Floats, opening: float) -> Floats:
        """Return the same point in another frame."""
        return np.asarray(apply(T_frame_tool, self.centre_m(opening)[None])[0])

    def corners_m(self, opening: float) -> Floats:
        """Return points that outline the hand and the fingers, in the tool frame."""
        return _at(self._corners_m, opening)

    def corners_along(self, T_world_tool: Floats, openings: Floats) -> Floats:
        """Return those points in the world, (samples, points, 3), at about each opening."""
        rows = np.rint(np.clip(openings, 0, 1) * (len(_OPENINGS) - 1)).astype(int)
        return apply(T_world_tool, self._corners_m[rows])

    def lowest_m(self, T_world_tool: Floats, opening: float) -> float:
        """Return the height of the gripper's lowest point."""
        return float(apply(T_world_tool, self.corners_m(opening))[..., 2].min())

    def poses(self, path: Floats) -> Floats:
        """Return the tool frame in the world for (samples, robot's joints)."""
        return self.kinematics.poses(path[:, self.kinematics.joints])


def _tip_edge(corners_m: Floats, inward: int) -> list[int]:
    """Return the two corners of a pad that are on its inner face and at its tip."""
    face = np.argsort(-inward * corners_m[:, 0], kind="stable")[:4]
    return list(face[np.argsort(corners_m[face, 2], kind="stable")[:2]])


def _few(points_m: Floats) -> Floats:
    if len(points_m) <= _MOST_POINTS:
        return points_m
    ends = np.array([points_m.min(axis=0), points_m.max(axis=0)]).T
    return np.stack(np.meshgrid(*ends), axis=-1).reshape(-1, 3)


def _at(table: Floats, opening: float) -> Floats:
    place = min(max(float(opening), 0.0), 1 - 1e-9) * (len(_OPENINGS) - 1)
    below, above = table[int(place) : int(place) + 2]
    return np.asarray(below + place % 1 * (above - below))
