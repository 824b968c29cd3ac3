"""Forward kinematics of whole paths at once."""

from functools import lru_cache

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.core.machine_code import compiled
from truetwin.robots.links import build_tree
from truetwin.robots.mimics import Mimicry
from truetwin.robots.poses import inverse, pose_of
from truetwin.robots.robot import Robot


class Kinematics:
    """The pose of one frame on the last link of an arm. Paths are (samples, arm's joints)."""

    def __init__(self, robot: Robot, T_world_frame_as_modelled: Floats) -> None:
        tree = build_tree(robot)
        self.joints = np.flatnonzero(robot.arm_joints)
        self._links = [tree.links[k] for k in self.joints]
        self._steps = np.array([pose_of(link.rotation, link.origin_m) for link in self._links])
        self._slides = robot.slides[self.joints]
        self._reference = np.array([link.reference for link in self._links])
        last = self._link_poses(self._reference[None])[-1, 0]
        self._T_last_frame = inverse(last) @ T_world_frame_as_modelled

    def poses(self, path: Floats) -> Floats:
        """Return the frame in the world, (samples, 4, 4)."""
        return np.asarray(self._link_poses(path)[-1] @ self._T_last_frame)

    def linearised(self, path: Floats) -> tuple[Floats, Floats]:
        """Return the poses, and the world's Jacobians, (samples, 6, joints), linear part first."""
        links = self._link_poses(path)
        poses = links[-1] @ self._T_last_frame
        return poses, _jacobians(links, poses, self._slides)

    def _link_poses(self, path: Floats) -> Floats:
        moved = np.ascontiguousarray(path - self._reference)
        return np.asarray(_chain(self._steps, self._slides, moved))


@compiled(nogil=True)
def _jacobians(links: Floats, poses: Floats, slides: Bools) -> Floats:
    columns = np.zeros((len(poses), 6, len(links)))
    for k, pose in enumerate(poses):
        for joint, link in enumerate(links[:, k]):
            for row in range(3):
                a, b = (row + 1) % 3, (row + 2) % 3
                swing = link[a, 2] * (pose[b, 3] - link[b, 3]) - link[b, 2] * (
                    pose[a, 3] - link[a, 3]
                )
                columns[k, row, joint] = link[row, 2] if slides[joint] else swing
                columns[k, 3 + row, joint] = 0.0 if slides[joint] else link[row, 2]
    return columns


@compiled(nogil=True)
def _chain(steps: Floats, slides: Bools, moved: Floats) -> Floats:
    """Return (joints, samples, 4, 4). Each joint turns about its own z axis, or slides along it."""
    links = np.zeros((len(steps), len(moved), 4, 4))
    links[..., 3, 3] = 1.0
    for k, step in enumerate(steps):
        for sample, link in enumerate(links[k]):
            slide, angle = (moved[sample, k], 0.0) if slides[k] else (0.0, moved[sample, k])
            cos, sin = np.cos(angle), np.sin(angle)
            for row in range(3):
                for column in range(4):
                    for inner in range(4):
                        before = links[k - 1, sample, row, inner] if k else 1.0 * (row == inner)
                        link[row, column] += before * step[inner, column]
                x, y = link[row, 0], link[row, 1]
                link[row, 0], link[row, 1] = cos * x + sin * y, cos * y - sin * x
                link[row, 3] += slide * link[row, 2]
    return links


def full_qpos(robot: Robot, path: Floats) -> Floats:
    """Return the model's `qpos` for positions of the driven joints, with those that mimic them."""
    return _mimicry(robot).qpos(path)


@lru_cache(maxsize=8)
def _mimicry(robot: Robot) -> Mimicry:
    return Mimicry(robot.model, robot.joint_ids.tolist())
