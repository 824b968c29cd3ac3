"""Push a loose object across its support."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, inverse, pose_of, turned, upright, yaw_of
from truetwin.tasks.annotation.acts import Act, spot_at
from truetwin.tasks.planning.grasp import nearest_axis
from truetwin.tasks.scene.scenery import resting_pose
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.skills.stroke import StrokeSkill, leading_m, squared_to
from truetwin.tasks.task import Move, Object

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

# Any arm may sweep low over a table, so without poses the task must say that it pushes.
_WORDS = r"push\w*|slid(e|es|ing)|mov(e|es|ing)|nudg\w*|shov\w*|sweep\w*|drag\w*"
_WIDTH = 0.35  # of an assumed object, in the widest that the gripper opens
_OVERLAP_M = 0.03
_UNDER_M = 0.008  # An assumed table is this far under the fingertips.
_SAME_M = 0.025  # A dataset's target that is this near where the object ended is its target.
# A flat finger keeps an object before it only on a gentle curve. As shares of the way:
_MOST_ASIDE, _MOST_LONGER = 0.15, 0.35


class PushSkill(StrokeSkill):
    """It starts square to a face, and curves towards a target that lies ahead of that face."""

    name = family = "push"
    sentence = "Push the object to the target."
    within_share = 0.5

    def is_shown(self, act: Act) -> bool:
        return act.hold is None and (act.track is not None or act.says(_WORDS))

    def propose(self, acts: Sequence[Act], table_m: float | None) -> tuple[Object, list[Move]]:
        tips_m = float(np.median([np.median(a.seen.lowest_m[a.first : a.last]) for a in acts]))
        floor_m = min(float(a.seen.lowest_m[a.first : a.last].min()) for a in acts)
        width_m = _WIDTH * float(acts[0].seen.gripper.gap_m(1.0))
        if tracks := [act.track.poses[act.first : act.last + 1] for act in acts if act.track]:
            inward = nearest_axis((inverse(tracks[0][0]) @ tracks[0][-1])[:3, 3])
            middle_m = float(np.median([own[0, 2, 3] for own in tracks]))
            width_m = max(-2 * leading_m(acts, tracks, inward, abs(middle_m - tips_m)), 0.005)
            # An arm usually stands on its table, and an object is squat.
            likely_m = 0.0 if 0.25 < middle_m / width_m < 1 else middle_m - width_m / 2
            table_m = min(likely_m, floor_m) if table_m is None else table_m
            height_m = max(2 * (middle_m - table_m), 0.002)
        else:
            table_m = min(tips_m - _UNDER_M, floor_m) if table_m is None else table_m
            height_m = max(width_m, 2 * (tips_m - table_m))
            gap_m = max(float(a.seen.gripper.gap_m(a.seen.opening[a.first])) for a in acts)
            width_m = max(
                height_m, gap_m + _OVERLAP_M
            )  # It must not topple, or slip between the fingers.
        moves = []
        for act in acts:
            spots = [spot_at(pose, table_m) for pose in self._ends(act, width_m, height_m / 2)]
            tip_m = float(np.clip(tips_m - table_m, 0.003, max(height_m / 2, 0.003)))
            moves.append(act.move(self.marks(act), round(tip_m, 4), *spots))
        width_m, height_m = round(width_m, 4), round(height_m, 4)
        return Object(width_m=width_m, length_m=width_m, height_m=height_m, friction=0.5), moves

    def heading(self, scene: Tabletop, move: Move, point_m: Floats) -> Floats:
        item = scene.item_named(move.object)
        start, end = (resting_pose(spot, item, scene) for spot in (move.pick, move.place))
        return np.asarray((inverse(start) @ end)[:3, 3] * [1, 1, 0])

    def squared(self, shown: Floats, point_m: Floats, inward: Floats) -> tuple[Floats, Floats]:
        return pose_of(squared_to(shown[:3, :3]), shown[:3, 3]), inward * (point_m @ inward)

    def target(self, step: "Step", now: Floats, offset: Floats, scene: Tabletop) -> Floats:
        start, end = (resting_pose(s, step.item, scene) for s in (step.move.pick, step.move.place))
        way = inverse(start) @ end
        ahead = nearest_axis(way[:3, 3] * [1, 1, 0])
        left, length_m = np.cross([0, 0, 1], ahead), float(way[:3, 3] @ ahead)
        # Whatever the layout's range, the offset is folded into what a push can reach.
        longer, aside = np.sin(offset[:2] / length_m / [_MOST_LONGER, _MOST_ASIDE])
        length_m *= 1 + _MOST_LONGER * longer
        aside = np.clip(
            way[:3, 3] @ left / length_m + _MOST_ASIDE * aside, -_MOST_ASIDE, _MOST_ASIDE
        )
        way[:3, 3] = length_m * (ahead + aside * left)
        return np.asarray(now[step.item] @ way)

    def path(
        self, step: "Step", start: Floats, end: Floats, shares: Floats, scene: Tabletop
    ) -> Floats:
        way_m = (inverse(start) @ end)[:3, 3] * [1, 1, 0]
        ahead = nearest_axis(way_m)
        along_m = (way_m @ ahead) * ahead
        slope = np.cross(ahead, way_m)[2] / (way_m @ ahead)
        points_m = np.outer(shares, along_m) + np.outer(shares**2, way_m - along_m)
        turns = turned(np.outer(np.arctan(2 * slope * shares), [0, 0, 1]))
        return np.asarray(start @ pose_of(turns, points_m))

    def _ends(self, act: Act, width_m: float, below_m: float) -> list[Floats]:
        if act.track:
            first, last = act.track.poses[[act.first, min(act.last + 5, len(act.track.poses) - 1)]]
            is_meant = math.dist(last[:2, 3], act.track.target[:2, 3]) < _SAME_M
            return [first, act.track.target if is_meant else last]
        seen, rows = act.seen, [act.first, act.last]
        way_m = act.point_m(act.last) - act.point_m(act.first)
        frame, ends = upright(0, math.atan2(way_m[1], way_m[0])), []
        for row in rows:
            corners_m = apply(seen.tool[row], seen.gripper.corners_m(seen.opening[row]))
            low_m = corners_m[corners_m[:, 2] <= corners_m[:, 2].min() + below_m]
            ahead_m = ((low_m - act.point_m(row)) @ frame[:3, 0]).max() + width_m / 2
            ends.append(upright(act.point_m(row) + ahead_m * frame[:3, 0], yaw_of(frame)))
        return ends
