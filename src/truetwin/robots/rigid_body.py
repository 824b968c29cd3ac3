"""Rigid-body dynamics of a tree, M(q) a = torque + gravity(q) - coriolis(q, v).

The recursions are Featherstone's, in each link's own frame. They are written for `Value`s and
meant to be traced; run on floats they are correct but slow.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Graph, Value, evaluate, sin_cos
from truetwin.robots.links import Array, Inertia, ToolPoint, Tree, build_tree
from truetwin.robots.robot import Robot

_Z = np.array([0.0, 0.0, 1.0])
_ZERO = np.zeros(3)


class Pose:
    """The tree at one set of joint positions."""

    def __init__(self, tree: Tree, position: Sequence[Value], series_terms: int = 11) -> None:
        self.tree = tree
        self.rotations: list[Array] = []  # of each link in its parent
        self.origins: list[Array] = []
        self.axes: list[tuple[Array, Array]] = []  # angular and linear motion of a unit speed
        for link, q in zip(tree.links, position, strict=True):
            if link.slides:
                self.rotations.append(link.rotation)
                self.origins.append(link.origin_m + link.rotation[:, 2] * (q - link.reference))
                self.axes.append((_ZERO, _Z))
            else:
                s, c = sin_cos(q - link.reference, series_terms)
                self.rotations.append(link.rotation @ np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]))
                self.origins.append(link.origin_m)
                self.axes.append((_Z, _ZERO))

    def mass_matrix(self, tree: Tree) -> Array:
        """Return M(q), (joints, joints), without armature, for the masses in `tree`."""
        composite = self._composite([link.inertia for link in tree.links])
        matrix = np.zeros((len(composite),) * 2, dtype=object)
        for row, inertia in enumerate(composite):
            wrench, column = _momentum(inertia, *self.axes[row]), row
            while column >= 0:
                matrix[row, column] = matrix[column, row] = self._along_joint(column, *wrench)
                wrench, column = self._in_parent(column, *wrench), tree.links[column].parent
        return matrix

    def gravity(self, tree: Tree) -> Array:
        """Return the torque that gravity puts on each joint."""
        composite = self._composite([link.weight for link in tree.links])
        pull: dict[int, Array] = {-1: tree.gravity}
        torque = []
        for index, (link, weight) in enumerate(zip(tree.links, composite, strict=True)):
            pull[index] = self.rotations[index].T @ pull[link.parent]
            torque.append(self._along_joint(index, *_momentum(weight, _ZERO, pull[index])))
        return np.array(torque, dtype=object)

    def coriolis(self, tree: Tree, velocity: Sequence[Value]) -> Array:
        """Return the torque that would keep every joint at its present speed, gravity aside."""
        motion: dict[int, tuple[Array, ...]] = {-1: (_ZERO,) * 4}
        wrenches = []
        for index, link in enumerate(tree.links):
            spin, speed, spin_rate, speed_rate = motion[link.parent]
            back, origin = self.rotations[index].T, self.origins[index]
            turn, slide = (axis * velocity[index] for axis in self.axes[index])
            spin, speed = back @ spin + turn, back @ (speed + _cross(spin, origin)) + slide
            spin_rate, speed_rate = (
                back @ spin_rate + _cross(spin, turn),
                back @ (speed_rate + _cross(spin_rate, origin))
                + _cross(speed, turn)
                + _cross(spin, slide),
            )
            motion[index] = spin, speed, spin_rate, speed_rate
            angular, linear = _momentum(link.inertia, spin, speed)
            moment, force = _momentum(link.inertia, spin_rate, speed_rate)
            moment = moment + _cross(spin, angular) + _cross(speed, linear)
            wrenches.append((moment, force + _cross(spin, linear)))

        torque = np.zeros(len(wrenches), dtype=object)
        for index, link in reversed(list(enumerate(tree.links))):
            torque[index] = self._along_joint(index, *wrenches[index])
            if link.parent >= 0:
                moment, force = self._in_parent(index, *wrenches[index])
                parent_moment, parent_force = wrenches[link.parent]
                wrenches[link.parent] = parent_moment + moment, parent_force + force
        return torque

    def tool_position_m(self, tool: ToolPoint) -> Array:
        """Return the tool point in the world, (3,)."""
        rotation, origin = self._in_world[tool.link]
        return origin + rotation @ tool.point_m

    def tool_jacobian(self, tool: ToolPoint) -> Array:
        """Return its linear and then angular velocity in the world per joint speed, (6, joints)."""
        jacobian = np.zeros((6, len(self.axes)), dtype=object)
        index, point = tool.link, self.tool_position_m(tool)
        while index >= 0:
            rotation, origin = self._in_world[index]
            turn, slide = (rotation @ axis for axis in self.axes[index])
            jacobian[:3, index] = slide + _cross(turn, point - origin)
            jacobian[3:, index] = turn
            index = self.tree.links[index].parent
        return jacobian

    @cached_property
    def _in_world(self) -> dict[int, tuple[Array, Array]]:
        frames: dict[int, tuple[Array, Array]] = {-1: (np.eye(3), _ZERO)}
        for index, link in enumerate(self.tree.links):
            turn, origin = frames[link.parent]
            frames[index] = turn @ self.rotations[index], origin + turn @ self.origins[index]
        return frames

    def _composite(self, inertias: list[Inertia]) -> list[Inertia]:
        """Add to each link's inertia that of all the links it carries."""
        for index, link in reversed(list(enumerate(self.tree.links))):
            if link.parent >= 0:
                moved = inertias[index].moved(self.rotations[index], self.origins[index])
                inertias[link.parent] += moved
        return inertias

    def _in_parent(self, index: int, moment: Array, force: Array) -> tuple[Array, Array]:
        force = self.rotations[index] @ force
        return self.rotations[index] @ moment + _cross(self.origins[index], force), force

    def _along_joint(self, index: int, moment: Array, force: Array) -> Value:
        return force[2] if self.tree.links[index].slides else moment[2]


def invert(matrix: Array) -> Array:
    """Invert a positive definite matrix by symmetric Gauss-Jordan sweeps."""
    size = len(matrix)
    swept = np.array(matrix, dtype=object)
    for k in range(size):
        pivot = 1.0 / swept[k, k]
        column = swept[:, k].copy()
        for i in range(size):
            for j in range(i + 1):
                swept[i, j] = swept[j, i] = swept[i, j] - column[i] * pivot * column[j]
        swept[:, k] = swept[k, :] = column * pivot
        swept[k, k] = -pivot
    return -swept


def _momentum(inertia: Inertia, spin: Array, speed: Array) -> tuple[Array, Array]:
    angular = inertia.rotational @ spin + _cross(inertia.moment, speed)
    return angular, speed * inertia.mass_kg + _cross(spin, inertia.moment)


def _cross(a: Array, b: Array) -> Array:
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    )


def tool_positions(robot: Robot, position: Floats) -> Floats:
    """Return each tool point in the world, (frames, tools, 3), for (frames, joints) positions."""
    return evaluate(_traced_tools(robot), {"position": position}).reshape(len(position), -1, 3)


@lru_cache(maxsize=8)
def _traced_tools(robot: Robot) -> list[Value]:
    pose = Pose(build_tree(robot), Graph().inputs("position", len(robot.joint_names)))
    return [value for tool in pose.tree.tools for value in pose.tool_position_m(tool)]
