"""The loop: experiment, explain, plan over the belief, watch, and revise."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.explore.agents import unfinished
from truetwin.explore.discovery import experiments
from truetwin.explore.discovery.experiments import Experiment
from truetwin.explore.discovery.monitor import Monitor
from truetwin.explore.discovery.planner import Choice, Planner
from truetwin.explore.discovery.sketches import chopped, merged, retimed, sketches_for
from truetwin.explore.discovery.theorist import Theorist
from truetwin.explore.history import Event
from truetwin.explore.lab.skills import Skill, Wait
from truetwin.explore.lab.task import Sketch
from truetwin.explore.workbench import Workbench
from truetwin.twin.engines.plain import no_log_file

_TRAINING_LOOK, _TEST_LOOK, _PIECE = 16, 24, 30  # steps
_EPISODES_A_TASK, _PLANS_AN_EPISODE, _OPTIONAL_EXPERIMENTS, _GUESSES = 12, 8, 2, 2
_LIKELY, _SURE = 0.5, 0.9  # to win: for a plan that can be taken back, and for one that cannot
_WORTHWHILE = 0.05  # nats a step, for an experiment that the task at hand does not need
_LITTLE = 1.5  # nats, from an experiment that has nothing new in it
# Draws and rollouts for each search, until one finds a plan that is sure.
_HASTY, _USUAL, _FINAL = [(12, 64)], [(12, 300)], [(24, 300), (32, 1200)]
_HOPEFUL, _MOST_STEPS = (32, 100), 400_000  # The last is what a second search may simulate.


@dataclass(frozen=True)
class Faculties:
    """Each can be switched off, to measure what it is worth."""

    fitting: bool = True  # Without it, an unknown is known only to its order of magnitude.
    uncertainty: bool = True  # Without it, the best estimate is taken for the truth.
    design: bool = True  # Without it, experiments are drawn at random.


def discover(bench: Workbench, progress: Progress, faculties: Faculties) -> str:
    """Play until all is won, or return why it cannot be.

    Each choice follows from the workbench's events, so a restored workbench goes on from them.
    """
    with no_log_file():
        return _Agent(bench, progress, faculties).run()


class _Agent:
    def __init__(self, bench: Workbench, progress: Progress, faculties: Faculties) -> None:
        self._bench, self._progress, self._faculties = bench, progress, faculties
        self._world, self._theorist = bench.history.environment, Theorist(bench, faculties.fitting)

    def run(self) -> str:
        bench, world = self._bench, self._world
        while world.status != "won":
            aims = [own["aim"] for own in self._episode() if own["event"] == "choice"]
            if world.steps >= world.budget:
                return "the budget of steps is used up"
            if rest := unfinished(bench):
                bench.execute(rest, watch=None if aims[-1:] in ([], ["learn"]) else self._monitor())
            elif not bench.recordings[-1].actions:
                bench.execute([Wait(_TRAINING_LOOK if bench.task.training else _TEST_LOOK)])
            elif (
                world.status == "lost"
                or len(aims) >= _PLANS_AN_EPISODE
                or (bench.task.training and aims[-1:] == ["learn"])
                or not self._act(aims)
            ):
                if not bench.task.training or self._attempts() >= _EPISODES_A_TASK:
                    return world.reason or "no plan reached the goal"
                bench.reset()
        return ""

    def _act(self, aims: Sequence[str]) -> bool:
        """Choose a plan and run it. Return False if nothing is worth trying in this episode."""
        bench, task = self._bench, self._bench.task
        if self._has_news():
            self._say("explaining")
            self._theorist.revise()
        self._say("planning")
        planner, sketches = Planner(bench, self._faculties.uncertainty), sketches_for(task)
        best = self._best(planner, sketches)
        success = best.rehearsal.success
        if task.training and aims and success < _LIKELY:
            return False
        if experiment := self._experiment(planner, sketches, best, aims):
            self._record("learn", experiment.sketch, experiment.shares)
            why = f"An experiment, expected to teach {experiment.nats:.1f} nats."
            bench.execute(
                experiment.plan, why if experiment.nats else "An experiment, with no expectation."
            )
            return True
        if not success and aims.count("guess") >= _GUESSES:
            return False
        self._record("win" if success else "guess", best.sketch, best.shares)
        why = f"It wins on {success:.0%} of {len(best.rehearsal.outcomes)} fresh draws."
        why = why if success else "A guess: no plan wins on any draw."
        bench.execute(chopped(best.rehearsal.plan, _PIECE), why, self._monitor())
        return True

    def _best(self, planner: Planner, sketches: Sequence[Sketch]) -> Choice:
        """Search longer, and on more draws, where a mistake cannot be taken back."""
        final = not self._bench.task.training
        options = [(own, self._hints(own)) for own in sketches]
        if (rest := self._abandoned()) is not None:
            sketch, shares = retimed(rest)
            options.insert(0, (sketch, [np.array(shares)]))
        found: list[Choice] = []
        efforts = _FINAL if final else _USUAL if self._bench.believed.names else _HASTY
        for draws, budget in efforts:
            if found and budget * min(own.rehearsal.steps for own in found) > _MOST_STEPS:
                break
            for sketch, hints in options:
                earlier = [own.shares for own in found if own.sketch is sketch]
                if earlier and not any(own.rehearsal.success for own in found):
                    earlier += planner.leads(sketch, [*earlier, *hints])
                found.append(planner.best(sketch, draws, budget, [*earlier, *hints], final, hints))
                if found[-1].rehearsal.success > _SURE:
                    return found[-1]
        if final and not any(own.rehearsal.success for own in found):
            hopes = (planner.hopeful(own, *_HOPEFUL, self._hints(own)) for own in sketches)
            found += itertools.islice(itertools.chain.from_iterable(hopes), 1)
        return max(
            [own for own in found if own.rehearsal.steps] or found,
            key=lambda own: (own.rehearsal.success - own.rehearsal.risk / 2, -own.rehearsal.cost),
        )

    def _experiment(
        self, planner: Planner, sketches: Sequence[Sketch], best: Choice, aims: Sequence[str]
    ) -> Experiment | None:
        """Return an experiment, if one is better than trying to win now."""
        success, training = best.rehearsal.success, self._bench.task.training
        if not training:  # Only what cannot lose the task is tried, and only if there is doubt.
            wanted = success < _SURE and aims.count("learn") < _OPTIONAL_EXPERIMENTS
            return self._harmless(planner, sketches, best) if wanted else None
        if success >= _LIKELY:  # A win ends the practice, so first learn what is cheap to learn.
            if aims or self._attempts() > 1 + _OPTIONAL_EXPERIMENTS:
                return None
            found = experiments.for_unknowns(planner, sketches, best, then_best=True)
            if not found or found.rate < _WORTHWHILE:
                return None
            return found if self._faculties.design else experiments.at_random(planner, sketches)
        if not self._faculties.design:
            return experiments.at_random(planner, sketches)
        # If design has failed twice, the theory that guides it may be wrong.
        if self._attempts() > 3 and self._attempts() % 2 == 0:
            return experiments.unlike_before(planner, sketches, self._tried)
        found = experiments.for_unknowns(planner, sketches, best, then_best=False)
        if planner.play(best.rehearsal.plan, None).status != "won":
            options = filter(None, (found, experiments.for_new_laws(planner, sketches)))
            chosen = max(options, key=lambda own: own.rate)
            idle = chosen.nats + chosen.bonus < _LITTLE or self._has_run(chosen.plan)
            return experiments.unlike_before(planner, sketches, self._tried) if idle else chosen
        # An attempt teaches too, and it is watched and mended as it goes.
        better = found and found.rate > _WORTHWHILE and found.plan != merged(best.rehearsal.plan)
        return found if better else None

    def _harmless(
        self, planner: Planner, sketches: Sequence[Sketch], best: Choice
    ) -> Experiment | None:
        """Only the best plan's own beginning is known to leave the goal within reach."""
        found = experiments.for_unknowns(planner, [], best, then_best=False, safe=True)
        whole = found and found.plan == merged(best.rehearsal.plan)  # Then it is better watched.
        return found if found and found.rate > _WORTHWHILE and not whole else None

    def _has_run(self, plan: Sequence[Skill]) -> bool:
        calls = [own.to_dict() | {"expect": None} for own in plan]
        plans = (own["calls"] for own in self._events() if own["event"] == "plan")
        return any([call | {"expect": None} for call in own] == calls for own in plans)

    def _has_news(self) -> bool:
        """Tell whether anything but a look at a known task has happened since the last revision."""
        for event in reversed(self._events()):
            if event["event"] in ("laws", "choice"):
                return bool(event["event"] == "choice")
        return True

    def _abandoned(self) -> list[Skill] | None:
        """Return what was left of this episode's last plan, if it had one."""
        calls: list[Event] | None = None
        for event in self._episode():
            if event["event"] == "choice":
                calls = []
            elif event["event"] == "plan" and calls is not None:
                calls = event["calls"]
            elif event["event"] == "skill" and calls:
                calls = calls[1:]
        return None if calls is None else [Skill.from_dict(own) for own in calls]

    def _hints(self, sketch: Sketch) -> list[Floats]:
        """What has won before is a good place to search from."""
        chosen, found = None, []
        for event in self._events():
            if event["event"] == "choice" and event["sketch"] == sketch.name:
                chosen = event["shares"]
            elif event.get("status") == "won" and chosen and len(chosen) == len(sketch.choices):
                found.append(np.array(chosen))
        return found

    def _tried(self, sketch: Sketch) -> list[Floats]:
        choices = (own for own in self._events() if own["event"] == "choice")
        return [np.array(own["shares"]) for own in choices if own["sketch"] == sketch.name]

    def _events(self) -> list[Event]:
        """Leave out a choice that an interruption parted from its plan."""
        events = self._bench.events
        return [
            own
            for own, following in zip(events, [*events[1:], {}], strict=True)
            if own["event"] != "choice" or following.get("event") == "plan"
        ]

    def _record(self, aim: str, sketch: Sketch, shares: Floats) -> None:
        self._say("experimenting" if aim == "learn" else "acting")
        self._bench.log("choice", aim=aim, sketch=sketch.name, shares=shares.tolist())

    def _episode(self) -> list[Event]:
        events = self._events()
        ends = [
            k
            for k, own in enumerate(events)
            if own["event"] == "reset" or own.get("status") == "won"
        ]
        return events[ends[-1] + 1 :] if ends else events

    def _attempts(self) -> int:
        return self._bench.history.tasks.count(self._bench.task)

    def _monitor(self) -> Monitor:
        return Monitor(self._bench, self._faculties.uncertainty)

    def _say(self, doing: str) -> None:
        done = len(set(self._bench.history.tasks)) - 1
        self._progress(
            f"{self._bench.task.name}: {doing}", done / (done + 1 + self._world.tasks_left)
        )
