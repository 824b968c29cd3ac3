"""Carry an object somewhere, and set it down upright."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, inverse, pose_of
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, contact_rows
from truetwin.tasks.planning.shaping import Anchors, Shaper
from truetwin.tasks.scene.acceptance import Events, judge_move
from truetwin.tasks.scene.referee import Goal, Referee
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.skills.pick import PICK_UP, PickSkill, climb
from truetwin.tasks.skills.skill import Units, Verdict
from truetwin.tasks.task import Move

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

_RELEASE_GAP_M = 0.001  # An object is let go this high, and not pressed into its support.


class PlaceSkill(PickSkill):
    """If the log ends before the release, plans add one."""

    name = family = "place"
    sentence = "Pick up the object and place it on the target."
    units: ClassVar[Units] = {
        **PICK_UP,
        "place": {
            "lower": ("approach", "free", "target"),
            "release": ("release", "contact", "target"),
            "retract": ("retract", "free", "target"),
        },
    }
    ending: ClassVar = {"lower": 0.8, "release": 0.5, "retract": 0.8}
    has_own_place = True

    def is_shown(self, act: Act) -> bool:
        return act.hold is not None

    def marks(self, act: Act) -> dict[str, int]:
        seen = act.seen
        close, lift, release, retract = contact_rows(seen, act.grip)
        if not act.grip.released or retract + SHORTEST_PHASE >= len(seen.path):
            return super().marks(act)
        # In a brief hold, or at a low rate, the lift begins before the fingers have settled.
        lift = max(min(lift, release - 3 * SHORTEST_PHASE), act.first)
        release = min(max(release, lift + 3 * SHORTEST_PHASE), act.last + 1)
        height_m, length = seen.tool[lift : release + 1, 2, 3], release - lift
        room = length - 2 * SHORTEST_PHASE
        rising = climb(height_m, seen.frames_in(0.6), min(0.5 * length, room))
        most = min(0.8 * length - rising, 0.4 * length, length - rising - SHORTEST_PHASE)
        return {
            "close": min(close, lift - SHORTEST_PHASE),
            "lift": lift,
            "transport": lift + rising,
            "lower": release - climb(height_m[::-1], seen.frames_in(0.5), most),
            "release": release,
            "retract": max(retract, release + SHORTEST_PHASE),
        }

    def shape(self, shaper: Shaper) -> Anchors:
        scene, step, place = shaper.scene, shaper.step, shaper.place
        grasp, held, before = self.take(shaper)
        placed = shaper.aimed(step.events.release, place @ held)
        leaving = pose_of(shaper.reached(step.events.release, placed), placed[:3, 3])
        item = leaving @ inverse(held)
        leaving[:2, 3] += place[:2, 3] - item[:2, 3]
        lowest_m = min(
            apply(item, scene.outlines_m[step.item])[:, 2].min() - _RELEASE_GAP_M,
            step.grasp.lowest_m(scene.gripper, leaving) - step.grasp.fingertip_m,
        )
        foot_m = place[2, 3] - scene.rest_height_m(step.item) + self.fall_m(shaper)
        leaving[2, 3] += foot_m - lowest_m
        release = pose_of(placed[:3, :3], leaving[:3, 3])
        shaper.carry(grasp, release, held)
        return Anchors(held, before, shaper.let_go(release, leaving))

    def fall_m(self, shaper: Shaper) -> float:
        """Return how far above its support the object is let go."""
        return 0.0

    def goal(self, move: Move, target: Floats, arrangement: Arrangement, scene: Tabletop) -> Goal:
        return Goal(scene.item_named(move.object), target)

    def judge(
        self, referee: Referee, step: "Step", goal: Goal, tool: Floats, objects: Floats, at: Events
    ) -> Verdict:
        item = np.asarray(objects[:, step.item])
        return judge_move(referee.limits, tool, item, goal.target, at, step.grasp.T_object_tool)
