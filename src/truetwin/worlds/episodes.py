"""One run through some tasks: their order, the budget of steps, and the judge."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Judge, Status, Task


class Episodes(ABC):
    """The rules of an `Environment`. `truths` has each episode's states, for a report only."""

    waits = True

    def __init__(self, tasks: Sequence[Task], budget: int) -> None:
        self._tasks, self._stage, self.steps, self.budget = tasks, 0, 0, budget
        self.truths: list[list[Floats]] = []
        self._begin()

    @property
    def task(self) -> Task:
        """The present task."""
        return self._tasks[self._stage]

    @property
    def tasks_left(self) -> int:
        """How many tasks follow it."""
        return len(self._tasks) - self._stage - 1

    @property
    def status(self) -> Status:
        """The judge's verdict on the present episode."""
        return self._judge.status

    @property
    def reason(self) -> str:
        """Why it was lost."""
        return self._judge.reason

    @abstractmethod
    def observe(self) -> Floats:
        """Return the scene's columns."""

    def step(self, action: Sequence[float]) -> None:
        """Apply one action."""
        if self.status != "running":
            raise WorkbenchError(f"This episode is over: it is {self.status}.")
        commands = self.task.scene.commands
        if np.shape(action) != (len(commands),) or not np.isfinite(action).all():
            raise WorkbenchError(f"An action is one finite number for each of {commands}.")
        self._spend()
        self._take(action)
        self._judge.watch(self._sim)
        self.truths[-1].append(self._sim.state())

    def actions(self, skill: Skill) -> Iterator[list[float]]:
        """Yield a skill's actions. It servos on the state that the judge sees."""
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

    def close(self) -> None:  # noqa: B027
        """End the run."""

    def _spend(self) -> None:
        if self.steps >= self.budget:
            raise WorkbenchError(f"All {self.budget:,} steps are used.")
        self.steps += 1

    def _begin(self) -> None:
        self._sim, self._judge = self._start(self.task), Judge(self.task)
        self.truths.append([self._sim.state()])

    @abstractmethod
    def _start(self, task: Task) -> Simulator: ...

    @abstractmethod
    def _take(self, action: Sequence[float]) -> None: ...
