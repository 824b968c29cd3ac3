"""Forward kinematics of whole paths at once."""

from functools import lru_cache

import numpy as np

from truetwin.arrays import Floats
from truetwin.motion.poses import inverse, pose_of
from truetwin.robots.mimics import mimics_of
from truetwin.robots.robot import Robot
from truetwin.twin.links import build_tree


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
        axes = links[:, :, :3, 2]
        swing = np.cross(axes, poses[:, :3, 3] - links[:, :, :3, 3])
        slides = self._slides[:, None, None]
        columns = np.concatenate([np.where(slides, axes, swing), np.where(slides, 0.0, axes)], 2)
        return poses, columns.transpose(1, 2, 0)

    def _link_poses(self, path: Floats) -> Floats:
        moved = (path - self._reference).T
        angle = np.where(self._slides[:, None], 0.0, moved)
        links = np.tile(np.eye(4), (*moved.shape, 1, 1))
        links[..., 0, 0] = links[..., 1, 1] = np.cos(angle)
        links[..., 1, 0] = np.sin(angle)
        links[..., 0, 1], links[..., 2, 3] = -links[..., 1, 0], moved - angle
        links = self._steps[:, None] @ links
        for k in range(1, len(links)):
            links[k] = links[k - 1] @ links[k]
        return links


def full_qpos(robot: Robot, path: Floats) -> Floats:
    """Return the model's `qpos` for positions of the driven joints, with those that mimic them."""
    spread, offset = _mimicry(robot)
    return np.asarray(path @ spread + offset)


@lru_cache(maxsize=8)
def _mimicry(robot: Robot) -> tuple[Floats, Floats]:
    model, driven = robot.model, robot.joint_ids.tolist()
    spread, offset = np.zeros((len(driven), model.nq)), model.qpos0.copy()
    spread[np.arange(len(driven)), robot.qpos_ids], offset[robot.qpos_ids] = 1.0, 0.0
    for joint, mimic in mimics_of(model, driven).items():
        spread[driven.index(mimic.leader), model.jnt_qposadr[joint]] = mimic.multiplier
        offset[model.jnt_qposadr[joint]] = mimic.offset
    return spread, offset
