"""One run through a world's tasks. It holds the truth, and hands out noisy observations."""

from collections.abc import Iterator, Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Judge, Status, Task
from truetwin.explore.lab.world import World


class Session:
    """An `Environment`. `truths` has each episode's true states, for a report only."""

    def __init__(self, world: World, seed: int = 0) -> None:
        self._world, self._seed, self._stage = world, seed, 0
        self.steps, self.budget = 0, world.budget
        self.truths: list[list[Floats]] = []
        self._begin()

    @property
    def task(self) -> Task:
        """The present task."""
        return self._world.stages[self._stage].task

    @property
    def tasks_left(self) -> int:
        """How many tasks follow it."""
        return len(self._world.stages) - self._stage - 1

    @property
    def status(self) -> Status:
        """The judge's verdict on the present episode."""
        return self._judge.status

    @property
    def reason(self) -> str:
        """Why it was lost."""
        return self._judge.reason

    def observe(self) -> Floats:
        """Return the scene's columns. The noise changes only with a step."""
        scene, rng = self.task.scene, np.random.default_rng([self._seed, self._stage, self.steps])
        return np.asarray(rng.normal(scene.observe(self.truths[-1][-1][None])[0], scene.noise))

    def step(self, action: Sequence[float]) -> None:
        """Apply one action."""
        if self.status != "running":
            raise WorkbenchError(f"This episode is over: it is {self.status}.")
        commands = self.task.scene.commands
        if np.shape(action) != (len(commands),) or not np.isfinite(action).all():
            raise WorkbenchError(f"An action is one finite number for each of {commands}.")
        self._spend()
        self._sim.step(action)
        self._judge.watch(self._sim)
        self.truths[-1].append(self._sim.state())

    def actions(self, skill: Skill) -> Iterator[list[float]]:
        """Yield a skill's actions. It servos on the truth, so noise affects only what is chosen."""
        return skill.actions(self._sim)

    def reset(self) -> None:
        """Start a training task again, at the cost of one step."""
        if not self.task.training:
            raise WorkbenchError("A test task cannot be reset.")
        self._spend()
        self._begin()

    def advance(self) -> None:
        """Begin the next task, once this one is won."""
        if self.status != "won" or not self.tasks_left:
            raise WorkbenchError("The next task begins only once this one is won.")
        self._stage += 1
        self._begin()

    def _spend(self) -> None:
        if self.steps >= self.budget:
            raise WorkbenchError(f"All {self.budget:,} steps are used.")
        self.steps += 1

    def _begin(self) -> None:
        world, scene = self._world, self.task.scene
        start = scene.state(world.stages[self._stage].start)
        self._sim, self._judge = world.physics(scene, world.constants, start), Judge(self.task)
        self.truths.append([self._sim.state()])
