"""What the real hand carries and its model lacks: a camera, its bracket, a plug.

It is carved from a block of cells around the hand. A cell stays if, wherever the model does not
hide it, fixed cameras nearly always see something there that is not the empty scene.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated

import cv2
import mujoco
import numpy as np
from pydantic import Field, PositiveFloat
from scipy import ndimage
from scipy.cluster.vq import kmeans, vq

from truetwin.core.arrays import Bools, Floats, Ints, Pixels
from truetwin.core.storage import Record
from truetwin.robots.poses import apply
from truetwin.robots.surfaces import VisibleSurface
from truetwin.vision.camera import body_names
from truetwin.vision.stills import Still

_SIDE = 44  # cells along the block
_DIFFERS = 22  # levels of 255
_NEARLY_ALWAYS = 0.68  # A black part does not show against what is dark.
_LEAST_VIEWS = 12
_LEAST_CELLS = 12  # of one piece
_DARKEST_SHADOW = 0.25  # of the brightness without it
_OWN_SHARE = 0.25  # of its views, in which a cell must show what no nearer one does
_COLOURS = 4
_USUAL_LIGHT = 0.75  # on a side, as a share of that on a top
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])

_Index = Annotated[int, Field(ge=0, lt=_SIDE)]


class Fittings(Record):
    """Cells on one body. Each is three indices and the number of its colour."""

    body: str
    corner_m: tuple[float, float, float]
    cell_m: PositiveFloat
    colours: Annotated[list[tuple[float, float, float]], Field(min_length=1, max_length=_COLOURS)]
    cells: Annotated[list[tuple[_Index, _Index, _Index, _Index]], Field(min_length=1)]

    def surfaces(self, model: mujoco.MjModel) -> list[VisibleSurface]:
        """Return the cells' outer faces, smoothed, by colour; none if the model lacks the body."""
        if self.body not in (names := body_names(model)):
            return []
        cells, filled = np.array(self.cells), np.zeros((_SIDE + 2,) * 3, bool)
        filled[*(cells[:, :3] + 1).T] = True
        corners, colours = [], []
        for axis in range(3):
            for far in (0, 1):
                outward = (2 * far - 1) * np.eye(3, dtype=int)[axis]
                outer = cells[~filled[*(cells[:, :3] + 1 + outward).T]]
                square = np.roll(np.insert(_SQUARE[:: 2 * far - 1], 0, far, axis=1), axis, axis=1)
                corners.append(outer[:, None, :3] + square)
                colours.append(outer[:, 3])
        points, quads = np.unique(np.vstack(corners).reshape(-1, 3), axis=0, return_inverse=True)
        quads, points = quads.reshape(-1, 4), points.astype(float)
        sums = np.zeros_like(points)
        np.add.at(sums, quads, points[quads].mean(axis=1, keepdims=True))
        vertices_m = self.corner_m + self.cell_m * sums / np.bincount(quads.ravel())[:, None]
        which = np.concatenate(colours)
        return [
            VisibleSurface(
                names.index(self.body),
                vertices_m,
                quads[which == k][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3),
                rgb,
            )
            for k, rgb in enumerate(self.colours)
        ]


def carve_fittings(
    views: Iterable[tuple[Sequence[Still], Pixels]], body: int, middle_m: Floats, radius_m: float
) -> Fittings | None:
    """Look around a point of a body, in fixed cameras' stills, each lot with its backdrop."""
    cell_m, corner_m = 2 * radius_m / _SIDE, middle_m - radius_m
    points_m = corner_m + cell_m * (np.indices((_SIDE,) * 3).reshape(3, -1).T + 0.5)
    seen, filled, sums = *np.zeros((2, len(points_m))), np.zeros((len(points_m), 3))
    name, sights = "", []
    for stills, empty in views:
        for still in stills:
            name = still.moment.figure.body_names[body]
            places = still.pixels(apply(still.moment.poses[body], points_m)).reshape(_SIDE, -1, 2)
            differs = cv2.absdiff(still.image, empty).max(axis=2) > _DIFFERS
            tells = still.is_clear & ~(differs & _is_shadow(still.image, empty))
            marked = np.dstack([still.image, tells * (1 + differs.astype(np.uint8))])
            shown = cv2.remap(marked, places, None, cv2.INTER_NEAREST).reshape(-1, 4)
            seen += shown[:, 3] > 0
            filled += shown[:, 3] > 1
            sums += shown[:, :3] * (shown[:, 3:] > 1)
            if still in stills[::4]:
                away_m = math.dist(
                    still.moment.T_world_camera[:3, 3], still.moment.poses[body, :3, 3]
                )
                patches = places.reshape(-1, 2) // (
                    still.moment.pinhole.focal_px[0] * cell_m / away_m
                )
                sights.append(np.where(shown[:, 3] > 1, patches @ [1, 4096], -1).astype(np.int32))
    kept = (seen >= max(_LEAST_VIEWS, 0.15 * seen.max())) & (filled > _NEARLY_ALWAYS * seen)
    kept = _needed(kept, sights, np.linalg.norm(points_m - middle_m, axis=1) // (2 * cell_m))
    pieces = ndimage.label(kept.reshape((_SIDE,) * 3))[0].ravel()
    kept &= np.bincount(pieces)[pieces] >= _LEAST_CELLS
    if not kept.any():
        return None
    colours = (sums[kept] / filled[kept, None] / 255 / _USUAL_LIGHT).clip(0, 1)
    kinds = kmeans(colours, _COLOURS, rng=0)[0]
    cells = np.column_stack([np.argwhere(kept.reshape((_SIDE,) * 3)), vq(colours, kinds)[0]])
    return Fittings(
        body=name,
        corner_m=tuple(corner_m.round(5)),
        cell_m=round(cell_m, 6),
        colours=kinds.round(3).tolist(),
        cells=cells.tolist(),
    )


def _is_shadow(image: Pixels, empty: Pixels) -> Bools:
    """Tell where a frame is the empty scene, only darker."""
    ratio = (image + np.float32(8)) / (empty + np.float32(8))
    mean = ratio.mean(axis=2)
    return np.asarray((mean > _DARKEST_SHADOW) & (mean < 1) & (np.ptp(ratio, axis=2) < 0.2 * mean))


def _needed(cells: Bools, sights: Sequence[Ints], shells: Floats) -> Bools:
    """Drop the cells that only lie in line with nearer ones. `sights` has each one's patch, or -1.

    A camera that sees the hand from one side cannot tell how far along its rays a part reaches.
    """
    kept = np.zeros_like(cells)
    for shell in np.unique(shells[cells]):
        tried = np.flatnonzero(cells & (shells == shell))
        shows = sum(sight[tried] >= 0 for sight in sights)
        alone = sum((sight[tried] >= 0) & ~np.isin(sight[tried], sight[kept]) for sight in sights)
        kept[tried] = alone > _OWN_SHARE * shows
    return kept
