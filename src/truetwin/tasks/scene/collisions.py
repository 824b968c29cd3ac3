"""Sampled collision checks of a whole scene. They say nothing of the time between samples."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.tasks.scene.tabletop import SUPPORT, Arrangement, Tabletop

FINGERS = "fingers"

_GRAZE_M = 1e-6


@dataclass(frozen=True)
class Allowed:
    """Two things that may touch. Each is a link, an object, an obstacle, the fingers or support."""

    first: str
    second: str
    depth_m: float


@dataclass(frozen=True)
class CollisionPhase:
    """Samples from `start` up to `stop`, and the contacts that are allowed in them."""

    name: str
    start: int
    stop: int
    allowed: Sequence[Allowed]


@dataclass(frozen=True)
class Collision:
    """A contact that is not allowed, or is too deep."""

    sample: int
    phase: str
    pair: tuple[str, str]
    depth_m: float

    def __str__(self) -> str:
        first, second = self.pair
        return f"{first} is {1000 * self.depth_m:.1f} mm into {second} during {self.phase}"


class CollisionChecker:
    """Checks every link, object and obstacle. Links that share a joint are not compared."""

    def __init__(self, scene: Tabletop) -> None:
        self._scene, self._model = scene, scene.solid_model
        self._data, self._wider = mujoco.MjData(self._model), copy.copy(self._model)
        self._wider.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_OVERRIDE
        robot = scene.gripper.robot.model
        of_body = [robot.body(body).name for body in range(robot.nbody)]
        of_body += [SUPPORT] * (self._model.nbody - robot.nbody)
        names = [item.name for item in scene.items]
        names += [SUPPORT if fixed.supports else fixed.name for fixed in scene.obstacles]
        for name, bodies in zip(names, scene.object_bodies + scene.obstacle_bodies, strict=True):
            for body in bodies:
                of_body[body] = name
        self.names = list(dict.fromkeys(of_body))
        self.links = self.names[: robot.nbody]
        self._of_geom = np.array([self.names.index(of_body[b]) for b in self._model.geom_bodyid])
        self._groups = {name: [k] for k, name in enumerate(self.names)}
        self._groups[FINGERS] = [body for side in scene.gripper.fingers.sides for body in side]

    def contacts(
        self, qpos: Floats, arrangement: Arrangement, within_m: float = 0.0
    ) -> tuple[Ints, Ints, Floats]:
        """Return each contact's sample, its two things (among `names`), and its depth.

        Things that are only `within_m` of each other are listed too, with a negative depth.
        """
        model, data = self._wider if within_m else self._model, self._data
        self._wider.opt.o_margin = within_m
        self._scene.arrange(data, arrangement)
        geoms, distances = [], []
        for data.qpos[:] in qpos:
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            found = data.contact
            geoms.append(found.geom.copy())
            distances.append(found.dist.copy())
        samples = np.repeat(np.arange(len(qpos)), [len(row) for row in distances])
        pairs = np.sort(self._of_geom[np.vstack(geoms)], axis=1)
        return samples, pairs, -np.concatenate(distances)

    def first_collision(
        self, qpos: Floats, arrangement: Arrangement, phases: Sequence[CollisionPhase]
    ) -> Collision | None:
        """Check (samples, nq), which the phases must cover exactly."""
        return self.collisions(qpos, arrangement, phases, 0.0)[0]

    def collisions(
        self,
        qpos: Floats,
        arrangement: Arrangement,
        phases: Sequence[CollisionPhase],
        room_m: float,
    ) -> tuple[Collision | None, Collision | None]:
        """Return the first collision, and the first time that the arm is within `room_m` of one."""
        edges = [0, *(phase.stop for phase in phases)]
        assert edges == [*(phase.start for phase in phases), len(qpos)]
        samples, pairs, depths_m = self.contacts(qpos, arrangement, room_m)
        of_phase = np.searchsorted(edges, samples, "right") - 1
        allowed_m = np.array([self._table(phase.allowed) for phase in phases])[of_phase, *pairs.T]

        def first_of(marked: Bools) -> Collision | None:
            if not len(wrong := np.flatnonzero(marked)):
                return None
            earliest = wrong[samples[wrong] == samples[wrong[0]]]
            k = earliest[np.argmax(depths_m[earliest])]
            first, second = (self.names[thing] for thing in pairs[k])
            phase = phases[of_phase[k]].name
            return Collision(int(samples[k]), phase, (first, second), float(depths_m[k]))

        is_near = (allowed_m == 0) & (pairs[:, 1] >= len(self.links))
        return first_of(depths_m > allowed_m + _GRAZE_M), first_of(is_near)

    def _table(self, allowed: Iterable[Allowed]) -> Floats:
        table = np.zeros((len(self.names),) * 2)
        for contact in allowed:
            for first in self._groups[contact.first]:
                for second in self._groups[contact.second]:
                    table[first, second] = max(table[first, second], contact.depth_m)
        return np.maximum(table, table.T)
