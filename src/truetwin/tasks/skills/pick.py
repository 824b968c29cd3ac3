"""Pick an object up, from above or from the side. Every skill that lifts begins so."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, inverse, pose_of, tilt_of, upright, wrapped, yaw_of
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Seen, contact_rows
from truetwin.tasks.planning.grasp import SIDEWAYS, Grasp, fit_grasp
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.scenery import spot_pose
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.skills.skill import ArmSkill, Units
from truetwin.tasks.task import Move, Object, Spot

if TYPE_CHECKING:
    from truetwin.tasks.planning.shaping import Shaper

PICK_UP: Units = {
    "pick_up": {
        "approach": ("approach", "free", "object"),
        "close": ("close", "contact", "object"),
        "lift": ("lift", "hold", "gravity"),
    },
    "move_held_object": {"transport": ("transport", "free", "target")},
}

_LENGTH_M = 0.03  # of the assumed box, unless it is wider
_ASPECT = 1.25  # its height, in widths
_TALLEST_M = 0.04  # and the most that its height may be
_FINGERTIP_SHARE = 0.3  # of its height
_RISE_M = 0.045  # A lift ends this high, and a lowering begins there.


class PickSkill(ArmSkill):
    """The start of a skill. Its moves have their spots between the fingertips."""

    def marks(self, act: Act) -> dict[str, int]:
        close, lift, _, _ = contact_rows(act.seen, act.grip)
        height_m = act.seen.tool[lift : act.last + 1, 2, 3]
        rising = climb(height_m, act.seen.frames_in(0.6), len(height_m) - SHORTEST_PHASE - 1)
        return {"close": close, "lift": lift, "transport": lift + rising}

    def propose(self, acts: Sequence[Act], table_m: float | None) -> tuple[Object, list[Move]]:
        width_m = np.quantile([act.width_m for act in acts], 0.5, method="lower")
        thing = assumed_box(float(width_m))
        fingertip_m = round(_FINGERTIP_SHARE * thing.size_m[-1], 4)
        grasps = [act.seen.tool[act.first] for act in acts]
        if np.median([tilt_of(grasp) for grasp in grasps]) > SIDEWAYS:
            # What is taken from the side is mostly a bottle or a cup, and reaches past the fingers.
            over_m = np.median([a.point_m(a.first)[2] - a.seen.lowest_m[a.first] for a in acts])
            height_m = round(fingertip_m + float(over_m) + thing.size_m[0] / 2, 4)
            thing = Object(shape="cylinder", width_m=thing.width_m, height_m=height_m)
        return thing, [self._move(act, fingertip_m) for act in acts]

    def grasp(self, scene: Tabletop, move: Move, seen: Seen, at: Events) -> Grasp:
        item, held = scene.item_named(move.object), slice(at.lift, at.release)
        shown = inverse(as_seen(scene, move, move.pick, seen.tool[at.lift])) @ seen.tool[at.lift]
        opening, sent = (float(np.median(own[held])) for own in (seen.opening, seen.sent_opening))
        return fit_grasp(scene, item, shown, opening, sent, move.fingertip_height_m)

    def take(self, shaper: "Shaper") -> tuple[Floats, Floats, float]:
        """Shape the way in and the close. Return the grasp, T_object_tool, and the opening before.

        The tool aims with the orientation that the arm has reached so far.
        """
        scene, step, pick = shaper.scene, shaper.step, shaper.pick
        gripper, grasp = scene.gripper, step.grasp
        foot_m = pick[2, 3] - scene.rest_height_m(step.item)
        wanted = shaper.aimed(step.events.lift, pick @ grasp.T_object_tool)
        rotation = shaper.reached(step.events.lift, wanted)
        point_m = gripper.grasp_point_m(wanted, grasp.contact)
        taking = pose_of(rotation, point_m - rotation @ gripper.centre_m(grasp.contact))
        taking[2, 3] += foot_m + grasp.fingertip_m - grasp.lowest_m(gripper, taking)
        item = taking @ inverse(grasp.held(pick, taking, gripper))
        # Turned by the pads, the object stands on an edge.
        item[2, 3] += foot_m - apply(item, scene.outlines_m[step.item])[:, 2].min()
        goal = pose_of(wanted[:3, :3], taking[:3, 3])
        return goal, inverse(item) @ taking, shaper.close_on(goal, taking)

    def _move(self, act: Act, fingertip_m: float) -> Move:
        tool, marks = act.seen.tool, act.marks or self.marks(act)
        lift, yaw = marks["lift"], yaw_of(tool[marks["lift"]])
        turn = yaw_of(tool[act.last] @ inverse(tool[lift]) @ upright(0, yaw))
        pick = _spot(act, slice(act.first, lift + 1), yaw, fingertip_m)
        letting_go = slice(marks.get("release", act.last), act.last + 1)
        place = _spot(act, letting_go, turn, fingertip_m) if self.has_own_place else pick
        return act.move(marks, fingertip_m, pick, place)


def as_seen(scene: Tabletop, move: Move, spot: Spot, tool: Floats) -> Floats:
    """Put the object under the fingertips, since a measured table may not agree with them."""
    opening = scene.gripper.opening_for(move.held_width_m)
    support_m = scene.gripper.lowest_m(tool, opening) - move.fingertip_height_m
    return spot_pose(spot, support_m + scene.rest_height_m(scene.item_named(move.object)))


def assumed_box(width_m: float) -> Object:
    """Only the width is seen. Low is safe: the box does not topple, and the palm clears it."""
    width_m = max(width_m, 0.002)
    return Object(
        width_m=round(width_m, 4),
        length_m=round(max(width_m, _LENGTH_M), 4),
        height_m=round(min(_ASPECT * width_m, _TALLEST_M), 4),
    )


def climb(height_m: Floats, least: int, most: float) -> int:
    """Return how many frames the tool takes to rise clear, or to get as high as it does."""
    risen_m = height_m - height_m[0]
    needed = int(np.argmax(risen_m >= min(_RISE_M, risen_m.max())))
    return max(int(min(max(needed, least), most)), SHORTEST_PHASE)


def _spot(act: Act, rows: slice, yaw: float, fingertip_m: float) -> Spot:
    x, y, _ = act.point_m(rows.stop - 1).round(4).tolist()
    lowest_m = act.seen.gripper.lowest_m(act.seen.tool[rows], act.grip.opening)
    return Spot(
        xy_m=(x, y),
        yaw_deg=round(math.degrees(wrapped(yaw)), 1),
        support_height_m=round(lowest_m - fingertip_m, 4),
    )
