"""The collision shapes of a compiled model, as points and as a digest."""

import hashlib
from collections.abc import Collection, Iterable

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.outlines import mesh_of, own_outline


def solid_geoms(model: mujoco.MjModel, bodies: Collection[int]) -> list[int]:
    """Return the geoms of these bodies that take part in collisions."""
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    return [int(geom) for geom in solid if model.geom_bodyid[geom] in bodies]


def is_box(model: mujoco.MjModel, geom: int) -> bool:
    """Tell whether a geom is a box."""
    return bool(int(model.geom_type[geom]) == mujoco.mjtGeom.mjGEOM_BOX)


def outline(model: mujoco.MjModel, data: mujoco.MjData, geoms: Iterable[int]) -> Floats:
    """Return (points, 3) in the world, whose hull is that of the geoms, or nearly."""
    parts = [
        own_outline(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
        for geom in geoms
    ]
    return np.vstack([np.empty((0, 3)), *parts])


def geometry_digest(model: mujoco.MjModel, bodies: Iterable[int]) -> str:
    """Identify bodies by their joints and solid shapes: not by names, looks or where they stand."""
    found, bodies = hashlib.sha256(), sorted(bodies)

    def add(*values: Floats) -> None:
        for value in values:  # To a tenth of a micron, so that platforms agree.
            found.update(np.rint(np.ravel(value) * 1e7).astype("<i8").tobytes())

    for body in bodies:
        if model.body_parentid[body] in bodies:
            add(model.body_pos[body], model.body_quat[body])
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            add(model.jnt_type[joint], model.jnt_pos[joint], model.jnt_axis[joint])
        for geom in solid_geoms(model, [body]):
            add(model.geom_type[geom], model.geom_size[geom])
            add(model.geom_pos[geom], model.geom_quat[geom], *(mesh_of(model, geom) or ()))
    return found.hexdigest()
