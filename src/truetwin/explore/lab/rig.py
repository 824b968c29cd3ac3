"""A world outside truetwin: anything that can be observed, acted on and reset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from truetwin.errors import WorkbenchError
from truetwin.explore.lab.task import Task


@runtime_checkable
class Rig(Protocol):
    """If it also has a `close`, that is called at the end, however the run ends."""

    def observe(self) -> Mapping[str, float]:
        """Return the scene's columns in SI units. One that is left out was not seen."""

    def act(self, commands: Mapping[str, float]) -> None:
        """Apply each of the scene's commands, and return once the scene's `period_s` has passed."""

    def reset(self, task: str) -> None:
        """Set up the start of the task of this name, and return once all is at rest."""


@dataclass(frozen=True, eq=False)
class RigWorld:
    """The tasks to win on a rig, in order, within one budget of steps."""

    rig: Rig
    tasks: Sequence[Task]
    budget: int = 10_000

    def __post_init__(self) -> None:
        if not isinstance(self.rig, Rig):
            raise WorkbenchError(
                "A rig needs the methods observe(), act(commands) and reset(task)."
            )
        tasks = self.tasks
        if not (isinstance(tasks, Sequence) and tasks and all(isinstance(t, Task) for t in tasks)):
            raise WorkbenchError("A rig's tasks are a list, such as [Task(...)].")
        if len({own.name for own in tasks}) < len(tasks):
            raise WorkbenchError("Each of a rig's tasks needs a name of its own.")
