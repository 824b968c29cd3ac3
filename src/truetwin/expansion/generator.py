"""One attempt from start to end: lay out, plan, compensate, run and judge.

An attempt depends only on its number and the brief, so any worker gives the same one.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from truetwin.arrays import Floats
from truetwin.errors import TaskError
from truetwin.expansion.contacts import ContactRules, check_contacts
from truetwin.expansion.features import Features, targets_of
from truetwin.expansion.holds import Seen
from truetwin.expansion.layouts import Setting, draw_offsets, lay_out, listed_offsets
from truetwin.expansion.planner import Plan, Planner, Rejection
from truetwin.expansion.scenery import build_scene
from truetwin.expansion.script import Script, write_script
from truetwin.expansion.studio import Studio
from truetwin.expansion.task import Camera, Recipe, Task
from truetwin.expansion.tracing import trace_of
from truetwin.formats.lerobot_schema import Schema
from truetwin.logs.recording import Episode, Recording
from truetwin.motion.acceptance import Fault, judge_move
from truetwin.motion.collisions import CollisionChecker
from truetwin.motion.execution import Rollout, TwinBench, execute
from truetwin.motion.gripper import Gripper
from truetwin.motion.poses import to_vectors
from truetwin.recorder.attempt import Attempt
from truetwin.robots.robot import Robot
from truetwin.twin.compensation.learner import Learner
from truetwin.twin.envelope import excursions
from truetwin.twin.twin import Twin

_SETTLE_S = 0.2  # after the plan's last sample
_MOST_DRAWS = 32
_ALWAYS_SHOWN, _SHOWN_EVERY_S = 6, 0.1  # The first attempts, and failed ones, keep their motion.
_PLANNING_CHECKS = ("geometry", "phase_mapping", "motion_limits", "plan_collision")


@dataclass(frozen=True, eq=False)
class Brief:
    """All that a worker needs. It refers to no file."""

    task: Task
    twin: Twin
    recording: Recording  # the demonstrations that are used, in the task's order
    sceneries: Mapping[str, Robot]  # by the file's name in the task
    schema: Schema
    cameras: Mapping[str, Camera]  # by feature
    vary_looks: bool
    seed: int


class Generator:
    """Call it with an attempt's number."""

    def __init__(self, brief: Brief) -> None:
        self._brief, self._task, twin = brief, brief.task, brief.twin
        gripper, planning = Gripper(twin.robot), brief.task.planning
        if brief.task.robot_geometry_sha256 not in (None, gripper.digest):
            raise TaskError(
                "It was annotated with another model of the robot than this twin has. Annotate"
                " again with this twin, or delete robot_geometry_sha256."
            )
        self.scene = build_scene(brief.task, gripper, brief.sceneries, 1 / brief.task.fps)
        numbers = [k for k, own in enumerate(brief.task.demonstrations) if own.use]
        self.scripts = [
            write_script(Seen(episode, gripper, twin.zeros), own, number, self.scene, planning)
            for episode, own, number in zip(
                brief.recording.episodes, brief.task.used, numbers, strict=True
            )
        ]
        self._checker = CollisionChecker(self.scene)
        self._features = Features(brief.recording, self.scene, brief.schema)
        self._tools = cache(self._build_tools)
        check_contacts(brief.task, self._checker)

    def __call__(self, number: int) -> Attempt:
        """Make one attempt."""
        which, offsets, recipe, layout = self._choose(number)
        script, (planner, rules) = self.scripts[which], self._tools(which)
        setting = lay_out(script, offsets, self.scene)
        record: dict[str, Any] = {
            "demonstration": script.episode,
            "layout": layout,
            "recipe": recipe.id,
            "offsets": offsets.round(5),
            "picks": to_vectors(np.array(setting.picks)).round(6),
            "places": to_vectors(np.array(setting.places)).round(6),
            "table_m": setting.arrangement.table_m,
            "stands": [to_vectors(top[None])[0].round(6) for top in setting.arrangement.stands],
            "levelled": setting.levelled,
        }
        try:
            plan = planner.plan(setting, recipe, self._rng(number, 1, recipe.seed))
        except Rejection as rejection:
            reason, record["detail"] = rejection.reason, str(rejection)
            checks = {reason: False} if reason in _PLANNING_CHECKS else {}
            outcome = "unreachable" if reason == "unreachable" else "failed"
            return Attempt(number, outcome, reason, checks, record)  # type: ignore[arg-type]

        drawn, record["twin"] = self._draw(script, self._rng(number, 2))
        commands = self._compensate(drawn, plan)
        start = np.where(drawn.robot.arm_joints, plan.path[0], script.path[0])
        rollout = execute(TwinBench(self.scene, drawn, setting.arrangement, start), commands)
        metrics, faults = self._judge(script, rules, setting, plan, rollout)
        record |= {
            "plan": plan.facts,
            "phases": [asdict(at) for at in plan.events],
            "metrics": metrics,
        }
        if rollout.stable and (faults or number < _ALWAYS_SHOWN):
            every = max(round(_SHOWN_EVERY_S / self.scene.period_s), 1)
            record["motion"] = {
                "period_s": every * self.scene.period_s,
                "qpos": rollout.qpos[::every].round(4),
            }
        reasons = {fault.reason for fault in faults}
        checks = dict.fromkeys(_PLANNING_CHECKS, True) | {
            "observed_collision": "observed_collision" not in reasons,
            "task": not reasons - {"observed_collision"},
        }
        if faults:  # What went wrong first is the cause; the rest followed from it.
            first = min(faults, key=lambda fault: fault.sample)
            return Attempt(
                number, "failed", first.reason, checks, record | {"detail": first.detail}
            )
        frames, terminal = self._features.of(rollout, commands, script, setting, plan)
        record["beyond_fit"] = self._beyond_fit(rollout, commands)
        trace = trace_of(script, plan.clock, len(commands))
        videos = {}
        if self._brief.cameras:
            looks = self._rng(number, 3) if self._brief.vary_looks else None
            targets = targets_of(script, setting, plan, len(commands))
            videos = self._studio.film(rollout.qpos[:-1], setting.arrangement, targets, looks)
        return Attempt(number, "accepted", None, checks, record, frames, terminal, trace, videos)

    def close(self) -> None:
        """Free the renderers."""
        if "_studio" in vars(self):
            self._studio.close()

    def _choose(self, number: int) -> tuple[int, Floats, Recipe, str | None]:
        """Return an attempt's demonstration, its offsets, its recipe, and its listed layout."""
        layouts, recipes = self._task.layouts, self._task.recipes
        rest, which = divmod(number, len(self.scripts))
        rest, recipe = divmod(rest, len(recipes))
        steps = len(self.scripts[which].steps)
        if layouts.listed:
            layout = layouts.listed[rest]
            return which, listed_offsets(layout, steps), recipes[recipe], layout.id
        return which, draw_offsets(layouts, steps, self._rng(number, 0)), recipes[recipe], None

    def _draw(self, script: Script, rng: np.random.Generator) -> tuple[Twin, dict[str, Any]]:
        """Draw a twin whose gripper can hold the objects, as the real one did.

        Free motion says little of a gripper's strength, so the belief holds grippers that are far
        too weak or slow. If no draw will do, the first one runs, and drops the object.
        """
        twin = self._brief.twin
        if twin.uncertainty is None:
            return twin, {"seed": None, "parameters": twin.parameters}
        seeds = rng.integers(2**32, size=_MOST_DRAWS).tolist()
        closings = [
            (
                max(script.sent_opening[s.events.close], s.grasp.clear),
                (s.events.lift - s.events.close) * self.scene.period_s,
            )
            for s in script.steps
        ]
        for seed in [*seeds, seeds[0]]:
            drawn = twin.sample(seed)
            if all(
                s.grasp.can_hold(drawn, self.scene, s.item, *own)
                for s, own in zip(script.steps, closings, strict=True)
            ):
                break
        return drawn, {"seed": seed, "parameters": drawn.parameters}

    def _compensate(self, drawn: Twin, plan: Plan) -> Floats:
        period_s, waiting = self.scene.period_s, round(_SETTLE_S / self.scene.period_s)
        path = np.pad(plan.path, ((0, waiting), (0, 0)), "edge") - drawn.zeros
        time_s = period_s * np.arange(len(path))
        return self._learner.solve_for(drawn, time_s, path, ~drawn.robot.arm_joints)

    def _judge(
        self, script: Script, rules: ContactRules, setting: Setting, plan: Plan, rollout: Rollout
    ) -> tuple[list[dict[str, float]], list[Fault]]:
        if not rollout.stable:
            return [], [Fault("unstable", "the simulation diverged")]
        tool, objects = (
            self.scene.gripper.poses(rollout.links(self.scene)),
            rollout.objects(self.scene),
        )
        events = [*plan.events[:-1], replace(plan.events[-1], end=len(tool) - 1)]
        metrics, faults = [], []
        for step, at, place in zip(script.steps, events, setting.places, strict=True):
            own = judge_move(
                self._task.acceptance,
                tool,
                objects[:, step.item],
                place,
                at,
                step.grasp.T_object_tool,
            )
            metrics.append(own[0])
            faults += own[1]
        if hit := rules.first_collision(rollout.qpos, setting.arrangement, events):
            faults.append(Fault("observed_collision", str(hit), hit.sample))
        return metrics, faults

    def _beyond_fit(self, rollout: Rollout, commands: Floats) -> list[tuple[str, str]]:
        """Name the joints whose commands leave the poses, or the speeds, that the fit has seen."""
        twin, time_s = self._brief.twin, self.scene.period_s * np.arange(len(commands))
        episode = Episode("", time_s, rollout.readings[:-1], time_s, commands)
        found = excursions(twin.envelope, [episode]) if twin.envelope else []
        return [(twin.joint_names[own.joint], own.kind) for own in found]

    def _build_tools(self, which: int) -> tuple[Planner, ContactRules]:
        script, learner = self.scripts[which], self._learner
        rules = ContactRules(script, self.scene, self._checker, self._task)
        bounds = np.column_stack([learner.low, learner.high]) + self._brief.twin.zeros[:, None]
        return Planner(script, self.scene, rules, self._task.planning, bounds), rules

    @cached_property
    def _learner(self) -> Learner:
        twin, script = self._brief.twin, self.scripts[0]
        bare = replace(twin, effects=tuple(e for e in twin.effects if not e.mechanism.scene))
        pose = script.path[script.steps[0].events.transport] - twin.zeros
        return Learner(bare, pose, self.scene.period_s, self._brief.recording.channels, 0)

    @cached_property
    def _studio(self) -> Studio:
        return Studio(self.scene, self._brief.cameras, self._brief.schema)

    def _rng(self, number: int, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._brief.seed, number, *purpose])
