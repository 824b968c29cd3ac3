"""All that is drawn as triangles: the arm, and the things on its table."""

from collections.abc import Sequence

import mujoco
import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.poses import pose_of
from truetwin.robots.solids import Mesh
from truetwin.robots.surfaces import VisibleSurface
from truetwin.vision.camera import body_names

_MOST_FACES = 70_000  # Makers' meshes have several times as many, most of them in screws.
_FIRST_CELL_M = 0.0003  # Vertices within a cell are merged. It grows until few enough are left.
_SMOOTH = np.cos(np.radians(32))  # A vertex's normal that is further from a face's is at a crease.


class Figure:
    """A part is all of one body that has one colour. Things are the bodies from `first_thing` on.

    The model may be any that has the surfaces' bodies.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        shown: Sequence[VisibleSurface],
        first_thing: int,
        fittings: Sequence[VisibleSurface] = (),
    ) -> None:
        self.model, self.first_thing = model, first_thing
        self.body_names = body_names(model)
        shown = sorted([*shown, *fittings], key=lambda surface: surface.body)
        meshes, cell_m = [(s.vertices_m, s.faces) for s in shown], _FIRST_CELL_M
        while sum(len(faces) for _, faces in meshes) > _MOST_FACES:
            meshes = [_merged(surface.vertices_m, surface.faces, cell_m) for surface in shown]
            cell_m *= 1.4
        keys = [(surface.body, surface.rgb) for surface in shown]
        parts = list(dict.fromkeys(keys))
        self.part_bodies = np.array([body for body, _ in parts], int)
        self.part_colours = np.array([rgb for _, rgb in parts]).reshape(-1, 3)  # the model's own
        self.part_names = [
            f"{self.body_names[body]} #{bytes(round(255 * c) for c in rgb).hex()}"
            for body, rgb in parts
        ]

        counts = np.array([[len(part) for part in mesh] for mesh in meshes], int).reshape(-1, 2)
        starts = np.cumsum(counts[:, 0]) - counts[:, 0]
        self.vertices_m = np.vstack([np.empty((0, 3)), *(mesh[0] for mesh in meshes)])
        shifted = [faces + start for (_, faces), start in zip(meshes, starts, strict=True)]
        self.faces = np.vstack([np.empty((0, 3), int), *shifted]).astype(np.int32)
        self.face_parts = np.repeat([parts.index(key) for key in keys], counts[:, 1]).astype(
            np.int32
        )
        # A camera on the arm is itself one of the fittings, and would see nothing else.
        self.faces_but_fittings = (
            self.faces
            * np.repeat([s not in fittings for s in shown], counts[:, 1]).astype(np.int32)[:, None]
        )
        self.face_bodies = self.part_bodies[self.face_parts].astype(np.int32)
        self.vertex_bodies = np.repeat([s.body for s in shown], counts[:, 0]).astype(np.int32)
        self.normals = _corner_normals(self.vertices_m, self.faces).astype(np.float32)

    def poses(self, data: mujoco.MjData) -> Floats:
        """Return (bodies, 4, 4) for a state of the model."""
        return body_poses(self.model, data)


def body_poses(model: mujoco.MjModel, data: mujoco.MjData) -> Floats:
    """Return the same for any model."""
    mujoco.mj_kinematics(model, data)
    return pose_of(data.xmat.reshape(-1, 3, 3), data.xpos)


def _merged(vertices_m: Floats, faces: Ints, cell_m: float) -> Mesh:
    cells = np.floor((vertices_m - vertices_m.min(axis=0)) / cell_m).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    _, ids, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means_m = np.column_stack([np.bincount(ids, axis) for axis in vertices_m.T]) / counts[:, None]
    faces = ids[faces]
    return means_m, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]


def _corner_normals(vertices_m: Floats, faces: Ints) -> Floats:
    """Return (faces, 3 corners, 3): smooth over curves, and sharp at creases."""
    corners_m = vertices_m[faces]
    areas = np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0])
    sums = np.zeros_like(vertices_m)
    np.add.at(sums, faces, areas[:, None])
    flat, smooth = (
        vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
        for vectors in (areas[:, None], sums[faces])
    )
    is_curve = ((flat * smooth).sum(axis=2, keepdims=True) > _SMOOTH).all(axis=1, keepdims=True)
    return np.asarray(np.where(is_curve, smooth, flat))
