"""One shape of a compiled model, as points in its own frame."""

import itertools

import mujoco
import numpy as np

from truetwin.core.arrays import Floats

_GEOM = mujoco.mjtGeom
_CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RIM = np.linspace(0, 2 * np.pi, 24, endpoint=False)


def mesh_of(model: mujoco.MjModel, geom: int) -> tuple[Floats, Floats] | None:
    """Return a mesh geom's vertices, in its own frame, and its faces."""
    if int(model.geom_type[geom]) != _GEOM.mjGEOM_MESH:
        return None
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return vertices.astype(float), faces


def own_outline(model: mujoco.MjModel, geom: int) -> Floats:
    """Return (points, 3) whose hull is that of the geom, or nearly."""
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
