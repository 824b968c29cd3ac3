"""Where the real arm was seen, it can be, however much its model overlaps there.

Collision shapes are hulls and boxes, and encoders' zeros are a few degrees off. So a folded arm's
model is centimetres inside itself, and its fingertips are inside the table. Such an overlap is
allowed as deep as it was seen, and only near where it was seen.
"""

from collections import defaultdict
from collections.abc import Iterable

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.parts import Pair, Parts

SLACK_M = 0.003
"""Beyond the depth that was seen. A twin never repeats a pose exactly."""

# In shares of the arm's reach: how far from a sighting its allowance is whole, and where it ends.
_ON_THE_ARM = (0.04, 0.14)
_ON_THE_GROUND = (0.15, 0.45)  # A table is level, so one sighting says more about it.


class Overlaps:
    """The overlaps of a model at the poses in which the real arm was seen."""

    def __init__(self, parts: Parts, reach_m: float) -> None:
        self.parts, self._reach_m = parts, reach_m
        self._sightings: dict[Pair, tuple[Floats, Floats]] = {}  # placements, and depths allowed
        self._known = np.zeros((parts.other + 1,) * 2, dtype=bool)

    def add(self, poses: Iterable[Floats]) -> None:
        """Take it that the real arm was seen in these poses."""
        parts, rows = self.parts, defaultdict(list)
        for key, earlier in self._sightings.items():
            rows[key] = list(zip(*earlier, strict=True))
        for pose in poses:
            for pair, depth_m in parts.depths_m(pose, SLACK_M).items():
                rows[self._key(pair)].append(
                    (parts.placement_m(parts.data, pair), depth_m + SLACK_M)
                )
        for (outer, inner), sightings in rows.items():
            placements_m, depths_m = map(np.array, zip(*sightings, strict=True))
            self._sightings[outer, inner] = placements_m, depths_m
            self._known[slice(parts.ground) if inner == parts.ground else outer, inner] = True

    @property
    def deepest_in_ground_m(self) -> float:
        """How far below the ground any part was seen."""
        sightings = self._sightings.get((self.parts.ground,) * 2)
        return 0.0 if sightings is None else float(sightings[1].max()) - SLACK_M

    def forget_ground(self) -> None:
        """Allow no overlap with the ground."""
        self._sightings.pop((self.parts.ground,) * 2, None)
        self._known[:, self.parts.ground] = False

    def allowed_m(self, data: mujoco.MjData, pair: Pair) -> float:
        """Return how deeply two parts may overlap, as they now stand in `data`."""
        if not self._known[pair]:
            return 0.0
        placements_m, depths_m = self._sightings[self._key(pair)]
        whole, none = _ON_THE_GROUND if pair[1] == self.parts.ground else _ON_THE_ARM
        apart_m = placements_m - self.parts.placement_m(data, pair)
        away = np.sqrt(np.einsum("ijk,ijk->ij", apart_m, apart_m).max(axis=1)) / self._reach_m
        return max(float((np.clip((none - away) / (none - whole), 0, 1) * depths_m).max()), 0.0)

    def let_pass(self) -> None:
        """Change the model, so that the parts that were seen in each other never collide.

        This is for a compiled model that `step` cannot run. The ground stays as it is.
        """
        model = self.parts.model
        bodies = [
            body for pair in self._sightings if self.parts.ground not in pair for body in pair
        ]
        passing = np.isin(model.geom_bodyid, bodies) & (self.parts.of_geom[:-1] < self.parts.ground)
        kinds, affinities = model.geom_contype.copy(), model.geom_conaffinity.copy()
        taken = np.bitwise_or.reduce(np.append(kinds, affinities))
        free = (1 << bit for bit in range(31) if not taken >> bit & 1)
        # Each kind of them gets a bit of its own, which only the other geoms answer to.
        for (kind, affinity), bit in zip(
            sorted({*zip(kinds[passing], affinities[passing], strict=True)}), free, strict=False
        ):
            own = passing & (kinds == kind) & (affinities == affinity)
            model.geom_conaffinity[~passing & (affinities & kind | kinds & affinity != 0)] |= bit
            model.geom_contype[own], model.geom_conaffinity[own] = bit, 0
        for name in ("contype", "conaffinity"):
            of_bodies = getattr(model, f"body_{name}")
            np.bitwise_or.at(of_bodies, model.geom_bodyid, getattr(model, f"geom_{name}"))

    def step(self, data: mujoco.MjData) -> None:
        """Do `mj_step`, with contacts that push back only beyond the depth that is allowed."""
        model = self.parts.model
        if not self._sightings:
            mujoco.mj_step(model, data)
            return
        mujoco.mj_step1(model, data)
        if data.ncon and self._relieve(data):
            mujoco.mj_makeConstraint(model, data)
            mujoco.mj_island(model, data)
            mujoco.mj_projectConstraint(model, data)
            mujoco.mj_referenceConstraint(model, data)
        elif model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
            mujoco.mj_step(model, data)  # `mj_step2` would take an Euler step.
            return
        mujoco.mj_step2(model, data)

    def _relieve(self, data: mujoco.MjData) -> bool:
        pairs = self.parts.pairs(data)
        if not self._known[pairs[:, 0], pairs[:, 1]].any():
            return False
        listed: list[Pair] = [(outer, inner) for outer, inner in pairs.tolist()]
        by_pair = {pair: self.allowed_m(data, pair) for pair in set(listed)}
        allowed_m, contact = np.array([by_pair[pair] for pair in listed]), data.contact
        relieved = allowed_m > 0
        contact.includemargin[relieved] = -allowed_m[relieved]
        contact.exclude[relieved] = contact.dist[relieved] >= -allowed_m[relieved]
        contact.efc_address[:] = -1
        return bool(relieved.any())

    def _key(self, pair: Pair) -> Pair:
        """Where one part was below the ground, the ground is not in the way of any."""
        return (pair[1], pair[1]) if pair[1] == self.parts.ground else pair


def allow_overlaps(
    spec: mujoco.MjSpec, parts: Parts, poses: Iterable[Floats], slack_m: float = SLACK_M
) -> None:
    """Let each two geoms of a model sink into each other as deeply as they do at these poses.

    This is for plain MuJoCo, which cannot ask where they are: the depth holds in every pose.
    `parts.model` must be fresh from `spec`.
    """
    deepest: dict[tuple[int, int], float] = {}
    for pose in poses:
        parts.collide(pose, slack_m)
        contact = parts.data.contact
        of_arm = parts.pairs(parts.data)[:, 1] != parts.other
        for geoms, distance in zip(
            contact.geom[of_arm].tolist(), contact.dist[of_arm], strict=True
        ):
            key = min(geoms), max(geoms)
            deepest[key] = max(deepest.get(key, -np.inf), -float(distance))
    geoms = {geom.id: geom for geom in spec.geoms}
    pairs = {frozenset((pair.geomname1, pair.geomname2)): pair for pair in spec.pairs}
    for ids, depth_m in sorted(deepest.items()):
        for k in ids:
            geoms[k].name = geoms[k].name or f"{geoms[k].parent.name}:geom{k}"
        first, second = (geoms[k].name for k in ids)
        pair = pairs.get(frozenset((first, second))) or spec.add_pair(
            geomname1=first, geomname2=second
        )
        # The gap has MuJoCo look for meshes' contacts at their true surfaces.
        pair.gap = round(max(depth_m + slack_m, 0.0), 5)
        pair.margin = -pair.gap
