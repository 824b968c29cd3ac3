"""Choose the experiment that is expected to teach most for its steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.information import disagreement, information
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.novelty import Novelty
from truetwin.explore.discovery.planner import Choice, Planner
from truetwin.explore.discovery.sketches import chopped, merged
from truetwin.explore.discovery.vocabulary import vocabulary_of
from truetwin.explore.lab.skills import Wait
from truetwin.explore.lab.task import Sketch
from truetwin.explore.probes import gaps_between
from truetwin.explore.refine import Plan
from truetwin.explore.rehearsal import Outcome

_DRAWS, _FILLINGS, _SEARCH = 8, 12, 130  # The last is in rollouts.
_PIECE, _OVERHEAD = 15, 70  # steps: where a wait can be cut; and of starting again
_KNOWN = 0.08  # a spread, in logarithms, below which no more is worth learning
_LEAST_NATS_A_STEP, _PROGRESS_NATS, _WIN_NATS = 0.005, 3.0, 12.0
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

    @property
    def rate(self) -> float:
        """Nats a step."""
        return (self.nats + self.bonus) / (self.steps + _OVERHEAD)


def at_random(planner: Planner, sketches: Sequence[Sketch]) -> Experiment:
    """Fill any sketch anyhow."""
    sketch = sketches[int(planner.rng.integers(len(sketches)))]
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


def for_new_laws(planner: Planner, sketches: Sequence[Sketch]) -> Experiment:
    """Bring about conditions that have never held, on the way to the goal if that can be."""
    bench = planner.bench
    footage = [Footage.of(own, bench.predict(own)) for own in bench.recordings]
    novelty, idle = Novelty(footage, vocabulary_of(bench.recordings)), planner.play((), None).cost

    def worth(outcome: Outcome) -> Floats:
        nats = novelty.nats(Footage(bench.task.scene, np.nan_to_num(outcome.predicted)))
        nats[-1] += _ENDING_NATS + _PROGRESS_NATS * (idle - outcome.cost)
        return nats - _LEAST_NATS_A_STEP * np.arange(len(nats))

    def attempt(plan: Plan, _: int | None) -> Outcome:
        outcome = planner.play(plan, None)
        return replace(outcome, status="running", cost=-float(worth(outcome)[-1]))

    found = []
    for sketch in sketches:
        shares = planner.search(sketch, attempt, 1, _SEARCH, _corners(sketch))
        outcome = planner.play(plan := chopped(planner.plan(sketch, shares), _PIECE), None)
        ends = [*outcome.ends[: len(plan) - 1], len(outcome.predicted) - 1]
        cut = int(np.argmax(values := worth(outcome)[ends]))
        nats = values[cut] + _LEAST_NATS_A_STEP * ends[cut]
        found.append(Experiment(merged(plan[: cut + 1]), float(nats), ends[cut], sketch, shares))
    return max(found, key=lambda own: own.rate)


def for_unknowns(
    planner: Planner, sketches: Sequence[Sketch], best: Choice, then_best: bool, safe: bool = False
) -> Experiment | None:
    """Find the beginning of a plan on which draws of the unknowns disagree most.

    With `then_best`, only what `best` would not teach anyway counts, and nothing may win early.
    With `safe`, no draw may lose.
    """
    if not (most := left_to_learn(planner)):
        return None
    whole = _summaries(planner, best.rehearsal.plan)[0][-1] * then_best
    found, taught = [], float(information(whole))
    for sketch, shares in ((best.sketch, best.shares), *_fillings(planner, sketches)):
        plan = chopped(planner.plan(sketch, shares), _PIECE)
        summaries, runs = _summaries(planner, plan)
        for cut, end in enumerate(runs[0].ends):
            over = [own.status for own in runs if own.status != "running" and own.steps <= end]
            if safe and "lost" in over:
                break
            if cut < len(plan) - 1 and plan[cut] != Wait(_PIECE):  # It must see the outcome.
                continue
            nats = min(float(information(whole + summaries[end])) - taught, most)
            bonus = _WIN_NATS * over.count("won") / len(runs) * (not then_best)
            found.append(Experiment(merged(plan[: cut + 1]), nats, end, sketch, shares, bonus))
    return max(found, key=lambda own: own.rate, default=None)


def left_to_learn(planner: Planner) -> float:
    """Return the nats in the belief's spread. Chaos makes draws disagree, and teaches no more."""
    spreads = np.sqrt(np.diag(planner.bench.believed.belief.covariance))
    return float(np.log(np.maximum(spreads / _KNOWN, 1)).sum()) * planner.doubtful


def _summaries(planner: Planner, plan: Plan) -> tuple[Floats, list[Outcome]]:
    """Return how the draws disagree up to each frame, and the runs: the best estimate's first."""
    runs = [planner.play(plan, draw, one_start=True) for draw in (None, *range(_DRAWS))]
    return disagreement(gaps_between(runs).transpose(1, 2, 0)).cumsum(axis=0), runs


def _fillings(planner: Planner, sketches: Sequence[Sketch]) -> Iterator[tuple[Sketch, Floats]]:
    for sketch in sketches:
        yield from ((sketch, own) for own in planner.rng.random((_FILLINGS, len(sketch.choices))))


def _corners(sketch: Sketch) -> list[Floats]:
    return [np.full(len(sketch.choices), own) for own in (0.5, 0.999)]
