"""The height that the fingertips must keep over each point of the table."""

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, inverse, upright, yaw_of

HEADROOM_M = 0.015  # between the fingertips and what they pass over


class Terrain:
    """Each thing is a hill, whose flat top goes `reach_m` beyond it."""

    def __init__(self, extra_m: float, slope: float, reach_m: float) -> None:
        self._hills: list[tuple[Floats, Floats, float]] = []
        self._headroom_m, self._slope, self.reach_m = HEADROOM_M + extra_m, slope, reach_m

    def add(self, pose: Floats, points_m: Floats, wider_m: float = 0.0) -> None:
        """Cover points that are given in a frame."""
        frame = upright(0, yaw_of(pose))
        points_m = apply(inverse(frame) @ pose, points_m)
        low, high = points_m.min(axis=0), points_m.max(axis=0)
        frame[:3, 3] = frame[:3, :3] @ (low + high) / 2
        self._hills.append((inverse(frame), (high - low)[:2] / 2 + self.reach_m + wider_m, high[2]))

    def height_m(self, points_m: Floats, nearer_m: float = 0.0) -> Floats:
        """Return it for (samples, 3), with each top that much narrower."""
        heights_m = np.full(len(points_m), -np.inf)
        for T_hill_world, half_m, top_m in self._hills:
            outside_m = np.maximum(
                np.abs(apply(T_hill_world, points_m)[:, :2]) - half_m + nearer_m, 0
            )
            hill_m = top_m + self._headroom_m - self._slope * np.hypot(*outside_m.T)
            heights_m = np.maximum(heights_m, hill_m)
        return heights_m
