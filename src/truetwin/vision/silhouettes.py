"""Fit an upright solid to the pixels that have its colours, in several views at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numba
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import Bounds, differential_evolution

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.machine_code import compiled
from truetwin.robots.poses import apply, inverse, pose_of, turn_onto
from truetwin.vision.stills import Still

Outline = Literal["box", "cylinder", "ring"]

# A solid is a vector of these. Its z is that of its foot, and a round one's length is not used.
X, Y, Z, YAW, WIDTH, LENGTH, HEIGHT, WALL = range(8)

_SIDE_PX = 160  # of a crop
_BINS = (8, 32, 32)  # of lightness and two chromas. Shading changes the first, and hardly those.
_MOST_ODDS = 2.0  # in log, for one pixel, since neighbours are no independent evidence
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = 0.5 * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_OUTLINES = {"box": _SQUARE, "cylinder": _CIRCLE, "ring": _CIRCLE}
_POSE_SD_M = 0.001
_EDGE_PX = 2
_SURROUND_PX = 7  # around a silhouette, that must have other colours


class Crop:
    """A still's pixels around a point, as a camera without distortion would see them."""

    def __init__(self, still: Still, point_m: Floats, radius_m: float) -> None:
        self.camera, T_world_camera = still.camera, still.moment.T_world_camera
        way_m = point_m - T_world_camera[:3, 3]
        distance_m = float(np.linalg.norm(way_m))
        turn = turn_onto(T_world_camera[:3, 2], way_m / distance_m) @ T_world_camera[:3, :3]
        pose = pose_of(turn, T_world_camera[:3, 3])
        focal_px, middle = _SIDE_PX / 2 * max(distance_m / radius_m, 1.0), (_SIDE_PX - 1) / 2
        self.px_a_m, self.sight = focal_px / distance_m, way_m / distance_m
        # How far off the real camera may put the point: by its pixels, and by its pose.
        self.doubt_m = math.hypot(distance_m / still.moment.pinhole.focal_px[0], _POSE_SD_M)
        lens = np.array([[focal_px, 0, middle], [0, focal_px, middle], [0, 0, 1]])
        self.matrix = lens @ inverse(pose)[:3]

        flat = (np.stack(np.meshgrid(*[np.arange(_SIDE_PX)] * 2), axis=-1) - middle) / focal_px
        self._from_middle_m = distance_m * np.linalg.norm(flat, axis=-1)
        places = still.pixels(apply(pose, np.append(flat, np.ones_like(flat[..., :1]), axis=-1)))
        clear = cv2.remap(still.is_clear.view(np.uint8), places, None, cv2.INTER_NEAREST)
        self.is_clear: Bools = clear > 0
        colours = cv2.cvtColor(
            cv2.remap(still.image, places, None, cv2.INTER_LINEAR), cv2.COLOR_RGB2Lab
        )
        bins = np.moveaxis(colours.astype(int) * _BINS // 256, -1, 0)
        self.bins: Ints = np.ravel_multi_index(tuple(bins), _BINS)

    def within(self, radius_m: float) -> Bools:
        """Return the pixels that are so near the point."""
        return np.asarray(self._from_middle_m < radius_m)

    def covered(self, outline: Outline, solid: Floats) -> Bools:
        """Return a solid's silhouette."""
        spans = _silhouette(self.matrix, _OUTLINES[outline], outline == "ring", solid, _SIDE_PX)
        inside = (np.arange(_SIDE_PX) >= spans[:, ::2, None]) & (
            np.arange(_SIDE_PX) <= spans[:, 1::2, None]
        )
        return np.asarray(inside[:, 0] & ~inside[:, 1])


def colour_odds(marked: Sequence[tuple[Crop, Bools, Bools]]) -> dict[str, Floats]:
    """Return, by camera, each colour's log odds of being in the first mask and not the second."""
    odds = {}
    for camera in dict.fromkeys(crop.camera for crop, _, _ in marked):
        own = [(crop, masks) for crop, *masks in marked if crop.camera == camera]
        shares = []
        for side in (0, 1):
            bins = np.concatenate([crop.bins[masks[side] & crop.is_clear] for crop, masks in own])
            counts = np.bincount(bins, minlength=math.prod(_BINS)).reshape(_BINS)
            # The wide tail gives a blurred edge's mixed colours to whichever side they are nearer.
            near, wide = (gaussian_filter(counts / max(counts.sum(), 1), sd) for sd in (0.5, 2.0))
            shares.append((near + 0.1 * wide).ravel() + 1e-7)
        odds[camera] = np.log(shares[0] / shares[1]).clip(-_MOST_ODDS, _MOST_ODDS)
    return odds


@dataclass(frozen=True, eq=False)
class FoundSolid:
    """A solid, and how well it fits."""

    solid: Floats
    score: float  # log odds times square metres, in a typical view
    contrast: float  # from 0 to 1: the share of its pixels with its colours, less that around it
    doubt_m: float  # of its place, in the direction that the views fix least


class SolidViews:
    """The views of one thing where it stands. Each camera counts the same, whatever its frames."""

    def __init__(self, crops: Sequence[Crop], odds: dict[str, Floats]) -> None:
        self._crops = crops
        self._odds = [odds[crop.camera][crop.bins] * crop.is_clear for crop in crops]
        cameras = [crop.camera for crop in crops]
        self._shares = np.array([1 / cameras.count(name) / len(set(cameras)) for name in cameras])
        weights = self._shares / np.array([crop.px_a_m for crop in crops]) ** 2
        sums = np.pad(self._odds, ((0, 0), (0, 0), (1, 0))).cumsum(axis=2)
        self._sums = sums * weights[:, None, None]
        self._matrices = np.array([crop.matrix for crop in crops])
        across = [(np.eye(3) - np.outer(c.sight, c.sight)) / c.doubt_m**2 for c in crops]
        precision = np.tensordot(self._shares * len(set(cameras)), across, 1)
        self._doubt_m = float(max(np.linalg.eigvalsh(precision)[0], 1.0) ** -0.5)
        self._blur_m = float(self._shares @ [crop.doubt_m for crop in crops])

    def fit(
        self, outline: Outline, guess: Floats, low: Floats, high: Floats, sd: Floats
    ) -> FoundSolid:
        """Search between two solids. `sd` holds the result to the guess where the views do not."""
        free = np.flatnonzero(high > low)
        # One `sd` costs as much as missing the silhouette by half of what a view resolves.
        pull = self._blur_m / 2 * (guess[WIDTH] + guess[LENGTH] + 2 * guess[HEIGHT])

        def solids_of(values: Floats) -> Floats:
            solids = np.tile(low, (values.size // len(free), 1))
            solids[:, free] = values.reshape(len(free), -1).T
            return solids

        def scores_of(solids: Floats) -> Floats:
            return _scores(
                self._sums, self._matrices, _OUTLINES[outline], outline == "ring", solids
            )

        def cost(values: Floats) -> Floats:
            solids = solids_of(values)
            return np.asarray(pull * (((solids - guess) / sd) ** 2).sum(axis=1) - scores_of(solids))

        found = differential_evolution(
            cost,  # type: ignore[arg-type]  # Its stubs do not know `vectorized`.
            Bounds(low[free], high[free]),
            maxiter=12 * len(free),
            popsize=10,
            tol=1e-3,
            rng=0,
            polish=False,
            x0=guess.clip(low + 1e-9, high - 1e-9)[free],
            updating="deferred",
            vectorized=True,
        )
        solid = solids_of(found.x)[0]
        return FoundSolid(
            solid, float(scores_of(solid[None])[0]), self._contrast(outline, solid), self._doubt_m
        )

    def _contrast(self, outline: Outline, solid: Floats) -> float:
        counts = np.zeros((2, 2))
        for crop, odds, share in zip(self._crops, self._odds, self._shares, strict=True):
            inside = crop.covered(outline, solid)
            for k, pixels in enumerate((inside, surround(inside))):
                shown = odds[pixels & crop.is_clear]
                counts[k] += share * np.array([(shown > 0).sum(), len(shown)]) / crop.px_a_m**2
        inside, around = counts[:, 0] / np.maximum(counts[:, 1], 1e-12)
        return float(inside - around)


def interior(mask: Bools) -> Bools:
    """Return a mask without the blurred pixels at its edge, unless it is all edge."""
    within_px = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    return np.asarray(within_px > min(_EDGE_PX, within_px.max() / 2))


def surround(mask: Bools) -> Bools:
    """Return a band around a mask, but not the blurred pixels at its edge."""
    apart_px = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    return np.asarray((apart_px > _EDGE_PX) & (apart_px <= _EDGE_PX + _SURROUND_PX))


@compiled(nogil=True)
def _scores(
    sums: Floats, matrices: Floats, outline: Floats, hollow: bool, solids: Floats
) -> Floats:
    """Add up the odds inside each solid's silhouettes, from their running sums along each row."""
    scores, side = np.zeros(len(solids)), sums.shape[1]
    for k in range(len(solids)):
        for view in range(len(matrices)):
            spans = _spans(matrices[view], outline, hollow, solids[k], side)
            for row in range(side):
                for end in range(4):
                    if spans[row, end | 1] > spans[row, end & 2]:
                        at = min(max(spans[row, end] + 0.5, 0.0), side - 1e-9)
                        before, after = sums[view, row, int(at)], sums[view, row, int(at) + 1]
                        scores[k] += (1 if 0 < end < 3 else -1) * (
                            before + at % 1 * (after - before)
                        )
    return scores


@compiled(nogil=True)
def _silhouette(matrix: Floats, outline: Floats, hollow: bool, solid: Floats, side: int) -> Floats:
    return _spans(matrix, outline, hollow, solid, side)  # type: ignore[no-any-return]


@numba.njit  # type: ignore[untyped-decorator]
def _spans(matrix: Floats, outline: Floats, hollow: bool, solid: Floats, side: int) -> Floats:
    """Return, for each row, where the silhouette begins and ends, and where its hole does."""
    spans = np.empty((side, 6))
    spans[:, ::2], spans[:, 1::2] = np.inf, -np.inf
    count, cos, sin = len(outline), math.cos(solid[YAW]), math.sin(solid[YAW])
    corners = np.empty((2, count, 2))
    for inner in range(1 + hollow):
        width = solid[WIDTH] - 2 * inner * solid[WALL]
        length = solid[LENGTH] if count == 4 else width
        for top in range(2):
            for k in range(count):
                x, y = outline[k, 0] * width, outline[k, 1] * length
                x, y = solid[X] + cos * x - sin * y, solid[Y] + sin * x + cos * y
                z = solid[Z] + top * solid[HEIGHT]
                depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3]
                for axis in range(2):
                    seen = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
                    corners[top, k, axis] = (seen + matrix[axis, 3]) / max(depth, 1e-3)
        for k in range(count):
            for top in range(2):
                _widen(spans, 2 * inner * (1 + top), corners[top, k - 1], corners[top, k])
            if not inner:
                _widen(spans, 0, corners[0, k], corners[1, k])
    for row in range(side):  # One sees through where both of a ring's openings are.
        spans[row, 2], spans[row, 3] = (
            max(spans[row, 2], spans[row, 4]),
            min(spans[row, 3], spans[row, 5]),
        )
    return spans[:, :4]


@numba.njit  # type: ignore[untyped-decorator]
def _widen(spans: Floats, column: int, start: Floats, end: Floats) -> None:
    top, bottom = min(start[1], end[1]), max(start[1], end[1])
    slope = (end[0] - start[0]) / (end[1] - start[1]) if bottom > top else 0.0
    for row in range(math.ceil(max(top, 0.0)), math.floor(min(bottom, len(spans) - 1.0)) + 1):
        x = start[0] + (row - start[1]) * slope
        spans[row, column] = min(spans[row, column], x)
        spans[row, column + 1] = max(spans[row, column + 1], x)
