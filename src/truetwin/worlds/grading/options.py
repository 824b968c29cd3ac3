"""What the user asked of `grade`."""

import math
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from truetwin.errors import GradeError

_MOST_SEEDS = 100_000  # Every episode's outcome is kept in memory.


@dataclass(frozen=True)
class GradeOptions:
    """The arguments of `truetwin.grade`, with the defaults that a world may change."""

    world: str
    seed: int
    controller: str | os.PathLike[str] | Callable[[Any], Any] = "adaptive"
    policy: str | os.PathLike[str] | None = None
    task: str | os.PathLike[str] | None = None
    mechanisms: Sequence[str | os.PathLike[str]] = ()
    scenario: str | None = None  # None stands for all
    seeds: int = 200
    public: bool = False
    success_mode: str | None = None
    timeout: float = 5.0
    workers: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= _MOST_SEEDS or self.seed < 0:
            raise GradeError(
                f"--count must be from 1 to {_MOST_SEEDS:,}, not {self.seeds}, and --seed not"
                " negative."
            )
        if not 0 < self.timeout < math.inf:
            raise GradeError(f"--timeout must be a positive number of seconds, not {self.timeout}.")

    @property
    def split(self) -> str:
        """Which seeds are used, in a word."""
        return "public" if self.public else "held-out"


def one_of(known: Collection[str], name: str, kind: str) -> str:
    """Return a name, or refuse it with the list of those that are known."""
    if name not in known:
        raise GradeError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}.")
    return name
