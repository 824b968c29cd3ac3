"""One thing in a running simulation, as a model's hook and a predicate see it."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.engine import Engine
from truetwin.explore.lab.scene import HELD, POSITION

Vector = Sequence[float] | Floats

CREEPING, NEAREST_M = 1e-3, 1e-3  # in m/s, and m: below these, a direction fades to zero


class Body:
    """`body["water"]` reads or writes a feature. Vectors are in the world's frame."""

    def __init__(self, engine: Engine, features: list[float], name: str) -> None:
        scene = engine.scene
        self.name, self.kind, self.id = name, scene.things[name].kind, scene.bodies[name]
        self._engine, self._features, self._prefix = engine, features, name + "."
        self.start_m: list[float] = self.position_m.tolist()  # where the episode began

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, feature: str) -> float:
        scene, column = self._engine.scene, self._prefix + feature
        if (slot := scene.slots.get(column)) is not None:
            return self._features[slot]
        if feature in POSITION:
            return float(self._engine.data.xpos[self.id, POSITION.index(feature)])
        if column in scene.joints:
            return float(self._engine.data.qpos[scene.joints[column][0]])
        if column not in scene.columns:
            raise self._lacks(feature)
        state = np.append(self._engine.data.qpos, self._features)
        return float(scene.observe(state[None])[0, scene.columns.index(column)])

    def __setitem__(self, feature: str, value: float) -> None:
        if (slot := self._engine.scene.slots.get(self._prefix + feature)) is None:
            raise self._lacks(feature)
        self._features[slot] = float(value)

    @property
    def position_m(self) -> Floats:
        """Its origin."""
        return np.array(self._engine.data.xpos[self.id])

    @property
    def axes(self) -> Floats:
        """Its own x, y and z axes, as rows. It faces along y."""
        return np.array(self._engine.data.xmat[self.id].reshape(3, 3).T)

    @property
    def yaw(self) -> float:
        """The bearing of its x axis."""
        matrix = self._engine.data.xmat[self.id]
        return math.atan2(matrix[3], matrix[0])

    @property
    def tilt(self) -> float:
        """The angle between its z axis and the vertical."""
        return math.acos(min(max(self._engine.data.xmat[self.id, 8], -1.0), 1.0))

    @property
    def velocity(self) -> Floats:
        """In m/s: of a free thing's origin, or else of its centre of mass."""
        if place := self._engine.scene.free.get(self.name):
            return np.array(self._engine.data.qvel[place[1] : place[1] + 3])
        model, data = self._engine.model, self._engine.data
        jacobian = np.empty((3, model.nv))
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacBodyCom(model, data, jacobian, None, self.id)
        return np.asarray(jacobian @ data.qvel)

    @property
    def speed(self) -> float:
        """The size of its `velocity`."""
        return math.hypot(*self.velocity.tolist())

    @property
    def heading(self) -> Floats:
        """The direction of its `velocity`, or nearly zero at rest."""
        velocity = self.velocity
        return velocity / max(math.hypot(*velocity.tolist()), CREEPING)

    def rate(self, joint: str) -> float:
        """Return the speed of a slide or hinge joint of its own, in m/s or rad/s."""
        return float(self._engine.data.qvel[self._dof(joint)])

    @property
    def moved_m(self) -> float:
        """How far it is from where the episode began."""
        return math.dist(self._engine.data.xpos[self.id].tolist(), self.start_m)

    @property
    def held(self) -> bool:
        """Whether the arm has it."""
        slot = self._engine.scene.slots.get(self._prefix + HELD)
        return slot is not None and self._features[slot] > 0

    def site_m(self, name: str) -> Floats:
        """Return where a site is. In the MJCF, it is called "thing.name" or just "name"."""
        sites = self._engine.scene.sites
        if (site := sites.get(self._prefix + name, sites.get(name))) is None:
            raise WorkbenchError(f"{self.name} has no site {name!r}.")
        return np.array(self._engine.data.site_xpos[site])

    def distance_m(self, other: "Body | Vector", *, level: bool = False) -> float:
        """Return how far its origin is from another's, or from a point. `level` ignores height."""
        origins_m, size = self._engine.data.xpos, 2 if level else 3
        point = origins_m[other.id].tolist() if isinstance(other, Body) else other
        return math.dist(origins_m[self.id].tolist()[:size], point[:size])

    def towards(self, other: "Body", *, level: bool = False) -> Floats:
        """Return the direction of another's origin. `level` ignores height."""
        line_m = (other.position_m - self.position_m) * (1, 1, not level)
        return np.asarray(line_m / max(math.hypot(*line_m.tolist()), NEAREST_M))

    def outside_m(self, other: "Body") -> float:
        """Return how far its origin lies beyond another's outline, seen along that one's z axis."""
        offset_m = other.axes @ (self.position_m - other.position_m)
        return float(self._engine.scene.outlines[other.name].outside_m(*offset_m[:2].tolist()))

    def touches(self, other: "Body") -> bool:
        """Tell whether two things are in contact."""
        return frozenset((self.id, other.id)) in self._engine.depths_m()

    def is_welded_to(self, other: "Body") -> bool:
        """Tell whether one weld joins two things."""
        return self._engine.is_welded(self.id, other.id)

    def is_joined_to(self, other: "Body") -> bool:
        """Tell whether welds join two things, perhaps through others."""
        return self._engine.is_joined(self.id, other.id)

    def push(self, force_n: Vector, at_m: Vector | None = None) -> None:
        """Apply a force throughout the next step, at a point or else at the centre of mass."""
        data = self._engine.data
        data.xfrc_applied[self.id, :3] += _vector(force_n, "force")
        if at_m is not None:
            data.xfrc_applied[self.id, 3:] += np.cross(at_m - data.xipos[self.id], force_n)

    def twist(self, torque_nm: Vector) -> None:
        """Apply a torque throughout the next step."""
        self._engine.data.xfrc_applied[self.id, 3:] += _vector(torque_nm, "torque")

    def drive(self, joint: str, effort: float) -> None:
        """Apply a force or torque to one of its joints throughout the next step."""
        self._engine.driven = True
        self._engine.data.qfrc_applied[self._dof(joint)] += effort

    def weld_to(self, other: "Body", offset_m: Vector | None = None) -> None:
        """Join two things: as they stand, or with this one moved into the other's frame."""
        engine, data = self._engine, self._engine.data
        if offset_m is not None and not self.is_welded_to(other):
            if self.name not in engine.scene.free:
                raise WorkbenchError(f"{self.name} has no free joint, so it cannot be moved.")
            (place, rate), qpos, qvel = engine.scene.free[self.name], data.qpos, data.qvel
            qpos[place : place + 3] = other.position_m + offset_m @ other.axes
            qpos[place + 3 : place + 7] = data.xquat[other.id]
            qvel[rate : rate + 6] = *other.velocity, 0, 0, 0
            engine.put(qpos, qvel)
        engine.weld(self.id, other.id, data.xpos[self.id], data.xquat[self.id])

    def part_from(self, other: "Body") -> None:
        """Undo `weld_to`."""
        self._engine.unweld(self.id, other.id)

    def set_mass(self, mass_kg: float, *, briefly: bool = False) -> None:
        """Change its mass, and its inertia in proportion. `briefly` is for the next step only."""
        self._engine.set("mass", self.id, mass_kg, briefly)

    def set_friction(self, sliding: float, *, briefly: bool = False) -> None:
        """Give all its contacts this coefficient. Of two things that set one, the larger counts."""
        self._engine.set("friction", self.id, sliding, briefly)

    def set_joint_friction(self, threshold: float, *, briefly: bool = False) -> None:
        """Give each of its joints a dry friction, in N or N m."""
        self._engine.set("joint_friction", self.id, threshold, briefly)

    def set_damping(self, coefficient: float, *, briefly: bool = False) -> None:
        """Resist a free thing's speed, in N s/m, or else the speed of each of its joints."""
        self._engine.set("damping", self.id, coefficient, briefly)

    def _dof(self, joint: str) -> int:
        scene, column = self._engine.scene, self._prefix + joint
        if column not in scene.joints:
            raise WorkbenchError(
                f"{self.name} has no slide or hinge joint {joint!r}. The scene has:"
                f" {', '.join(scene.joints) or 'none'}."
            )
        return scene.joints[column][1]

    def _lacks(self, feature: str) -> WorkbenchError:
        known = ", ".join(self._engine.scene.things[self.name].features) or "none"
        return WorkbenchError(f"{self.name} has no feature {feature!r}. Its features: {known}.")


def _vector(value: Vector, what: str) -> Vector:
    if not hasattr(value, "__len__") or len(value) != 3:
        raise WorkbenchError(f"A {what} is three numbers, for x, y and z, not {value!r}.")
    return value
