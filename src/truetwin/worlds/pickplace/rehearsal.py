"""A task as a world for policies: its layouts, on twins drawn from the belief."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truetwin.tasks.generation.generator import Brief, Generator
from truetwin.tasks.planning.layouts import draw_offsets, lay_out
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
        generator, rng = self._generator, np.random.default_rng([seed, 0])
        scene, planner = (
            generator.scene,
            generator.planner_of(int(rng.integers(len(generator.scripts)))),
        )
        script, features, (low, high) = planner.script, generator.features, generator.arms.bounds
        offsets = draw_offsets(self.brief.task.layouts, script, scene, rng)
        setting, (twin, _) = lay_out(script, offsets, scene), generator.arms.draw(script, rng)
        trial = PickPlaceTrial(
            scene,
            TwinBench(scene, twin, setting.arrangement, planner.start),
            twin.gains,
            setting.arrangement,
            setting.resting(script.steps, len(script.steps)),
            len(script.path) * scene.period_s,
            lambda reading: features.state(reading[None])[0],
            lambda action: np.clip(features.command(action), low, high),
        )
        return run_trial(trial, agent, seed, self.pushes)

    @cached_property
    def _generator(self) -> Generator:
        return Generator(self.brief)
