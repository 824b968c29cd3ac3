"""The collision shapes of a compiled model, as points and as a digest."""

import hashlib
import itertools
from collections.abc import Collection, Iterable

import mujoco
import numpy as np

from truetwin.core.arrays import Floats, Ints

_GEOM = mujoco.mjtGeom
_CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RIM = np.linspace(0, 2 * np.pi, 24, endpoint=False)


def mesh_of(model: mujoco.MjModel, geom: int) -> tuple[Floats, Ints] | None:
    """Return a mesh geom's vertices, in its own frame, and its faces."""
    if int(model.geom_type[geom]) != _GEOM.mjGEOM_MESH:
        return None
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return vertices.astype(float), faces


def local_outline(model: mujoco.MjModel, geom: int) -> Floats:
    """Return (points, 3) in a geom's frame, whose hull is that of the geom, or nearly."""
    kind, size = int(model.geom_type[geom]), model.geom_size[geom]
    if mesh := mesh_of(model, geom):
        graph = model.mesh_graphadr[model.geom_dataid[geom]]
        if graph < 0:
            return mesh[0]
        # The graph holds two counts, one address for each vertex of the hull, and then their ids.
        count = model.mesh_graph[graph]
        return np.asarray(mesh[0][model.mesh_graph[graph + 2 + count :][:count]])
    if kind == _GEOM.mjGEOM_BOX:
        return np.asarray(_CUBE * size)
    rim = np.column_stack([np.cos(_RIM), np.sin(_RIM), np.zeros(len(_RIM))])
    along = np.array([0.0, 0.0, size[1]])
    if kind == _GEOM.mjGEOM_CYLINDER:
        return np.vstack([rim * size[0] + along, rim * size[0] - along])
    ball = np.vstack([rim * np.cos(up) + [0, 0, np.sin(up)] for up in np.pi / 6 * np.arange(-3, 4)])
    if kind == _GEOM.mjGEOM_CAPSULE:
        return np.vstack([ball * size[0] + along, ball * size[0] - along])
    if kind in (_GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_ELLIPSOID):
        return np.asarray(ball * model.geom_aabb[geom, 3:])
    return np.asarray(model.geom_aabb[geom, :3] + _CUBE * model.geom_aabb[geom, 3:])


def solid_geoms(model: mujoco.MjModel, bodies: Collection[int]) -> list[int]:
    """Return the geoms of these bodies that take part in collisions."""
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    return [int(geom) for geom in solid if model.geom_bodyid[geom] in bodies]


def is_box(model: mujoco.MjModel, geom: int) -> bool:
    """Tell whether a geom is a box."""
    return bool(int(model.geom_type[geom]) == _GEOM.mjGEOM_BOX)


def in_world(data: mujoco.MjData, geom: int, points_m: Floats) -> Floats:
    """Move (points, 3) from a geom's frame to the world's."""
    return np.asarray(points_m @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])


def outline(model: mujoco.MjModel, data: mujoco.MjData, geoms: Iterable[int]) -> Floats:
    """Return (points, 3) in the world, whose hull is that of the geoms, or nearly."""
    parts = [in_world(data, geom, local_outline(model, geom)) for geom in geoms]
    return np.vstack([np.empty((0, 3)), *parts])


def geometry_digest(model: mujoco.MjModel, bodies: Iterable[int]) -> str:
    """Identify bodies by their joints and solid shapes: not by names, looks or where they stand."""
    found, bodies = hashlib.sha256(), sorted(bodies)

    def add(*values: Floats | Ints) -> None:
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
