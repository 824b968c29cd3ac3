"""The loop: experiment, explain, plan over the belief, watch, and revise."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.explore.agents import unfinished
from truetwin.explore.discovery import experiments
from truetwin.explore.discovery.choices import Choices
from truetwin.explore.discovery.experiments import Experiment
from truetwin.explore.discovery.improvising import improvised
from truetwin.explore.discovery.monitor import LEARNED, Monitor, about_to_win
from truetwin.explore.discovery.planner import Choice, Planner
from truetwin.explore.discovery.sketches import chopped, from_any_hold, merged, retimed
from truetwin.explore.discovery.standing import TOLERANCE, fault_of, standing_of
from truetwin.explore.discovery.theorist import Theorist
from truetwin.explore.lab.skills import Wait
from truetwin.explore.lab.task import Sketch
from truetwin.explore.probes import gaps_between
from truetwin.explore.refine import Plan
from truetwin.explore.workbench import Workbench
from truetwin.twin.engines.plain import no_log_file

_TRAINING_LOOK, _TEST_LOOK, _PIECE = 16, 24, 30  # steps
_PLANS_AN_EPISODE, _CHECKPOINTS, _THOROUGH_PLANS = 8, 2, 5
_EARLY_ATTEMPTS, _LEAST_HOLD = 4, 8  # The last is in steps for which a goal must hold.
_SPARE, _LIGHT = 0.4, 6000  # of the budget; and steps times dofs, below which it is curious
_LIKELY, _SURE = 0.5, 0.9  # to win: for a plan that can be taken back, and for one that cannot
# Of experiments that the task at hand does not need: how many in one task, and their nats a step.
_OPTIONAL_EXPERIMENTS, _WORTHWHILE = {False: 2, True: 5}, {False: 0.05, True: 0.025}
_LITTLE, _PROGRESS = 1.5, 0.02  # nats, from an experiment that has nothing new in it; and a cost
# Draws and rollouts for each search, until one finds a plan that is sure.
_HASTY, _USUAL, _FINAL = [(12, 64)], [(12, 300)], [(24, 300), (32, 1200)]
_HOPEFUL, _MOST_STEPS = (32, 100), 400_000  # The last is what a second search may simulate.
_IMPROVISED_STEPS = 10_000, 150_000, 600_000  # with no law, in practice, and in a test
_TRIED_ANEW, _UNTRIED = 6, 0.5  # fillings of each sketch; and a share of the range that was seen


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
        agent = _Agent(bench, progress, faculties)
        verdicts = [own["reason"] for own in bench.events if own["event"] == "verdict"]
        return verdicts[-1] if verdicts else agent.sum_up(agent.run())


class _Agent:
    def __init__(self, bench: Workbench, progress: Progress, faculties: Faculties) -> None:
        self._bench, self._progress, self._faculties = bench, progress, faculties
        self._world, self._theorist = bench.history.environment, Theorist(bench, faculties.fitting)
        self._past = Choices(bench)

    def run(self) -> str:
        bench, world = self._bench, self._world
        while world.status != "won":
            self._past, training = Choices(bench), bench.task.training
            aims = self._past.aims
            if world.steps >= world.budget:
                return "the budget of steps is used up"
            if rest := unfinished(bench):
                bench.execute(rest, watch=self._watch() if aims else None)
            elif not bench.recordings[-1].actions and world.status == "running":
                bench.execute([Wait(_TRAINING_LOOK if training else _TEST_LOOK)])
            elif (
                world.status == "lost"
                or (training and self._is_spent(aims))
                or not (self._practise() if training else self._try_to_win())
            ):
                if not training:
                    return world.reason or "all that is left to do has been tried, or would lose"
                bench.reset()
        return ""

    def _is_spent(self, aims: Sequence[str]) -> bool:
        """A rig runs on during any thought, so there each try begins afresh."""
        return aims[-1:] == ["learn"] or len(aims) >= (
            _PLANS_AN_EPISODE if self._world.waits else 1
        )

    def sum_up(self, reason: str) -> str:
        """Write in the journal whether the laws explain the world. The last episode tests them."""
        self._say("testing the laws")
        theory, trial = self._theorist.theory, self._theorist.trial()
        trial.doubt(theory)
        fault = fault_of(trial, theory)
        standing = standing_of(fault, [] if fault else list(itertools.islice(self._doubts(), 1)))
        self._bench.log("verdict", reason=reason, **asdict(standing))
        return reason

    def _doubts(self) -> Iterator[str]:
        """Try the theory, its draws and its rivals on new plans, from where each task began."""
        bench, past = self._bench, Choices(self._bench)
        if past.was_mended or not past.has_news:
            yield "no episode is left that they were not fitted to"
        if self._world.status == "lost" and not bench.task.training:
            yield "a test was lost on a plan that was chosen by them"
        for task in dict.fromkeys(bench.history.tasks):
            planner = Planner(bench, True, self._theorist.rivals, bench.history.tasks.index(task))
            extremes = list(planner.extremes(_HOPEFUL[0]))
            for k in range(_TRIED_ANEW * max(len(task.sketches), 1)):
                plan = experiments.at_random(planner, task.sketches).plan
                runs = [planner.play(plan, own) for own in (None, 2 * k, 2 * k + 1, *extremes)]
                gaps = gaps_between([*runs, *planner.rivals_play(plan)])
                apart = np.sqrt(1 + (gaps**2).mean(axis=1).max(axis=1))
                if planner.precedent.beyond(task.scene, runs[0].predicted)[-1] > _UNTRIED:
                    yield "other plans would go well beyond all that was tried"
                elif apart[len(runs) :].max(initial=0) > TOLERANCE:
                    yield "other laws fit as well, and predict otherwise for other plans"
                elif apart.max() > TOLERANCE:
                    yield "their numbers, or the starts, are too loose to predict other plans"

    def _practise(self) -> bool:
        """Choose a plan and run it. Return False if nothing is worth trying in this episode."""
        past, sketches = self._past, self._sketches()
        if past.is_resting and not past.aims:
            if not sketches and past.attempts % 2:  # Moves at random seldom get far.
                return self._learn(experiments.for_new_laws(self._planner(), ()))
            return self._learn(experiments.unlike_before(self._planner(), sketches, past.tried))
        self._revise()
        best = self._best(planner := self._planner())
        success = best.rehearsal.success
        if past.aims:
            return success >= _LIKELY and self._aim(best)
        # What has failed twice has shown what it can.
        stale = past.repeats(best.sketch, best.shares) > 1
        experiment = (
            self._spare_experiment if success >= _LIKELY and not stale else self._experiment
        )
        found = experiment(planner, best)
        if found is None and stale:
            found = experiments.unlike_before(planner, sketches, past.tried)
        if found and not self._faculties.design:
            found = experiments.at_random(planner, sketches)
        return self._learn(found) if found else self._aim(best)

    def _try_to_win(self) -> bool:
        """A test may give one try, so all that is done in it is part of the best plan."""
        if self._past.is_resting and self._past.aims[-1:] == ["gamble"]:
            return self._gamble()
        self._revise()
        best = self._best(planner := self._planner())
        if not best.rehearsal.success and self._past.aims:
            idle = planner.play((), None)
            # The skills may do what the sketches cannot. On a rig, those say what is safe.
            if self._bench.task.sketches and self._world.waits:
                best = max(best, self._best(planner, improvise=True), key=_worth)
            gain = idle.cost - planner.play(best.rehearsal.plan, None).cost
            if not best.rehearsal.success and (
                gain < _PROGRESS or self._past.repeats(best.sketch, best.shares) > 1
            ):
                return self._gamble()
        return self._aim(best)

    def _gamble(self) -> bool:
        """The model sees no way to win, but it may be wrong. So try what is new, and seems safe."""
        planner, past = self._planner(), self._past
        for _ in range(_TRIED_ANEW):
            found = experiments.unlike_before(planner, self._sketches(), past.tried)
            if self._fresh([found]) and not planner.rehearsal(found.plan, 4).risk:
                self._record("gamble", found.sketch, found.shares)
                return self._act(found.plan, "A gamble: the model sees no way to win.", None)
        return False

    def _revise(self) -> None:
        if self._past.has_news:
            self._say("explaining")
            self._theorist.revise()
        self._say("planning")

    def _best(self, planner: Planner, improvise: bool = False) -> Choice:
        """Search longer, and on more draws, where a mistake cannot be taken back."""
        past, final, found = self._past, not self._bench.task.training, list[Choice]()
        efforts = _FINAL if final else _USUAL if self._bench.believed.names else _HASTY
        if improvise or len(past.aims) >= _THOROUGH_PLANS or (past.put_off and not final):
            efforts = _HASTY
        options, sketches = (
            list[tuple[Sketch, list[Floats]]](),
            [] if improvise else self._sketches(),
        )
        for draws, budget in efforts:
            if found and budget * min(own.rehearsal.steps for own in found) > _MOST_STEPS:
                break
            for sketch, hints in [*options] or self._options(
                planner, sketches, efforts is _HASTY and not past.put_off
            ):
                options += [(sketch, hints)] * all(sketch is not own for own, _ in options)
                earlier = [own.shares for own in found if own.sketch is sketch]
                if earlier and not any(own.rehearsal.success for own in found):
                    earlier += planner.leads(sketch, [*earlier, *hints])
                found.append(planner.best(sketch, draws, budget, [*earlier, *hints], final, hints))
                if found[-1].rehearsal.success > _SURE:
                    return found[-1]
        if final and not any(own.rehearsal.success for own in found):
            hopes = (planner.hopeful(own, *_HOPEFUL, past.hints(own)) for own in sketches)
            found += itertools.islice(itertools.chain.from_iterable(hopes), 1)
        return max([own for own in found if own.rehearsal.steps] or found, key=_worth)

    def _options(
        self, planner: Planner, sketches: Sequence[Sketch], hasty: bool
    ) -> Iterator[tuple[Sketch, list[Floats]]]:
        """Yield sketches, with shares to search from: first what is left of the last plan."""
        past = self._past
        if (rest := past.abandoned()) is not None:
            sketch, shares = retimed(rest)
            yield sketch, [np.array(shares)]
        yield from ((own, past.hints(own, put_off=True)) for own in sketches)
        if not sketches:
            steps = _IMPROVISED_STEPS[0 if hasty else 1 if self._bench.task.training else 2]
            hints = [*past.put_off, *past.winners(), *past.aimed()[-3:]]
            sketch, found = improvised(planner, lambda plan: planner.play(plan, None), hints, steps)
            yield sketch, [found]

    def _spare_experiment(self, planner: Planner, best: Choice) -> Experiment | None:
        """A win ends the practice, so first learn what is cheap to learn."""
        past, world = self._past, self._world
        # Each adds to all later thought, which costs most in a large scene.
        curious = world.steps * self._bench.task.scene.model.nv < _LIGHT
        if (
            past.spare_experiments >= _OPTIONAL_EXPERIMENTS[curious]
            or world.steps > _SPARE * world.budget
        ):
            return None
        sketches = self._sketches() or [best.sketch]
        found = self._fresh(experiments.for_doubts(planner, sketches, best, True, curious))
        if not found or found.rate < _WORTHWHILE[curious]:
            return None
        return replace(found, put_off=(best.sketch.name, best.shares.tolist()))

    def _experiment(self, planner: Planner, best: Choice) -> Experiment | None:
        """Return an experiment, if one is better than trying to win now."""
        past, sketches = self._past, self._sketches()
        # If design has failed twice, the theory that guides it may be wrong.
        if not self._faculties.design or (
            past.attempts > 3 and past.attempts % 2 == 0 and sketches
        ):
            return experiments.unlike_before(planner, sketches, past.tried)
        found = self._fresh(
            experiments.for_doubts(planner, sketches or [best.sketch], best, False, True)
        )
        if planner.play(best.rehearsal.plan, None).status != "won":
            options = filter(
                None, (found, self._fresh([experiments.for_new_laws(planner, sketches)]))
            )
            chosen = max(options, key=lambda own: own.rate, default=None)
            idle = not chosen or chosen.nats + chosen.bonus < _LITTLE
            return experiments.unlike_before(planner, sketches, past.tried) if idle else chosen
        # An attempt teaches too, and it is watched and mended as it goes.
        better = (
            found and found.rate > _WORTHWHILE[False] and found.plan != merged(best.rehearsal.plan)
        )
        return found if better else None

    def _fresh(self, options: Sequence[Experiment]) -> Experiment | None:
        """Return the first that has not been run, or nearly so."""
        unlike = (own for own in options if not self._past.repeats(own.sketch, own.shares))
        return next((own for own in unlike if not self._past.has_run(own.plan)), None)

    def _learn(self, experiment: Experiment) -> bool:
        facts = {"put_off": experiment.put_off, "may_win": bool(experiment.bonus)}
        self._record("learn", experiment.sketch, experiment.shares, **facts)
        why = f"An experiment, expected to teach {experiment.nats:.1f} nats"
        why += f", and to part the laws from {experiment.rivals} that fit as well" * bool(
            experiment.rivals
        )
        why = f"{why}." if experiment.nats else "An experiment, with no expectation."
        watch, steps = self._watch(), self._bench.task.hold_steps // 4
        self._bench.execute(
            chopped(experiment.plan, steps) if watch else experiment.plan, why, watch
        )
        return True

    def _aim(self, best: Choice) -> bool:
        success = best.rehearsal.success
        rivals = (
            () if self._bench.task.training else self._planner().rivals_play(best.rehearsal.plan)
        )
        sure = success > _SURE and all(own.status == "won" for own in rivals)
        self._record("win" if success else "guess", best.sketch, best.shares, sure=sure)
        why = f"It wins on {success:.0%} of {len(best.rehearsal.outcomes)} fresh draws."
        why = why if success else "A guess: no plan wins on any draw."
        return self._act(chopped(best.rehearsal.plan, _PIECE), why, self._monitor())

    def _act(self, plan: Plan, why: str, watch: Callable[[], str] | None) -> bool:
        self._bench.execute(plan, why, watch)
        if not self._world.waits and self._world.status == "running":
            self._bench.rest()
        return True

    def _record(self, aim: str, sketch: Sketch, shares: Floats, **facts: object) -> None:
        self._say("experimenting" if aim == "learn" else "acting")
        self._bench.log("choice", aim=aim, sketch=sketch.name, shares=shares.tolist(), **facts)

    def _sketches(self) -> list[Sketch]:
        return [from_any_hold(own) for own in self._bench.task.sketches]

    def _planner(self) -> Planner:
        return Planner(self._bench, self._faculties.uncertainty, self._theorist.rivals)

    def _watch(self) -> Callable[[], str] | None:
        """Return what watches the last choice. An improvised experiment may win by luck."""
        choice = next(own for own in self._bench.events[::-1] if "aim" in own)
        if choice["aim"] != "learn":
            return None if choice["aim"] == "gamble" else self._monitor()
        task, is_early = self._bench.task, self._past.attempts <= _EARLY_ATTEMPTS
        can_stop = self._world.waits and task.hold_steps >= _LEAST_HOLD
        watched = is_early and can_stop and not (task.sketches or choice.get("may_win"))
        return partial(about_to_win, self._bench, task.hold_steps // 4) if watched else None

    def _monitor(self) -> Monitor | None:
        """In a test, an unsure plan is paused to be timed anew. A rig cannot be paused."""
        if not self._world.waits:
            return None
        bench, doubtful = self._bench, self._faculties.uncertainty
        sure = next((own.get("sure", True) for own in bench.events[::-1] if "aim" in own), True)
        pauses = sum(own.get("stopped") == LEARNED for own in self._past.episode)
        eager = not (sure or bench.task.training) and pauses < _CHECKPOINTS
        return Monitor(bench, doubtful, eager, self._planner().rivals() if eager else ())

    def _say(self, doing: str) -> None:
        done = len(set(self._bench.history.tasks)) - 1
        self._progress(
            f"{self._bench.task.name}: {doing}", done / (done + 1 + self._world.tasks_left)
        )


def _worth(choice: Choice) -> tuple[float, float]:
    return choice.rehearsal.success - choice.rehearsal.risk / 2, -choice.rehearsal.cost
