"""The shapes of things on a table, and how each becomes MuJoCo geoms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.robots.robot import Robot, complaint

ShapeKind = Literal["box", "cylinder", "ring", "bin", "bowl", "mjcf"]

PREFIX = "scene:"  # keeps the scene's names apart from the robot's
CONTAINERS = ("bin", "bowl")
HOLLOW = ("ring", *CONTAINERS)

_GEOM = mujoco.mjtGeom
_STAVES = 16  # MuJoCo collides only convex shapes, so a round wall is made of flat ones.


@dataclass(frozen=True, eq=False)
class Shape:
    """A box or a bin of x, y and z; a round shape of diameter and height; or the user's model.

    The origin of all but the last is the middle of that size. A bin and a bowl are open at the top.
    """

    kind: ShapeKind
    size_m: Sequence[float] = ()
    scenery: Robot | None = None
    body: str | None = None  # within the scenery; by default, all of it
    color: Sequence[float] = (0.5, 0.5, 0.55)
    wall_m: float = 0.0  # of a hollow shape, and of its floor
    offset_m: Sequence[float] = (0.0, 0.0, 0.0)  # of that middle, from its body's origin

    @property
    def half_m(self) -> Floats:
        """Half of its extent along x, y and z."""
        return np.array([self.size_m[k] / 2 for k in (0, -2, -1)])

    @property
    def seat_m(self) -> float:
        """How far above its foot an object rests that is put on it, or in it."""
        return self.wall_m if self.kind in CONTAINERS else self.size_m[-1]


def add_shape(spec: mujoco.MjSpec, name: str, shape: Shape) -> Any:
    """Add a rigid body of this shape to the world, and return it."""
    body = spec.worldbody.add_body(name=PREFIX + name)
    if shape.scenery is not None:
        _attach(spec, body, name, shape, shape.scenery)
        return body
    for k, piece in enumerate(_pieces(shape)):
        geom = body.add_geom(
            name=f"{body.name} {k}" if k else body.name, rgba=[*shape.color, 1], **piece
        )
        geom.pos += shape.offset_m
    return body


def _pieces(shape: Shape) -> list[dict[str, Any]]:
    half_m, wall_m = np.pad(np.divide(shape.size_m, 2), (0, 3 - len(shape.size_m))), shape.wall_m
    is_round = len(shape.size_m) == 2
    whole = {"type": _GEOM.mjGEOM_CYLINDER if is_round else _GEOM.mjGEOM_BOX, "size": half_m}
    if shape.kind not in HOLLOW:
        return [whole]

    half_height_m = shape.size_m[-1] / 2
    if is_round:
        sides = [(half_m[0], half_m[0] * math.tan(math.pi / _STAVES))] * _STAVES
    else:
        sides = [(half_m[0], half_m[1]), (half_m[1], half_m[0])] * 2
    walls = []
    for k, (out_m, along_m) in enumerate(sides):
        angle, middle_m = 2 * math.pi * k / len(sides), out_m - wall_m / 2
        walls.append(
            {
                "type": _GEOM.mjGEOM_BOX,
                "size": [wall_m / 2, along_m, half_height_m],
                "pos": [middle_m * math.cos(angle), middle_m * math.sin(angle), 0],
                "quat": [math.cos(angle / 2), 0, 0, math.sin(angle / 2)],
            }
        )
    if shape.kind == "ring":
        return walls
    floor_m = half_m.copy()
    floor_m[len(shape.size_m) - 1] = wall_m / 2
    return [whole | {"size": floor_m, "pos": [0, 0, wall_m / 2 - half_height_m]}, *walls]


def _attach(spec: mujoco.MjSpec, body: Any, name: str, shape: Shape, scenery: Robot) -> None:
    theirs = scenery.spec()
    spec.assets = {**spec.assets, **scenery.assets}  # Their names are digests, so none clash.
    moving = [*theirs.keys, *theirs.sensors, *theirs.actuators, *theirs.equalities, *theirs.tendons]
    floors = [geom for geom in theirs.geoms if geom.type == _GEOM.mjGEOM_PLANE]
    for element in [*moving, *theirs.joints, *floors, *theirs.lights, *theirs.cameras]:
        theirs.delete(element)
    for k, part in enumerate(theirs.bodies):
        part.name, part.mocap = part.name or f"body_{k}", False
    chosen = theirs.body(shape.body) if shape.body else None
    if shape.body and chosen is None:
        known = ", ".join(part.name for part in theirs.bodies[1:]) or "none"
        raise TaskError(f"The model of {name} has no body {shape.body!r}. It has: {known}.")
    try:
        if chosen is None:
            spec.attach(theirs, prefix=f"{body.name}/", frame=body.add_frame())
        else:
            chosen.pos = 0, 0, 0
            body.add_frame().attach_body(chosen, f"{body.name}/", "")
    except ValueError as error:
        raise TaskError(f"The model of {name} cannot be used: {complaint(error)}") from error
