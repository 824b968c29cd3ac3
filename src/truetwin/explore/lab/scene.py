"""A scene: rigid bodies in MJCF, and what can be observed of them."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError, first_line
from truetwin.explore.lab import arm as panda
from truetwin.robots.collision.shapes import outline, solid_geoms

POSITION, ANGLES = ("x", "y", "z"), ("roll", "pitch", "yaw")
HELD = "held"

_USUAL_NOISE = {"position": 0.001, "angle": 0.01}
_HOME_M = (0.35, 0.0)
_JOINT = mujoco.mjtJoint
_ROUND = mujoco.mjtGeom.mjGEOM_SPHERE.value, mujoco.mjtGeom.mjGEOM_CYLINDER.value


@dataclass(frozen=True)
class Grip:
    """Where the arm holds a thing, in the thing's frame. The fingers close along its y axis."""

    width_m: float
    point_m: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Thing:
    """What a scene says of one of its bodies, beyond the MJCF.

    Attributes:
        kind: Things of one kind obey the same laws.
        features: Further observed numbers, with their usual values at the start.
        grip: Only a thing that has one can be picked.
        switches: Makes it a button. Each press flips these features, such as "fan.on".
        oriented: Whether its angles are observed. A ball's are not.
    """

    kind: str
    features: Mapping[str, float] = field(default_factory=dict)
    grip: Grip | None = None
    switches: tuple[str, ...] = ()
    oriented: bool = True


@dataclass(frozen=True)
class Outline:
    """The rectangle around a thing's geoms, or the circle, in its own frame."""

    middle_m: tuple[float, float]
    half_m: tuple[float, float]
    is_round: bool

    def outside_m(self, x: Any, y: Any) -> Any:
        """Return how far a point, or each of an array, lies beyond it. Inside, that is negative."""
        x, y = abs(x - self.middle_m[0]), abs(y - self.middle_m[1])
        if self.is_round:
            return np.hypot(x, y) - self.half_m[0]
        return np.maximum(x - self.half_m[0], y - self.half_m[1])


class Scene:
    """Each named body directly under the world is a thing. Those without joints are known exactly.

    A *column* names one observed number, such as "ball.x". A *state* is the model's `qpos`,
    followed by the features.

    Args:
        mjcf: A file, or MJCF text.
        things: By body name. By default, a body "cup_2" is of the kind "cup" and has no features.
        noise: Standard deviations for "position", "angle", a feature or a column. Features that
            are not named are exact.
        period_s: The length of a step. MuJoCo's time step is shortened to divide it.
        arm: Adds a Panda at the origin.
        travel_m: The height at which its fingertips cross the scene.
        inputs: Features that are set from outside, such as a switch that a person works.
        latency_s: From sending an input or an actuator's command, until its effect can be seen.
    """

    def __init__(
        self,
        mjcf: str | os.PathLike[str],
        things: Mapping[str, Thing] | None = None,
        *,
        noise: Mapping[str, float] | None = None,
        period_s: float = 1 / 12,
        arm: bool = False,
        travel_m: float = 0.3,
        inputs: Sequence[str] = (),
        latency_s: float = 0.0,
    ) -> None:
        if not 1e-4 <= period_s <= 60:
            raise WorkbenchError(f"period_s must be from 0.0001 to 60 s, not {period_s}.")
        if not 0 <= latency_s <= 1000 * period_s:
            raise WorkbenchError(f"latency_s must be from 0 to 1,000 periods, not {latency_s}.")
        self.latency_steps = round(latency_s / period_s)
        self.period_s, self.has_arm, self.travel_m = period_s, arm, travel_m
        self.model, self.substeps, names = _compile(mjcf, period_s, arm)
        if unknown := set(things or ()) - set(names):
            raise WorkbenchError(
                f"The scene has no body {min(unknown)!r} directly under its world body. It has:"
                f" {', '.join(names)}."
            )
        self.things = {n: (things or {}).get(n, Thing(re.sub(r"_?\d+$", "", n))) for n in names}
        self.bodies = {name: self.model.body(name).id for name in names}
        self.sites = {self.model.site(k).name: k for k in range(self.model.nsite)}
        self.free = {  # where each free thing's joint begins in qpos and qvel
            name: (int(self.model.jnt_qposadr[joint]), int(self.model.jnt_dofadr[joint]))
            for name, body in self.bodies.items()
            if (joint := self.model.body_jntadr[body]) >= 0
            and self.model.jnt_type[joint] == _JOINT.mjJNT_FREE
        }
        features = self._features()
        self.slots = {column: k for k, column in enumerate(features)}
        self.inputs = tuple(inputs)
        self._check_wiring()
        self.actuators = [
            self.model.actuator(k).name or f"actuator_{k}"
            for k in range(self.model.nu)
            if not self.model.actuator(k).name.startswith(panda.PREFIX)
        ]
        self.commands = (*(panda.COMMANDS if arm else ()), *self.actuators, *self.inputs)
        self._lay_out_columns(_USUAL_NOISE | dict(noise or {}))
        self._usual = np.append(self.model.qpos0, list(features.values()))
        if arm:
            self._park_arm()
        self.scratch = mujoco.MjData(self.model)  # for any computation that keeps nothing in it
        mujoco.mj_kinematics(self.model, self.scratch)
        self.tops_m = {name: self._top_m(body) for name, body in self.bodies.items()}
        self.outlines = {name: self._outline(body) for name, body in self.bodies.items()}

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def state(self, values: Mapping[str, float], base: Floats | None = None) -> Floats:
        """Return the scene's usual state, or `base`, with these columns changed."""
        state = self._usual if base is None else base
        row = self.observe(state[None])[0]
        row[list(map(self.index, values))] = list(values.values())
        return np.asarray(self.states(row[None], state)[0])

    def states(self, observed: Floats, base: Floats | None = None) -> Floats:
        """Reverse `observe`. What no column tells is as usual, or as in `base`."""
        states = np.tile(self._usual if base is None else base, (len(observed), 1))
        states[:, self._direct] = observed[:, : len(self._direct)]
        if len(self._quaternions):
            turns = Rotation.from_euler("xyz", observed[:, len(self._direct) :].reshape(-1, 3))
            quaternions = turns.as_quat(scalar_first=True)
            states[:, self._quaternions] = quaternions.reshape(len(observed), -1, 4)
        return states

    def observe(self, states: Floats) -> Floats:
        """Return (samples, columns) for (samples, state), free of noise."""
        w, x, y, z = np.moveaxis(states[:, self._quaternions], -1, 0)
        angles = (
            np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
            np.arcsin(np.clip(2 * (w * y - z * x), -1, 1)),
            np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
        )
        return np.hstack([states[:, self._direct], np.stack(angles, -1).reshape(len(states), -1)])

    def difference(self, these: Floats, those: Floats) -> Floats:
        """Subtract observations, taking angles the short way round."""
        gap = these - those
        return np.asarray(np.where(self.is_angle, (gap + math.pi) % math.tau - math.pi, gap))

    def index(self, column: str) -> int:
        """Return a column's place."""
        if column not in self.columns:
            raise WorkbenchError(
                f"The scene has no column {column!r}. It has: {', '.join(self.columns)}."
            )
        return self.columns.index(column)

    def unit(self, column: str) -> str:
        """Return a column's unit, unless it is a feature."""
        return "rad" if self.is_angle[self.index(column)] else "" if column in self.slots else "m"

    def columns_of(self, thing: str) -> list[int]:
        """Return the places of one thing's columns."""
        return [k for k, column in enumerate(self.columns) if column.rpartition(".")[0] == thing]

    def _features(self) -> dict[str, float]:
        features = dict.fromkeys(panda.READINGS if self.has_arm else (), 0.0)
        for name, thing in self.things.items():
            if taken := set(thing.features) & {*POSITION, *ANGLES, HELD}:
                raise WorkbenchError(
                    f"{name} cannot have a feature {min(taken)!r}: it is built in."
                )
            if thing.grip and name not in self.free:
                raise WorkbenchError(f"{name} has a grip, so its body needs a free joint.")
            own = {**thing.features, **({HELD: 0.0} if thing.grip else {})}
            features |= {f"{name}.{key}": float(value) for key, value in own.items()}
        return features

    def _check_wiring(self) -> None:
        switched = [column for thing in self.things.values() for column in thing.switches]
        if unknown := {*switched, *self.inputs} - set(self.slots):
            raise WorkbenchError(
                f"{min(unknown)!r} is switched or an input, but no thing has that feature."
            )

    def _lay_out_columns(self, noise: Mapping[str, float]) -> None:
        model, direct, groups = self.model, dict[str, int](), dict[str, str]()
        for name, (address, _) in self.free.items():
            direct |= {f"{name}.{axis}": address + k for k, axis in enumerate(POSITION)}
        groups |= dict.fromkeys(direct, "position")
        self.joints: dict[str, tuple[int, int]] = {}  # where each one's column is in qpos and qvel
        owners = {body: name for name, body in self.bodies.items()}
        for joint in map(model.joint, range(model.njnt)):
            group = {_JOINT.mjJNT_SLIDE: "position", _JOINT.mjJNT_HINGE: "angle"}
            owner, kind = owners.get(model.body_rootid[joint.bodyid[0]]), _JOINT(joint.type[0])
            if owner and joint.name and kind in group:
                # MJCF wants each name once, so things of a kind write theirs as "thing.name".
                column = f"{owner}.{joint.name.removeprefix(f'{owner}.')}"
                direct[column], groups[column] = joint.qposadr[0], group[kind]
                self.joints[column] = int(joint.qposadr[0]), int(joint.dofadr[0])
        direct |= {column: model.nq + slot for column, slot in self.slots.items()}
        oriented = [name for name in self.free if self.things[name].oriented]
        angles = {f"{name}.{angle}": "angle" for name in oriented for angle in ANGLES}
        self.columns, groups = (*direct, *angles), groups | angles
        self._direct = np.array(list(direct.values()), int)
        places = np.array([self.free[name][0] for name in oriented], int)
        self._quaternions = places[:, None] + np.arange(3, 7)
        self.is_angle = np.array([groups.get(column) == "angle" for column in self.columns])

        keys = [(c, c.rpartition(".")[2], groups.get(c, "")) for c in self.columns]
        for key, value in noise.items():
            if not any(key in own for own in [*keys, _USUAL_NOISE]):
                raise WorkbenchError(
                    f"noise has {key!r}, which is not position, angle, a feature or a column."
                    f" The columns are: {', '.join(self.columns)}."
                )
            if not 0 <= value < math.inf:
                raise WorkbenchError(f"noise[{key!r}] must be a number from 0 up, not {value}.")
        self.noise = np.array([next((noise[k] for k in own if k in noise), 0.0) for own in keys])
        self.noise[[column in (*panda.READINGS, *self.inputs) for column in self.columns]] = 0

    def _park_arm(self) -> None:
        home = (*_HOME_M, self.travel_m, 0.0, 0.0)
        if (joints := panda.joints_for(*home)) is None or self.travel_m < 0:
            raise WorkbenchError(f"The arm cannot travel at a height of {self.travel_m} m.")
        self._usual[self.model.nq - len(joints) :][: len(joints) + len(home)] = *joints, *home

    def _top_m(self, body: int) -> float:
        """Return how far a thing reaches above its origin, as the MJCF has it standing."""
        points_m = outline(self.model, self.scratch, solid_geoms(self.model, [body]))
        return float((points_m[:, 2] - self.scratch.xpos[body, 2]).max(initial=0.0))

    def _outline(self, body: int) -> Outline:
        model, points_m = self.model, []
        geoms = np.flatnonzero(model.geom_bodyid == body)
        for geom in geoms:
            middle_m, half_m = model.geom_aabb[geom].reshape(2, 3)
            turn = Rotation.from_quat(model.geom_quat[geom], scalar_first=True).as_matrix()
            middle_m, half_m = model.geom_pos[geom] + turn @ middle_m, np.abs(turn) @ half_m
            points_m += [middle_m - half_m, middle_m + half_m]
        (x0, y0, _), (x1, y1, _) = (own(points_m or [[0] * 3], axis=0) for own in (np.min, np.max))
        is_round = len(geoms) == 1 and model.geom_type[geoms[0]] in _ROUND
        half_m = (x1 - x0) / 2, (y1 - y0) / 2
        return Outline(((x0 + x1) / 2, (y0 + y1) / 2), half_m, is_round and math.isclose(*half_m))


def _compile(
    mjcf: str | os.PathLike[str], period_s: float, arm: bool
) -> tuple[mujoco.MjModel, int, list[str]]:
    """Return the model, its substeps a step, and the names of its things."""
    is_text = isinstance(mjcf, str) and mjcf.lstrip().startswith("<")
    if not is_text and not Path(mjcf).is_file():
        raise WorkbenchError(f"{mjcf} does not exist. Pass an MJCF file, or its text.")
    try:
        spec = (mujoco.MjSpec.from_string if is_text else mujoco.MjSpec.from_file)(os.fspath(mjcf))
        names = [body.name for body in spec.worldbody.bodies if body.name]
        substeps = math.ceil(period_s / spec.option.timestep - 1e-3)
        spec.option.timestep = period_s / substeps
        if arm:
            spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
            panda.add_arm(spec)
        # A stock of welds, which the engine points at any two bodies.
        moving = [body for body in spec.worldbody.bodies if body.name in names and body.joints]
        for k in range(2 * len(moving)):
            spec.add_equality(
                name=f"truetwin.weld_{k}",
                type=mujoco.mjtEq.mjEQ_WELD,
                objtype=mujoco.mjtObj.mjOBJ_BODY,
                name1=moving[0].name,
                active=False,
                solref=[2 * spec.option.timestep, 1],
                solimp=[0.999, 0.9999, 0.001, 0.5, 2],
            )
        return spec.compile(), substeps, names
    except ValueError as error:
        source = "The MJCF text" if is_text else mjcf
        raise WorkbenchError(f"{source} does not compile: {first_line(error)}") from error
