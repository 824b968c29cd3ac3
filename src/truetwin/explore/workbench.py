"""The workbench: think in a residual model, and act in the world."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from truetwin.errors import WorkbenchError
from truetwin.explore.claims import parse_claim
from truetwin.explore.fitting import Fit
from truetwin.explore.history import Event, History
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Claim, Sketch, Status, Task
from truetwin.explore.lab.trace import Trace
from truetwin.explore.lab.world import Environment
from truetwin.explore.present import Present
from truetwin.explore.probes import Probe, assess
from truetwin.explore.refine import Refiner
from truetwin.explore.rehearsal import Outcome, Rehearsal, play
from truetwin.explore.study import Study, as_recordings
from truetwin.twin.engines.plain import no_log_file

DRAWS = 16

_MONITORING_DRAWS, _FILLINGS = 7, 12


@dataclass(frozen=True, eq=False)
class StateBelief:
    """What is believed now. `states` are joint draws, each with its own parameters and memory."""

    values: dict[str, float]
    intervals: dict[str, tuple[float, float]]  # 90%
    stale: bool
    estimate: Simulator = field(repr=False)
    states: tuple[Simulator, ...] = field(repr=False)
    _parse: Callable[[str], tuple[Claim, bool]] = field(repr=False)

    def probability(self, claim: Claim | str) -> float:
        """Return the share of the draws in which a claim holds, such as "not full(jug)"."""
        claim, wanted = self._parse(claim) if isinstance(claim, str) else (claim, True)
        return sum(claim.holds(own) == wanted for own in self.states) / len(self.states)


@dataclass(frozen=True)
class Execution:
    """`done` skills were begun. `stopped` says why no more, unless the plan ended or won."""

    done: int
    status: Status
    stopped: str = ""


class Workbench(Study):
    """Give it a world's `Environment` to act in, or recordings of your own scene.

    The present is the end of the last recording.
    """

    def __init__(self, source: Environment | Sequence[Trace], *, seed: int = 0) -> None:
        self._history = History(source) if isinstance(source, Environment) else None
        recordings: Any = self._history.traces if self._history else source
        super().__init__(as_recordings(recordings), seed)
        self._kept: tuple[object, Present] | None = None

    @property
    def history(self) -> History:
        """The episodes so far, with their tasks and verdicts."""
        if self._history is None:
            raise WorkbenchError("This workbench has only recordings, and no world to act in.")
        return self._history

    @property
    def task(self) -> Task:
        """The present task. Without a world, it has no goal."""
        last = self.recordings[-1]
        return self._history.tasks[-1] if self._history else Task(last.name, last.scene, ())

    def observe(self) -> dict[str, float]:
        """Return the last observation. Looking again tells no more."""
        last = self.recordings[-1]
        return dict(zip(last.scene.columns, last.observations[-1].tolist(), strict=True))

    def belief(self, draws: int = DRAWS) -> StateBelief:
        """Return the belief about the unknowns, and about the present."""
        with self._simulating():
            fit, present = self.believed, self._present()
            states = tuple(map(present.branch, _numbered(draws)))
            estimate, parse = present.branch(None), partial(self._parse, task=self.task)
            return StateBelief(fit.values, fit.intervals(), self.stale, estimate, states, parse)

    def rehearse(
        self, plan: Iterable[Skill], draws: int = DRAWS, task: Task | None = None
    ) -> Rehearsal:
        """Simulate a plan from the present, on joint draws of the parameters and the state."""
        self.check(skills := _as_plan(plan), task)
        return self._rehearse(skills, _numbered(draws), task)

    def refine(
        self,
        sketch: Sketch | None = None,
        draws: int = DRAWS,
        budget: int = 600,
        task: Task | None = None,
    ) -> Rehearsal:
        """Fill a sketch, or the best of the task's, with about `budget` rollouts for each.

        The winner is rehearsed on fresh draws, because those that chose it would flatter it.
        """
        task = task or self.task
        if not task.goal or not (sketches := [sketch] if sketch else task.sketches):
            raise WorkbenchError(
                "Refining needs a sketch, and a task with a goal: pass task=Task(...)."
            )
        found = []
        for own in sketches:
            with self._simulating():
                present = self._present()
                refiner = Refiner(
                    own,
                    present.branch(None),
                    lambda plan, draw, now=present: self._play(now.branch(draw), plan, task),  # type: ignore[misc]
                    self._rng(),
                )
                plan = refiner.best(_numbered(draws), budget)
            found.append(self._rehearse(plan, range(draws, 2 * draws), task))
        best = max(found, key=lambda own: (own.success, -own.cost))
        return replace(best, plan=best.monitored())

    def suggest_probes(
        self, candidates: Iterable[Sketch | Iterable[Skill]] | None = None, draws: int = DRAWS
    ) -> list[Probe]:
        """Rank plans by expected information. Sketches, by default the task's, fill at random."""
        plans, rng = list[tuple[Skill, ...]](), self._rng()
        with self._simulating():
            estimate = self._present().branch(None)
            for own in self.task.sketches if candidates is None else candidates:
                if isinstance(own, Sketch):
                    fillings = rng.random((_FILLINGS, len(own.choices))).tolist()
                    plans += [own.plan(estimate, shares) for shares in fillings]
                elif isinstance(own, Skill):
                    raise WorkbenchError("Each candidate is a plan: [[Wait(5)], [Pick('jug')]].")
                else:
                    plans.append(_as_plan(own))
                    self.check(plans[-1])
            if not plans:
                raise WorkbenchError("There is nothing to rank. Pass some plans or sketches.")
            # From one start, the draws disagree only through their parameters.
            present, probes = self._present(one_start=True), []
            for plan in dict.fromkeys(plans):
                runs = (self._play(present.branch(k), plan, self.task) for k in _numbered(draws, 2))
                probes.append(assess(Rehearsal(plan, tuple(runs))))
        return sorted(probes, key=lambda own: -own.nats)

    def execute(
        self, plan: Iterable[Skill], why: str = "", watch: Callable[[], str] | None = None
    ) -> Execution:
        """Run a plan in the world, until a skill or an expectation fails or the task is decided.

        `why` goes in the journal. `watch` is called after each skill, and may return a reason to
        stop.
        """
        skills, history = _as_plan(plan), self.history
        self._check_allowed()
        self.check(skills)  # A slip of the pen costs no step.
        self.log("plan", calls=[skill.to_dict() for skill in skills], why=why)
        for done, skill in enumerate(skills, 1):
            with no_log_file():
                event = dict(history.invoke(skill))
            stopped = event["reason"] or (
                event["failure"] and f"{skill} failed: {event['failure']}"
            )
            if event["status"] == "running" and skill.expect and not stopped:
                stopped = self.disappointment(skill)
            if event["status"] == "running" and watch and not stopped:
                stopped = watch()
            self.log(**event, stopped=stopped)
            if stopped or event["status"] != "running":
                return Execution(done, event["status"], stopped)
        return Execution(len(skills), history.environment.status)

    def step(self, action: Sequence[float]) -> Status:
        """Apply one action in the world: a value for each of the scene's `commands`."""
        self._check_allowed()
        with no_log_file():
            self.log(**(event := self.history.step(action)))
        status: Status = event["status"]
        return status

    def rest(self) -> None:
        """Put the inputs and actuators back as they were at first, which costs a step."""
        world, start = (
            self.history.environment,
            self.replayer.start(Simulator, {}, self.recordings[-1], None),
        )
        start.action = (
            self.recordings[-1].actions[-1] if self.recordings[-1].actions else start.action
        )
        if start.resting() != start.action and world.steps < world.budget:
            self.step(start.resting())

    def reset(self) -> None:
        """Start a training task again, at the cost of one step."""
        self.log(**self.history.reset())

    def note(self, text: str) -> None:
        """Write a line in the journal."""
        self.log("note", text=text)

    def restore(self, events: Iterable[Event]) -> None:
        """Bring a new workbench to where an earlier one's events end. Then load its model."""
        for event in events:
            with no_log_file():
                self.history.redo(event)
            self.events.append(event)
            self.replayer.rollouts = event["rollouts"]

    def check(self, plan: Sequence[Skill], task: Task | None = None) -> None:
        """Refuse a plan whose skills or expectations make no sense."""
        task = task or self.task
        for skill in plan:
            skill.check(task.scene)
            for text in skill.expect:
                self._parse(text, task)

    def disappointment(self, skill: Skill) -> str:
        """Name an expectation of a skill that now holds on under half of the draws, if any."""
        belief = self.belief(_MONITORING_DRAWS)
        with self._simulating():
            unmet = next((text for text in skill.expect if belief.probability(text) < 0.5), "")
        return unmet and f"after {skill}, {unmet} was expected and does not hold"

    def _parse(self, text: str, task: Task) -> tuple[Claim, bool]:
        known = {own.predicate.name: own.predicate for own in task.claims.values()}
        return parse_claim(text, known | self._learned, task.scene)

    def _check_allowed(self) -> None:
        if not self.task.training and self._model is None:
            raise WorkbenchError("This is a test task, which is refused until a model is loaded.")

    def _present(self, one_start: bool = False) -> Present:
        physics, fit, trace = self._physics, self._current_fit(), self.recordings[-1]
        key = physics, fit, trace, len(trace.actions), one_start
        if self._kept is None or self._kept[0] != key:
            believed = fit or Fit.prior(physics)
            self._kept = key, Present(physics, believed, trace, self.replayer, one_start)
        return self._kept[1]

    def _rehearse(self, plan: tuple[Skill, ...], draws: range, task: Task | None) -> Rehearsal:
        with self._simulating():
            present = self._present()
            outcomes = tuple(self._play(present.branch(k), plan, task or self.task) for k in draws)
        return Rehearsal(plan, outcomes, self.stale)

    def _play(self, sim: Simulator, plan: tuple[Skill, ...], task: Task) -> Outcome:
        self.replayer.rollouts += 1
        return play(sim, plan, task)

    def _rng(self) -> np.random.Generator:
        """Depend on nothing but where the run stands, so that a resumed run chooses the same."""
        moment = len(self.recordings), len(self.recordings[-1].actions)
        return np.random.default_rng([self.replayer.seed, *moment])


def _as_plan(plan: Iterable[Skill]) -> tuple[Skill, ...]:
    skills = (plan,) if isinstance(plan, Skill) else tuple(plan)
    if not all(isinstance(own, Skill) for own in skills):
        raise WorkbenchError("A plan is a list of skills, such as [Pick('jug'), Wait(10)].")
    return skills


def _numbered(draws: int, least: int = 1) -> range:
    if not least <= draws <= 10_000:
        raise WorkbenchError(f"draws must be from {least} to 10,000, not {draws}.")
    return range(draws)
