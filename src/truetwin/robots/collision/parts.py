"""Measure how the parts of an arm overlap each other, and the ground, in any model."""

from collections.abc import Collection, Sequence

import mujoco
import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.robots.mimics import Mimicry
from truetwin.robots.topology import ancestry

Pair = tuple[int, int]
"""Two parts: first the one that is further out along the arm, and the ground always second."""


class Parts:
    """A part is a body of the arm, by its id, or the `ground`. All else is `other`.

    `joints` are the arm's. Of the geoms that those do not move, the `fixed` ones count as their
    bodies, and those in `ground` as one part.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        joints: Sequence[int],
        fixed: Collection[int],
        ground: Collection[int] = (),
    ) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.ground, self.other = model.nbody, model.nbody + 1
        self.moving = moved_by(model, joints)
        of_geom = np.where(self.moving[model.geom_bodyid], model.geom_bodyid, self.other)
        of_geom[list(fixed)] = model.geom_bodyid[list(fixed)]
        of_geom[list(ground)] = self.ground
        self.of_geom = np.append(of_geom, self.other)  # MuJoCo gives a flex the geom -1.
        self._rank = np.append(np.where(self.moving, 1, 0) * np.arange(model.nbody), [-1, -2])
        self._mimicry = Mimicry(model, joints)
        self._chains: dict[Pair, list[int]] = {}

    def collide(self, pose: Floats, within_m: float = 0.0) -> None:
        """Put the arm at a pose in `data`, with a contact wherever two geoms are that close."""
        option = self.model.opt
        before = option.enableflags, option.disableflags, option.o_margin
        option.disableflags &= int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
        if within_m:
            option.enableflags |= int(mujoco.mjtEnableBit.mjENBL_OVERRIDE)
            option.o_margin = within_m
        try:
            self._mimicry.place(self.data, pose)
            mujoco.mj_kinematics(self.model, self.data)
            mujoco.mj_collision(self.model, self.data)
        finally:
            option.enableflags, option.disableflags, option.o_margin = before

    def depths_m(self, pose: Floats, within_m: float = 0.0) -> dict[Pair, float]:
        """Return how deeply parts overlap. For those only `within_m` of it, that is negative."""
        self.collide(pose, within_m)
        found: dict[Pair, float] = {}
        if self.data.ncon:
            pairs, distances = self.pairs(self.data).tolist(), self.data.contact.dist.tolist()
            for (outer, inner), distance in zip(pairs, distances, strict=True):
                if inner != self.other:
                    found[outer, inner] = max(found.get((outer, inner), -np.inf), -distance)
        return found

    def pairs(self, data: mujoco.MjData) -> Ints:
        """Return the `Pair` of each contact, (contacts, 2)."""
        parts = self.of_geom[data.contact.geom]
        rank = self._rank[parts]
        return np.asarray(np.where(rank[:, :1] >= rank[:, 1:], parts, parts[:, ::-1]))

    def placement_m(self, data: mujoco.MjData, pair: Pair) -> Floats:
        """Return (points, 3): where a pair's first part is, as seen from the second.

        The links between them count too, since they decide from which side it comes. On the
        ground, it is the one spot under the part.
        """
        outer, inner = pair
        if inner == self.ground:
            return np.asarray(data.xipos[[outer]] * [1.0, 1.0, 0.0])
        if pair not in self._chains:
            beyond = set(ancestry(self.model, outer)) - set(ancestry(self.model, inner))
            self._chains[pair] = sorted(beyond)
        centres_m = data.xipos[self._chains[pair]] - data.xpos[inner]
        return np.asarray(centres_m @ data.xmat[inner].reshape(3, 3))


def moved_by(model: mujoco.MjModel, joints: Sequence[int]) -> Bools:
    """Return which bodies any of these joints carries."""
    moved = np.isin(np.arange(model.nbody), model.jnt_bodyid[list(joints)])
    for body in range(1, model.nbody):
        moved[body] |= moved[model.body_parentid[body]]
    return moved
