"""Plans for a task without a sketch: evolve a row of moves, and their numbers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.planner import Planner
from truetwin.explore.discovery.sketches import from_any_hold
from truetwin.explore.discovery.vocabulary import sites_of
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import LONGEST_WAIT, Pick, Place, Push, Set, Skill, Wait
from truetwin.explore.lab.task import Between, Choice, OneOf, Sketch
from truetwin.explore.refine import Plan
from truetwin.explore.rehearsal import Outcome

Row = tuple[tuple[str, tuple[float, ...]], ...]  # each move's name, and the shares of its choices

_THEN = "; "
_MOST_MOVES, _MOVE_COST, _LAST_WAIT = 8, 0.03, 60
_FIRST_TRIES, _POLISHING = 60, 120  # rollouts: of single moves; and after the first win
_WIDENING = 0.5  # rows that follow an outdone one, for each that is bred
_PATIENCE = 0.35  # of a search's steps, without a gain
_ROOT_OF_A_WAIT = Between(0, LONGEST_WAIT**0.5)  # A short wait needs the finer choice.


@dataclass(frozen=True)
class _Move:
    """`build(sim, spots, *values)` notes in `spots` what it puts where."""

    build: Callable[..., list[Skill]]
    choices: tuple[Choice, ...] = ()


def sketch_named(scene: Scene, name: str) -> Sketch | None:
    """Return the sketch of a row of moves, if a scene has them all."""
    moves = [_moves(scene).get(own) for own in name.split(_THEN)]
    if not (known := [own for own in moves if own]) or len(known) < len(moves):
        return None

    def build(sim: Simulator, **choices: Any) -> list[Skill]:
        values, spots = iter(choices.values()), dict[object, str]()
        parts = (
            own.build(sim, spots, *itertools.islice(values, len(own.choices))) for own in known
        )
        return [*itertools.chain(*parts), Wait(_LAST_WAIT)]

    build.__name__, choices = name, itertools.chain(*(own.choices for own in known))
    return from_any_hold(Sketch(build, **{str(k): own for k, own in enumerate(choices)}))


def any_sketch(planner: Planner) -> Sketch:
    """Return that of a few moves at random."""
    evolution = _Evolution(planner)
    return evolution.filled(tuple(evolution.move() for _ in range(planner.rng.integers(1, 4))))[0]


def improvised(
    planner: Planner,
    attempt: Callable[[Plan], Outcome],
    hints: Sequence[tuple[str, Floats]],
    steps: int,
    move_cost: float = _MOVE_COST,
    most_moves: int = _MOST_MOVES,
) -> tuple[Sketch, Floats]:
    """Search for up to so many simulated steps. `hints` are sketches' names, with their shares."""
    evolution, costs, leaders = _Evolution(planner), dict[Row, float](), dict[object, Row]()
    rows = [own for hint in hints for own in evolution.like(*hint)]
    rows, grown = rows + evolution.singles(), set[object]()
    polished, patience, lowest, until = 0, _PATIENCE * steps, np.inf, 0.0
    while steps > until and polished < _POLISHING:
        parents = sorted(leaders.values(), key=costs.__getitem__) if not rows else []
        # Each move is tried after the best row, and at times after one that ends otherwise.
        widen = planner.rng.random() < _WIDENING / len(evolution.moves)
        ends = {round(costs[own] - move_cost * len(own), 1): own for own in parents[::-1] * widen}
        others = (own for own in parents if own in ends.values())
        for parent in [o for o in (*parents[:1], *others) if _order_of(o) not in grown][:1]:
            grown.add(_order_of(parent))
            rows = [(*parent, *own) for own in evolution.singles()]
        row = rows.pop(0) if rows else evolution.child(parents)
        steps -= 1
        if row not in costs and len(row) <= most_moves:
            outcome = attempt(planner.plan(*evolution.filled(row)))
            costs[row], steps = outcome.cost + move_cost * len(row), steps - len(outcome.predicted)
            if costs[row] < lowest - move_cost:
                lowest, until = costs[row], max(steps - patience, 0)
                rows += [row[:k] + row[k + 1 :] for k in range(len(row)) if len(row) > 1]
            polished += bool(polished) or outcome.status == "won"
            # The best of each order of moves breeds, so that no one order crowds out the rest.
            order = _order_of(row)
            leaders[order] = min(leaders.get(order, row), row, key=costs.__getitem__)
    return evolution.filled(min(costs, key=costs.__getitem__))


def _order_of(row: Row) -> tuple[str, ...]:
    return tuple(name for name, _ in row)


class _Evolution:
    def __init__(self, planner: Planner) -> None:
        self._scene, self._rng = planner.task.scene, planner.rng
        self.moves = _moves(self._scene)

    def filled(self, row: Row) -> tuple[Sketch, Floats]:
        sketch = sketch_named(self._scene, _THEN.join(_order_of(row)))
        assert sketch
        return sketch, np.array([share for _, shares in row for share in shares])

    def move(self, name: str = "") -> tuple[str, tuple[float, ...]]:
        name = name or list(self.moves)[self._rng.integers(len(self.moves))]
        return name, tuple(self._rng.random(len(self.moves[name].choices)).tolist())

    def singles(self) -> list[Row]:
        return [(self.move(name),) for name in list(self.moves)[:_FIRST_TRIES]]

    def like(self, name: str, shares: Floats) -> Iterator[Row]:
        """Yield an earlier row, and then the same done to each of its things' likes as well."""
        if sketch_named(self._scene, name):
            values, things = iter(shares.tolist()), self._scene.things
            row = tuple(
                (own, (*itertools.islice(values, len(self.moves[own].choices)),))
                for own in name.split(_THEN)
            )
            yield row
            for old in (own for own in things if things[own].grip and repr(own) in name):
                likes = [
                    own for own in things if own != old and things[own].kind == things[old].kind
                ]
                again = (
                    (own.replace(repr(old), repr(new)), values)
                    for new in likes
                    for own, values in row
                )
                # A like may have no grip, or be the very thing that it would be put by.
                yield (*row, *(own for own in again if own[0] in self.moves))[:_MOST_MOVES]

    def child(self, parents: Sequence[Row]) -> Row:
        rng = self._rng
        row = list(parents[min(int(rng.exponential(3)), len(parents) - 1)])
        way, k = rng.random(), int(rng.integers(len(row)))
        if way < 0.22 and len(row) < _MOST_MOVES:
            row.insert(len(row) if rng.random() < 0.6 else k, self.move())
        elif way < 0.3:
            row[k] = self.move()
        elif way < 0.34 and len(row) > 1:
            del row[k]
        elif way < 0.38:
            row.insert(int(rng.integers(len(row))), row.pop(k))
        else:
            size = 10 ** rng.uniform(-1.8, -0.5)
            for j in {k, *np.flatnonzero(rng.random(len(row)) < 0.25).tolist()}:
                shares = row[j][1] + rng.normal(0, size, len(row[j][1])) * (
                    rng.random(len(row[j][1])) < 0.7
                )
                row[j] = row[j][0], tuple(shares.clip(0, 1).tolist())
        return tuple(row)


@cache
def _moves(scene: Scene) -> dict[str, _Move]:
    """A move works a switch, or carries a thing to a landmark, or does both, or pushes a thing."""
    wait, things = _ROOT_OF_A_WAIT, scene.things if scene.has_arm else {}
    moves, pulses = {"wait": _Move(lambda _, __, own: [_wait(own)], (wait,))}, {}
    for name in (own for own, thing in things.items() if thing.switches):
        moves[f"press {name!r}"] = _Move(partial(_press, name), (wait,))
        pulses[f"pulse {name!r}"] = _Move(partial(_press, name), (wait, wait))
    for name in (*scene.inputs, *scene.actuators):
        actuator = (
            scene.model.actuator(scene.actuators.index(name)) if name in scene.actuators else None
        )
        ends = actuator.ctrlrange.tolist() if actuator and actuator.ctrllimited[0] else [0.0, 1.0]
        level, rest = (
            (Between(*ends) if actuator else OneOf([1.0])),
            min(max(0.0, ends[0]), ends[1]),
        )
        moves[f"set {name!r}"] = _Move(partial(_set, name, rest), (level, wait))
        pulses[f"pulse {name!r}"] = _Move(partial(_set, name, rest), (level, wait, wait))
    moves |= pulses
    fixed = [name for name, own in things.items() if name not in scene.free and not own.switches]
    for name in (own for own, thing in things.items() if thing.grip):
        for spot in ((own, site) for own in fixed for site in sites_of(scene, own) or [""]):
            carry = moves[f"carry {name!r} to {spot}"] = _Move(partial(_carry, name, spot))
            for text, pulse in pulses.items():
                both = partial(_both, carry.build, pulse.build)
                moves[f"carry {name!r} to {spot} and {text}"] = _Move(both, pulse.choices)
        for other in (own for own in things if own != name and own in scene.free):
            beside = Between(-0.2, 0.2), Between(-0.2, 0.2), Between(-1.6, 1.6)
            moves[f"put {name!r} by {other!r}"] = _Move(partial(_put, name, other), beside)
    return moves | {
        f"push {name!r}": _Move(lambda *_, own=name: [Push(own)])
        for name in things
        if name in scene.free
    }


def _wait(root: float) -> Wait:
    return Wait(min(round(root * root), LONGEST_WAIT))


def _press(name: str, _: Simulator, __: object, *waits: float) -> list[Skill]:
    return [skill for own in waits for skill in (Push(name), _wait(own))]


def _set(
    name: str, rest: float, _: Simulator, __: object, level: float, *waits: float
) -> list[Skill]:
    pairs = zip((level, rest), waits, strict=False)
    return [skill for value, own in pairs for skill in (Set(name, value), _wait(own))]


def _carry(
    name: str, spot: tuple[str, str], sim: Simulator, spots: dict[object, str]
) -> list[Skill]:
    """What is in the way goes back to where it began."""
    body, (landmark, site) = sim[name], spot
    x, y, _ = sim[landmark].site_m(site) if site else sim[landmark].position_m
    top_m = 0.0 if site else sim[landmark]["z"] + sim.scene.tops_m[landmark]
    plan: list[Skill] = []
    if (other := spots.get(spot, name)) != name:
        home_m = sim[other].start_m
        plan = [Pick(other), Place(home_m[0], home_m[1], home_m[2], sim[other].yaw)]
    for key in [key for key, own in spots.items() if own == name]:
        del spots[key]
    spots[spot] = name
    return [*plan, Pick(name), Place(x, y, top_m + body.start_m[2], body.yaw)]


def _put(
    name: str, other: str, sim: Simulator, _: object, aside_m: float, ahead_m: float, turn: float
) -> list[Skill]:
    x, y, _ = sim[other].position_m + (aside_m, ahead_m, 0) @ sim[other].axes
    return [Pick(name), Place(x, y, sim[name].start_m[2], sim[other].yaw + turn)]


def _both(
    first: Callable[..., list[Skill]], then: Callable[..., list[Skill]], *given: Any
) -> list[Skill]:
    return [*first(*given[:2]), *then(*given)]
