"""Where closing fingers first meet an object. It is geometry, and no evidence of a hold."""

from collections.abc import Callable

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.shapes import solid_geoms
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.poses import to_vectors
from truetwin.tasks.scene.tabletop import Tabletop

_COARSE_STEPS = 32  # of a finger's travel, in the search for its first contact
_BISECTIONS = 12  # of that step, which leaves less than a micron of a 10 cm stroke
_FAR_M = 0.2  # beyond any finger's distance from what it is to grasp
_TOUCHING_M = 2e-5  # A smaller gap counts as a contact.


class Projector:
    """Fingers that share a joint stop together at the first contact; others stop each by itself."""

    def __init__(self, scene: Tabletop, item: int) -> None:
        self._gripper, self._model = scene.gripper, scene.solid_model
        self._data, self._object_qpos = mujoco.MjData(self._model), scene.object_qpos[item]
        self._object = solid_geoms(self._model, scene.object_bodies[item])
        robot, fingers = self._gripper.robot, self._gripper.fingers
        self._sides = [solid_geoms(self._model, side) for side in fingers.sides]
        self._pose = robot.model.qpos0[robot.qpos_ids]
        self._T_world_tool = self._gripper.poses(self._pose[None])[0]
        self._moved = [self._moved_by(k) for k in range(len(self._gripper.joints))]

    def close(self, T_tool_object: Floats, opening: float) -> Floats | None:
        """Return the gripper's joints at contact, closing from `opening`; None if they miss."""
        self._place(T_tool_object)
        position = self._gripper.position(opening)
        for joint, geoms in enumerate(self._moved):
            start, end = position[joint], self._gripper.fingers.closed[joint]

            def touches(value: float, joint: int = joint, geoms: list[int] = geoms) -> bool:
                position[joint] = value
                self._open(position)
                return self._distance_m(geoms, _TOUCHING_M) <= 0

            if (free := _last_free(touches, start, end)) is None:
                return None
            position[joint] = free
        return position

    def centre(self, T_tool_object: Floats, opening: float) -> tuple[float, float] | None:
        """Return the opening, and the object's shift along x, at which both fingers touch it.

        The object must lie between the fingers at `opening`, or else the answer is None.
        """
        pose, gap_m = T_tool_object.copy(), float(self._gripper.gap_m(opening))
        for attempt in range(40):
            self._place(pose)
            self._open(self._gripper.position(opening))
            near_m, far_m = (self._distance_m(side, _FAR_M) for side in self._sides)
            if attempt == 0 and min(near_m, far_m) < 0:
                return None
            if max(abs(near_m), abs(far_m)) < _TOUCHING_M:
                break
            # Short of the full distance, so that nothing overshoots into the object.
            gap_m -= 0.8 * (near_m + far_m)
            before_m = self._gripper.centre_m(opening)[0]
            opening = self._gripper.opening_for(gap_m)
            pose[0, 3] += 0.4 * (far_m - near_m) + self._gripper.centre_m(opening)[0] - before_m
        touching = max(near_m, far_m) < 10 * _TOUCHING_M
        return (opening, float(pose[0, 3] - T_tool_object[0, 3])) if touching else None

    def gap_m(self, qpos: Floats) -> float:
        """Return how far the further finger is from the object, in a state of the scene."""
        self._data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        return max(self._distance_m(side, _FAR_M) for side in self._sides)

    def _place(self, T_tool_object: Floats) -> None:
        self._data.qpos[self._object_qpos] = to_vectors(self._T_world_tool @ T_tool_object[None])[0]

    def _open(self, position: Floats) -> None:
        self._pose[self._gripper.joints] = position
        qpos = full_qpos(self._gripper.robot, self._pose)
        self._data.qpos[: len(qpos)] = qpos
        mujoco.mj_kinematics(self._model, self._data)

    def _distance_m(self, geoms: list[int], most_m: float) -> float:
        model, data = self._model, self._data
        return min(
            float(mujoco.mj_geomDistance(model, data, geom, part, most_m, None))
            for geom in geoms
            for part in self._object
        )

    def _moved_by(self, joint: int) -> list[int]:
        position = self._gripper.position(0.0)
        self._open(position)
        before = self._data.geom_xpos.copy()
        position[joint] = self._gripper.fingers.open[joint]
        self._open(position)
        moved = np.abs(self._data.geom_xpos - before).max(axis=1) > 1e-6
        return [geom for side in self._sides for geom in side if moved[geom]]


def _last_free(touches: Callable[[float], bool], start: float, end: float) -> float | None:
    """Sweep, then bisect. A contact that comes and goes between two coarse steps is missed."""
    free = start
    for blocked in np.linspace(start, end, _COARSE_STEPS + 1).tolist():
        if touches(blocked):
            break
        free = blocked
    else:
        return None
    for _ in range(_BISECTIONS):
        middle = (free + blocked) / 2
        free, blocked = (free, middle) if touches(middle) else (middle, blocked)
    return free
