"""The edges that a camera should see of the arm: its silhouettes, creases and changes of colour."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.robots.surfaces import surfaces
from truetwin.vision.raster import nearest_faces
from truetwin.vision.skeleton import Skeleton
from truetwin.vision.view import View

_CREASE = np.cos(np.radians(35))  # Faces that meet at less than this are shaded alike.
_FLAT = np.cos(np.radians(0.5))
_ASIDE_PX = 1.3  # where the picture is probed on each side of an edge
_ON_PX = 1.0  # A point this near a face's plane lies on it.
_CURVE = 0.006  # of the reach: how far an edge may lie behind such a face
_NEAR_M = 0.01
_COLOUR_STEP = 0.2


@dataclass(frozen=True, eq=False)
class EdgePoints:
    """Points on edges, each in one frame of a reel."""

    frame: Ints
    link: Ints
    point_m: Floats  # (points, 3) in the link
    normal: Floats  # (points, 2) across the edge in the picture

    def __getitem__(self, kept: Bools | Ints) -> "EdgePoints":
        return EdgePoints(*(part[kept] for part in vars(self).values()))

    @classmethod
    def joined(cls, parts: list["EdgePoints"]) -> "EdgePoints":
        """Pool several."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Shell:
    """All the arm's visible triangles, in the frames of its links."""

    def __init__(self, skeleton: Skeleton) -> None:
        model = skeleton.robot.model
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        vertices, faces = [np.empty((0, 3))], [np.empty((0, 3), int)]
        links, colours = [np.empty(0, int)], [np.empty((0, 3))]
        for surface in surfaces(skeleton.robot):
            link, body = skeleton.link_of_body[surface.body], data.body(surface.body)
            root = data.body(skeleton.bodies[link])
            world_m = surface.vertices_m @ body.xmat.reshape(3, 3).T + body.xpos
            faces.append(surface.faces + sum(map(len, vertices)))
            vertices.append((world_m - root.xpos) @ root.xmat.reshape(3, 3))
            links.append(np.full(len(world_m), link))
            colours.append(np.tile(surface.rgb, (len(surface.faces), 1)))
        self._vertices_m, self._faces = np.vstack(vertices), np.vstack(faces)
        self._link, self._colour = np.concatenate(links), np.vstack(colours)
        self._face_link = self._link[self._faces[:, 0]]
        corners = self._vertices_m[self._faces]
        normal = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        self._normal = normal / np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), 1e-30)
        self._offset_m = (self._normal * corners[:, 0]).sum(axis=1)

        ends = np.sort(self._faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
        order = np.argsort(ends[:, 0] * len(self._vertices_m) + ends[:, 1], kind="stable")
        shared = np.flatnonzero((ends[order[1:]] == ends[order[:-1]]).all(axis=1))
        sides = np.column_stack([order[shared], order[shared + 1]]) // 3
        bend = (self._normal[sides[:, 0]] * self._normal[sides[:, 1]]).sum(axis=1)
        bent = bend < _FLAT
        self._ends, self._sides = ends[order[shared]][bent], sides[bent]
        self._is_crease = bend[bent] < _CREASE

    def simplified(self, most_faces: int) -> tuple[Floats, Ints, Ints]:
        """Return vertices, faces and each vertex's link, to draw. Too many become convex hulls."""
        faces = self._faces
        if len(faces) > most_faces:
            links = [np.flatnonzero(self._link == link) for link in np.unique(self._link)]
            faces = np.vstack(
                [at[ConvexHull(self._vertices_m[at], qhull_options="QJ").simplices] for at in links]
            )
        used, faces = np.unique(faces, return_inverse=True)
        return self._vertices_m[used], faces.reshape(-1, 3), self._link[used]

    def edge_points(self, view: View, frame: int, spacing_px: float) -> EdgePoints:
        """Return points along the edges that show in a frame."""
        rotation, origin_m = (part[frame] for part in view.links)
        eye_m = -np.einsum("lij,li->lj", rotation, origin_m)  # the camera, in each link
        facing = np.einsum("fi,fi->f", self._normal, eye_m[self._face_link]) > self._offset_m
        ahead_m = np.empty_like(self._vertices_m)
        for link in range(len(rotation)):
            among = self._link == link
            ahead_m[among] = self._vertices_m[among] @ rotation[link].T + origin_m[link]
        pixel, is_ahead = view.project(ahead_m), ahead_m[:, 2] > _NEAR_M
        drawn = np.flatnonzero(facing & is_ahead[self._faces].all(axis=1))
        depth_m = np.ascontiguousarray(ahead_m[:, 2])
        shown = np.append(drawn, -1)[
            nearest_faces(pixel, depth_m, self._faces[drawn], *view.reel.shape)
        ]

        front = facing[self._sides].sum(axis=1)
        ends = self._ends[(front == 1) | ((front == 2) & self._is_crease)]
        ends = ends[is_ahead[ends].all(axis=1)]
        along = pixel[ends[:, 1]] - pixel[ends[:, 0]]
        length = np.clip(np.linalg.norm(along, axis=1), 1e-9, None)
        # Points lie evenly along all the edges end to end, so that a fine mesh gets no more.
        reached = np.cumsum(np.minimum(length, 4 * max(view.reel.shape)))
        at = np.arange(spacing_px / 2, reached[-1] if len(ends) else 0, spacing_px)
        edge = np.searchsorted(reached, at)
        share = ((reached[edge] - at) / np.diff(reached, prepend=0)[edge])[:, None]
        first, second = self._vertices_m[ends[edge].T]
        normal = along[edge, ::-1] * [1, -1] / length[edge, None]
        point_m = share * first + (1 - share) * second
        points = EdgePoints(np.full(len(at), frame), self._link[ends[edge, 0]], point_m, normal)
        return points[self._show(view, points, shown, frame)]

    def _show(self, view: View, points: EdgePoints, shown: Ints, frame: int) -> Bools:
        """Tell which points are neither hidden, nor a seam within one smooth surface."""
        rotation, origin_m = (part[frame] for part in view.links)
        ahead_m = view.ahead(points.frame, points.link, points.point_m)
        probes = view.project(ahead_m) + np.multiply.outer([-_ASIDE_PX, _ASIDE_PX], points.normal)
        last = np.array(shown.shape[::-1]) - 1
        inside = ((probes > 2) & (probes < last - 2)).all(axis=(0, 2))
        column, row = np.moveaxis(np.clip(probes.round(), 0, last).astype(int), 2, 0)
        face = shown[row, column]
        if not len(self._faces):
            return np.zeros(len(ahead_m), bool)
        link = self._face_link[face]
        normal = np.einsum("spij,spj->spi", rotation[link], self._normal[face])
        height_m = (normal * (ahead_m - origin_m[link])).sum(axis=2) - self._offset_m[face]
        height_px = np.where(face < 0, np.inf, height_m * view.focal_px[0] / ahead_m[:, 2])
        # Near a silhouette, the face beside an edge may be the next one round the curve.
        covered = (height_px < -_ON_PX).all(axis=0)
        covered |= ((face >= 0) & (height_m < -_CURVE * view.reel.skeleton.reach_m)).any(axis=0)
        on = height_px <= _ON_PX
        creased = (normal[0] * normal[1]).sum(axis=1) < _CREASE
        painted = np.abs(self._colour[face[0]] - self._colour[face[1]]).max(axis=1) > _COLOUR_STEP
        differs = ~on.all(axis=0) | creased | painted
        return np.asarray(inside & on.any(axis=0) & ~covered & differs)
