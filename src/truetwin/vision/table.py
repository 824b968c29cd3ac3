"""The table's height: that of the plane on which different views of its texture agree."""

from collections.abc import Sequence

import cv2
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.vision.stills import Still

_CELLS = 128  # across the patch that is compared
_STEP_M = 0.004
_APART = 0.1  # Two views tell a height only if their sight lines differ by this much.
_LEAST_SHARED = 0.04  # of the patch, that both see
_PROMINENT = 0.05  # the correlation by which the best height must beat those far from it
_FAR_M = 0.02


def table_height_m(
    takes: Sequence[Sequence[Still]],
    middle_m: Floats,
    radius_m: float,
    range_m: tuple[float, float],
) -> float | None:
    """Search a range, on a patch around a point. Give None if the table is too plain to tell."""
    heights_m = np.arange(range_m[0], range_m[1] + _STEP_M, _STEP_M)
    patches = [_Patch(stills, middle_m, radius_m) for stills in takes if len(stills) > 1]

    def agreement(height_m: float) -> float:
        total, weight = np.sum([patch.agreement(height_m) for patch in patches] or [(0, 0)], axis=0)
        return float(total / max(weight, 1e-9))

    scores = np.array([agreement(height_m) for height_m in heights_m])
    best = int(scores.argmax())
    far = np.abs(heights_m - heights_m[best]) > _FAR_M
    if not 0 < best < len(scores) - 1 or scores[best] - scores[far].max(initial=0) < _PROMINENT:
        return None
    near_m = heights_m[best] + _STEP_M * np.linspace(-0.75, 0.75, 7)
    return float(max(near_m, key=agreement))


class _Patch:
    """One episode's views, in which nothing on the table has moved but for what is modelled."""

    def __init__(self, stills: Sequence[Still], middle_m: Floats, radius_m: float) -> None:
        self._shots = stills
        self._greys = [
            np.where(
                still.is_clear, np.log(cv2.cvtColor(still.image, cv2.COLOR_RGB2GRAY) + 20.0), np.nan
            ).astype(np.float32)
            for still in stills
        ]
        side_m = np.linspace(-radius_m, radius_m, _CELLS)
        self._grid_m = np.stack(np.meshgrid(side_m, side_m, [0.0]), -1)[:, :, 0] + [
            *middle_m[:2],
            0,
        ]
        eyes_m = np.array([still.moment.T_world_camera[:3, 3] for still in stills]) - middle_m
        slants = eyes_m[:, :2] / np.maximum(eyes_m[:, 2:], 1e-3)
        self._apart = np.linalg.norm(slants[:, None] - slants, axis=-1) > _APART

    def agreement(self, height_m: float) -> tuple[float, float]:
        """Return the weighted sum of the pairs' correlations, and the sum of the weights."""
        details, seen = np.empty((2, len(self._shots), _CELLS**2), np.float32)
        for k, (still, grey) in enumerate(zip(self._shots, self._greys, strict=True)):
            places = still.pixels(self._grid_m + np.array([0, 0, height_m]))
            above = cv2.remap(grey, places, None, cv2.INTER_LINEAR, borderValue=np.nan)
            known = np.isfinite(above).astype(np.float32)
            fine, coarse = (
                cv2.GaussianBlur(np.nan_to_num(above), (0, 0), sd)
                / (cv2.GaussianBlur(known, (0, 0), sd) + 1e-6)
                for sd in (0.8, 3.0)
            )
            # A shadow's edge must not count for more than the grain.
            details[k], seen[k] = (np.tanh(30 * (fine - coarse)) * known).ravel(), known.ravel()
        shared, power = seen @ seen.T, details**2 @ seen.T
        correlation = details @ details.T / np.sqrt(power * power.T + 1e-6)
        weights = shared * (self._apart & (shared > _LEAST_SHARED * _CELLS**2))
        return float((weights * correlation).sum()), float(weights.sum())
