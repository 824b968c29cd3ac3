"""The joint of a part that swings or slides, such as a lid, a door or a drawer."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from truetwin.core.arrays import Floats
from truetwin.core.storage import Record
from truetwin.robots.poses import pose_of, turned


class Articulation(Record):
    """A part's `travel` is in radians or metres. At zero, the part is in its mount's frame."""

    kind: Literal["hinge", "slide"]
    axis: tuple[float, float, float]
    pivot_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    range: tuple[float, float]  # of its travel
    resistance_n: Annotated[float, Field(gt=0, le=200)] = 0.3  # at the middle of its shape

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if not any(self.axis):
            raise ValueError("its axis must have a direction")
        if not -2 * np.pi <= self.range[0] < self.range[1] <= 2 * np.pi:
            raise ValueError("its range is the least and the most travel, in radians or metres")
        return self

    @property
    def direction(self) -> Floats:
        """The axis, of length one."""
        return np.asarray(np.divide(self.axis, np.linalg.norm(self.axis)))

    def pose(self, travel: ArrayLike) -> Floats:
        """Return T_mount_part for each travel."""
        along = np.asarray(travel, float)[..., None] * self.direction
        if self.kind == "slide":
            return pose_of(turned(0 * along), along)
        turn = turned(along)
        return pose_of(turn, self.pivot_m - turn @ np.array(self.pivot_m))

    def travel_of(self, T_mount_part: Floats) -> Floats:
        """Reverse `pose`. A hinge's is within half a turn of the middle of its range."""
        if self.kind == "slide":
            return np.asarray(T_mount_part[..., :3, 3] @ self.direction)
        middle = sum(self.range) / 2
        turn = T_mount_part[..., :3, :3] @ turned(-middle * self.direction)
        sine = (turn - turn.mT)[..., [2, 0, 1], [1, 2, 0]] @ self.direction
        return np.asarray(middle + np.arctan2(sine, np.trace(turn, 0, -2, -1) - 1))

    def sweep_m(self, point_m: Floats) -> Floats:
        """Return how a point of the part moves for one unit of travel, in the part's frame."""
        is_hinge = self.kind == "hinge"
        return np.cross(self.direction, point_m - self.pivot_m) if is_hinge else self.direction
