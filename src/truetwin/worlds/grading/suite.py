"""What a world must provide to be graded."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from truetwin.core.progress import Progress
from truetwin.worlds.grading.options import GradeOptions

Rows = list[list[str]]
"""A table, whose first row is the header."""


class Graded(Protocol):
    """How one scenario went. A world with a ladder uses `Grade`."""

    @property
    def success(self) -> float:
        """The share of episodes that succeed."""

    @property
    def passed(self) -> bool:
        """Whether the gate is met, or there is none."""

    def verdict(self, split: str) -> str:
        """Return the result in a sentence. `split` says which seeds were used."""

    def tables(self) -> list[Rows]:
        """Return the figures behind the verdict."""

    def failures(self) -> list[str]:
        """Say why episodes failed."""


GradedT = TypeVar("GradedT", bound=Graded)


class Suite(ABC, Generic[GradedT]):
    """A world's scenarios, set up for one controller or policy. `worlds.registry` lists them."""

    takes: ClassVar[tuple[str, ...]]  # its fields of `GradeOptions`; the others are refused
    defaults: ClassVar[Mapping[str, Any]] = {}  # where they differ from the usual ones
    scenarios: ClassVar[Collection[str]]
    figure: ClassVar[str | None] = None  # the report's way to draw its worst episodes

    name: str  # of what is graded
    notes: list[str]  # what must be said with the result

    @abstractmethod
    def __init__(self, options: GradeOptions) -> None:
        """Load what is graded, and check that it suits the world."""

    @abstractmethod
    def run(self, scenario: str, progress: Progress) -> GradedT:
        """Run a scenario's episodes."""

    @abstractmethod
    def details(self, grades: Mapping[str, GradedT]) -> dict[str, Any]:
        """Return the world's own keys of `--json`."""
