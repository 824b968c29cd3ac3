"""One run through a world's tasks. It holds the truth, and hands out noisy observations."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import Task
from truetwin.explore.lab.world import World
from truetwin.worlds.episodes import Episodes


class Session(Episodes):
    """Skills servo on the truth, so noise affects only what is chosen."""

    def __init__(self, world: World, seed: int = 0) -> None:
        self._world, self._seed = world, seed
        super().__init__([own.task for own in world.stages], world.budget)

    def observe(self) -> Floats:
        """Return the scene's columns. The noise changes only with a step."""
        scene, rng = self.task.scene, np.random.default_rng([self._seed, self._stage, self.steps])
        return np.asarray(rng.normal(scene.observe(self.truths[-1][-1][None])[0], scene.noise))

    def _start(self, task: Task) -> Simulator:
        world = self._world
        start = task.scene.state(world.stages[self._stage].start)
        return world.physics(task.scene, world.constants, start)

    def _take(self, action: Sequence[float]) -> None:
        self._sim.step(action)
