"""Predicates, tasks, sketches of plans, and the judge."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from truetwin.errors import WorkbenchError
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import Skill

Status = Literal["running", "won", "lost"]


@dataclass(frozen=True)
class Predicate:
    """A named test of things of some kinds. Calling it with their names gives a `Claim`."""

    name: str
    kinds: tuple[str, ...]
    test: Callable[..., float | bool]

    def __call__(self, *things: str) -> "Claim":
        if len(things) != len(self.kinds):
            raise WorkbenchError(f"{self.name} takes {len(self.kinds)} things, not {len(things)}.")
        return Claim(self, tuple(map(str, things)))


def predicate(*kinds: str) -> Callable[[Callable[..., float | bool]], Predicate]:
    """Declare `test(sim, *things)`, which may read `sim.memory`.

    It returns a truth value, or better a margin: positive where it holds, about 1 where it holds
    with ease, and ever more negative the further it is from holding. That guides `refine`.
    """
    if not all(isinstance(kind, str) for kind in kinds):
        raise WorkbenchError('Write @predicate() or @predicate("kind", ...), with the brackets.')
    return lambda test: Predicate(test.__name__, kinds, test)


@dataclass(frozen=True)
class Claim:
    """A predicate about particular things."""

    predicate: Predicate
    things: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.predicate.name}({', '.join(self.things)})"

    def margin(self, sim: Simulator) -> float:
        """Return a number that is positive where the claim holds."""
        result = self.predicate.test(sim, *(sim[name] for name in self.things))
        if isinstance(result, bool | np.bool_):
            return 1.0 if result else -1.0
        return -1.0 if math.isnan(result) else float(result)

    def holds(self, sim: Simulator) -> bool:
        """Tell whether it is true in a simulator's present state."""
        return self.margin(sim) > 0


@dataclass(frozen=True)
class Between:
    """An open number."""

    low: float
    high: float

    def at(self, share: float) -> float:
        """Return the value that lies a share of the way from `low` to `high`."""
        return self.low + share * (self.high - self.low)


@dataclass(frozen=True)
class Count:
    """An open whole number, from `low` up to and including `high`."""

    low: int
    high: int

    def at(self, share: float) -> int:
        """Return the number that lies a share of the way from `low` to `high`."""
        return min(self.low + int(share * (self.high - self.low + 1)), self.high)


@dataclass(frozen=True)
class OneOf:
    """An open choice, such as of a thing or of an order."""

    options: Sequence[Any]

    def at(self, share: float) -> Any:
        """Return the option that lies a share of the way through the list."""
        return self.options[min(int(share * len(self.options)), len(self.options) - 1)]


Choice = Between | Count | OneOf


class Sketch:
    """An order of skills with open choices. `build(sim, **choices)` returns the plan.

    `sim` is the agent's own estimate of the present, from which it can read where things are.
    """

    def __init__(self, build: Callable[..., Sequence[Skill]], **choices: Choice) -> None:
        for name, own in choices.items():
            if not isinstance(own, Choice):
                raise WorkbenchError(f"{name} must be a Between, a Count or a OneOf, not {own!r}.")
        self.build, self.choices, self.name = build, choices, getattr(build, "__name__", "sketch")

    def plan(self, sim: Simulator, shares: Sequence[float]) -> tuple[Skill, ...]:
        """Fill each choice, from a number between 0 and 1."""
        pairs = zip(self.choices.items(), shares, strict=True)
        plan = self.build(sim, **{name: own.at(share) for (name, own), share in pairs})
        skills = tuple(plan) if isinstance(plan, Iterable) else (plan,)
        if not all(isinstance(own, Skill) for own in skills):
            raise WorkbenchError(f"The sketch {self.name} must return a list of skills.")
        return skills


@dataclass(frozen=True, eq=False)
class Task:
    """It is won once all of `goal` has held for `hold_steps`, and lost once a rule breaks."""

    name: str
    scene: Scene
    goal: Sequence[Claim]
    description: str = ""
    rules: Sequence[Claim] = ()
    hold_steps: int = 1
    sketches: Sequence[Sketch] = ()
    training: bool = True  # Only training tasks can be reset.

    def __post_init__(self) -> None:
        for part in (self.goal, self.rules):
            if not (isinstance(part, Sequence) and all(isinstance(own, Claim) for own in part)):
                raise WorkbenchError(
                    'A goal or rules are a list of predicates called with names: [full("jug")].'
                )

    @property
    def claims(self) -> Mapping[str, Claim]:
        """The goal and the rules, by their text."""
        return {str(claim): claim for claim in (*self.goal, *self.rules)}


@dataclass(eq=False)
class Judge:
    """Watches one episode, step by step. Its first verdict stands."""

    task: Task
    status: Status = "running"
    reason: str = ""
    held_for: int = 0
    closest: float = field(default=math.inf)  # the least margin that any rule has had

    def watch(self, sim: Simulator) -> None:
        """Look at the state after a step."""
        if self.status != "running":
            return
        if sim.engine.diverged:
            self.status, self.reason, self.closest = "lost", "the simulation diverged", -1.0
            return
        for rule in self.task.rules:
            self.closest = min(self.closest, margin := rule.margin(sim))
            if margin <= 0:
                self.status, self.reason = "lost", f"it broke the rule {rule}"
                return
        met = bool(self.task.goal) and all(claim.holds(sim) for claim in self.task.goal)
        self.held_for = self.held_for + 1 if met else 0
        if self.held_for >= self.task.hold_steps:
            self.status = "won"
