"""Let an object go over a bowl or a bin. Anywhere inside will do, any way up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import yaw_of
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.annotation.levels import STEP_M
from truetwin.tasks.planning.shaping import Shaper
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.referee import Goal, Referee
from truetwin.tasks.scene.shapes import CONTAINERS, Shape
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.skills.place import PlaceSkill
from truetwin.tasks.skills.skill import Verdict, outcome
from truetwin.tasks.task import Move, Receptacle

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

_WORDS = r"drops?|into|inside|in (the|a|an)( \w+)? (box|bin|bowl|basket|cup|pot|container|bucket)"
_WIDTHS, _LEAST_M = 3.0, 0.08  # of an assumed bin, in its object's
_WALL_M, _UNDER_M = 0.004, 0.004  # Its rim is this far under an object that is let go.


class DropSkill(PlaceSkill):
    """The task's words, or a fall in the dataset's poses, tell it from a place on a stand."""

    name = "drop"
    sentence = "Pick up the object and drop it into the container."
    falls = True

    def is_shown(self, act: Act) -> bool:
        if act.track:
            return bool(act.track.poses[act.last, 2, 3] - act.track.poses[-1, 2, 3] > STEP_M)
        return act.says(_WORDS) and act.rise_m > STEP_M + _UNDER_M

    def furnished(self, draft: SceneDraft, spot: int, acts: Sequence[Act]) -> SceneDraft:
        if draft.levels[spot].receptacle in draft.filmed:
            return draft
        rise_m = np.quantile([act.rise_m for act in acts], 0.2, method="lower")
        rim_m = draft.levels[spot - 1].height_m - draft.table_m + rise_m - _UNDER_M
        widest_m = max(max(thing.size_m[:-1], default=0) for thing in draft.objects.values())
        width_m, floor_m = round(max(_WIDTHS * widest_m, _LEAST_M), 3), _WALL_M
        if tracks := [act.track for act in acts if act.track]:
            floor_m = np.median([own.target[2, 3] - own.poses[0, 2, 3] for own in tracks])
            floor_m = float(np.clip(floor_m, 0.001, _WALL_M).round(4))
        thing = Receptacle(
            shape="bin",
            width_m=width_m,
            length_m=width_m,
            height_m=round(max(float(rim_m), STEP_M), 4),
            wall_m=floor_m,
        )
        name = f"container_{spot // 2 + 1}" if spot > 1 else "container"
        levels = (
            *draft.levels[:spot],
            Level(draft.table_m + floor_m, name),
            *draft.levels[spot + 1 :],
        )
        poses = {
            (act.episode, spot): (
                act.track.target[0, 3],
                act.track.target[1, 3],
                yaw_of(act.track.target),
            )
            for act in acts
            if act.track
        }
        return replace(
            draft,
            levels=levels,
            receptacles={**draft.receptacles, name: thing},
            receptacle_poses={**draft.receptacle_poses, **poses},
        )

    def applies(self, move: Move, receptacles: Mapping[str, Shape]) -> bool:
        under = move.place.receptacle
        return bool(under and receptacles[under.name].kind in CONTAINERS)

    def fall_m(self, shaper: Shaper) -> float:
        """It is let go as high as was shown; or over the rim, if the gripper does not fit in."""
        move, at, tool = shaper.step.move, shaper.step.events, shaper.script.tool
        assert move.place.receptacle
        shape = shaper.scene.receptacles[move.place.receptacle.name]
        step_m = move.place.support_height_m - move.pick.support_height_m
        shown_m = float(tool[at.release, 2, 3] - tool[at.lift, 2, 3]) - step_m
        over_m = shape.size_m[-1] - shape.seat_m + _UNDER_M
        return over_m if shaper.extra_m or shown_m > over_m else shown_m * (shown_m > STEP_M)

    def goal(self, move: Move, target: Floats, arrangement: Arrangement, scene: Tabletop) -> Goal:
        assert move.place.receptacle
        name = move.place.receptacle.name
        container = scene.receptacles[name], arrangement.receptacles[name]
        return Goal(scene.item_named(move.object), target, container)

    def judge(
        self, referee: Referee, step: "Step", goal: Goal, tool: Floats, objects: Floats, at: Events
    ) -> Verdict:
        metrics, faults = super().judge(referee, step, goal, tool, objects, at)
        ended, amiss = outcome(
            referee, goal, objects[at.approach], objects[at.end], tool[at.end], at.end
        )
        kept = [own for own in faults if own.reason in ("grasp", "lift", "slip", "yaw")]
        return metrics | ended, kept + amiss
