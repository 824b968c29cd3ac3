"""One attempt from start to end: lay out, plan, compensate, run and judge.

An attempt depends only on its number and the brief, so any worker gives the same one.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.formats.lerobot.video import Video, encode_video
from truetwin.robots.poses import to_vectors
from truetwin.tasks.generation.features import targets_of
from truetwin.tasks.generation.likeness import likeness
from truetwin.tasks.generation.recovery import Recovery
from truetwin.tasks.generation.tracing import trace_of
from truetwin.tasks.generation.workcell import Brief, Workcell
from truetwin.tasks.planning.layouts import PlacedLayout, draw_offsets, lay_out, listed_offsets
from truetwin.tasks.planning.planner import PathPlanner, Plan, Rejection
from truetwin.tasks.recorder.attempt import Attempt, Outcome
from truetwin.tasks.scene.acceptance import Violation
from truetwin.tasks.scene.execution import Rollout, TwinBench, execute
from truetwin.tasks.scene.referee import Referee
from truetwin.tasks.task import Recipe
from truetwin.twin.twin import Twin

_ALWAYS_SHOWN = 6  # The first attempts keep their motion for the report, as failed ones do.
_SHOWN_EVERY_S = 0.1  # Enough for an animation, and keeps the journal small.
_PLANNING_CHECKS = ("geometry", "phase_mapping", "motion_limits", "plan_collision")
_LAYOUT, _RECIPE, _TWIN, _LOOKS, _RECOVERY = range(5)  # Each has random numbers of its own.


@dataclass(frozen=True, eq=False)
class _Run:
    """A plan, as it was carried out."""

    plan: Plan  # Its events count frames.
    rollout: Rollout
    actions: Floats
    samples: Ints  # (frames,) of the plan, or -1
    disturbance: dict[str, Any] | None = None


class Generator(Workcell):
    """Call it with an attempt's number."""

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._task, self._referee = brief.task, Referee(self.scene, brief.task.acceptance, 1)
        self.scripts = [self.script_of(which) for which in range(len(brief.task.used))]

    def __call__(self, number: int) -> Attempt:
        """Make one attempt."""
        which, offsets, recipe, layout = self._choose(number)
        script, planner = self.scripts[which], self.planner_of(which)
        setting = lay_out(script, offsets, self.scene)
        record = {"demonstration": script.episode, "layout": layout, "recipe": recipe.id}
        record |= _described(offsets, setting)
        try:
            plan = planner.plan(setting, recipe, self._rng(number, _RECIPE, recipe.seed))
        except Rejection as rejection:
            reason = rejection.reason
            outcome: Outcome = "unreachable" if reason == "unreachable" else "failed"
            checks = {reason: False} if reason in _PLANNING_CHECKS else {}
            return Attempt(number, outcome, reason, checks, record | {"detail": str(rejection)})

        drawn, seed = self.arms.draw(script, self._rng(number, _TWIN))
        run = self._run(
            drawn, TwinBench(self.scene, drawn, setting.arrangement, planner.start), plan, number
        )
        metrics, faults = self._judge(planner, setting, run)
        facts: dict[str, Any] = record | {
            "twin": {"seed": seed, "parameters": drawn.parameters},
            "plan": plan.facts,
            "phases": [asdict(at) for at in run.plan.events],
            "recovery": run.disturbance,
            "metrics": metrics,
        }
        if run.rollout.stable and (faults or number < _ALWAYS_SHOWN):
            every = max(round(_SHOWN_EVERY_S / self.scene.period_s), 1)
            qpos = run.rollout.qpos[::every].round(4)
            facts["motion"] = {"period_s": every * self.scene.period_s, "qpos": qpos}
        reasons = {fault.reason for fault in faults}
        checks = dict.fromkeys(_PLANNING_CHECKS, True) | {
            "observed_collision": "observed_collision" not in reasons,
            "task": not reasons - {"observed_collision"},
        }
        if faults:  # What went wrong first is the cause; the rest followed from it.
            first = min(faults, key=lambda fault: fault.sample)
            return Attempt(number, "failed", first.reason, checks, facts | {"detail": first.detail})

        targets = targets_of(script, setting, run.plan, len(run.rollout.qpos))
        frames, terminal = self.features.of(
            run.rollout, run.actions, targets, bool(run.disturbance)
        )
        facts["beyond_fit"] = self.arms.beyond_fit(run.actions)
        if not run.disturbance:
            arm = self.scene.gripper.kinematics.joints
            readings = self.features.on_ticks(run.rollout.readings[:-1])
            facts["likeness"] = likeness(readings[:, arm], run.actions[:, arm], self.scene.period_s)
        videos = self._film(run.rollout, setting, number) if self.brief.cameras else {}
        trace = trace_of(script, plan.clock, run.samples)
        return Attempt(
            number,
            "accepted",
            None,
            checks,
            facts,
            frames,
            terminal,
            trace,
            videos,
            task=script.instruction,
        )

    def _choose(self, number: int) -> tuple[int, Floats, Recipe, str | None]:
        """Return an attempt's demonstration, its offsets, its recipe, and its listed layout."""
        layouts, recipes = self._task.layouts, self._task.recipes
        rest, which = divmod(number, len(self.scripts))
        rest, recipe = divmod(rest, len(recipes))
        steps = len(self.scripts[which].steps)
        if layouts.listed:
            layout = layouts.listed[rest]
            return which, listed_offsets(layout, steps), recipes[recipe], layout.id
        offsets = draw_offsets(layouts, self.scripts[which], self.scene, self._rng(number, _LAYOUT))
        return which, offsets, recipes[recipe], None

    def _run(self, drawn: Twin, bench: TwinBench, plan: Plan, number: int) -> _Run:
        def compensated(path: Floats) -> Floats:
            return self.features.as_sent(self.arms.commands(drawn, path))

        commands, rng = compensated(plan.path), self._rng(number, _RECOVERY)
        if rng.uniform() >= self.brief.recovery:
            return _Run(plan, execute(bench, commands), commands, np.arange(len(commands)))
        expert = Recovery(self.scene, drawn, plan, commands, rng)
        rollout = execute(bench, expert.steer(bench, compensated))
        disturbance = expert.disturbance.describe() | {"frame": expert.samples.index(expert.start)}
        return _Run(
            expert.as_run(),
            rollout,
            np.array(expert.actions),
            np.array(expert.samples),
            disturbance,
        )

    def _judge(
        self, planner: PathPlanner, setting: PlacedLayout, run: _Run
    ) -> tuple[list[dict[str, float]], list[Violation]]:
        scene, rollout = self.scene, run.rollout
        if not rollout.stable:
            return [], [Violation("unstable", "the simulation diverged")]
        tool, objects = scene.gripper.poses(rollout.links(scene)), rollout.objects(scene)
        events = [*run.plan.events[:-1], run.plan.events[-1].until(len(tool) - 1)]
        verdicts = []
        for step, at, place in zip(planner.script.steps, events, setting.places, strict=True):
            goal = step.skill.goal(step.move, place, setting.arrangement, scene)
            verdicts.append(step.skill.judge(self._referee, step, goal, tool, objects, at))
        faults = [fault for _, found in verdicts for fault in found]
        if hit := planner.rules.first_collision(rollout.qpos, setting.arrangement, events):
            faults.append(Violation("observed_collision", str(hit), hit.sample))
        return [metrics for metrics, _ in verdicts], faults

    def _film(self, rollout: Rollout, setting: PlacedLayout, number: int) -> dict[str, Video]:
        schema, rng, samples = (
            self.brief.schema,
            self._rng(number, _LOOKS),
            np.arange(len(rollout.qpos) - 1.0),
        )
        setups = self.studio.setups(rng, self.brief.vary_looks).values()
        return {
            key: encode_video(
                self.studio.film(setup, rollout.qpos, setting.arrangement, samples, rng),
                schema.cameras[key],
                schema.fps,
            )
            for key, setup in zip(self.brief.cameras, setups, strict=True)
        }

    def _rng(self, number: int, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.brief.seed, number, *purpose])


def _described(offsets: Floats, setting: PlacedLayout) -> dict[str, Any]:
    stands = np.reshape(setting.arrangement.stands, (-1, 4, 4))
    receptacles = {
        name: to_vectors(pose[None])[0].round(6)
        for name, pose in setting.arrangement.receptacles.items()
    }
    return {
        "offsets": offsets.round(5),
        "picks": to_vectors(np.array(setting.picks)).round(6),
        "places": to_vectors(np.array(setting.places)).round(6),
        "table_m": setting.arrangement.table_m,
        "stands": to_vectors(stands).round(6),
        "levelled": setting.levelled,
    } | ({"receptacles": receptacles} if receptacles else {})
