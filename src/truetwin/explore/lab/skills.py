"""The arm's skills. Each servos on the state of the simulation that it runs in."""

import cmath
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, asdict, dataclass, fields
from numbers import Real
from typing import Any

from truetwin.errors import WorkbenchError
from truetwin.explore.lab import arm as panda
from truetwin.explore.lab.body import Body
from truetwin.explore.lab.hand import UPRIGHT, top_of
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.simulator import Simulator

Actions = Iterator[list[float]]
Pose = tuple[float, float, float, float]  # x, y, z and yaw of the fingertips

LONGEST_WAIT = 200

_SPEED, _PUSHING_SPEED, _TURNING_SPEED = 0.55, 0.15, 3.5  # m/s, m/s and rad/s, on average
_ARRIVED_M, _PATIENCE, _BLOCKED_M = 0.0005, 12, 0.005
_ROOM_M, _PLAY_M = 0.02, 0.004  # between the fingers and a thing, open and closed
_IN_FRONT = 1.25  # Within this bearing, the wrist reaches half a turn about its usual middle.
_DWELL, _FOLLOW_THROUGH_M = 4, 0.025


class SkillError(Exception):
    """A skill could not finish. That is an outcome, and no fault of the caller."""


@dataclass(frozen=True)
class Skill:
    """One call. `expect` names predicates that should hold after it, such as "not full(jug)"."""

    _: KW_ONLY
    expect: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        expected = (self.expect,) if isinstance(self.expect, str) else tuple(self.expect)
        object.__setattr__(self, "expect", expected)
        for own in fields(self)[1:]:
            value = getattr(self, own.name)
            if own.type is str:  # A thing may be given itself, in place of its name.
                object.__setattr__(self, own.name, str(value))
            elif not (isinstance(value, Real) and math.isfinite(value)) or (
                own.type is int and value % 1
            ):
                kind = "whole" if own.type is int else "finite"
                raise WorkbenchError(
                    f"{own.name} of {type(self).__name__} must be a {kind} number, not {value!r}."
                )
            else:
                number = float(value)
                object.__setattr__(self, own.name, int(number) if own.type is int else number)

    def __str__(self) -> str:
        shown = []
        for own in fields(self)[1:]:
            if (value := getattr(self, own.name)) != own.default:
                text = f"{value:.3f}" if isinstance(value, float) else str(value)
                shown.append(text if own.default is MISSING else f"{own.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        return {"skill": type(self).__name__, **asdict(self)}

    @staticmethod
    def from_dict(content: Mapping[str, Any]) -> "Skill":
        """Reverse `to_dict`."""
        return SKILLS[content["skill"]](**{k: v for k, v in content.items() if k != "skill"})

    def check(self, scene: Scene) -> None:
        """Refuse a call that makes no sense in a scene."""
        if not isinstance(self, Wait | Set) and not scene.has_arm:
            raise WorkbenchError(f"{self} needs an arm, and this scene has none.")
        for key, known in (("thing", scene.things), ("command", [*scene.actuators, *scene.inputs])):
            if (name := getattr(self, key, None)) is not None and name not in known:
                raise WorkbenchError(f"{self}: the {key} must be one of {list(known)}.")

    def actions(self, sim: Simulator) -> Actions:
        """Yield one action a step, which the caller must apply before it asks for the next."""
        raise NotImplementedError

    def _check(self, name: str, low: float, high: float) -> None:
        if not low <= (value := getattr(self, name)) <= high:
            raise WorkbenchError(
                f"{name} of {type(self).__name__} must be from {low} to {high}, not {value}."
            )


@dataclass(frozen=True)
class Wait(Skill):
    """Keep still for up to 200 steps."""

    steps: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("steps", 0, LONGEST_WAIT)

    def actions(self, sim: Simulator) -> Actions:
        for _ in range(self.steps):
            yield sim.action


@dataclass(frozen=True)
class Set(Skill):
    """Give one of the scene's own actuators or inputs a new value, and take one step."""

    command: str
    value: float

    def check(self, scene: Scene) -> None:
        super().check(scene)
        if self.command in scene.actuators:
            actuator = scene.model.actuator(scene.actuators.index(self.command))
            if actuator.ctrllimited[0]:
                self._check("value", *actuator.ctrlrange.tolist())

    def actions(self, sim: Simulator) -> Actions:
        self.check(sim.scene)
        pairs = zip(sim.scene.commands, sim.action, strict=True)
        yield [self.value if name == self.command else value for name, value in pairs]


@dataclass(frozen=True)
class Pick(Skill):
    """Grasp an upright thing from above, up to 0.1 m over its grip, and lift it."""

    thing: str
    height_m: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("height_m", 0, 0.1)

    def actions(self, sim: Simulator) -> Actions:
        body = sim[self.thing]
        if (grip := sim.scene.things[self.thing].grip) is None:
            raise SkillError(f"{body} cannot be picked")
        if sim.hand.holding or body.tilt > UPRIGHT:
            raise SkillError("the hand is full" if sim.hand.holding else f"{body} is not upright")
        yaw = _facing(body)

        def grasp() -> Pose:
            x, y, z = body.position_m + grip.point_m @ body.axes
            return x, y, z + self.height_m, yaw + math.remainder(body.yaw - yaw, math.pi)

        yield from _reach(sim, grasp, grip.width_m + _ROOM_M)
        yield _action(sim, sim.hand.aim[:4], grip.width_m + _PLAY_M)
        yield _action(sim, sim.hand.aim[:4], grip=1.0)
        if sim.hand.holding is not body:
            yield _action(sim, sim.hand.aim[:4], grip.width_m + _ROOM_M, 0.0)
            raise SkillError(f"the fingers missed {body}")
        yield from _rise(sim)


@dataclass(frozen=True)
class _Carry(Skill):
    x: float
    y: float
    z: float
    yaw: float = 0.0

    def _pose(self, sim: Simulator) -> Pose:
        """Return where the fingertips go, so that what they hold has its origin at the goal."""
        x, y, z, yaw, _ = sim.hand.pose
        held, middle = sim.hand.holding, math.atan2(self.y, self.x) + sum(panda.YAWS) / 2
        own_x, own_y, own_z, own_yaw = (*held.position_m, held.yaw) if held else (x, y, z, yaw)
        turn = self.yaw - own_yaw
        offset = complex(x - own_x, y - own_y) * cmath.exp(1j * turn)
        yaw = middle + math.remainder(yaw + turn - middle, math.tau)
        return self.x + offset.real, self.y + offset.imag, self.z + z - own_z, yaw


@dataclass(frozen=True)
class MoveTo(_Carry):
    """Bring the held thing's origin, or else the fingertips, to a pose, and pause for 4 steps."""

    def actions(self, sim: Simulator) -> Actions:
        yield from _reach(sim, lambda: self._pose(sim))
        yield from Wait(_DWELL).actions(sim)


@dataclass(frozen=True)
class Place(_Carry):
    """Bring the held thing's origin to a pose, let go, and withdraw."""

    def actions(self, sim: Simulator) -> Actions:
        if sim.hand.holding is None:
            raise SkillError("the hand is empty")
        yield from _reach(sim, lambda: self._pose(sim))
        yield from Wait(1).actions(sim)  # What it holds must be still when it is let go.
        yield _action(sim, sim.hand.aim[:4], sim.hand.aim[4] + _ROOM_M, 0.0)
        yield from _rise(sim)


@dataclass(frozen=True)
class Push(Skill):
    """Press a button. Push anything else the way it faces, from behind, `below_m` under its top."""

    thing: str
    approach_m: float = 0.05
    below_m: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("approach_m", 0, 0.2)
        self._check("below_m", 0, 0.2)

    def actions(self, sim: Simulator) -> Actions:
        body = sim[self.thing]
        if sim.hand.holding:
            raise SkillError("the hand is full")
        if sim.scene.things[self.thing].switches:
            x, y, z = top_of(sim.engine, body)
            yield from _reach(sim, lambda: (x, y, z + 0.002, math.atan2(y, x)), 0.0)
        else:
            yaw = _facing(body)

            def along(distance_m: float) -> Pose:
                x, y, z = top_of(sim.engine, body) + distance_m * body.axes[1]
                return x, y, z - self.below_m, yaw

            yield from _reach(sim, lambda: along(-self.approach_m), 0.0)
            beyond = along(_FOLLOW_THROUGH_M)
            yield from _glide(sim, lambda: beyond, speed=_PUSHING_SPEED)
        yield from _rise(sim)


SKILLS: dict[str, type[Skill]] = {k.__name__: k for k in (Pick, Place, Push, MoveTo, Wait, Set)}


def _facing(body: Body) -> float:
    """Of the two yaws that square the fingers to a thing, return the one that suits most places."""
    bearing = math.atan2(body["y"], body["x"])
    middle = sum(panda.YAWS) / 2 + bearing - min(max(bearing, -_IN_FRONT), _IN_FRONT)
    return middle + math.remainder(body.yaw - middle, math.pi)


def _reach(sim: Simulator, goal: Callable[[], Pose], opening: float | None = None) -> Actions:
    """Go up, across and down, until the fingertips are at a goal that may move."""

    def above() -> Pose:
        x, y, z, yaw = goal()
        return x, y, max(z, sim.scene.travel_m), yaw

    if any(panda.joints_for(*own(), 0.0) is None for own in (goal, above)):
        raise SkillError("it is out of reach")
    if math.dist(goal()[:2], sim.hand.aim[:2]) > _ROOM_M:
        yield from _rise(sim)
    if sim.hand.aim[2] > sim.scene.travel_m - _ARRIVED_M:
        yield from _glide(sim, above, opening)
    yield from _glide(sim, goal, opening)
    for _ in range(_PATIENCE):
        if math.dist(sim.hand.pose[:3], (pose := goal())[:3]) < _ARRIVED_M:
            return
        yield _action(sim, pose, opening)
    raise SkillError("the arm is blocked")


def _rise(sim: Simulator) -> Actions:
    x, y, z, yaw, _ = sim.hand.aim
    yield from _glide(sim, lambda: (x, y, max(z, sim.scene.travel_m), yaw), careful=False)


def _glide(
    sim: Simulator,
    goal: Callable[[], Pose],
    opening: float | None = None,
    speed: float = _SPEED,
    careful: bool = True,
) -> Actions:
    start, end = sim.hand.aim[:4], goal()
    seconds = max(math.dist(start[:3], end[:3]) / speed, abs(end[3] - start[3]) / _TURNING_SPEED)
    steps = max(math.ceil(seconds / sim.scene.period_s), 2) if seconds > 1e-3 else 0
    for step in range(1, steps + 1):
        share = (step / steps) ** 2 * (3 - 2 * step / steps)
        yield _action(
            sim, [a + share * (b - a) for a, b in zip(start, goal(), strict=True)], opening
        )
        if careful and sim.hand.deepest_m() > _BLOCKED_M:
            raise SkillError("the arm is blocked")


def _action(
    sim: Simulator, pose: Sequence[float], opening: float | None = None, grip: float | None = None
) -> list[float]:
    kept_opening, kept_grip, *others = sim.action[4:]
    return [
        *map(float, pose),
        kept_opening if opening is None else min(opening, panda.WIDEST_M),
        kept_grip if grip is None else grip,
        *others,
    ]
