"""Set an object on another."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import inverse
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.levels import STEP_M
from truetwin.tasks.scene.referee import Goal
from truetwin.tasks.scene.scenery import spot_pose
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.skills.place import PlaceSkill
from truetwin.tasks.task import Move

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

_WORDS = r"stack\w*|on top of|on(to)? (the|a|an)( \w+)? (cube|block|brick)"
_OVER_M = 0.02  # One object is on another if their middles are this near, seen from above.


class StackSkill(PlaceSkill):
    """A base that no move has placed stands under the place from the start."""

    name = "stack"
    sentence = "Pick up the object and stack it on the other."

    def is_shown(self, act: Act) -> bool:
        if act.track:
            below_m = act.track.poses[-1, :3, 3] - act.track.others[:, :3, 3]
            return bool(((np.hypot(*below_m.T[:2]) < _OVER_M) & (below_m[:, 2] > STEP_M / 2)).any())
        return act.says(_WORDS) and act.rise_m > STEP_M

    def applies(self, move: Move, receptacles: Mapping[str, Shape]) -> bool:
        return move.onto is not None

    def target(self, step: "Step", now: Floats, offset: Floats, scene: Tabletop) -> Floats:
        assert step.onto is not None
        rise_m = scene.outlines_m[step.onto][:, 2].max() + scene.rest_height_m(step.item)
        below = spot_pose(step.base or step.move.place, 0.0)
        return np.asarray(now[step.onto] @ inverse(below) @ spot_pose(step.move.place, rise_m))

    def goal(self, move: Move, target: Floats, arrangement: Arrangement, scene: Tabletop) -> Goal:
        assert move.onto
        return Goal(scene.item_named(move.object), target, base=scene.item_named(move.onto))
