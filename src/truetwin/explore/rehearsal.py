"""Try a plan in simulation, on draws from the belief."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.engine import DIVERGES
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import Skill, SkillError
from truetwin.explore.lab.task import Judge, Status, Task

_ENOUGH = 0.6  # Of a margin. More of one is worth nothing.
_STEP_COST = 1e-4
_EXPECTED = 0.95  # of the draws


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a plan went on one draw."""

    status: Status
    reason: str  # why it was lost, or which skill failed
    steps: int
    cost: float  # lower for a plan that wins with more room to spare, or comes nearer to winning
    reached: tuple[frozenset[str], ...]  # the parts of the goal that hold after each skill
    predicted: Floats  # (steps + 1, columns)
    final: Simulator
    ends: tuple[int, ...]  # the step at which each skill that was finished ended


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """How a plan went on each of some draws. It does not foresee replanning."""

    plan: tuple[Skill, ...]
    outcomes: tuple[Outcome, ...]
    stale: bool = False  # The model was edited after its last fit, so the draws are the prior's.

    def __repr__(self) -> str:
        reasons = "".join(f"; {own}" for own in sorted({o.reason for o in self.outcomes} - {""}))
        return (
            f"<{', '.join(map(str, self.plan))}: of {len(self.outcomes)} draws, {self.success:.0%}"
            f" win and {self.risk:.0%} lose{reasons}>"
        )

    @property
    def success(self) -> float:
        """The share of the draws that win."""
        return self._share("won")

    @property
    def risk(self) -> float:
        """The share that lose."""
        return self._share("lost")

    @property
    def steps(self) -> float:
        """The mean length."""
        return float(np.mean([own.steps for own in self.outcomes]))

    @property
    def cost(self) -> float:
        """The mean cost."""
        return float(np.mean([own.cost for own in self.outcomes]))

    def interval(self, column: str, level: float = 0.9) -> tuple[float, float]:
        """Return bounds that hold a column's final value with this probability."""
        k = self.outcomes[0].final.scene.index(column)
        finals = [own.predicted[-1, k] for own in self.outcomes]
        if np.isnan(finals).all():
            raise WorkbenchError(f"The simulation diverged on every draw. {DIVERGES}")
        # These positions are unbiased for the chance that one more draw falls between them.
        low, high = np.nanquantile(finals, [(1 - level) / 2, (1 + level) / 2], method="weibull")
        return float(low), float(high)

    def monitored(self) -> tuple[Skill, ...]:
        """Return the plan, expecting each part of the goal where nearly all draws reach it."""
        plan, before = [], frozenset[str]()
        for k, skill in enumerate(self.plan):
            reached = [own.reached[k] for own in self.outcomes if k < len(own.reached)]
            sure = frozenset(
                claim
                for claim in frozenset[str]().union(*reached)
                if sum(claim in own for own in reached) >= _EXPECTED * len(self.outcomes)
            )
            new = sorted(sure - before - set(skill.expect)) if k else []
            plan.append(replace(skill, expect=(*skill.expect, *new)))
            before = sure
        return tuple(plan)

    def _share(self, status: Status) -> float:
        return sum(own.status == status for own in self.outcomes) / len(self.outcomes)


def play(sim: Simulator, plan: Sequence[Skill], task: Task) -> Outcome:
    """Run a plan to its end, even past a win, which shows how much room there was."""
    judge, states, reached, failure = Judge(task), [sim.state()], [], ""
    steps, ends = 0, []
    for skill in plan:
        try:
            for action in skill.actions(sim):
                steps += judge.status == "running"
                sim.step(action)
                judge.watch(sim)
                states.append(sim.state())
                if judge.status == "lost":
                    break
        except SkillError as error:
            failure = f"{skill} failed: {error}"
        if failure or judge.status == "lost":
            break
        reached.append(frozenset(str(claim) for claim in task.goal if claim.holds(sim)))
        ends.append(len(states) - 1)
    margins = [claim.margin(sim) for claim in task.goal] + [judge.closest]
    cost = sum(math.log1p(max(_ENOUGH - own, 0)) for own in margins) + _STEP_COST * len(states)
    if judge.status != "won":  # A plan that ends early must not gain by what it never did.
        cost += 1 + (judge.status == "lost" or bool(failure)) * (
            3 - len(reached) / max(len(plan), 1)
        )
    predicted = sim.scene.observe(np.array(states))
    reason = judge.reason or (failure if judge.status != "won" else "")
    return Outcome(judge.status, reason, steps, cost, tuple(reached), predicted, sim, tuple(ends))
