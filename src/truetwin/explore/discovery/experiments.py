"""Choose the experiment that is expected to teach most for its steps."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from truetwin.core.arrays import Bools, Floats
from truetwin.core.inference.information import disagreement, information
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.improvising import any_sketch, improvised
from truetwin.explore.discovery.novelty import Novelty
from truetwin.explore.discovery.planner import Choice, Planner
from truetwin.explore.discovery.sketches import chopped, merged
from truetwin.explore.discovery.vocabulary import vocabulary_of
from truetwin.explore.lab.skills import Wait
from truetwin.explore.lab.task import Sketch
from truetwin.explore.probes import gaps_between
from truetwin.explore.refine import Plan
from truetwin.explore.rehearsal import Outcome

_DRAWS, _FILLINGS, _SEARCH, _SEARCHED_STEPS = 6, 10, 130, 30_000  # The third is in rollouts.
_RIVAL_NATS, _BEYOND_NATS = 8.0, 10.0  # for the logarithm of a count, and for a whole new range
_PARTED, _UNLIKELY = 40.0, 0.3  # squared errors, in units of the noise; and a chance
_PIECE, _OVERHEAD = 15, 70  # steps: where a wait can be cut; and of starting again
_KNOWN = 0.08  # a spread, in logarithms, below which no more is worth learning
_LEAST_NATS_A_STEP, _PROGRESS_NATS, _WIN_NATS = 0.005, 3.0, 12.0
_UNDER_WAY = 1e-3  # of any column, in a step
_MOVE_NATS = 1.0  # Each further move makes what follows harder to explain.
_ENDING_NATS = 0.4  # A bond or a change of friction shows only in what the plan does next.


@dataclass(frozen=True, eq=False)
class Experiment:
    """`nats` is what it is expected to teach. `shares` filled `sketch`, before any cut."""

    plan: Plan
    nats: float
    steps: int
    sketch: Sketch
    shares: Floats
    bonus: float = 0.0  # for its chance to win, in nats
    rivals: int = 0  # that it should part from the theory
    put_off: tuple[str, list[float]] | None = None  # the sketch and shares that would have won

    @property
    def rate(self) -> float:
        """Nats a step."""
        return (self.nats + self.bonus) / (self.steps + _OVERHEAD)


def at_random(planner: Planner, sketches: Sequence[Sketch]) -> Experiment:
    """Fill any sketch anyhow."""
    sketch = sketches[int(planner.rng.integers(len(sketches)))] if sketches else any_sketch(planner)
    shares = planner.rng.random(len(sketch.choices))
    return Experiment(planner.plan(sketch, shares), 0.0, 0, sketch, shares)


def unlike_before(
    planner: Planner, sketches: Sequence[Sketch], tried: Callable[[Sketch], list[Floats]]
) -> Experiment:
    """Fill a sketch in the widest gap between the fillings that have been tried."""

    def gap(own: Experiment) -> float:
        size = len(own.shares)
        others = [other for other in tried(own.sketch) if len(other) == size]
        distances = [np.linalg.norm(own.shares - other) for other in others]
        # Half of the room around an extreme lies outside the choices.
        edge = 2 * np.minimum(own.shares, 1 - own.shares).mean() * size**0.5 if size else 0
        return float(min([*distances, edge]))

    return max((at_random(planner, sketches) for _ in range(_FILLINGS)), key=gap)


def novelty_of(planner: Planner, weight: float = 1.0) -> Callable[[Outcome], Floats]:
    """Return what tells a rollout's worth up to each frame, for conditions that have never held."""
    bench, idle = planner.bench, planner.play((), None).cost
    seen = (
        Footage(
            own.scene,
            np.where(own.scene.noise > 0, uniform_filter1d(own.observed, 5, axis=0), own.observed),
            own.times_s,
        )
        for own in bench.recordings
    )
    novelty = Novelty(list(seen), vocabulary_of(bench.recordings))

    def worth(outcome: Outcome) -> Floats:
        nats = weight * novelty.nats(
            Footage(bench.task.scene, np.nan_to_num(outcome.predicted), np.zeros(0))
        )
        nats[-1] += _ENDING_NATS + _PROGRESS_NATS * (idle - outcome.cost)
        return nats - _LEAST_NATS_A_STEP * np.arange(len(nats))

    return worth


def for_new_laws(planner: Planner, sketches: Sequence[Sketch]) -> Experiment:
    """Bring about conditions that have never held, on the way to the goal if that can be."""
    # The law that the goal needs lies in what is left untried, however little that is.
    attempts = planner.bench.history.tasks.count(planner.task)
    worth, found = novelty_of(planner, 1 if sketches else max(attempts - 1, 1)), []

    def attempt(plan: Plan, _: int | None = None) -> Outcome:
        outcome = planner.play(plan, None)
        return replace(outcome, status="running", cost=-float(worth(outcome)[-1]))

    def searched(sketch: Sketch) -> Floats:
        steps = len(attempt(planner.plan(sketch, (corners := _corners(sketch))[0])).predicted)
        return planner.search(sketch, attempt, 1, min(_SEARCH, _SEARCHED_STEPS // steps), corners)

    fillings = [(own, searched(own)) for own in sketches]
    if not sketches:  # One thing at a time at first, and one more in each later episode.
        most = len(planner.bench.recordings)
        fillings = [improvised(planner, attempt, (), 2 * _SEARCHED_STEPS, _MOVE_NATS, most)]
    for sketch, shares in fillings:
        outcome = planner.play(plan := chopped(planner.plan(sketch, shares), _PIECE), None)
        ends = [*outcome.ends[: len(plan) - 1], len(outcome.predicted) - 1]
        values, moves = worth(outcome)[ends], np.diff(outcome.predicted, axis=0, prepend=0)[ends]
        # What is under way is watched to its end.
        values[:-1][np.abs(moves[:-1]).max(axis=1) > _UNDER_WAY] = -np.inf
        cut = int(np.argmax(values))
        nats = values[cut] + _LEAST_NATS_A_STEP * ends[cut]
        found.append(Experiment(merged(plan[: cut + 1]), float(nats), ends[cut], sketch, shares))
    return max(found, key=lambda own: own.rate)


def for_doubts(
    planner: Planner, sketches: Sequence[Sketch], best: Choice, then_best: bool, curious: bool
) -> list[Experiment]:
    """Rank beginnings of plans: by how far draws disagree, rivals part, and the range is new.

    With `then_best`, only what `best` would not teach anyway counts, and nothing may win early.
    Unless `curious`, only the draws count.
    """
    most, found, scene = left_to_learn(planner), [], planner.bench.task.scene
    # While nothing wins, a law is missing that none of the rivals has either.
    curious = curious and bool(best.rehearsal.success)
    if not (planner.doubtful and (most or curious)):
        return []
    whole, parted, _ = _summaries(planner, best.rehearsal.plan, bool(most), curious)
    whole, settled = whole[-1] * then_best, parted[:, -1:] & then_best
    for sketch, shares in ((best.sketch, best.shares), *_fillings(planner, sketches)):
        plan = chopped(planner.plan(sketch, shares), _PIECE)
        summaries, parted, runs = _summaries(planner, plan, bool(most), curious)
        beyond = planner.precedent.beyond(scene, runs[0].predicted).clip(max=1)
        for cut, end in enumerate(runs[0].ends):
            wins = np.mean([own.status == "won" and own.steps <= end for own in runs])
            if then_best and wins > _UNLIKELY:
                break
            if cut < len(plan) - 1 and plan[cut] != Wait(_PIECE):  # It must see the outcome.
                continue
            rivals = int((parted & ~settled)[:, end].sum())
            nats = min(float(information(whole + summaries[end]) - information(whole)), most)
            nats += _RIVAL_NATS * math.log1p(rivals) + _BEYOND_NATS * beyond[end] * (
                then_best and curious
            )
            bonus = _WIN_NATS * float(wins) * (not then_best)
            found.append(
                Experiment(merged(plan[: cut + 1]), nats, end, sketch, shares, bonus, rivals)
            )
    return sorted(found, key=lambda own: -own.rate)


def left_to_learn(planner: Planner) -> float:
    """Return the nats in the belief's spread. Chaos makes draws disagree, and teaches no more."""
    spreads = np.sqrt(np.diag(planner.bench.believed.belief.covariance))
    return float(np.log(np.maximum(spreads / _KNOWN, 1)).sum()) * planner.doubtful


def _summaries(
    planner: Planner, plan: Plan, drawn: bool, curious: bool
) -> tuple[Floats, Bools, list[Outcome]]:
    """Return by each frame how draws disagree, and which rivals have parted; and the runs."""
    runs = [
        planner.play(plan, own, one_start=True) for own in (None, *range(_DRAWS if drawn else 1))
    ]
    gaps = gaps_between([*runs, *(planner.rivals_play(plan) if curious else ())])
    apart = (gaps**2).sum(axis=2).cumsum(axis=1)
    parted = apart[len(runs) :] > _PARTED + 3 * apart[1 : len(runs)].mean(axis=0)
    return disagreement(gaps[: len(runs)].transpose(1, 2, 0)).cumsum(axis=0), parted, runs


def _fillings(planner: Planner, sketches: Sequence[Sketch]) -> Iterator[tuple[Sketch, Floats]]:
    for sketch in sketches:
        yield from ((sketch, own) for own in planner.rng.random((_FILLINGS, len(sketch.choices))))


def _corners(sketch: Sketch) -> list[Floats]:
    return [np.full(len(sketch.choices), own) for own in (0.5, 0.999)]
