"""Find the plan that wins on most draws from the belief, with room to spare."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.precedent import Precedent
from truetwin.explore.fitting import Fit
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import OneOf, Sketch
from truetwin.explore.present import Present
from truetwin.explore.refine import Plan, Refiner
from truetwin.explore.rehearsal import Outcome, Rehearsal, play
from truetwin.explore.workbench import Workbench

_ROOM, _ROOM_DRAWS = (0.1, 0.03), 4  # shares of a choice's range; draws
_HOPES, _VAGUE = 2, 0.3  # unknowns; and a spread, in logarithms
_WIDER, _LEAD_ROLLOUTS = (8, 4, 2), 80  # The first are factors on every reach.
_LOOK = 16  # steps, with which every episode begins
_LITTLE, _NOVEL = 0.1, 0.6  # of a rollout's cost, in which a failure counts 1


@dataclass(frozen=True, eq=False)
class Choice:
    """A filled sketch, rehearsed on draws that had no say in choosing it."""

    sketch: Sketch
    shares: Floats
    rehearsal: Rehearsal


class Planner:
    """Rehearses from the present, or from the `start_of` an episode.

    Unless `doubtful`, every draw is the best estimate.
    """

    def __init__(
        self,
        bench: Workbench,
        doubtful: bool,
        rivals: Sequence[type[Simulator]] = (),
        start_of: int | None = None,
    ) -> None:
        assert bench.model
        self.bench, self.doubtful, self.task, trace = (
            bench,
            doubtful,
            bench.task,
            bench.recordings[-1],
        )
        if start_of is not None:
            self.task, trace = bench.history.tasks[start_of], bench.recordings[start_of]
            trace = replace(
                trace, observations=trace.observations[: _LOOK + 1], actions=trace.actions[:_LOOK]
            )
        self._present, self._one_start = (
            Present(bench.model.physics, bench.believed, trace, bench.replayer, own)
            for own in (False, True)
        )
        self._rivals = [Present(own, Fit.prior(own), trace, bench.replayer, True) for own in rivals]
        self.estimate = self._present.branch(None)
        moment = len(bench.recordings), len(trace.actions)
        self.rng = np.random.default_rng([bench.replayer.seed, *moment])

    def play(self, plan: Plan, draw: int | None, one_start: bool = False) -> Outcome:
        """With `one_start`, draws differ in their unknowns alone."""
        present = self._one_start if one_start else self._present
        return self._play_in(present, plan, draw if self.doubtful else None)

    def rivals(self) -> list[Simulator]:
        """Return the present, under each theory that the recordings leave as likely."""
        return [own.branch(None) for own in self._rivals if self.doubtful]

    def rivals_play(self, plan: Plan) -> list[Outcome]:
        """Return how a plan goes under each of them."""
        return [play(own, plan, self.task) for own in self.rivals()]

    def search(
        self,
        sketch: Sketch,
        attempt: Callable[[Plan, int | None], Outcome],
        draws: int,
        budget: int,
        hints: Sequence[Floats] = (),
    ) -> Floats:
        """Return the shares of the plan that does best by `attempt`."""
        refiner = Refiner(sketch, self.estimate, attempt, self.rng)
        return refiner.shares(refiner.best(range(draws if self.doubtful else 1), budget, hints))

    def best(
        self,
        sketch: Sketch,
        draws: int,
        budget: int,
        hints: Sequence[Floats],
        roomy: bool,
        known: Sequence[Floats],
    ) -> Choice:
        """Fill a sketch, unless the last of the `known` shares wins on every draw.

        If `roomy`, keep near those, and clear of where winning ends.
        """
        outcomes = (self.play(self.plan(sketch, known[-1]), k) for k in (None, *range(draws)))
        if holds := bool(known) and all(own.status == "won" for own in outcomes):
            shares = known[-1]
        else:
            shares = self.search(sketch, self._judged if roomy else self.play, draws, budget, hints)
        if self.play(plan := self.plan(sketch, shares), None).status != "won":
            draws = min(draws, _ROOM_DRAWS)
        elif roomy and self.doubtful:
            if known and not holds:
                shares = self._familiar(sketch, shares, known[-1], draws)
            plan = self.plan(sketch, shares := self._with_room(sketch, shares, draws))
        return Choice(sketch, shares, self.rehearsal(plan, draws))

    def hopeful(
        self, sketch: Sketch, draws: int, budget: int, known: Sequence[Floats]
    ) -> Iterator[Choice]:
        """Nothing wins on the best estimate. So search where a vague unknown is at an extreme."""
        for lucky in self.extremes(draws):
            shares = self.search(sketch, partial(self._play_hoping, lucky), draws, budget, known)
            if self.play(self.plan(sketch, shares), lucky).status == "won":
                shares = self._familiar(sketch, shares, known[-1], draws) if known else shares
                yield Choice(sketch, shares, self.rehearsal(self.plan(sketch, shares), draws))

    def extremes(self, draws: int) -> Iterator[int]:
        """Yield the draws in which each of the vaguest unknowns is least, and greatest."""
        believed = self.bench.believed
        spreads = np.sqrt(np.diag(believed.belief.covariance))
        vaguest = [k for k in np.argsort(-spreads)[:_HOPES] if spreads[k] > _VAGUE]
        for k, extreme in itertools.product(vaguest if self.doubtful else (), (min, max)):
            yield extreme(range(draws), key=lambda n: self._present.values(n)[believed.names[k]])

    def leads(self, sketch: Sketch, hints: Sequence[Floats]) -> list[Floats]:
        """Return shares to search from. A short reach is easier to hit by way of longer ones."""
        bench, believed, found = self.bench, self.bench.believed, list[Floats]()
        assert bench.model
        reaches = np.array(["_reach_m" in own for own in believed.names])
        for factor in _WIDER if reaches.any() else ():
            belief = replace(believed.belief, best=believed.belief.best * factor**reaches)
            fit, trace = replace(believed, belief=belief), bench.recordings[-1]
            wider = Present(bench.model.physics, fit, trace, bench.replayer, one_start=True)
            attempt = partial(self._play_estimate, wider)
            found.append(self.search(sketch, attempt, 1, _LEAD_ROLLOUTS, [*found, *hints]))
        return found

    def plan(self, sketch: Sketch, shares: Floats) -> Plan:
        """Fill a sketch, for things as they are thought to stand."""
        plan = sketch.plan(self.estimate, shares.tolist())
        for skill in plan:
            skill.check(self.task.scene)
        return plan

    def rehearsal(self, plan: Plan, draws: int) -> Rehearsal:
        """Play a plan on draws that no search uses."""
        fresh = range(1000, 1000 + (draws if self.doubtful else 1))
        return Rehearsal(plan, tuple(self.play(plan, k) for k in fresh))

    @cached_property
    def precedent(self) -> Precedent:
        """What has been seen so far."""
        return Precedent(self.bench)

    def _judged(self, plan: Plan, draw: int | None) -> Outcome:
        """Of plans that win, prefer one that keeps to what has been seen."""
        outcome = self.play(plan, draw)
        if outcome.status != "won":
            return outcome
        extra = self.precedent.cost(self.task.scene, outcome.predicted)
        return replace(outcome, cost=outcome.cost + min(extra, _NOVEL))

    def _play_in(self, present: Present, plan: Plan, draw: int | None) -> Outcome:
        self.bench.replayer.rollouts += 1
        return play(present.branch(draw), plan, self.task)

    def _play_estimate(self, present: Present, plan: Plan, _: int | None) -> Outcome:
        return self._play_in(present, plan, None)

    def _play_hoping(self, lucky: int, plan: Plan, draw: int | None) -> Outcome:
        return self.play(plan, lucky if draw is None else draw)

    def _familiar(self, sketch: Sketch, shares: Floats, known: Floats, draws: int) -> Floats:
        """Undo each departure from known shares that gains little: unseen laws may lie there."""

        def costs(own: Floats, count: int) -> Iterator[float]:
            return (self._judged(self.plan(sketch, own), k).cost for k in range(count))

        usual, nearer = list(costs(shares, draws)), shares
        for axis in np.flatnonzero(shares != known):
            trial = np.where(np.arange(len(shares)) == axis, known, nearer)
            if all(
                new < old + _LITTLE
                for new, old in zip(costs(trial, _ROOM_DRAWS), usual, strict=False)
            ):
                nearer = trial
        if nearer is shares or sum(costs(nearer, draws)) > sum(usual) + _LITTLE * draws / 2:
            return shares
        return nearer

    def _with_room(self, sketch: Sketch, shares: Floats, draws: int) -> Floats:
        """Step away from a cliff that lies to one side only: the laws may be slightly wrong."""

        def failures(own: Floats, count: int) -> int:
            plan = self.plan(sketch, own)
            return sum(self.play(plan, k).status != "won" for k in range(count))

        least = failures(shares, draws)
        for axis, choice in enumerate(sketch.choices.values()):
            for room in () if isinstance(choice, OneOf) else _ROOM:
                step = room * np.eye(len(shares))[axis]
                sides = [(shares + sign * step).clip(0, 1) for sign in (-1, 1)]
                below, above = (failures(own, _ROOM_DRAWS) for own in sides)
                if below == above == 0:
                    break
                if below != above and min(below, above) == 0:
                    moved = (shares + sides[below > above]) / 2
                    if (failed := failures(moved, draws)) <= least:
                        shares, least = moved, failed
                        break
        return shares
