"""Open or close a sliding part, such as a drawer."""

import math

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import angle_of, pose_of, upright
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.skills.part import WORDS, PartSkill
from truetwin.tasks.skills.stroke import SHORTEST_STROKE_M

_ON_RAILS_M, _ON_RAILS = 0.0005, math.radians(0.5)  # No loose thing goes so straight.
_GRIPPED = 5.0  # times that play, since a grip strains the rails
_LOOSE_WORDS = r"push\w*|lift\w*|pick\w*|drag\w*"
_STRAIGHT = 0.15  # of its length, that a gripper may stray from a drawer's line


class SlideSkill(PartSkill):
    """A gripper's path alone cannot tell it from a drag, so it needs the task's words, or poses."""

    name = family = joint = "slide"
    sentence = "Slide the part."

    def is_shown(self, act: Act) -> bool:
        ways = self.poses(act)[1]
        missed_m, length_m = self.fitted(ways)[1], float(np.linalg.norm(ways[-1, :3, 3]))
        if act.track and not act.says(WORDS):
            play = _GRIPPED if act.hold else 1.0
            is_true = (
                missed_m < play * _ON_RAILS_M and angle_of(ways[:, :3, :3]).max() < play * _ON_RAILS
            )
            return bool(is_true and length_m > SHORTEST_STROKE_M / 2 and not act.says(_LOOSE_WORDS))
        if not act.track:
            points_m = np.array([act.point_m(row) for row in range(act.first, act.last + 1)])
            missed_m = float(np.linalg.norm(points_m - self.assumed(act)[:, :3, 3], axis=1).max())
        return act.says(WORDS) and length_m > SHORTEST_STROKE_M and missed_m < _STRAIGHT * length_m

    def assumed(self, act: Act) -> Floats:
        points_m = np.array([act.point_m(row) for row in range(act.first, act.last + 1)])
        way_m = points_m[-1] - points_m[0]
        frame = upright(points_m[0], math.atan2(way_m[1], way_m[0]))
        along_m = (points_m - points_m[0]) @ frame[:3, 0]
        return pose_of(
            np.tile(frame[:3, :3], (len(along_m), 1, 1)),
            points_m[0] + np.outer(along_m, frame[:3, 0]),
        )

    def fitted(self, ways: Floats) -> tuple[Articulation, float]:
        points_m = ways[:, :3, 3]
        axis = points_m[np.linalg.norm(points_m, axis=1).argmax()] + [1e-9, 0, 0]
        axis = (axis / np.linalg.norm(axis)).round(4)
        missed_m = np.linalg.norm(points_m - np.outer(points_m @ axis, axis), axis=1).max()
        return Articulation(kind="slide", axis=axis.tolist(), range=(-1, 1)), float(missed_m)
