"""One moment of a scene, as a camera and the light meet it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.poses import inverse, turn_onto
from truetwin.vision.pictures import kernels
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pinhole import TO_OPENCV, Pinhole
from truetwin.vision.raster import draw_parallel, draw_through_lens

_TEXELS = 320  # across the map of what the sun sees
_AWAY = 2.0  # table radii. A thing that is further off has been put aside.


@dataclass(frozen=True)
class TableDisc:
    """The part of the table's plane that has a texture, and takes shadows."""

    middle_m: tuple[float, float, float]
    radius_m: float

    @property
    def vector(self) -> Floats:
        """The middle, and then the radius."""
        return np.array([*self.middle_m, self.radius_m])


class Exposure:
    """A figure whose bodies are at `poses`, seen by one camera."""

    def __init__(self, figure: Figure, poses: Floats, pinhole: Pinhole, table: TableDisc) -> None:
        self.figure, self.pinhole, self.poses, self._table = figure, pinhole, poses, table
        parent = poses[figure.body_names.index(pinhole.parent)]
        self.T_world_camera = parent @ pinhole.pose @ TO_OPENCV
        is_thing = np.arange(len(poses)) >= figure.first_thing
        away_m = np.linalg.norm(poses[:, :3, 3] - table.middle_m, axis=1)
        self._is_there = ~is_thing | (away_m < max(_AWAY * table.radius_m, 0.9))
        # The table hides how far down a stand reaches. The arm may stand lower than it.
        floors_m = np.where(is_thing, table.middle_m[2], -1e3)
        self._world_m = kernels.in_world(figure.vertices_m, figure.vertex_bodies, poses, floors_m)
        self._faces = figure.faces if pinhole.is_fixed else figure.faces_but_fittings
        if not self._is_there[figure.part_bodies].all():  # Faces without an area are not drawn.
            self._faces = self._faces * self._is_there[figure.face_bodies, None]
            self._world_m[~self._is_there[figure.vertex_bodies]] = self._world_m[0]

    @property
    def nearest(self) -> Ints:
        """(height, width): the face that shows, or -1."""
        return self._drawn[0]

    @property
    def parts(self) -> Ints:
        """(height, width): the part that shows, or -1."""
        return np.asarray(np.append(self.figure.face_parts, -1)[self.nearest])

    def posed(self, poses: Floats) -> "Exposure":
        """Return it with the bodies elsewhere."""
        return Exposure(self.figure, poses, self.pinhole, self._table)

    def resized(self, size_px: tuple[int, int]) -> "Exposure":
        """Return it as frames of another size show it."""
        return Exposure(self.figure, self.poses, self.pinhole.resized(size_px), self._table)

    def shadow(self, sun: "SunView") -> Floats:
        """Return (height, width): how far the table is in shadow, from 0 to 1."""
        shade = np.empty(self.pinhole.size_px[::-1], np.float32)
        to_map = sun.to_map @ self.T_world_camera
        kernels.shade_table(
            self.pinhole.rays, self.T_world_camera, self._table.vector, to_map, sun.cover, shade
        )
        return shade

    def light(self, sun: "SunView", glow: Sequence[float]) -> Floats:
        """Return (height, width, 3): how far solids face the `glow`, the camera and the sun."""
        figure, (nearest, nearness, ahead_m) = self.figure, self._drawn
        back, terms = self.T_world_camera[:3, :3].T, np.zeros((*nearest.shape, 3), np.float32)
        kernels.light_solids(
            *(nearest, nearness, self.pinhole.rays, ahead_m, self._faces),
            *(figure.normals, figure.face_bodies, back @ self.poses[:, :3, :3]),
            np.array([glow, sun.direction]) @ back.T,
            *(sun.to_map @ self.T_world_camera, sun.nearness, terms),
        )
        return terms

    def from_sun(self, direction: Floats, softness_m: float, texels: int = _TEXELS) -> "SunView":
        """Return what the sun sees, from a unit `direction` above the table."""
        axes = turn_onto(np.array([0, 0, 1.0]), direction).T * [[1], [-1], [1]]
        seen = kernels.mapped(np.column_stack([axes, np.zeros(3)]), self._world_m)
        along_m, margin_m = np.ascontiguousarray(seen.T), 3 * softness_m + 0.01
        low_m = along_m.min(axis=1, initial=1e3) - [margin_m, margin_m, 1.0]
        per_m = texels / max((along_m.max(axis=1, initial=-1e3) - low_m)[:2].max() + margin_m, 0.01)
        to_map = np.column_stack([axes, -low_m]) * [[per_m], [per_m], [1.0]]
        nearness = np.zeros((texels, texels), np.float32)
        seen = kernels.mapped(to_map, self._world_m)
        draw_parallel(seen, self._faces, np.empty(nearness.shape, np.int32), nearness)
        cover = cv2.GaussianBlur(
            (nearness > 0).astype(np.float32), (0, 0), max(softness_m * per_m, 0.6)
        )
        return SunView(direction, to_map, nearness, cover)

    @cached_property
    def _drawn(self) -> tuple[Ints, Floats, Floats]:
        shape = self.pinhole.size_px[::-1]
        nearest, nearness = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        ahead_m = kernels.mapped(inverse(self.T_world_camera), self._world_m)
        draw_through_lens(ahead_m, self._faces, self.pinhole.lens, nearest, nearness)
        return nearest, nearness, ahead_m


@dataclass(frozen=True, eq=False)
class SunView:
    """A shadow map."""

    direction: Floats  # towards the sun
    to_map: Floats  # (3, 4): from the world to a column, a row and a nearness in metres
    nearness: Floats
    cover: Floats  # from 0 to 1: how far the sun is hidden, behind all the solids
