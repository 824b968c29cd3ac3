"""From a script and a layout to a checked joint path."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.ik import Goals, solve_path
from truetwin.robots.poses import angle_of, inverse, tilt_of
from truetwin.robots.retiming import MotionLimits, resample, slowed, stretched
from truetwin.tasks.planning.contacts import ContactRules
from truetwin.tasks.planning.detours import WAYS, Avoidance
from truetwin.tasks.planning.fingering import finger_commands, finger_positions
from truetwin.tasks.planning.layouts import PlacedLayout
from truetwin.tasks.planning.script import NEAR_REST, Script
from truetwin.tasks.planning.shaping import Anchors, Shaper, straight_samples
from truetwin.tasks.planning.variation import may_slow, stretches_to_retime, variation
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.projection import Projector
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Planning, Recipe

_PASSES = (10, 6, 4)  # iterations of IK; the anchors are corrected between them
_REACHED_M = 0.003  # the most that the tool may miss an object or a target by
_FOLLOWED_M = 0.015  # and any other goal by
_FURTHEST_TILT = math.radians(45)  # of the tool there, since five joints cannot match every pose
_FURTHEST_TURN = math.radians(50)  # the same about any axis
# How firmly the plan keeps the demonstrated joint angles:
_AT_REST = 100.0  # near the poses that it begins and ends in,
_POSTURE = 1.0  # where the tool has a goal,
_LOOSE = 0.02  # and elsewhere.
_SPARE = 0.85  # of the limits that plans use, which leaves the commands room to correct
_ROOM_M = 0.003  # A plan that passes nearer to something is used only if no other is clear.
_LIMIT_MARGIN = 0.03  # rad, which leaves the commands room to compensate


class Rejection(Exception):
    """A layout has no plan. The reason is a key, and the text gives the detail."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Plan:
    """A synthetic reference: nothing in it was measured."""

    path: Floats  # (samples, joints) of the links; for the gripper, its command
    events: Sequence[Events]
    clock: Floats  # (samples,) each one's place in the script
    facts: dict[str, float]


class PathPlanner:
    """Plans for one script. `bounds` is (joints, 2), of the links.

    `play_m` is how far the play in the joints lets the gripper hang under its plan.
    """

    def __init__(
        self,
        script: Script,
        scene: Tabletop,
        rules: ContactRules,
        planning: Planning,
        bounds: Floats,
        play_m: float,
    ) -> None:
        self.script, self._scene, self.rules, self._planning = script, scene, rules, planning
        self._arm = arm = scene.gripper.kinematics.joints
        self._names = names = [scene.gripper.robot.joint_names[k] for k in arm]
        self._limits = MotionLimits(
            np.array([planning.speed_limits[name] for name in names]),
            np.array([planning.acceleration_limits[name] for name in names]),
        )
        low, high = self._bounds = bounds[arm].T
        self._guide = guide = np.clip(script.path[:, arm], low, high)
        margin = np.minimum(_LIMIT_MARGIN, (high - low) / 100)
        self._low, self._high = np.minimum(low + margin, guide), np.maximum(high - margin, guide)
        self._stiffness = self._rest_stiffness()
        self._projectors = [Projector(scene, item) for item in range(len(scene.items))]
        self._guide = self._above_table(play_m)
        self._may_slow = may_slow(script)
        self.start = script.path[0].copy()  # of the links, at rest
        self.start[arm] = self._guide[0]

    def plan(self, setting: PlacedLayout, recipe: Recipe, rng: np.random.Generator) -> Plan:
        """Return a plan that is within the limits and free of collisions, or raise `Rejection`."""
        seed, names = int(rng.integers(2**32)), [own.name for own in self._scene.obstacles]
        bounds_m, first, close_call = list[Floats](), None, None
        ways = list(WAYS[: 1 if self._planning.authority == "qpos" else None])
        while ways:
            side, extra_m = ways.pop(0)
            if side and not bounds_m:
                continue
            try:
                plan, qpos = self._draft(setting, recipe, seed, Avoidance(side, extra_m, bounds_m))
            except Rejection:
                if first is None and close_call is None:
                    raise
                continue  # This way round is no good, so the collision is the reason.
            collision, near = self.rules.collisions(qpos, setting.arrangement, plan.events, _ROOM_M)
            if not (collision or near) or (close_call and not collision):
                return close_call if near and close_call else plan
            first, close_call = first or collision, close_call or (None if collision else plan)
            collision = collision or near
            assert collision
            for name in (
                set(collision.pair) & set(names) if self._planning.authority != "qpos" else ()
            ):
                bounds_m += self._scene.obstacle_bounds_m(names.index(name))
                names[names.index(name)], ways = "", list(WAYS)
        if close_call:
            return close_call
        raise Rejection("plan_collision", str(first))

    def _draft(
        self, setting: PlacedLayout, recipe: Recipe, seed: int, avoidance: Avoidance
    ) -> tuple[Plan, Floats]:
        """Return a plan within the limits, and the scene's `qpos` that it predicts."""
        script, scene, lift_m = self.script, self._scene, self._planning.lift_clearance_m
        # A lift cannot be slowed down, but it can be made smaller.
        for plain_lift in (False, True):
            try:
                shaper = Shaper(script, setting, scene, avoidance, lift_m, plain_lift)
                arm, anchors = self._solve(shaper, setting)
                rng, loose = np.random.default_rng(seed), self._stiffness < _AT_REST
                bump = variation(arm, script, scene, recipe, rng, loose)
                timed, clock = self._timed(arm + bump, recipe.time_scale)
                break
            except Rejection as rejection:
                if plain_lift or rejection.reason == "unreachable":
                    raise
        plan, fingers = self._with_gripper(timed, clock, arm, anchors, setting)
        plan.facts.update(extra_clearance_m=avoidance.extra_m, detour=avoidance.side)
        return plan, self._predicted(plan, fingers, anchors, setting)

    def _solve(self, shaper: Shaper, setting: PlacedLayout) -> tuple[Floats, list[Anchors]]:
        scene, path = self._scene, self._guide
        if self._planning.authority == "qpos":
            return path, self._as_shown(setting)
        kinematics, tool = scene.gripper.kinematics, None
        for iterations in _PASSES:
            anchors = shaper.shape(tool)
            # The first pass only finds out where the tool goes, and so what it passes over.
            guarded = (self._stiffness < _AT_REST) & (tool is not None)
            floor_m = np.where(guarded, shaper.floor_m, -np.inf)
            stiffness = np.maximum(self._stiffness, _POSTURE * (shaper.weights[:, 2] > 0))
            goals = Goals(shaper.poses, shaper.weights, stiffness, floor_m, self._low, self._high)
            path = solve_path(kinematics, self._guide, goals, scene.period_s, path, iterations)
            tool = kinematics.poses(path)
        assert tool is not None
        self._check_reached(tool, goals)
        return path, anchors

    def _check_reached(self, tool: Floats, goals: Goals) -> None:
        missed_m = np.linalg.norm((tool - goals.poses)[:, :3, 3], axis=1) * (
            goals.weights[:, 2] > 0
        )
        for step in self.script.steps:
            for what, k in (("object", step.events.lift), ("target", step.events.release)):
                tilt = tilt_of(inverse(tool[k]) @ goals.poses[k])
                if missed_m[k] > _REACHED_M or tilt > _FURTHEST_TILT:
                    raise Rejection(
                        "unreachable",
                        f"the tool stays {1000 * missed_m[k]:.0f} mm from the {what}, tilted by"
                        f" {math.degrees(tilt):.0f}°",
                    )
                if (turn := angle_of(tool[k, :3, :3].T @ goals.poses[k, :3, :3])) > _FURTHEST_TURN:
                    raise Rejection(
                        "ik", f"the wrist stays {math.degrees(turn):.0f}° from the {what}"
                    )
        if missed_m.max() > _FOLLOWED_M:
            raise Rejection("ik", f"the tool leaves its path by {1000 * missed_m.max():.0f} mm")

    def _as_shown(self, setting: PlacedLayout) -> list[Anchors]:
        tool, sent = self._scene.gripper.kinematics.poses(self._guide), self.script.sent_opening
        anchors = []
        for step, pick in zip(self.script.steps, setting.picks, strict=True):
            at, grasp = step.events, step.grasp
            held = grasp.held(pick, tool[at.lift], self._scene.gripper)
            wide = (max(sent[k], grasp.clear) for k in (at.close, at.retract))
            anchors.append(Anchors(held, *wide))
        return anchors

    def _timed(self, arm: Floats, scale: float) -> tuple[Floats, Floats]:
        """Return the arm's path within the limits, and each sample's place in the script."""
        script, period_s = self.script, self._scene.period_s
        clock = np.arange(len(arm), dtype=float)
        if scale != 1:
            clock = stretched(len(arm), period_s, stretches_to_retime(script), scale)
            arm = resample(arm, clock)
        spare = MotionLimits(_SPARE * self._limits.speed, _SPARE * self._limits.acceleration)
        change = slowed(arm, period_s, spare, self._may_slow[clock[:-1].astype(int)])
        if len(change) > len(arm):
            arm, clock = resample(arm, change), np.interp(change, range(len(clock)), clock)
            clock = _pinned(clock, script)
        arm = np.clip(arm, *self._bounds)
        ratios = self._limits.ratios(arm, period_s)
        if ratios.max() <= 1:
            return arm, clock
        kind, sample, joint = np.unravel_index(ratios.argmax(), ratios.shape)
        raise Rejection(
            "motion_limits",
            f"{self._names[joint]} needs {ratios.max():.2f} times its"
            f" {('speed', 'acceleration')[kind]} limit in {self.script.phase_at(clock[sample])}",
        )

    def _with_gripper(
        self,
        timed: Floats,
        clock: Floats,
        arm: Floats,
        anchors: Sequence[Anchors],
        setting: PlacedLayout,
    ) -> tuple[Plan, Floats]:
        """Return the plan, and where its fingers are expected. `arm` is on the script's samples."""
        script, gripper, period_s = self.script, self._scene.gripper, self._scene.period_s
        sent, tool = script.sent_opening, gripper.kinematics.poses(arm)
        if self._planning.gripper == "semantic":
            sent = finger_commands(script, anchors, period_s)
        fingers = finger_positions(script, sent, tool, setting, gripper, self._projectors)
        samples, path = np.arange(len(sent)), np.empty((len(clock), script.path.shape[1]))
        path[:, self._arm] = timed
        path[:, gripper.joints] = gripper.position(np.interp(clock, samples, sent))
        fingers = np.column_stack([np.interp(clock, samples, finger) for finger in fingers.T])
        events = [Events(*np.searchsorted(clock, astuple(s.events)).tolist()) for s in script.steps]
        speed, acceleration = self._limits.ratios(timed, period_s).max(axis=(1, 2)).tolist()
        facts = {
            "speed_ratio": speed,
            "acceleration_ratio": acceleration,
            "duration_ratio": len(clock) / len(sent),
        }
        return Plan(path, events, clock, facts), fingers

    def _predicted(
        self, plan: Plan, fingers: Floats, anchors: Sequence[Anchors], setting: PlacedLayout
    ) -> Floats:
        """Return the scene's `qpos`, if each object is held rigidly and stays where it is put."""
        gripper, steps, path = self._scene.gripper, self.script.steps, plan.path.copy()
        path[:, gripper.joints] = fingers
        tool = gripper.poses(path)
        objects = np.tile(setting.arrangement.objects, (len(path), 1, 1, 1))
        for k, (step, at) in enumerate(zip(steps, plan.events, strict=True)):
            carried = tool[at.lift : at.release + 1] @ inverse(anchors[k].held)
            objects[at.lift : at.release + 1, step.item] = carried
            objects[at.release : at.retract, step.item] = carried[-1]
            if at.release < at.retract:
                objects[at.retract :, step.item] = setting.places[k]
            if not step.skill.lifts:  # It gives way to the gripper, so only the physics can tell.
                objects[at.close + 1 : at.retract, step.item] = self._scene.parked(1.0)[step.item]
        return self._scene.qpos(path, objects)

    def _rest_stiffness(self) -> Floats:
        """Hold the plan to the demonstration near the poses that it begins and ends in."""
        guide, first, last = self._guide, self.script.steps[0].events, self.script.steps[-1].events
        stiffness = np.full(len(guide), _LOOSE)
        for order, phase in ((1, first.close), (-1, last.end - last.retract)):
            away = np.abs(guide[::order] - guide[::order][0]).max(axis=1)[: phase + 1]
            folded = np.flatnonzero(self.rules.folded[::order][:phase])
            near = max(np.argmax(away > NEAR_REST), folded.max(initial=-5) + 5)
            room = phase - round(1.5 * straight_samples(phase, self._scene.period_s))
            # A demonstration that ends by its target has no rest pose to return to.
            if order == 1 or away.max() > 3 * NEAR_REST:
                stiffness[::order][: max(min(int(near), room), 1)] = _AT_REST
        return stiffness

    def _above_table(self, play_m: float) -> Floats:
        """Raise the demonstration where it grazes the table, or goes through a measured one."""
        gripper, script = self._scene.gripper, self.script
        tool, openings = gripper.poses(script.path), gripper.opening(script.path)
        lowest_m = np.array(
            [gripper.lowest_m(*sample) for sample in zip(tool, openings, strict=True)]
        )
        above_m, room_m = lowest_m - script.table_m, np.full(len(tool), _ROOM_M)
        if above_m[[0, -1]].min() > 0:  # It never rested on the table, and so it may not touch it.
            room_m[self._stiffness >= _AT_REST] += play_m
        if (above_m >= room_m).all():
            return self._guide
        floor_m = tool[:, 2, 3] + 1.3 * room_m - above_m
        goals = Goals(
            tool, np.zeros((len(tool), 6)), np.full(len(tool), 2.0), floor_m, self._low, self._high
        )
        return solve_path(gripper.kinematics, self._guide, goals, self._scene.period_s)


def _pinned(clock: Floats, script: Script) -> Floats:
    """Put the nearest samples on the events, and on each unit's last sample, as a trace needs."""
    marks = {mark for step in script.steps for mark in astuple(step.events)}
    for step in script.steps:
        for start, places in zip(step.starts, step.places, strict=True):
            marks |= {start, start + len(places) - 1}
    pinned, sample = clock.copy(), -1
    for mark in sorted(marks):
        sample = min(max(int(np.abs(clock - mark).argmin()), sample + 1), len(clock) - 1)
        pinned[:sample], pinned[sample] = np.minimum(pinned[:sample], mark - 1e-6), mark
        pinned[sample + 1 :] = np.maximum(pinned[sample + 1 :], mark + 1e-6)
    return pinned
