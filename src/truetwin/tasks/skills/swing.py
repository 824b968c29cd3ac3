"""Open or close a hinged part, such as a lid or a door."""

import math

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import angle_of, pose_of, turn_of, turned, upright
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Seen
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.skills.part import WORDS, PartSkill

_SHUTTING = r"clos(e|es|ing)|shut\w*"
_LEAST_TURN = math.radians(20)
_ON_ITS_AXIS_M = 0.002  # No loose thing turns so truly.
_ON_ITS_ARC = 0.06  # of the chord, that a gripper may stray from a handle's arc
_LONGEST_M = 0.6  # from a hinge to its handle
_LEAST_PRESS_M, _WOBBLE_M = 0.04, 0.015  # of a lid's way down, and of the hand on it
_AJAR = math.radians(55)  # The logs do not show a pressed lid's angle, so it is taken to be this.


class SwingSkill(PartSkill):
    """Without poses it needs the task's words, and a handle's arc or a press that shuts a lid."""

    name = family = "swing"
    joint = "hinge"
    sentence = "Swing the part."

    def stroke(self, seen: Seen) -> tuple[int, int] | None:
        arm, height_m = seen.path[:, seen.gripper.kinematics.joints], seen.lowest_m
        at_work = np.abs(arm - arm[0]).max(axis=1) > 0.3
        last = first = int(np.where(at_work, height_m, np.inf).argmin())
        while (
            first > SHORTEST_PHASE * 2
            and height_m[first - 1] > height_m[first : last + 1].max() - _WOBBLE_M
        ):
            first -= 1
        above_m = height_m[first : last + 1] - height_m[last]
        first += int(np.flatnonzero(above_m >= 0.8 * above_m.max())[-1])
        return (
            (first, last)
            if above_m.max() > _LEAST_PRESS_M and last - first >= SHORTEST_PHASE
            else None
        )

    def is_shown(self, act: Act) -> bool:
        if act.track:
            ways = self.poses(act)[1]
            turns = angle_of(ways[:, :3, :3]).max() > _LEAST_TURN and not act.says(
                r"push\w* (?!.*(shut|open|closed))"
            )
            return bool(turns and self.fitted(ways)[1] < _ON_ITS_AXIS_M)
        if not act.hold:
            return act.says(_SHUTTING) and not act.says("drawer")
        _, radius_m, angles, missed_m = _arc(act)
        chord_m = 2 * radius_m * math.sin(min(abs(angles[-1]), math.pi) / 2)
        is_arc = abs(angles[-1]) > _LEAST_TURN and missed_m < _ON_ITS_ARC * chord_m
        return act.says(WORDS) and not act.says("drawer") and is_arc and radius_m < _LONGEST_M

    def assumed(self, act: Act) -> Floats:
        if act.hold:
            hinge, _, angles, _ = _arc(act)
            axis = hinge[:3, 2] if abs(hinge[2, 2]) > 0.5 else hinge[:3, 2] * [1, 1, 0]
            out_m = act.point_m(act.first) - hinge[:3, 3]
            is_door = abs(axis[2]) > 0.5
            along = out_m if is_door else np.cross(axis, [0, 0, 1])
            frame = upright(hinge[:3, 3], math.atan2(along[1], along[0]))
            if is_door:
                frame[2, 3] = act.point_m(act.first)[2]
            local = (
                [0, 0, math.copysign(1, axis[2])]
                if is_door
                else frame[:3, :3].T @ axis / np.linalg.norm(axis)
            )
            return np.asarray(frame @ pose_of(turned(np.outer(angles, local)), 0))
        points_m = np.array([act.point_m(row) for row in range(act.first, act.last + 1)])
        points_m[:, 2] = act.seen.lowest_m[act.first : act.last + 1]
        # The hand comes from the hinge's side; or, if it comes straight down, from the base's.
        way_m = points_m[-1, :2] - points_m[0, :2] + 0.01 * points_m[-1, :2]
        out = way_m / np.linalg.norm(way_m)
        behind_m = (points_m[0, 2] - points_m[-1, 2]) / math.tan(_AJAR)
        frame = upright(
            [*(points_m[0, :2] - behind_m * out), points_m[-1, 2]], math.atan2(out[1], out[0])
        )
        seen_m = (points_m - frame[:3, 3]) @ frame[:3, :3]
        angles = np.minimum.accumulate(np.arctan2(seen_m[:, 2], seen_m[:, 0]).clip(0))
        return np.asarray(frame @ pose_of(turned(np.outer(angles, [0, -1, 0])), 0))

    def fitted(self, ways: Floats) -> tuple[Articulation, float]:
        turns = turn_of(ways[:, :3, :3])
        axis = turns[np.linalg.norm(turns, axis=1).argmax()] + [0, 0, 1e-9]
        axis /= np.linalg.norm(axis)
        slopes = (np.eye(3) - ways[:, :3, :3]).reshape(-1, 3)
        pivot_m = np.linalg.lstsq(slopes, ways[:, :3, 3].ravel(), rcond=0.05)[0]
        joint = Articulation(
            kind="hinge",
            axis=axis.round(4).tolist(),
            pivot_m=pivot_m.round(4).tolist(),
            range=(-3, 3),
        )
        missed = joint.pose(joint.travel_of(ways)) - ways
        return joint, float(
            np.linalg.norm(missed[:, :3, 3], axis=1).max() + 0.05 * np.abs(missed[:, :3, :3]).max()
        )


def _arc(act: Act) -> tuple[Floats, float, Floats, float]:
    """Return a frame on the axis of the fingertips' arc, its radius, their angles and miss."""
    points_m = np.array([act.point_m(row) for row in range(act.first, act.last + 1)])
    middle_m = points_m.mean(axis=0)
    axes = np.linalg.svd(points_m - middle_m, full_matrices=False)[2].T
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    x, y, z = ((points_m - middle_m) @ axes).T
    a, b, _ = np.linalg.lstsq(np.column_stack([2 * x, 2 * y, np.ones(len(x))]), x**2 + y**2)[0]
    radii_m, angles = np.hypot(x - a, y - b), np.unwrap(np.arctan2(y - b, x - a))
    missed_m = float(np.hypot(radii_m - radii_m.mean(), z).max())
    return (
        pose_of(axes, middle_m + axes[:, :2] @ [a, b]),
        float(radii_m.mean()),
        angles - angles[0],
        missed_m,
    )
