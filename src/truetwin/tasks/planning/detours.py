"""Ways past the obstacles that a plan has hit: over them, or around them on either side."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Bools, Floats

_MARGIN_M = 0.01

WAYS = ((0, 0.0), (-1, 0.0), (0, 0.015), (-1, 0.025), (1, 0.0), (0, 0.04), (-1, 0.05), (1, 0.025))
"""In the order in which they are tried: a side, and more clearance in metres."""


@dataclass(frozen=True, eq=False)
class Avoidance:
    """`side` is 0 for over, -1 for around on the base's side, and 1 for around on the far one."""

    side: int
    extra_m: float
    bounds_m: Sequence[Floats] = ()  # each the lowest and the highest corner of a shape

    @property
    def passed_over_m(self) -> Sequence[Floats]:
        """The shapes that are passed over."""
        return () if self.side else self.bounds_m

    def detour(self, path_m: Floats, reach_m: float) -> tuple[Bools, Floats]:
        """Return which of a stretch's (samples, 2) must move aside, and where to.

        An arm sweeps all that lies between its base and its tool. So on the base's side, the tool
        must be nearer than an obstacle at every bearing that the obstacle covers.
        """
        bearings, radii_m = np.arctan2(path_m[:, 1], path_m[:, 0]), np.hypot(*path_m.T)
        wanted_m, room_m = radii_m.copy(), reach_m + _MARGIN_M + self.extra_m
        for bounds_m in self.bounds_m if self.side else ():
            corners_m = np.array(list(itertools.product(*bounds_m[:, :2].T)))
            middle = np.arctan2(*corners_m.mean(axis=0)[::-1])
            covered = _apart(np.arctan2(corners_m[:, 1], corners_m[:, 0]), middle).max()
            near_m = float(np.linalg.norm(np.clip(0, *bounds_m[:, :2])))
            # The clearance is a half circle, so that the way rounds the obstacle's corners.
            beside_m = np.maximum(_apart(bearings, middle) - covered, 0) * near_m
            clear_m, is_by = np.sqrt(np.maximum(room_m**2 - beside_m**2, 0)), beside_m < room_m
            if self.side < 0:
                wanted_m = np.where(is_by, np.minimum(wanted_m, near_m - clear_m), wanted_m)
            else:
                far_m = np.hypot(*corners_m.T).max()
                is_by &= radii_m > near_m - room_m
                wanted_m = np.where(is_by, np.maximum(wanted_m, far_m + clear_m), wanted_m)
        return wanted_m != radii_m, path_m * (wanted_m / radii_m)[:, None]


def _apart(bearings: Floats, middle: float) -> Floats:
    return np.asarray(np.abs((bearings - middle + np.pi) % (2 * np.pi) - np.pi))
