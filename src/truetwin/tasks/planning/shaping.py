"""The goals of a plan: the demonstration moved to a new layout, and repaired near the objects.

The real object is unknown, so the demonstrated way in and out may pass through the assumed one.
Close to an object the tool therefore moves straight in and out, and it stands still while the
fingers close and open. Further off it goes as demonstrated, but stays above what is on the table.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.poses import apply, ease, inverse, pose_of, tilt_of, turned, upright
from truetwin.tasks.planning.detours import Avoidance
from truetwin.tasks.planning.grasp import SIDEWAYS
from truetwin.tasks.planning.terrain import HEADROOM_M, Terrain
from truetwin.tasks.scene.tabletop import Tabletop

if TYPE_CHECKING:  # A script has skills, which shape.
    from truetwin.tasks.planning.layouts import PlacedLayout
    from truetwin.tasks.planning.script import Script

_STRAIGHT_S = 0.5  # of the way in to an object, and out
_BLEND_S = 0.5  # from the straight way into the demonstrated one
_SLOPES = (1.0, 0.4, 1.0)  # of the hills before, during and after a carry
_SAG_M = 0.002  # The floor lies this much lower, so that it does not fight the goals.
_CLIMB_M_S2 = 1.5  # The floor rises no faster than the tool can follow.
# A millimetre counts as much as 14° of pitch about the closing axis, 5° of roll or 2° of yaw.
_WEIGHTS = np.array([1000.0, 1000.0, 1000.0, 4.0, 12.0, 25.0])
_ASIDE = np.array([300.0, 300.0, 0.0, 10.0, 10.0, 2.0])  # of a detour, which takes the wrist along
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Anchors:
    """How the object is held, and how wide the fingers are before and after."""

    held: Floats  # T_object_tool
    open_before: float
    open_after: float


class Shaper:
    """Fills in the tool's goals along a script. Each step's skill calls its methods for that step.

    The goals are set again after each pass of IK, with the orientations that the arm `reached`.
    """

    def __init__(
        self,
        script: "Script",
        setting: "PlacedLayout",
        scene: Tabletop,
        avoidance: Avoidance,
        lift_m: float,
        plain_lift: bool,
    ) -> None:
        self._plain_lift = plain_lift  # straight up by the clearance, whatever was shown
        self.script, self._setting, self.scene, self._avoidance = script, setting, scene, avoidance
        self.extra_m, self._lift_m = avoidance.extra_m, lift_m + avoidance.extra_m
        self.poses = np.tile(np.eye(4), (len(script.path), 1, 1))
        self.weights = np.zeros((len(script.path), 6))
        self.floor_m = np.full(len(script.path), -np.inf)
        self._tool: Floats | None = None
        self._passes, self._terrains = 0, dict[tuple[int, int], Terrain]()

    def shape(self, tool: Floats | None) -> list[Anchors]:
        """Set the goals of every step. `tool` is where the path so far takes the tool."""
        self._tool, anchors = tool, []
        self._tool_m = (self.script.tool if tool is None else tool)[:, :3, 3]
        for number, step in enumerate(self.script.steps):
            self._number, self.step = number, step
            self.pick = self._setting.picks[self._number]
            self.place = self._setting.places[self._number]
            anchors.append(self.step.skill.shape(self))
        self._passes += 1
        return anchors

    def reached(self, samples: int | Ints, wanted: Floats) -> Floats:
        """Return the tool's rotations at some samples; before the first pass, the wanted ones."""
        return np.array((wanted if self._tool is None else self._tool[samples])[..., :3, :3])

    def aimed(self, sample: int, wanted: Floats) -> Floats:
        """Turn a grasp from the side to face the base as shown, if the arm has too few joints."""
        shown, gripper = self.script.tool[sample], self.scene.gripper
        if len(gripper.kinematics.joints) >= 6 or tilt_of(wanted) < SIDEWAYS:
            return wanted
        point_m = gripper.grasp_point_m(wanted, self.step.grasp.contact)
        now, then = (
            math.atan2(pose[1, 2], pose[0, 2]) - math.atan2(at_m[1], at_m[0])
            for pose, at_m in (
                (wanted, point_m),
                (shown, gripper.grasp_point_m(shown, self.step.grasp.contact)),
            )
        )
        return np.asarray(upright(point_m, then - now) @ upright(-point_m, 0) @ wanted)

    def close_on(self, goal: Floats, reached: Floats) -> float:
        """Shape the way in, and stand while the fingers close. Return how wide they are before."""
        at, grasp = self.step.events, self.step.grasp
        opening = grasp.widest(self.scene.gripper, reached)
        aside = self._aside(goal, reached, opening)
        self.come_to(aside, opening, reached)
        self._still(at.close, at.lift, aside, goal, closing_shares(at.lift - at.close))
        return opening

    def let_go(self, goal: Floats, reached: Floats) -> float:
        """Stand while the fingers open, and shape the way out. Return how wide they then are."""
        at, grasp = self.step.events, self.step.grasp
        opening = grasp.widest(self.scene.gripper, reached)
        aside, shares = self._aside(goal, reached, opening), opening_shares(at.retract - at.release)
        self._still(at.release, at.retract, goal, aside, shares[1])
        self.go_from(aside, opening, reached)
        return opening

    def come_to(self, goal: Floats, opening: float, reached: Floats | None = None) -> None:
        """Shape the approach. If the tool has `reached` for a grasp from the side, it slides in."""
        samples = np.arange(self.step.events.close, self.step.starts[0] - 1, -1)
        self._empty_handed(samples, "approach", goal, self._terrain(0, opening), reached)

    def go_from(self, goal: Floats, opening: float, reached: Floats | None = None) -> None:
        """Shape the retract, likewise."""
        samples = np.arange(self.step.events.retract, self.step.events.end + 1)
        self._empty_handed(samples, "retract", goal, self._terrain(2, opening), reached)

    def follow(self, samples: Ints, goals: Floats) -> None:
        """Give the tool these poses."""
        self.poses[samples], self.weights[samples] = goals, _WEIGHTS
        if tilt_of(goals[0]) > SIDEWAYS:  # A tall thing falls if it is set down at another pitch.
            self.weights[samples, 3] = _WEIGHTS[5]

    def carry(self, grasp: Floats, release: Floats, held: Floats) -> None:
        """Shape the lift, the transport and the lowering, to clear all that lies between."""
        at, ends, terrain = self.step.events, np.array([grasp, release]), self._terrain(1)
        hang_m = self._hang_m(grasp, held)
        over_m = terrain.height_m(np.linspace(ends[0, :3, 3], ends[1, :3, 3], 16)) + hang_m
        # Each end goes straight up past what is near it, and then on up past what is on the way.
        straight_m = over_m[[0, -1]] - HEADROOM_M - ends[:, 2, 3]
        rise_m = over_m.max() - ends[:, 2, 3]
        self._lift(grasp, rise_m[0], straight_m[0])

        follows = self.step.authority["transport"] == "eef_pose"
        lowering = np.arange(
            at.release, at.lower - follows * (at.lower - at.transport) // 3 - 1, -1
        )
        drop_m = max(rise_m[1], 0.6 * self._lift_m)
        self._leave(lowering, release, at.release - at.lower, drop_m, straight_m[1])

        free = np.arange(at.transport + 1, lowering[-1])
        tops_m = self.poses[[at.transport, lowering[-1]], 2, 3]
        floor_m = np.maximum(tops_m.min(), terrain.height_m(self._tool_m[free]) + hang_m)
        up_m = self._climb_m(tops_m[0], len(free))
        down_m = self._climb_m(tops_m[1], len(free))[::-1]
        self._roam(free, np.minimum(floor_m, np.minimum(up_m, down_m)), terrain)

    def hold_up(self, grasp: Floats, held: Floats) -> None:
        """Shape a lift, after which the tool goes on as shown, but no lower."""
        at, terrain = self.step.events, self._terrain(1)
        over_m = terrain.height_m(grasp[None, :3, 3])[0] + self._hang_m(grasp, held) - grasp[2, 3]
        samples = np.arange(at.lift, at.end + 1)
        self._leave(samples, grasp, at.transport - at.lift, max(over_m, self._lift_m), over_m)
        later_m = self.poses[at.transport : at.end + 1, 2, 3]
        later_m[:] = np.maximum(later_m, later_m[0])

    def _lift(self, grasp: Floats, rise_m: float, straight_m: float) -> None:
        at = self.step.events
        samples, lift_m = np.arange(at.lift, at.transport + 1), max(self._lift_m, rise_m)
        lift_m = self._lift_m if self._plain_lift else lift_m
        self._leave(samples, grasp, len(samples) - 1, lift_m, straight_m, plain=self._plain_lift)

    def _hang_m(self, grasp: Floats, held: Floats) -> float:
        """Return how far the object, or the hand, reaches under the tool."""
        points_m = apply(grasp @ inverse(held), self.scene.outlines_m[self.step.item])
        hand_m = self.scene.gripper.lowest_m(grasp, self.step.grasp.contact)
        return float(grasp[2, 3] - min(points_m[:, 2].min(), hand_m))

    def _empty_handed(
        self, samples: Ints, phase: str, start: Floats, terrain: Terrain, reached: Floats | None
    ) -> None:
        """Shape an approach or a retract, whose samples are given outward from the object."""
        straight = straight_samples(len(samples) - 1, self.scene.period_s)
        follows = self.step.authority[phase] == "eef_pose"
        kept = max(straight, len(samples) // 2) if follows else straight
        way, out_m = _UP, terrain.height_m(start[None, :3, 3])[0] - start[2, 3]
        if reached is not None and tilt_of(reached) > SIDEWAYS:
            way = reached[:3, 2] + _UP * max(0.7 - reached[2, 2], 0)
            beside_m = np.ptp(self.scene.outlines_m[self.step.item][:, :2], axis=0).max() * 0.7
            way, out_m = way / np.linalg.norm(way), beside_m + HEADROOM_M + self.extra_m
        self._leave(samples[: kept + 1], start, straight, out_m, np.inf, way)
        fading = 1 - ease(np.arange(kept + 1) / straight)
        self.weights[samples[: kept + 1], 3] = _WEIGHTS[3] + fading * (
            self.weights[samples[0], 3] - _WEIGHTS[3]
        )
        # Where the demonstration is lower than the goals end, as at rest, the plan may be too.
        free, end_m = samples[kept + 1 :], self.poses[samples[kept], 2, 3]
        floor_m = np.minimum(self.script.tool[free, 2, 3], end_m)
        if way is _UP:
            floor_m = np.maximum(floor_m, terrain.height_m(self._tool_m[free]))
        if self.extra_m and self._tool is not None:  # The rest of the hand may be what was too low.
            corners_m = self.scene.gripper.corners_along(
                self._tool[free], self.script.sent_opening[free]
            )
            hills_m = terrain.height_m(corners_m.reshape(-1, 3), terrain.reach_m).reshape(
                corners_m.shape[:2]
            )
            under_m = (hills_m - self.extra_m / 2 - corners_m[..., 2]).max(axis=1, initial=-np.inf)
            floor_m = np.maximum(floor_m, self._tool_m[free, 2] + under_m)
        self._roam(free, np.minimum(floor_m, self._climb_m(end_m, len(free))), terrain)

    def _roam(self, free: Ints, floor_m: Floats, terrain: Terrain) -> None:
        """Keep a stretch without goals above its floor, and around the obstacles."""
        self.floor_m[free] = floor_m - _SAG_M
        if (
            self._passes == 1 and self._avoidance.side and self._tool is not None
        ):  # Later ones have.
            hand_m = self.scene.gripper.corners_m(self.step.grasp.ample)
            room_m = max(terrain.reach_m, np.hypot(*hand_m[:, :2].T).max())
            moved, points_m = self._avoidance.detour(self._tool_m[free, :2], room_m)
            self.poses[free[moved]], self.weights[free[moved]] = self._tool[free[moved]], _ASIDE
            self.poses[free[moved], :2, 3] = points_m[moved]

    def _climb_m(self, start_m: float, samples: int) -> Floats:
        """Return how high the tool can get, from the last of its goals."""
        return start_m + _CLIMB_M_S2 / 2 * (self.scene.period_s * np.arange(1, samples + 1)) ** 2

    def _leave(
        self,
        samples: Ints,
        start: Floats,
        rising: int,
        rise_m: float,
        clear_m: float,
        way: Floats = _UP,
        plain: bool = False,
    ) -> None:
        """Go from an anchor as shown, but `rise_m` along `way`, and straight up to `clear_m`."""
        count, shift = (
            np.arange(len(samples)),
            start[:3, :3] @ self.script.tool[samples[0], :3, :3].T,
        )
        yaw = math.atan2(shift[1, 0] - shift[0, 1], shift[0, 0] + shift[1, 1])
        shown = self.script.away(int(samples[0]), int(samples[-1])) * (not plain)
        away = shown @ upright(0, yaw)[:3, :3].T  # (samples, 2, 3): shifts and turns
        along_m = away[:, 0] @ way
        away[:, 0] -= along_m[:, None] * way
        along_m = np.maximum(along_m, 0) * ease(count / (0.7 * rising))
        along_m += max(rise_m - along_m[rising], 0) * ease(count / rising)
        straight = min(
            int(np.searchsorted(np.maximum.accumulate(along_m), clear_m + 0.003)), rising
        )
        away *= ease((count - straight) * self.scene.period_s / _BLEND_S)[:, None, None]
        position_m = start[:3, 3] + away[:, 0] + along_m[:, None] * way
        self.follow(samples, pose_of(turned(away[:, 1]) @ start[:3, :3], position_m))

    def _still(self, first: int, stop: int, start: Floats, end: Floats, shares: Floats) -> None:
        self.follow(np.arange(first, stop), start + shares[:, None, None] * (end - start))

    def _aside(self, goal: Floats, reached: Floats, opening: float) -> Floats:
        aside = goal.copy()
        aside[:3, 3] -= reached[:3, 0] * self.step.grasp.sidestep_m(self.scene.gripper, opening)
        return aside

    def _terrain(self, stage: int, opening: float | None = None) -> Terrain:
        """Return it before the object is taken (0), while it is held (1) or after that (2)."""
        scene, step, key = self.scene, self.step, (self._number, stage)
        if key in self._terrains:
            return self._terrains[key]
        reach_m = float(scene.gripper.gap_m(step.grasp.contact if opening is None else opening))
        reach_m = reach_m / 2 + 0.01 + 0.02 * (not step.skill.lifts)
        if stage == 1:
            reach_m = max(reach_m, np.linalg.norm(scene.outlines_m[step.item][:, :2], axis=1).max())
        terrain = self._terrains[key] = Terrain(self.extra_m, _SLOPES[stage], reach_m)
        top_m = np.array([[*-scene.stand_half_m, 0], [*scene.stand_half_m, 0]])
        for stand in self._setting.arrangement.stands:
            terrain.add(stand, top_m)
        for name, pose in self._setting.arrangement.receptacles.items():
            terrain.add(pose, np.outer([-1, 1], scene.receptacles[name].half_m))
        resting = self._setting.resting(self.script.steps, self._number + stage // 2)
        for item, pose in enumerate(resting):
            if stage != 1 or item != step.item:
                terrain.add(pose, scene.outlines_m[item])
        for bounds_m in self._avoidance.passed_over_m:
            terrain.add(np.eye(4), bounds_m, 0.02)
        return terrain


def straight_samples(phase_samples: int, period_s: float) -> int:
    """Return how much of an approach or a retract is straight."""
    return max(min(round(_STRAIGHT_S / period_s), phase_samples // 2), 1)


def closing_shares(samples: int) -> Floats:
    """Return how far the fingers' command, and the tool's sidestep, have got at each sample."""
    return ease(np.arange(samples) / samples / 0.5)


def opening_shares(samples: int) -> tuple[Floats, Floats]:
    """Return both for a release. The tool waits for the fingers, or it would drag the object."""
    done = np.arange(samples) / max(samples, 1)
    return ease(done / 0.4), ease((done - 0.4) / 0.6)
