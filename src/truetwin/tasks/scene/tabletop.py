"""An arm at a table, with loose objects, what they stand on or in, and fixed obstacles."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.robots.collision.overlaps import allow_overlaps
from truetwin.robots.collision.parts import Parts
from truetwin.robots.collision.shapes import geometry_digest, outline, solid_geoms
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.poses import inverse, to_vectors
from truetwin.robots.robot import compile_spec
from truetwin.robots.topology import subtree
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.scene.shapes import PREFIX, Shape, add_shape
from truetwin.twin.engines.timeline import STEP_S

SUPPORT = "support"
"""The table, the stands, the receptacles, and obstacles that objects may rest on."""

STAND_MARGIN_M = 0.02  # around an object
LEVEL_M = 2e-4  # A support this near the table is the table.
PARKED_M = 5.0  # An object that a demonstration does not use is put this far away.
FOLDED_SLACK_M = 0.005  # beyond the overlap in which the real arm came to rest on itself

_GEOM = mujoco.mjtGeom
_STAND_DEPTH_M = 1.0
_CARRIAGE_M = 0.02  # stands for its size
_SUNK_M = 3.0  # deeper than half of any shape
_TWIST_M = 0.002  # the radius of a contact's patch, for friction against turning
# At MuJoCo's default softness, a gripper sinks millimetres into a light object.
# But a contact that is hard from its first touch bounces, so it hardens with depth.
_FIRM_SOLIMP = (0.85, 0.998, 0.0007, 0.5, 2.0)


@dataclass(frozen=True, eq=False)
class Item:
    """Something that moves. Without a mass, the density gives it one, of at least `least_kg`."""

    name: str
    shape: Shape
    friction: float
    density_kg_m3: float
    least_kg: float = 0.0
    mass_kg: float | None = None
    joint: Articulation | None = None  # Without one, it is loose.
    stands_for: str | None = None  # the item as which a policy is told of it


@dataclass(frozen=True, eq=False)
class Obstacle:
    """Something that is fixed to the world."""

    name: str
    shape: Shape
    pose: Floats
    supports: bool = False


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Where things are when an episode begins."""

    table_m: float
    stands: Sequence[Floats]  # the pose of each one's top
    objects: Floats  # (objects, 4, 4)
    receptacles: Mapping[str, Floats] = field(default_factory=dict)  # those that are there
    mounts: Mapping[int, Floats] = field(default_factory=dict)  # of jointed objects, by their place


class Tabletop:
    """`model` runs the physics, and `solid_model` measures contacts at the shapes' true surfaces.

    `seen` are (poses, joints) in which the real links stood. In the physics, the arm's parts may
    overlap each other as deeply as they do there.
    """

    def __init__(
        self,
        gripper: Gripper,
        items: Sequence[Item],
        obstacles: Sequence[Obstacle],
        stands: int,
        period_s: float,
        seen: Iterable[Floats] = (),
        receptacles: Mapping[str, Shape] | None = None,
    ) -> None:
        self.receptacles = receptacles or {}
        self.gripper, self.items, self.obstacles = gripper, items, obstacles
        self.period_s, self.steps_a_command = period_s, math.ceil(period_s / STEP_S - 1e-9)
        self._stands = stands
        bare = [_measured(item) for item in items]
        self.outlines_m = [points for points, _ in bare]  # each in its object's own frame
        self.middles_m = [(p.min(axis=0) + p.max(axis=0)) / 2 for p in self.outlines_m]
        self._parts = {k: item.joint for k, item in enumerate(items) if item.joint}
        self.masses_kg = [mass_kg for _, mass_kg in bare]
        reach_m = np.abs(np.vstack(self.outlines_m)[:, :2]).max(axis=0)
        self.stand_half_m = reach_m + STAND_MARGIN_M

        spec = self.spec()
        self.solid_model = model = compile_spec(spec, "the scene")
        base = solid_geoms(model, range(gripper.robot.model.nbody))
        parts = Parts(model, gripper.robot.joint_ids.tolist(), base)
        allow_overlaps(spec, parts, seen, FOLDED_SLACK_M)
        # Nothing in a hand is in another's way: its fingers stop at their joints' limits.
        for first, second in itertools.combinations(gripper.bodies, 2):
            spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
        self.model = compile_spec(spec, "the scene")

        self.object_bodies = [self._tree(item.name) for item in items]
        self.obstacle_bodies = [self._tree(obstacle.name) for obstacle in obstacles]
        joints = [model.body_jntadr[bodies[0]] for bodies in self.object_bodies]
        self.object_qpos = model.jnt_qposadr[joints][:, None] + np.arange(7)
        self.object_digests = [geometry_digest(model, bodies) for bodies in self.object_bodies]
        self.support_digest = geometry_digest(model, self._tree("stand 0"))

    def spec(self) -> mujoco.MjSpec:
        """Return a fresh, editable copy of the scene."""
        spec = self.gripper.robot.spec()
        option = spec.option
        option.timestep = self.period_s / self.steps_a_command
        option.integrator = mujoco.mjtIntegrator.mjINT_EULER
        # With these, a held object does not creep out of the fingers.
        option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10.0
        option.disableflags = int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        for geom in spec.geoms:
            geom.margin = geom.gap = geom.priority = 0

        table = spec.worldbody.add_body(name=f"{PREFIX}table", mocap=True)
        table.add_geom(name=table.name, type=_GEOM.mjGEOM_PLANE, size=[0, 0, 1])
        for k in range(self._stands):
            stand = spec.worldbody.add_body(name=f"{PREFIX}stand {k}", mocap=True)
            half_m = [*self.stand_half_m, _STAND_DEPTH_M / 2]
            stand.add_geom(name=stand.name, type=_GEOM.mjGEOM_BOX, size=half_m).pos[2] = -half_m[2]
        for name, shape in self.receptacles.items():
            add_shape(spec, name, shape).mocap = True
        for obstacle in self.obstacles:
            body = add_shape(spec, obstacle.name, obstacle.shape)
            body.pos, body.quat = np.split(to_vectors(obstacle.pose[None])[0], [3])
        for item, mass_kg in zip(self.items, self.masses_kg, strict=True):
            _add_loose(spec, item, mass_kg)
        bearers = [body.name for body in spec.bodies if body.mocap]
        for k in self._parts:
            _add_mount(spec, self.items[k], self.masses_kg[k], self.middles_m[k], bearers)
        for geom in spec.geoms:
            if geom.parent.name.startswith(PREFIX) and (geom.contype or geom.conaffinity):
                geom.contype = geom.conaffinity = 2**31 - 1
                geom.solref, geom.solimp = (2 * option.timestep, 1), _FIRM_SOLIMP
                geom.priority, geom.margin, geom.gap = geom.priority + 1, 0, 0
        return spec

    def arrange(self, data: mujoco.MjData, arrangement: Arrangement) -> None:
        """Set the table and what stands on it. The objects' poses are part of `qpos`."""
        first = self.model.body(f"{PREFIX}table").mocapid[0]
        data.mocap_pos[first] = 0, 0, arrangement.table_m
        # What is not used sinks from sight.
        sunk = self._stands + len(self.receptacles)
        data.mocap_pos[first + 1 :][:sunk] = 0, 0, arrangement.table_m - _SUNK_M
        names = list(self.receptacles)
        placed = [(self._stands + names.index(n), at) for n, at in arrangement.receptacles.items()]
        for k, pose in [*enumerate(arrangement.stands), *placed]:
            vector = to_vectors(pose[None])[0]
            data.mocap_pos[first + 1 + k], data.mocap_quat[first + 1 + k] = vector[:3], vector[3:]

    def begin(self, data: mujoco.MjData, arrangement: Arrangement, start: Floats) -> None:
        """Make ready to simulate an episode, with the arm's links at `start`."""
        self.arrange(data, arrangement)
        data.qpos = self.qpos(start[None], arrangement.objects[None])[0]
        for k, joint in self._parts.items():
            name, pose = f"{PREFIX}mount of {self.items[k].name}", arrangement.objects[k]
            mount, place = arrangement.mounts.get(k, pose), self.model.body(name).mocapid[0]
            data.mocap_pos[place], data.mocap_quat[place] = np.split(
                to_vectors(mount[None])[0], [3]
            )
            data.joint(name).qpos = joint.travel_of(inverse(mount) @ pose)

    def qpos(self, path: Floats, objects: Floats) -> Floats:
        """Join (samples, joints) and (samples, objects, 4, 4) into the scene's `qpos`.

        The parts' travels come last, and are left at zero: only the physics reads them.
        """
        vectors = to_vectors(objects.reshape(-1, 4, 4)).reshape(len(path), -1)
        travels = np.zeros((len(path), len(self._parts)))
        return np.hstack([full_qpos(self.gripper.robot, path), vectors, travels])

    def told(self, objects: Floats) -> list[int]:
        """Return the items whose poses a policy gets, in an episode that begins with these."""
        told = {item.name: k for k, item in enumerate(self.items) if not item.stands_for}
        for k, item in enumerate(self.items):
            if item.stands_for and objects[k, 0, 3] < PARKED_M - 1:
                told[item.stands_for] = k
        return list(told.values())

    def parked(self, table_m: float) -> Floats:
        """Return poses for all the objects, far from the arm."""
        poses = np.tile(np.eye(4), (len(self.items), 1, 1))
        poses[:, 0, 3] = PARKED_M + np.arange(len(poses))
        poses[:, 2, 3] = [table_m + self.rest_height_m(k) for k in range(len(poses))]
        return poses

    def radius_m(self, item: int) -> float:
        """Return how far an object reaches from its middle."""
        return float(np.linalg.norm(self.outlines_m[item] - self.middles_m[item], axis=1).max())

    def item_named(self, name: str) -> int:
        """Return an object's place among the items."""
        return [item.name for item in self.items].index(name)

    def rest_height_m(self, item: int) -> float:
        """Return how far an upright object's origin is above its support."""
        return float(-self.outlines_m[item][:, 2].min())

    def obstacle_bounds_m(self, obstacle: int) -> list[Floats]:
        """Return the lowest and the highest corner, (2, 3), of each of an obstacle's shapes."""
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        geoms = solid_geoms(self.model, self.obstacle_bodies[obstacle])
        outlines = (outline(self.model, data, [geom]) for geom in geoms)
        return [np.array([points.min(axis=0), points.max(axis=0)]) for points in outlines]

    def _tree(self, name: str) -> list[int]:
        return subtree(self.solid_model, self.solid_model.body(PREFIX + name).id)


def _add_loose(spec: mujoco.MjSpec, item: Item, mass_kg: float | None) -> None:
    """Add an object. A mass is spread evenly through its shapes."""
    body = add_shape(spec, item.name, item.shape)
    body.add_freejoint()
    geoms = body.find_all("geom")
    for part in body.find_all("body"):
        part.explicitinertial, part.mass, part.ipos = False, 0, [np.nan, 0, 0]
    solid = [geom for geom in geoms if geom.contype or geom.conaffinity]
    if not solid:
        raise TaskError(f"The model of {item.name} has no collision shape.")
    for geom in geoms:
        geom.mass, geom.density = np.nan, 0.0
    density = item.density_kg_m3 * (mass_kg / _alone(item).body_mass.sum() if mass_kg else 1.0)
    for geom in solid:
        # The higher priority makes its friction count, where MuJoCo would take the greater.
        geom.density, geom.condim, geom.priority = density, 4, 1
        geom.friction = item.friction, item.friction * _TWIST_M, 0


def _add_mount(
    spec: mujoco.MjSpec, item: Item, mass_kg: float, middle_m: Floats, bearers: Sequence[str]
) -> None:
    """Weld a part to an unseen carriage on its joint, so that its pose is in `qpos` as any's is."""
    assert item.joint
    joint, name, part = item.joint, f"{PREFIX}mount of {item.name}", spec.body(PREFIX + item.name)
    lever_m, firm = math.hypot(*joint.sweep_m(middle_m)), (2 * spec.option.timestep, 1)
    carriage = spec.worldbody.add_body(name=name, mocap=True).add_body(
        name=f"{name} carriage", mass=mass_kg, ipos=middle_m, explicitinertial=True, gravcomp=1
    )
    carriage.inertia = np.full(3, mass_kg * _CARRIAGE_M**2)
    is_hinge = joint.kind == "hinge"
    carriage.add_joint(
        name=name,
        type=mujoco.mjtJoint.mjJNT_HINGE if is_hinge else mujoco.mjtJoint.mjJNT_SLIDE,
        axis=joint.direction,
        pos=joint.pivot_m,
        range=np.degrees(joint.range) if is_hinge and spec.compiler.degree else joint.range,
        limited=True,
        armature=0,
        damping=0,
        frictionloss=joint.resistance_n * max(lever_m, _CARRIAGE_M),
        solref_limit=firm,
        solref_friction=firm,
    )
    spec.add_equality(
        type=mujoco.mjtEq.mjEQ_WELD,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        name1=carriage.name,
        name2=part.name,
        solref=firm,
        solimp=(0.99, 0.99, 0.001, 0.5, 2),
    ).data[:10] = [*middle_m, *np.zeros(7)]  # Zeros keep the pose that both are compiled in.
    for body in (part, *part.find_all("body")):
        body.gravcomp = 1
        for bearer in bearers:
            spec.add_exclude(bodyname1=bearer, bodyname2=body.name)


def _alone(item: Item) -> mujoco.MjModel:
    spec = mujoco.MjSpec()
    _add_loose(spec, item, None)
    return compile_spec(spec, item.name)


def _measured(item: Item) -> tuple[Floats, float]:
    """Return an object's outline in its own frame, and its mass."""
    model = _alone(item)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    points = outline(model, data, solid_geoms(model, range(model.nbody)))
    return points, item.mass_kg or max(float(model.body_mass.sum()), item.least_kg)
