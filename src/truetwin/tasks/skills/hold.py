"""Lift an object, and keep it in the air."""

from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.planning.shaping import Anchors, Shaper
from truetwin.tasks.scene.acceptance import Events, judge_move
from truetwin.tasks.scene.referee import Goal, Referee
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.skills.pick import PICK_UP, PickSkill
from truetwin.tasks.skills.skill import Verdict, outcome
from truetwin.tasks.task import Move

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

_ALOFT_M = 0.02  # An object that ends lower, or has come down by half, is being put somewhere.


class HoldSkill(PickSkill):
    """Its place is in the air, over its pick."""

    name = family = "hold"
    sentence = "Pick up the object and hold it."
    units = PICK_UP

    def is_shown(self, act: Act) -> bool:
        rise_m = act.seen.tool[act.first : act.last + 1, 2, 3] - act.seen.tool[act.first, 2, 3]
        is_up = rise_m[-1] > max(_ALOFT_M, rise_m.max() / 2)
        return bool(act.hold and not act.hold.released and is_up)

    def finished(self, move: Move, act: Act) -> Move:
        rise_m = act.seen.tool[act.last, 2, 3] - act.seen.tool[act.first, 2, 3]
        if act.track and act.track.target[2, 3] > act.track.poses[0, 2, 3] + _ALOFT_M:
            rise_m = act.track.target[2, 3] - act.track.poses[0, 2, 3]
        raised = {"support_height_m": round(move.pick.support_height_m + rise_m, 4)}
        place = move.pick.model_copy(update=raised | {"receptacle": None})
        return move.model_copy(update={"skill": self.name, "place": place})

    def target(self, step: "Step", now: Floats, offset: Floats, scene: Tabletop) -> Floats:
        target = now[step.item].copy()
        target[2, 3] += step.move.place.support_height_m - step.move.pick.support_height_m
        return np.asarray(target)

    def shape(self, shaper: Shaper) -> Anchors:
        grasp, held, before = self.take(shaper)
        shaper.hold_up(grasp, held)
        return Anchors(held, before, shaper.step.grasp.squeezed)

    def goal(self, move: Move, target: Floats, arrangement: Arrangement, scene: Tabletop) -> Goal:
        rise_m = move.place.support_height_m - move.pick.support_height_m
        item = scene.item_named(move.object)
        return Goal(item, target, lift_m=max(0.75 * rise_m, 0.001), lets_go=False, is_aloft=True)

    def judge(
        self, referee: Referee, step: "Step", goal: Goal, tool: Floats, objects: Floats, at: Events
    ) -> Verdict:
        item, shown = objects[:, step.item], step.grasp.T_object_tool
        metrics, faults = judge_move(referee.limits, tool, item, goal.target, at, shown)
        ended = outcome(referee, goal, objects[at.approach], objects[-1], tool[-1], at.end)[1]
        kept = {key: x for key, x in metrics.items() if key.startswith(("grasp", "lift", "slip"))}
        return kept, [own for own in faults if own.reason in ("grasp", "lift", "slip")] + ended
