"""The distance that a probe keeps from the table and from the arm itself.

A probe goes where the twin is least sure, so merely not touching is too little.
"""

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.clearance import Clearance
from truetwin.robots.collision.parts import Pair
from truetwin.robots.reach import random_poses, reach_m
from truetwin.robots.robot import Robot

_TABLE_MARGIN = 0.12  # of the arm's reach. A hobby arm sags by 3 cm, and this must hold that.
_SELF_MARGIN = 0.04
_MOST_TABLE_MARGIN_M = 0.1
_MOST_SELF_MARGIN_M = 0.03
_SURVEY_POSES = 64
_SLACK_M = 0.003


class Margins:
    """Some parts are close by design, such as a shoulder and the table.

    A pair that is within its margin in most poses only has to keep its usual distance.
    """

    def __init__(self, robot: Robot, clearance: Clearance) -> None:
        self._clearance = clearance
        self._table_m = min(_TABLE_MARGIN * reach_m(robot), _MOST_TABLE_MARGIN_M)
        self._self_m = min(_SELF_MARGIN * reach_m(robot), _MOST_SELF_MARGIN_M)
        self._required_m = self._survey(robot)

    def are_kept(self, poses: Floats, excused_pose: Floats | None = None) -> bool:
        """Tell whether (poses, joints) all keep the margins, or what `excused_pose` has of them."""
        excused = {} if excused_pose is None else self._distances_m(excused_pose)
        return all(
            distance_m >= self._required_m.get(pair, self._margin_m(pair))
            or distance_m >= excused.get(pair, np.inf) - _SLACK_M
            for pose in poses
            for pair, distance_m in self._distances_m(pose).items()
        )

    def _distances_m(self, pose: Floats) -> dict[Pair, float]:
        depths_m = self._clearance.depths_m(pose, self._table_m)
        return {pair: -own for pair, own in depths_m.items() if -own < self._margin_m(pair)}

    def _margin_m(self, pair: Pair) -> float:
        return self._table_m if pair[1] == self._clearance.parts.ground else self._self_m

    def _survey(self, robot: Robot) -> dict[Pair, float]:
        seen = [self._distances_m(pose) for pose in random_poses(robot, _SURVEY_POSES)]
        required_m = {}
        for pair in {pair for distances in seen for pair in distances}:
            distances_m = [own.get(pair, np.inf) for own in seen]
            near_m, usual_m = np.quantile(distances_m, [0.1, 0.9], method="lower")
            if np.isfinite(usual_m):
                required_m[pair] = max(near_m - _SLACK_M, 0.0)
        return required_m
