"""A task as a world for policies: its layouts, on twins drawn from the belief."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from truetwin.tasks.environment.dealer import Dealer
from truetwin.tasks.generation.workcell import Brief, Workcell
from truetwin.tasks.scene.execution import TwinBench
from truetwin.worlds.grading.agent import Agent
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.pickplace.trial import PickPlaceTrial, Replay, ladder, run_trial


@dataclass(frozen=True, eq=False)
class TwinWorld:
    """Layouts are drawn from the task's regions, with other seeds than any dataset's."""

    brief: Brief
    pushes: bool = False

    @property
    def ladder(self) -> Ladder:
        """Its rungs and its gate."""
        return ladder(self.pushes)

    def run(self, seed: int, agent: Agent) -> tuple[EpisodeOutcome, Replay]:
        """Let a policy try the layout of one seed."""
        cell, deal = self._dealer.cell, self._dealer.deal(seed)
        trial = PickPlaceTrial(
            cell.scene,
            TwinBench(cell.scene, deal.twin, deal.arrangement, deal.start),
            deal.twin.gains,
            deal.arrangement,
            [replace(g, lift_m=math.inf) if g.lets_go else g for g in deal.goals],
            len(cell.script_of(deal.which).path) * cell.scene.period_s,
            cell.features.state,
            cell.features.command,
        )
        return run_trial(trial, agent, seed, self.pushes)

    @cached_property
    def _dealer(self) -> Dealer:
        return Dealer(Workcell(self.brief), stress=None, told=True, seconds=None)
