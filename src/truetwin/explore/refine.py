"""Fill a sketch's open choices so that the plan wins on as many draws as it can.

A small evolution on the best estimate finds plans that win there with room to spare. The best, and
the most unlike them, race on shared draws. A draw on which the winner fails joins those that the
evolution must satisfy.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Sketch
from truetwin.explore.rehearsal import Outcome

Plan = tuple[Skill, ...]

_FIRST_TRIES, _GENERATION, _ELITE, _FINALISTS = 32, 16, 6, 8
_POLISHING, _PATIENCE = 2, 8  # generations after the first win; and without a gain
_ROUNDS = 5
_HARM = {"won": 0, "running": 1, "lost": 3}


class Refiner:
    """`attempt(plan, draw)` plays a plan. Draw None is the best estimate."""

    def __init__(
        self,
        sketch: Sketch,
        estimate: Simulator,
        attempt: Callable[[Plan, int | None], Outcome],
        rng: np.random.Generator,
    ) -> None:
        self._sketch, self._estimate, self._attempt, self._rng = sketch, estimate, attempt, rng
        self._shares: dict[Plan, Floats] = {}
        self._results: dict[tuple[Plan, int | None], tuple[int, float]] = {}  # harm and cost
        self._taught: list[int | None] = [None]

    def shares(self, plan: Plan) -> Floats:
        """Return the numbers that filled the sketch for a plan that was tried."""
        return self._shares[plan]

    def best(self, draws: Sequence[int], budget: int, hints: Sequence[Floats] = ()) -> Plan:
        """Search with about `budget` rollouts, and return the plan that does best on the draws.

        `hints` are shares to try first.
        """
        for shares in (*hints, *self._rng.random((_FIRST_TRIES, len(self._sketch.choices)))):
            self._add(shares)
        champions: list[Plan] = []
        for _ in range(_ROUNDS):
            self._evolve(budget)
            if not (finalists := self._finalists()):
                return self._ranked()[0]
            champions = [self._race([*champions, *finalists], draws)]
            failed = [draw for draw in draws if self._harm(champions[0], draw)]
            if not failed or len(self._results) >= budget:
                break
            self._taught += [draw for draw in failed if draw not in self._taught][:2]
        return champions[0]

    def _evolve(self, budget: int) -> None:
        polished, idle, lowest = 0, 0, np.inf
        while polished < _POLISHING and idle < _PATIENCE and len(self._results) < budget:
            elite = self._ranked()[:_ELITE]
            polished += not any(self._harm(elite[0], draw) for draw in self._taught)
            cost = self._cost(elite[0])
            idle, lowest = (0, cost) if cost < lowest - 0.01 else (idle + 1, lowest)
            for _ in range(_GENERATION):
                self._add(self._child([self._shares[plan] for plan in elite], idle))

    def _child(self, parents: Sequence[Floats], idle: int) -> Floats:
        rng, size = self._rng, len(self._sketch.choices)
        if rng.uniform() < 0.05 * (1 + idle):
            return rng.random(size)
        parent, one, other = (parents[int(len(parents) * own**2)] for own in rng.random(3))
        changed = rng.random(size) < 0.3
        changed[rng.integers(size, size=min(size, 1))] = True
        child = parent + changed * rng.normal(0, 10 ** rng.uniform(-1.8, -0.5), size)
        # Good plans lie along valleys, which the difference between two of them follows.
        child += (rng.uniform() < 0.3) * rng.uniform(-1, 1) * (one - other)
        return np.asarray(child.clip(0, 1))

    def _finalists(self) -> list[Plan]:
        """Return the best few winners, and those furthest from them: neighbours fail together."""
        winners = [plan for plan in self._ranked() if not self._harm(plan, None)]
        chosen = winners[: _FINALISTS // 2]

        def apart(plan: Plan) -> float:
            return min(math.dist(self._shares[plan], self._shares[own]) for own in chosen)

        while len(chosen) < min(_FINALISTS, len(winners)):
            chosen.append(max(winners, key=apart))
        return chosen

    def _race(self, plans: Sequence[Plan], draws: Sequence[int]) -> Plan:
        """Return the first plan that does least harm. One that cannot lead any more is dropped."""
        leader, least = plans[0], math.inf
        for plan in dict.fromkeys(plans):
            harm = 0
            for draw in draws:
                if harm >= least:
                    break
                harm += self._harm(plan, draw)
            if harm < least:
                leader, least = plan, harm
        return leader

    def _add(self, shares: Floats) -> None:
        self._shares.setdefault(self._sketch.plan(self._estimate, shares.tolist()), shares)

    def _ranked(self) -> list[Plan]:
        # Only plans that win on the best estimate are worth more rollouts.
        plans = sorted(self._shares, key=lambda plan: self._result(plan, None)[1])
        winners = [plan for plan in plans if not self._harm(plan, None)]
        return sorted(winners, key=self._cost) + [plan for plan in plans if plan not in winners]

    def _cost(self, plan: Plan) -> float:
        return float(np.mean([self._result(plan, draw)[1] for draw in self._taught]))

    def _harm(self, plan: Plan, draw: int | None) -> int:
        return self._result(plan, draw)[0]

    def _result(self, plan: Plan, draw: int | None) -> tuple[int, float]:
        if (plan, draw) not in self._results:
            outcome = self._attempt(plan, draw)
            self._results[plan, draw] = _HARM[outcome.status], outcome.cost
        return self._results[plan, draw]
