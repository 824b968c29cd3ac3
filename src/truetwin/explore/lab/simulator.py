"""The base simulator. A residual model is a subclass that adds what it lacks."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.parameter import Parameter
from truetwin.errors import WorkbenchError
from truetwin.explore.lab import arm as panda
from truetwin.explore.lab.body import Body
from truetwin.explore.lab.engine import Engine, Memo
from truetwin.explore.lab.hand import SimulatedHand
from truetwin.explore.lab.scene import Scene


def unknown(low: float, high: float, unit: str = "") -> float:
    """Declare a model's parameter, which on an instance is a plain number.

    The prior is normal, with the bounds three standard deviations from its middle; on a
    logarithmic scale if both are positive.
    """
    if not (math.isfinite(low) and math.isfinite(high) and low < high):
        raise WorkbenchError(f"An unknown needs finite bounds with low < high, not {low}, {high}.")
    declared: Any = (
        Parameter(unit, low, high, math.sqrt(low * high))
        if low > 0
        else Parameter(unit, low, high, (high - low) / 2, (high + low) / 2)
    )
    return declared  # type: ignore[no-any-return]


class Simulator:
    """Rigid bodies, the arm and its buttons, and nothing else.

    A subclass declares `unknown` parameters, and overrides `setup` and `mechanisms`. It keeps
    hidden state in `memory`, or in attributes of its own; a branch copies both.
    """

    scored: ClassVar[Sequence[str] | None] = None
    """The features or columns that a fit compares. By default, all."""

    def __init__(
        self,
        scene: Scene,
        values: Mapping[str, float] | None = None,
        state: Floats | None = None,
        memo: Memo | None = None,
    ) -> None:
        state = scene.state({}) if state is None else state
        self.scene, self.engine = scene, Engine(scene, state[: scene.model.nq], memo)
        self._features: list[float] = state[scene.model.nq :].tolist()
        self._bodies = {name: Body(self.engine, self._features, name) for name in scene.things}
        self._kinds: dict[str, list[Body]] = {}
        for body in self._bodies.values():
            self._kinds.setdefault(body.kind, []).append(body)
        self._hand = (
            SimulatedHand(self.engine, self._features, self._bodies) if scene.has_arm else None
        )
        self._lasted: dict[Hashable, tuple[int, int]] = {}
        self.memory: defaultdict[Hashable, Any] = defaultdict(float)
        self.steps = 0
        self.action = [
            *([*self._hand.aim, 0.0] if self._hand else []),
            *[0.0] * len(scene.actuators),
            *(self._features[scene.slots[column]] for column in scene.inputs),
        ]
        self._rest, self._applied = list(self.action), list(self.action)
        self._on_its_way = deque([self._rest] * scene.latency_steps)
        for name, declared in self.parameters().items():
            usual = declared.typical if declared.is_scale else declared.centre
            setattr(self, name, float((values or {}).get(name, usual)))
        self.setup()

    def setup(self) -> None:
        """Set masses, frictions and the like. It is called once, before the first step."""

    def mechanisms(self) -> None:
        """Do what the engine does not. It is called after each step; its forces act in the next."""

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        """Return the unknowns, in the order of their declaration."""
        members = {k: v for parent in cls.__mro__[::-1] for k, v in vars(parent).items()}
        return {name: own for name, own in members.items() if isinstance(own, Parameter)}

    @classmethod
    def given(cls, values: Mapping[str, float]) -> type[Self]:
        """Return the same model with these unknowns known."""
        if stray := set(values) - set(cls.parameters()):
            raise WorkbenchError(f"{cls.__name__} has no unknown {min(stray)!r}.")
        return type(cls.__name__, (cls,), {**values, "__module__": cls.__module__})

    def __getitem__(self, name: str) -> Body:
        if name not in self._bodies:
            raise WorkbenchError(f"There is no {name!r}. The scene has {', '.join(self._bodies)}.")
        return self._bodies[name]

    def things(self, kind: str | None = None) -> list[Body]:
        """Return the things of a kind, or all."""
        return [*(self._bodies.values() if kind is None else self._kinds.get(kind, ()))]

    def lasted(self, key: Hashable, condition: object) -> int:
        """Count the steps in a row, up to this one, for which a condition has held."""
        step, count = self._lasted.get(key, (0, 0))
        count = (count + (step != self.steps) if step >= self.steps - 1 else 1) if condition else 0
        self._lasted[key] = self.steps, count
        return count

    def age_s(self, key: Hashable, condition: object) -> float:
        """Return the time for which a condition has held without a break."""
        return self.lasted(key, condition) * self.scene.period_s

    def total_s(self, key: Hashable, condition: object) -> float:
        """Return the time for which it has held in all. Call this and the next two once a step."""
        self.memory[key] += self.scene.period_s * bool(condition)
        return float(self.memory[key])

    def lapse_s(self, key: Hashable, condition: object) -> float:
        """Return the time since it last held, which is infinite if it never has."""
        earlier_s = self.memory.get(key, math.inf)
        self.memory[key] = 0.0 if condition else earlier_s + self.scene.period_s
        return float(self.memory[key])

    def lagged(self, key: Hashable, value: float, lag_s: float) -> float:
        """Return a number that follows a value from zero, with this time constant."""
        self.memory[key] += (self.memory[key] - value) * math.expm1(-self.scene.period_s / lag_s)
        return float(self.memory[key])

    def command(self, name: str) -> float:
        """Return the value of one of `scene.commands` that is in force."""
        return self._applied[self.scene.commands.index(name)]

    def resting(self) -> list[float]:
        """Return the action that keeps the arm as it is, and has all else as it was at first."""
        first = len(panda.COMMANDS) if self._hand else 0
        return [*self.action[:first], *self._rest[first:]]

    @property
    def hand(self) -> SimulatedHand:
        """The arm."""
        if self._hand is None:
            raise WorkbenchError("This scene has no arm. Only Wait and Set work in it.")
        return self._hand

    @property
    def model(self) -> mujoco.MjModel:
        """MuJoCo's own model. A simulator that uses it, or `data`, is slower to fit."""
        self.engine.memo = None
        return self.engine.model

    @property
    def data(self) -> mujoco.MjData:
        """MuJoCo's own data."""
        self.engine.memo = None
        return self.engine.data

    def step(self, action: Sequence[float]) -> None:
        """Take one value for each of `scene.commands`: run the engine, and then the mechanisms."""
        scene, self.action = self.scene, list(action)
        first = len(panda.COMMANDS) if self._hand else 0
        if self._hand:
            self._hand.command(action[:first])
        if scene.latency_steps:
            self._on_its_way.append(self.action)
            action = self._on_its_way.popleft()
        self._applied = list(action) if scene.latency_steps else self.action
        if actuators := len(scene.actuators):
            self.engine.data.ctrl[:actuators] = action[first : first + actuators]
        self.engine.advance()
        self.steps += 1
        if self._hand:
            self._hand.sense()
        for column, value in zip(scene.inputs, action[first + actuators :], strict=True):
            self._features[scene.slots[column]] = value
        try:
            self.mechanisms()
        except OverflowError:  # A feature that runs away is a divergence like any other.
            self.engine.diverged = True

    def state(self) -> Floats:
        """Return the positions and features; see `Scene`. After a divergence, they are NaN."""
        state = np.concatenate([self.engine.data.qpos, self._features])
        return state * np.nan if self.engine.diverged else state

    def put(self, state: Floats, still: Sequence[str] = ()) -> None:
        """Change the positions and features, and bring some free things to rest."""
        size, qvel = self.scene.model.nq, self.engine.data.qvel
        for name in still:
            qvel[self.scene.free[name][1] :][:6] = 0
        self._features[:] = state[size:].tolist()
        self.engine.put(state[:size], qvel)

    def branch(self) -> Self:
        """Return a copy that shares nothing that changes."""
        return copy.deepcopy(self)
