"""A world as its author declares it, and as an agent meets it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Status, Task


@dataclass(frozen=True, eq=False)
class Stage:
    """A task, and the columns of its true start that differ from its scene's."""

    task: Task
    start: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class World:
    """A hidden truth, and the tasks to win in it, in order, within one budget of steps."""

    physics: type[Simulator]
    constants: Mapping[str, float]  # the true value of each of its unknowns
    stages: Sequence[Stage]
    budget: int = 10_000

    @property
    def tasks(self) -> list[Task]:
        """Those of its stages."""
        return [own.task for own in self.stages]

    def __post_init__(self) -> None:
        if not (isinstance(self.physics, type) and issubclass(self.physics, Simulator)):
            raise WorkbenchError(
                f"A world's physics is a subclass of Simulator, not {self.physics!r}."
            )
        stages = self.stages
        if not (
            isinstance(stages, Sequence) and stages and all(isinstance(s, Stage) for s in stages)
        ):
            raise WorkbenchError("A world's stages are a list, such as [Stage(task)].")
        if len({id(own.task) for own in stages}) < len(stages):
            raise WorkbenchError("Each stage needs a Task of its own.")
        unknowns = self.physics.parameters()
        if odd := set(self.constants) ^ set(unknowns):
            raise WorkbenchError(
                f"A world needs one constant for each unknown of its physics"
                f" ({', '.join(unknowns) or 'none'}), and {min(odd)!r} has no partner."
            )


@runtime_checkable
class Environment(Protocol):
    """All that an agent can reach of a world."""

    @property
    def waits(self) -> bool:
        """Whether time stands still between steps, as it does not on a rig."""

    @property
    def task(self) -> Task:
        """The present task."""

    @property
    def tasks_left(self) -> int:
        """How many tasks follow it."""

    @property
    def status(self) -> Status:
        """The judge's verdict on the present episode."""

    @property
    def reason(self) -> str:
        """Why it was lost."""

    @property
    def steps(self) -> int:
        """The steps used, over all tasks."""

    @property
    def budget(self) -> int:
        """The steps allowed."""

    def observe(self) -> Floats:
        """Return the scene's columns. The noise changes only with a step."""

    def step(self, action: Sequence[float]) -> None:
        """Apply one action."""

    def actions(self, skill: Skill) -> Iterator[list[float]]:
        """Yield a skill's actions, each of which must be applied before the next."""

    def reset(self) -> None:
        """Start a training task again, at the cost of one step."""

    def advance(self) -> None:
        """Begin the next task, once this one is won."""
