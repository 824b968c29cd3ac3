"""An arm as rigid links: where each is at given joint positions, and roughly what it fills."""

from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.digits import shape_points
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.reach import reach_m
from truetwin.robots.robot import Robot
from truetwin.robots.topology import ancestry

WORLD = 0
"""The link of all that stands still, the arm's base included."""

_MARGIN = 0.03  # of the reach: cables, mounts and held objects stick out of a link's shape


@dataclass(frozen=True, eq=False)
class Poses:
    """Every link and joint in the world, in each of some frames."""

    rotation: Floats  # (frames, links, 3, 3)
    origin_m: Floats  # (frames, links, 3)
    # Joint k moves a point x of a link beyond it by spin[k] x x + drift[k], for each radian.
    spin: Floats  # (frames, joints, 3)
    drift: Floats  # (frames, joints, 3)


class Skeleton:
    """A link is a body together with all that is welded to it."""

    def __init__(self, robot: Robot) -> None:
        model = robot.model
        self.robot, self.reach_m, self._data = robot, reach_m(robot), mujoco.MjData(model)
        self.bodies, self.link_of_body = np.unique(model.body_weldid, return_inverse=True)
        lines = [ancestry(model, int(body)) for body in self.bodies]
        jointed = model.jnt_bodyid[robot.joint_ids]
        self.moved_by = np.array([np.isin(jointed, line) for line in lines])  # (links, joints)
        self.is_driven = np.isin(self.bodies, [0, *jointed])  # Others follow in some linkage.
        self.hands = [
            int(self.link_of_body[model.site(name).bodyid[0]]) for name in robot.tool_sites
        ]

        mujoco.mj_kinematics(model, self._data)
        sites_m = [self._data.site(name).xpos for name in robot.tool_sites]
        self.tools_m = [self.in_link(*pair) for pair in zip(self.hands, sites_m, strict=True)]
        clouds = [self._cloud(link) for link in range(len(self.bodies))]
        self.centre_m = np.array([(cloud.min(axis=0) + cloud.max(axis=0)) / 2 for cloud in clouds])
        margin = (_MARGIN * self.reach_m) ** 2 * np.eye(3)
        spreads = [np.cov(cloud.T, bias=True) + margin for cloud in clouds]
        self.precision = np.linalg.inv(spreads)  # (links, 3, 3) of a point about the centre

    def at(self, position: Floats) -> Poses:
        """Place the links at (frames, joints) true positions."""
        model, data, count = self.robot.model, self._data, len(position)
        rotation, origin_m = np.empty((count, model.nbody, 9)), np.empty((count, model.nbody, 3))
        axes, anchors_m = np.empty((2, count, model.njnt, 3))
        for k, qpos in enumerate(full_qpos(self.robot, position)):
            data.qpos = qpos
            mujoco.mj_kinematics(model, data)
            rotation[k], origin_m[k], axes[k], anchors_m[k] = (
                data.xmat,
                data.xpos,
                data.xaxis,
                data.xanchor,
            )
        axes, anchors_m = axes[:, self.robot.joint_ids], anchors_m[:, self.robot.joint_ids]
        slides = self.robot.slides[:, None]
        return Poses(
            rotation[:, self.bodies].reshape(count, -1, 3, 3),
            origin_m[:, self.bodies],
            np.where(slides, 0.0, axes),
            np.where(slides, axes, np.cross(anchors_m, axes)),
        )

    def before(self, link: int) -> int:
        """Return the link that carries this one."""
        return int(self.link_of_body[self.robot.model.body_parentid[self.bodies[link]]])

    def tools_in_world(self, poses: Poses) -> Floats:
        """Return the tool points, (frames, hands, 3)."""
        turned = np.einsum("fhij,hj->fhi", poses.rotation[:, self.hands], np.array(self.tools_m))
        return np.asarray(turned + poses.origin_m[:, self.hands])

    def in_link(self, link: int, world_m: Floats) -> Floats:
        """Express points in a link's frame, with the arm as it was last placed."""
        body = self.bodies[link]
        return np.asarray((world_m - self._data.xpos[body]) @ self._data.xmat[body].reshape(3, 3))

    def _cloud(self, link: int) -> Floats:
        """Return points on a link. The joints at its ends stand in for shapes that it lacks."""
        model, data = self.robot.model, self._data
        bodies = np.flatnonzero(self.link_of_body == link)
        ends = np.union1d(bodies, np.flatnonzero(np.isin(model.body_parentid, bodies)))
        shapes = [shape_points(model, data, int(body)) for body in bodies]
        return self.in_link(link, np.vstack([data.xpos[ends], *shapes]))
