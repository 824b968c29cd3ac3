"""The goals of a plan: the demonstration moved to a new layout, and repaired near the objects.

The real object is unknown, so the demonstrated way in and out may pass through the assumed one.
Close to an object the tool therefore moves straight up and down, and it stands still while the
fingers close and open. Further off it goes as demonstrated, but stays above what is on the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import apply, ease, inverse, pose_of, turn_of, turned
from truetwin.tasks.annotation.holds import smoothed
from truetwin.tasks.planning.grasp import Grasp
from truetwin.tasks.planning.layouts import PlacedLayout
from truetwin.tasks.planning.script import Script, Step
from truetwin.tasks.prototypes.prototype import retarget_motion_prototype
from truetwin.tasks.scene.tabletop import Tabletop

_STRAIGHT_S = 0.5  # of the way in to an object, and out
_BLEND_S = 0.5  # from the straight way into the demonstrated one
_HEADROOM_M = 0.015  # between the fingertips and what they pass over
_SLOPES = (1.0, 0.4, 1.0)  # of the hills before, during and after a carry
_RELEASE_GAP_M = 0.001  # An object is let go this high, and not pressed into its support.
_SAG_M = 0.002  # The floor lies this much lower, so that it does not fight the goals.
_CLIMB_M_S2 = 1.5  # The floor rises no faster than the tool can follow.
# A millimetre counts as much as 14° of pitch about the closing axis, 5° of roll or 2° of yaw.
_WEIGHTS = np.array([1000.0, 1000.0, 1000.0, 4.0, 12.0, 25.0])


@dataclass(frozen=True, eq=False)
class Anchors:
    """Where the tool is while the fingers close and open, and how wide they are around that."""

    grasp: Floats
    release: Floats
    held: Floats  # T_object_tool
    open_before: float
    open_after: float


def anchor(
    step: Step,
    sent_opening: Floats,
    pick: Floats,
    place: Floats,
    scene: Tabletop,
    reached: tuple[Floats, Floats] | None,
) -> Anchors:
    """Aim at an object and its target, given the orientations that the arm has `reached` so far."""
    gripper, grasp, rest_m = scene.gripper, step.grasp, scene.rest_height_m(step.item)
    centre_m = gripper.centre_m(grasp.contact)
    wanted = pick @ grasp.T_object_tool
    rotation = (reached[0] if reached else wanted)[:3, :3]
    taking = pose_of(rotation, gripper.grasp_point_m(wanted, grasp.contact) - rotation @ centre_m)
    taking[2, 3] += pick[2, 3] - rest_m + grasp.fingertip_m - grasp.lowest_m(gripper, taking)
    item = taking @ inverse(grasp.held(pick, taking, gripper))
    # Turned by the pads, the object stands on an edge.
    item[2, 3] += pick[2, 3] - rest_m - apply(item, scene.outlines_m[step.item])[:, 2].min()
    held = inverse(item) @ taking

    placed = place @ held
    leaving = pose_of((reached[1] if reached else placed)[:3, :3], placed[:3, 3])
    item = leaving @ inverse(held)
    leaving[:2, 3] += place[:2, 3] - item[:2, 3]
    lowest_m = min(
        apply(item, scene.outlines_m[step.item])[:, 2].min() - _RELEASE_GAP_M,
        grasp.lowest_m(gripper, leaving) - grasp.fingertip_m,
    )
    leaving[2, 3] += place[2, 3] - rest_m - lowest_m
    return Anchors(
        pose_of(wanted[:3, :3], taking[:3, 3]),
        pose_of(placed[:3, :3], leaving[:3, 3]),
        held,
        grasp.widest(gripper, taking, sent_opening[step.events.close]),
        grasp.widest(gripper, leaving, sent_opening[step.events.retract]),
    )


class Terrain:
    """The height that the fingertips must keep over each point of the table."""

    def __init__(self, extra_m: float, slope: float) -> None:
        self._hills: list[tuple[Floats, Floats, float]] = []
        self._headroom_m, self._slope = _HEADROOM_M + extra_m, slope

    def add(self, pose: Floats, points_m: Floats, reach_m: float) -> None:
        """Cover points of an upright frame, and `reach_m` around them."""
        low, high = points_m.min(axis=0), points_m.max(axis=0)
        middle = pose @ pose_of(np.eye(3), (low + high) / 2)
        self._hills.append((inverse(middle), (high - low)[:2] / 2 + reach_m, pose[2, 3] + high[2]))

    def height_m(self, points_m: Floats) -> Floats:
        """Return it for (samples, 3)."""
        heights_m = np.full(len(points_m), -np.inf)
        for T_hill_world, half_m, top_m in self._hills:
            outside_m = np.maximum(np.abs(apply(T_hill_world, points_m)[:, :2]) - half_m, 0)
            hill_m = top_m + self._headroom_m - self._slope * np.linalg.norm(outside_m, axis=1)
            heights_m = np.maximum(heights_m, hill_m)
        return heights_m


class Shaper:
    """Fills in the tool's goals along a script, step by step."""

    def __init__(
        self,
        script: Script,
        setting: PlacedLayout,
        scene: Tabletop,
        obstacles_m: Sequence[Floats],
        lift_m: float,
        extra_m: float,
        plain_lift: bool,
    ) -> None:
        self._plain_lift = plain_lift  # straight up by the clearance, whatever was shown
        self._script, self._setting, self._scene = script, setting, scene
        self._obstacles_m, self._lift_m, self._extra_m = obstacles_m, lift_m + extra_m, extra_m
        self._shown_m = scene.gripper.poses(script.path)[:, :3, 3]
        self.poses = np.tile(np.eye(4), (len(script.path), 1, 1))
        self.weights = np.zeros((len(script.path), 6))
        self.floor_m = np.full(len(script.path), -np.inf)

    def shape(self, number: int, anchors: Anchors, tool_m: Floats | None) -> None:
        """Set the goals of one step. `tool_m` is where the path so far takes the tool."""
        step, gripper = self._script.steps[number], self._scene.gripper
        at, shown = step.events, self._retargeted(number, anchors.held)
        tool_m = self._shown_m if tool_m is None else tool_m
        before, during, after = (self._terrain(number, anchors, stage) for stage in range(3))
        pick, _, place = (unit.prototype.unit.phases for unit in step.units)
        taking = _aside(anchors.grasp, gripper, step.grasp, anchors.open_before)
        leaving = _aside(anchors.release, gripper, step.grasp, anchors.open_after)

        way_in = np.arange(at.close, step.starts[0] - 1, -1)
        self._empty_handed(way_in, pick[0].authority, shown, taking, before, tool_m)
        self._still(at.close, at.lift, taking, anchors.grasp, closing_shares(at.lift - at.close))
        self._carry(step, shown, anchors, during, tool_m)
        shares = opening_shares(at.retract - at.release)[1]
        self._still(at.release, at.retract, anchors.release, leaving, shares)
        way_out = np.arange(at.retract, at.end + 1)
        self._empty_handed(way_out, place[-1].authority, shown, leaving, after, tool_m)

    def _empty_handed(
        self,
        samples: Ints,
        authority: str | None,
        shown: Floats,
        start: Floats,
        terrain: Terrain,
        tool_m: Floats,
    ) -> None:
        """Shape an approach or a retract, whose samples are given outward from the object."""
        straight = straight_samples(len(samples) - 1, self._scene.period_s)
        kept = max(straight, len(samples) // 2) if authority == "eef_pose" else straight
        rise_m = terrain.height_m(start[None, :3, 3])[0] - start[2, 3]
        self._leave(samples[: kept + 1], shown, start, straight, rise_m, np.inf)
        # Where the demonstration is lower than the goals end, as at rest, the plan may be too.
        free, end_m = samples[kept + 1 :], self.poses[samples[kept], 2, 3]
        least_m = np.minimum(self._shown_m[free, 2], end_m)
        floor_m = np.maximum(least_m, terrain.height_m(tool_m[free]))
        self.floor_m[free] = np.minimum(floor_m, self._climb_m(end_m, len(free))) - _SAG_M

    def _carry(
        self, step: Step, shown: Floats, anchors: Anchors, terrain: Terrain, tool_m: Floats
    ) -> None:
        """Shape the lift, the transport and the lowering, to clear all that lies between."""
        at, ends = step.events, np.array([anchors.grasp, anchors.release])
        carried_m = apply(inverse(anchors.held), self._scene.outlines_m[step.item])
        hang_m = -carried_m[:, 2].min(initial=0)
        line_m = np.linspace(ends[0, :3, 3], ends[1, :3, 3], 16)
        over_m = terrain.height_m(line_m) + hang_m
        # Each end goes straight up past what is near it, and then on up past what is on the way.
        straight_m = over_m[[0, -1]] - _HEADROOM_M - ends[:, 2, 3]
        rise_m = over_m.max() - ends[:, 2, 3]
        lifting = np.arange(at.lift, at.transport + 1)
        lift_m = self._lift_m if self._plain_lift else max(self._lift_m, rise_m[0])
        self._leave(lifting, shown, ends[0], len(lifting) - 1, lift_m, straight_m[0])

        follows = step.units[1].prototype.unit.phases[0].authority == "eef_pose"
        lowering = np.arange(
            at.release, at.lower - follows * (at.lower - at.transport) // 3 - 1, -1
        )
        drop_m = max(rise_m[1], 0.6 * self._lift_m)
        self._leave(lowering, shown, ends[1], at.release - at.lower, drop_m, straight_m[1])

        free = np.arange(at.transport + 1, lowering[-1])
        tops_m = self.poses[[at.transport, lowering[-1]], 2, 3]
        floor_m = np.maximum(tops_m.min(), terrain.height_m(tool_m[free]) + hang_m)
        up_m = self._climb_m(tops_m[0], len(free))
        down_m = self._climb_m(tops_m[1], len(free))[::-1]
        self.floor_m[free] = np.minimum(floor_m, np.minimum(up_m, down_m)) - _SAG_M

    def _climb_m(self, start_m: float, samples: int) -> Floats:
        """Return how high the tool can get, from the last of its goals."""
        return start_m + _CLIMB_M_S2 / 2 * (self._scene.period_s * np.arange(1, samples + 1)) ** 2

    def _retargeted(self, number: int, held: Floats) -> Floats:
        """Return the demonstrated poses of one step, moved along with its object and its target."""
        step, poses = self._script.steps[number], self.poses.copy()
        for unit, start in zip(step.units, step.starts, strict=True):
            source = unit.prototype.unit.source
            if source.target_pose is None:
                moved = retarget_motion_prototype(
                    unit.prototype,
                    object_pose=self._setting.picks[number],
                    object_supported_regrasp=True,  # The layout puts it on a support.
                )
            else:
                target = self._setting.places[number].copy()
                target[2, 3] = source.target_pose[2, 3]  # Only the way from the anchor is used.
                moved = retarget_motion_prototype(
                    unit.prototype, target_pose=target, held_object_to_tcp=held
                )
            poses[start : start + len(moved)] = moved
        # The lift's last goal is the transport's first sample, which moved with the target.
        first = step.events.transport
        poses[first] = poses[first - 1] @ inverse(poses[first - 2]) @ poses[first - 1]
        if self._plain_lift:
            poses[step.events.lift : first + 1] = poses[first]
        return poses

    def _leave(
        self,
        samples: Ints,
        shown: Floats,
        start: Floats,
        rising: int,
        rise_m: float,
        clear_m: float,
    ) -> None:
        """Go from an anchor as shown, but up by `rise_m` at least, and straight below `clear_m`."""
        period_s, poses, count = self._scene.period_s, shown[samples], np.arange(len(samples))
        turns = turn_of(poses[:, :3, :3] @ poses[0, :3, :3].T)
        away = smoothed(np.hstack([poses[:, :3, 3] - poses[0, :3, 3], turns]), period_s)
        height_m = np.maximum(away[:, 2], 0) * ease(count / (0.7 * rising))
        height_m += max(rise_m - height_m[rising], 0) * ease(count / rising)
        straight = min(
            int(np.searchsorted(np.maximum.accumulate(height_m), clear_m + 0.003)), rising
        )
        away *= ease((count - straight) * period_s / _BLEND_S)[:, None]
        position_m = start[:3, 3] + np.column_stack([away[:, :2], height_m])
        self.poses[samples] = pose_of(turned(away[:, 3:]) @ start[:3, :3], position_m)
        self.weights[samples] = _WEIGHTS

    def _still(self, first: int, stop: int, start: Floats, end: Floats, shares: Floats) -> None:
        self.poses[first:stop] = start + shares[:, None, None] * (end - start)
        self.weights[first:stop] = _WEIGHTS

    def _terrain(self, number: int, anchors: Anchors, stage: int) -> Terrain:
        """Return it before the object is picked (0), while it is held (1) or after that (2)."""
        scene, step = self._scene, self._script.steps[number]
        terrain = Terrain(self._extra_m, _SLOPES[stage])
        opening = (anchors.open_before, step.grasp.contact, anchors.open_after)[stage]
        reach_m = float(scene.gripper.gap_m(opening)) / 2 + 0.01
        if stage == 1:
            reach_m = max(reach_m, np.linalg.norm(scene.outlines_m[step.item][:, :2], axis=1).max())
        top_m = np.array([[*-scene.stand_half_m, 0], [*scene.stand_half_m, 0]])
        for stand in self._setting.arrangement.stands:
            terrain.add(stand, top_m, reach_m)
        for name, pose in self._setting.arrangement.receptacles.items():
            terrain.add(pose, np.outer([-1, 1], scene.receptacles[name].half_m), reach_m)
        for item, pose in enumerate(self._setting.resting(self._script.steps, number + stage // 2)):
            if stage != 1 or item != step.item:
                terrain.add(pose, scene.outlines_m[item], reach_m)
        for bounds_m in self._obstacles_m:
            terrain.add(np.eye(4), bounds_m, reach_m + 0.02)
        return terrain


def straight_samples(phase_samples: int, period_s: float) -> int:
    """Return how much of an approach or a retract is straight."""
    return max(min(round(_STRAIGHT_S / period_s), phase_samples // 2), 1)


def closing_shares(samples: int) -> Floats:
    """Return how far the fingers' command, and the tool's sidestep, have got at each sample."""
    return ease(np.arange(samples) / samples / 0.5)


def opening_shares(samples: int) -> tuple[Floats, Floats]:
    """Return both for a release. The tool waits for the fingers, or it would drag the object."""
    done = np.arange(samples) / samples
    return ease(done / 0.4), ease((done - 0.4) / 0.6)


def _aside(pose: Floats, gripper: Gripper, grasp: Grasp, opening: float) -> Floats:
    return np.asarray(pose @ pose_of(np.eye(3), [-grasp.sidestep_m(gripper, opening), 0, 0]))
