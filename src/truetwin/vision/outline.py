"""The arm's edges as evidence: each is matched with the nearest edge across it in a frame.

Tracks cannot tell a turn of the first joint from a turn of the camera, since only the base, which
never moves, tells them apart. Nor do they tell the last joint's zero, or depth, at all well.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.vision.bundle import Normal
from truetwin.vision.edges import EdgePoints, Shell
from truetwin.vision.view import View

_SPACING_PX = 3.0
_MOST_STILLS = 14
_REACH_PX = 16.0  # of the profile across each edge, either way
_STEP_PX = 0.5
_OFFSETS_PX = np.arange(-_REACH_PX, _REACH_PX + _STEP_PX, _STEP_PX)
_FAINTEST = 4.0  # grey levels a pixel, of an edge that counts
_IMAGE_SD_PX = 0.3
_SHAPE_SD = 0.001  # of the reach: how true a model's edges are
_CELL = 0.06  # of the reach. The edges within one share the shape's error.
_WORTH = 3.0  # independent readings in a cell
_HIT_PX = 0.8
_LEAST_HITS = 0.3  # the share of a link's edges that must be found, for its shape to be trusted
_OVER_CHANCE = 1.6  # times the share that is found a little to the side
_ASIDE_PX = (-5.0, -3.5, 3.5, 5.0)


@dataclass(frozen=True, eq=False)
class Profiles:
    """The edges that a view expects, and those that its frames have across each."""

    points: EdgePoints
    anchor_px: Floats  # (points, 2) the middle of each profile
    peak_px: Floats  # (points, offsets) where an edge lies along the normal; infinite if none
    strength: Floats  # (points, offsets)
    sd_px: Floats

    @classmethod
    def of(cls, view: View, shell: Shell, clips: Sequence[int]) -> "Profiles":
        """Look across the edges in some clips' stills."""
        stills = [(clip, frame) for clip in clips for frame in view.reel.clips[clip].stills]
        chosen = np.unique(np.linspace(0, len(stills) - 1, _MOST_STILLS).astype(int))
        parts, slopes = [], []
        for clip, frame in (stills[k] for k in chosen):
            points = shell.edge_points(
                view, int(view.reel.numbers(clip, np.array(frame))), _SPACING_PX
            )
            parts.append(points)
            image = view.reel.clips[clip].stills[frame].astype(np.float32)
            slopes.append(_slopes_across(image, _pixels(view, points), points.normal))
        points, slope = EdgePoints.joined(parts), np.vstack(slopes)
        before, middle, after = np.roll(slope, 1, 1), slope, np.roll(slope, -1, 1)
        is_peak = (middle > before) & (middle >= after) & (middle > _FAINTEST)
        is_peak[:, [0, -1]] = False
        vertex = (before - after) / np.minimum(2 * (before - 2 * middle + after), -1e-9)
        peak_px = np.where(is_peak, _OFFSETS_PX + _STEP_PX * vertex, np.inf)
        depth_m = view.ahead(points.frame, points.link, points.point_m)[:, 2]
        shape_px = _SHAPE_SD * view.reel.skeleton.reach_m * view.focal_px[0] / depth_m
        return cls(points, _pixels(view, points), peak_px, slope, np.hypot(_IMAGE_SD_PX, shape_px))

    def __getitem__(self, kept: Bools | Ints) -> "Profiles":
        return Profiles(*(part[kept] for part in vars(self).values()))

    def offsets_px(self, view: View) -> Floats:
        """Return where a view puts each edge along its profile."""
        return np.asarray(
            ((_pixels(view, self.points) - self.anchor_px) * self.points.normal).sum(axis=1)
        )

    def hits(self, offset_px: Floats, within_px: float = _HIT_PX) -> Floats:
        """Return how well each profile has an edge at an offset, from 0 to 1."""
        miss_px = np.abs(self.peak_px - offset_px[:, None]).min(axis=1)
        return np.asarray(np.exp(-0.5 * (miss_px / np.maximum(self.sd_px, within_px)) ** 2))

    def trusted(self, view: View) -> Bools:
        """Tell which points are on links that look in the frames as they do in the model."""
        offset_px, link = self.offsets_px(view), self.points.link
        found = np.bincount(link, self.hits(offset_px))
        scale = np.maximum(self.sd_px / _HIT_PX, 1)
        chance = np.mean([self.hits(offset_px + aside * scale) for aside in _ASIDE_PX], axis=0)
        least = np.maximum(
            _LEAST_HITS * np.bincount(link), _OVER_CHANCE * np.bincount(link, chance)
        )
        return np.asarray((found > least)[link])

    def matched(self, view: View, within_px: float, among: Bools) -> "Outline":
        """Give each edge the strongest one near where a view puts it."""
        gap_px = self.peak_px - self.offsets_px(view)[:, None]
        radius_px = np.hypot(within_px, 2 * self.sd_px)[:, None]
        appeal = np.sqrt(self.strength) * np.maximum(1 - (gap_px / radius_px) ** 2, 0) ** 2
        kept = among & (appeal.max(axis=1, initial=0) > 0)
        peak_px = self.peak_px[kept, appeal[kept].argmax(axis=1)]
        points = self.points[kept]
        found_px = self.anchor_px[kept] + peak_px[:, None] * points.normal
        cells = np.column_stack(
            [points.link, points.point_m // (_CELL * view.reel.skeleton.reach_m)]
        )
        _, cell, count = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        weight = np.minimum(_WORTH / count, 0.2)[cell.ravel()]
        return Outline(points, found_px, self.sd_px[kept], within_px / 3, cell.ravel(), weight)


@dataclass(frozen=True, eq=False)
class Outline:
    """Edges of the model, each with the place where a frame has it."""

    points: EdgePoints
    found_px: Floats
    sd_px: Floats
    slack_px: float  # widens the robust loss while the view is still rough
    cell: Ints
    weight: Floats

    def cost(self, view: View) -> float:
        """Return Cauchy's loss."""
        scale = self._scale_px**2
        return float(
            (self.weight * scale / self.sd_px**2) @ np.log1p(self._misses(view) ** 2 / scale) / 2
        )

    def normal(self, view: View) -> Normal:
        """Return the cost's slope and curvature, by cell of the model."""
        points, miss_px = self.points, self._misses(view)
        ahead_m = view.ahead(points.frame, points.link, points.point_m)
        slopes = np.einsum(
            "pi,pij->pj", points.normal, view.slopes(points.frame, points.link, ahead_m)
        )
        weight = self.weight / self.sd_px**2 / (1 + (miss_px / self._scale_px) ** 2)
        keys = np.column_stack([np.full(len(weight), -1), self.cell])
        return Normal.summed(
            weight, slopes * miss_px[:, None], slopes[:, :, None] * slopes[:, None], keys
        )

    @property
    def _scale_px(self) -> Floats:
        return np.hypot(self.sd_px, self.slack_px)

    def _misses(self, view: View) -> Floats:
        return np.asarray(
            ((_pixels(view, self.points) - self.found_px) * self.points.normal).sum(axis=1)
        )


def _pixels(view: View, points: EdgePoints) -> Floats:
    return view.project(view.ahead(points.frame, points.link, points.point_m))


def _slopes_across(image: Floats, pixel: Floats, normal: Floats) -> Floats:
    """Return (points, offsets): how fast the colour changes along each normal."""
    if not len(pixel):
        return np.empty((0, len(_OFFSETS_PX)))
    across = pixel[:, None] + _OFFSETS_PX[:, None] * normal[:, None]
    along = (normal[:, ::-1] * [1, -1])[:, None]
    lines = [(across + step * along).astype(np.float32) for step in (-1, 0, 1)]
    colours = np.mean(
        [
            cv2.remap(image, at[..., 0], at[..., 1], cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
            for at in lines
        ],
        axis=0,
    )
    return np.asarray(np.sqrt((np.gradient(colours, _STEP_PX, axis=1) ** 2).mean(axis=2)))
