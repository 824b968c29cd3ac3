"""Move a thing without lifting it, by a grip or a touch. Pushing and moving a part share this."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, ease, inverse, pose_of, turn_onto
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Seen, contact_rows, runs_of
from truetwin.tasks.planning.grasp import Grasp, fit_grasp, nearest_axis
from truetwin.tasks.planning.shaping import Anchors, Shaper
from truetwin.tasks.scene.acceptance import Events, Violation
from truetwin.tasks.scene.referee import Goal, Referee
from truetwin.tasks.scene.scenery import resting_pose
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.skills.skill import ArmSkill, Units, Verdict
from truetwin.tasks.task import Move

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

_BACK_M = 0.012  # between a gripper that comes down or goes up, and what it touches
_TOUCH_S = 0.4  # of coming up to a thing, and of backing off
_EDGE = 0.6  # The point that is touched lies within this share of a face.
_LEVEL_M = 0.015  # A stroke keeps this near the lowest that the gripper works at.
_AWAY = 0.3  # rad; an arm this far from where it began is no longer at rest
SHORTEST_STROKE_M = 0.03


@dataclass(frozen=True, eq=False)
class Touch(Grasp):
    """A gripper that only pushes. Both vectors are in the object's frame."""

    point_m: Floats  # on the face that is pushed
    inward: Floats  # that face's normal, into the object


class StrokeSkill(ArmSkill):
    """The gripper follows its object's path, which each kind of stroke gives."""

    units: ClassVar[Units] = {
        "move_in_contact": {
            "approach": ("approach", "free", "object"),
            "close": ("close", "contact", "object"),
            "transport": ("transport", "free", "object"),
        },
        "let_go": {
            "release": ("release", "contact", "target"),
            "retract": ("retract", "free", "target"),
        },
    }
    ending: ClassVar = {"release": 0.5, "retract": 0.8}
    lifts = False
    within_share: ClassVar[float]  # of its way, that the object may end from its target

    @abstractmethod
    def path(
        self, step: "Step", start: Floats, end: Floats, shares: Floats, scene: Tabletop
    ) -> Floats:
        """Return the object's poses at these shares of its way."""

    @abstractmethod
    def heading(self, scene: Tabletop, move: Move, point_m: Floats) -> Floats:
        """Return the way in which a point of the object first moves, in the object's frame."""

    def stroke(self, seen: Seen) -> tuple[int, int] | None:
        arm, tool_m = seen.path[:, seen.gripper.kinematics.joints], seen.tool[:, :2, 3]
        at_work = np.abs(arm - arm[0]).max(axis=1) > _AWAY
        low = at_work & (
            seen.lowest_m < seen.lowest_m.min(where=at_work, initial=np.inf) + _LEVEL_M
        )
        best, longest_m = None, SHORTEST_STROKE_M
        for first, end in runs_of(low):
            ways_m = tool_m[first : end + 1] - tool_m[first]
            along_m = ways_m @ (way := ways_m[np.linalg.norm(ways_m, axis=1).argmax()])
            last = int(along_m.argmax())
            if last >= SHORTEST_PHASE and (length_m := float(np.linalg.norm(way))) > longest_m:
                begins = int(np.argmax(along_m > min(_BACK_M, length_m / 5) * length_m))
                best, longest_m = (first + begins, first + last), length_m
        return best

    def marks(self, act: Act) -> dict[str, int]:
        seen, lead = act.seen, act.seen.frames_in(_TOUCH_S)
        rows = act.first - lead, act.first, act.last, act.last + lead
        close, transport, release, retract = contact_rows(seen, act.hold) if act.hold else rows
        marks = {"close": close, "transport": transport}
        is_whole = retract + SHORTEST_PHASE < len(seen.path) and (not act.hold or act.hold.released)
        return marks | ({"release": release, "retract": retract} if is_whole else {})

    def grasp(self, scene: Tabletop, move: Move, seen: Seen, at: Events) -> Grasp:
        gripper, item = scene.gripper, scene.item_named(move.object)
        shown = inverse(resting_pose(move.pick, item, scene)) @ seen.tool[at.transport]
        moving = slice(at.transport, at.release + 1)
        opening, sent = (float(np.median(own[moving])) for own in (seen.opening, seen.sent_opening))
        if move.held_width_m:
            return fit_grasp(scene, item, shown, opening, sent, None)
        middle_m, half_m = scene.middles_m[item], np.ptp(scene.outlines_m[item], axis=0) / 2
        tip_m = gripper.grasp_point_m(shown, opening)
        inward = nearest_axis(self.heading(scene, move, tip_m))
        point_m = middle_m + np.clip(tip_m - middle_m, -_EDGE * half_m, _EDGE * half_m)
        point_m += inward * ((middle_m - point_m) @ inward - half_m @ np.abs(inward))
        shown, point_m = self.squared(shown, point_m, inward)
        height_m = move.fingertip_height_m
        return Touch(shown, opening, opening, opening, height_m, opening, point_m, inward)

    def squared(self, shown: Floats, point_m: Floats, inward: Floats) -> tuple[Floats, Floats]:
        """Return T_object_tool and the point to touch, as plans are to have them."""
        return shown, point_m

    def shape(self, shaper: Shaper) -> Anchors:
        at, grasp, gripper = shaper.step.events, shaper.step.grasp, shaper.scene.gripper
        if not isinstance(grasp, Touch):
            rows = np.arange(at.transport, at.release + 1)
            goals = self._carried(shaper, ease(np.linspace(0, 1, len(rows)))) @ grasp.T_object_tool
            turned = pose_of(shaper.reached(rows, goals), 0)
            aim_m = gripper.centre_m(grasp.contact)[None]
            turned[:, :3, 3] = goals[:, :3, 3] = (apply(goals, aim_m) - apply(turned, aim_m))[:, 0]
            before = shaper.close_on(goals[0], turned[0])
            shaper.follow(rows, goals)
            return Anchors(grasp.T_object_tool, before, shaper.let_go(goals[-1], turned[-1]))

        # It comes up to the object and moves it in one sweep, and then backs off.
        rows, sweep = np.arange(at.close, at.retract + 1), at.release - at.close
        ends_m = apply(self._carried(shaper, np.array([0.0, 1.0])), grasp.point_m[None])[:, 0]
        way_m = max(float(np.linalg.norm(ends_m[1] - ends_m[0])), 1e-3)
        gone_m = np.asarray(ease((rows - at.close) / sweep) * (way_m + _BACK_M) - _BACK_M, float)
        back_m = np.maximum(
            -gone_m, _BACK_M * ease((rows - at.release) / (at.retract - at.release))
        )
        carried = self._carried(shaper, np.maximum(gone_m, 0) / way_m)
        goals = np.asarray(self.facing(carried, grasp))
        goals[:, :3, 3] = self._touching(
            shaper, grasp, carried, shaper.reached(rows, goals), back_m
        )
        shaper.come_to(goals[0], grasp.contact)
        shaper.follow(rows, goals)
        shaper.go_from(goals[-1], grasp.contact)
        return Anchors(inverse(carried[0]) @ goals[0], grasp.contact, grasp.contact)

    def facing(self, carried: Floats, touch: Touch) -> Floats:
        """Return the tool's orientations, as poses, while it pushes an object through these."""
        return np.asarray(carried @ touch.T_object_tool)

    def goal(self, move: Move, target: Floats, arrangement: Arrangement, scene: Tabletop) -> Goal:
        item = scene.item_named(move.object)
        return Goal(item, target, lift_m=0.0, within_share=self.within_share, lets_go=False)

    def judge(
        self, referee: Referee, step: "Step", goal: Goal, tool: Floats, objects: Floats, at: Events
    ) -> Verdict:
        metrics, faults = super().judge(referee, step, goal, tool, objects, at)
        middle_m = referee.scene.middles_m[step.item][None]
        left_m = apply(objects[at.retract : at.end + 1, step.item], middle_m)[:, 0]
        drift_m, most_m = (
            float(np.linalg.norm(left_m - left_m[0], axis=1).max()),
            referee.limits.drift_m,
        )
        if drift_m > most_m:
            faults.append(Violation("drift", f"drift_m is {drift_m:.3g}, above {most_m:g}", at.end))
        return metrics | {"drift_m": drift_m}, faults

    def _carried(self, shaper: Shaper, shares: Floats) -> Floats:
        return self.path(shaper.step, shaper.pick, shaper.place, shares, shaper.scene)

    def _touching(
        self, shaper: Shaper, touch: Touch, carried: Floats, rotations: Floats, back_m: Floats
    ) -> Floats:
        """Return the tool's positions at which the gripper is `back_m` from the face."""
        scene, item = shaper.scene, shaper.step.item
        inward, points_m = (
            carried[:, :3, :3] @ touch.inward,
            apply(carried, touch.point_m[None])[:, 0],
        )
        corners_m = scene.gripper.corners_m(touch.contact) @ rotations.mT
        tips_m = rotations @ scene.gripper.centre_m(touch.contact)
        positions_m, within = points_m - tips_m, np.ones(corners_m.shape[:2], bool)
        if not self.joint:  # On a table, the fingertips keep their height, and the hand is clear.
            above_m = corners_m[..., 2] - corners_m[..., 2].min(axis=1, keepdims=True)
            foot_m = carried[:, 2, 3] - scene.rest_height_m(item)
            positions_m[:, 2] = foot_m + touch.fingertip_m - corners_m[..., 2].min(axis=1)
            within = above_m <= max(np.ptp(scene.outlines_m[item][:, 2]) - touch.fingertip_m, 0)
        ahead_m = np.einsum("sck,sk->sc", corners_m - tips_m[:, None], inward)
        lead_m = ahead_m.max(axis=1, where=within, initial=-np.inf)
        return np.asarray(positions_m - (lead_m + back_m)[:, None] * inward)


def squared_to(rotation: Floats) -> Floats:
    """Turn a tool in an object's frame the least, so that it closes along one of its axes."""
    return np.asarray(turn_onto(rotation[:, 0], nearest_axis(rotation[:, 0])) @ rotation)


def leading_m(
    acts: Sequence[Act], poses: Sequence[Floats], inward: Floats, below_m: float
) -> float:
    """Return how far along `inward` the gripper gets in a thing's frame, while it pushes that.

    `poses` are the thing's in each act's rows. Only what is within `below_m` of the tips counts.
    """
    reaches_m = []
    for act, own in zip(acts, poses, strict=True):
        for k in np.linspace(0.3, 0.9, 5) * (len(own) - 1):
            row = act.first + int(k)
            corners_m = apply(act.seen.tool[row], act.seen.gripper.corners_m(act.seen.opening[row]))
            corners_m = corners_m[corners_m[:, 2] <= corners_m[:, 2].min() + below_m]
            reaches_m.append((apply(inverse(own[int(k)]), corners_m) @ inward).max())
    return float(np.median(reaches_m))
