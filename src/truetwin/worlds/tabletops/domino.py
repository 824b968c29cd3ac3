"""Dominoes: nothing is missing from the base simulator, but its friction is wrong."""

import cmath
import math

import numpy as np

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Grip, Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import Pick, Place, Push, Skill, Wait
from truetwin.explore.lab.task import Between, Count, Sketch, Task, predicate
from truetwin.explore.lab.world import Stage, World
from truetwin.worlds.tabletops import parts

RANGES = {"friction": (0.35, 0.7)}
SIZE_M = (0.07, 0.015, 0.15)
GRIP = Grip(SIZE_M[1], (0, 0, 0.055))

_TOPPLED, _STAYS_M, _PUSH_M = math.radians(10), 0.03, 0.05
_SPARES = [f"blue_{k}" for k in range(1, 5)]
_COLOURS = {"green": parts.GREEN, "purple": "0.55 0.25 0.75 1"} | dict.fromkeys(_SPARES, parts.BLUE)


class Dominoes(Simulator):
    """All dominoes share one coefficient of friction."""

    friction = unknown(0.01, 2.0)

    def setup(self) -> None:
        for domino in self.things("domino"):
            domino.set_friction(self.friction)


@predicate("domino")
def toppled(sim: Simulator, domino: Body) -> float:
    return domino.tilt / _TOPPLED - 1


@predicate("domino")
def left_in_place(sim: Simulator, domino: Body) -> bool:
    return not domino.held and (domino.moved_m < _STAYS_M or domino.tilt > _TOPPLED / 2)


@predicate("domino")
def falls_first(sim: Simulator, starter: Body) -> bool:
    return starter.tilt > _TOPPLED or all(own.tilt < _TOPPLED for own in sim.things("domino"))


@predicate("domino")
def pushes_only(sim: Simulator, starter: Body) -> bool:
    """Once the starter leans, the arm is empty, and stays where it pushed or else high above.

    A test of contact alone would miss a flick that is over within one step.
    """
    if starter.tilt < _TOPPLED:
        return True
    x, y, z, *_ = sim.hand.pose
    aloof = z > SIZE_M[2] + _STAYS_M or math.dist((x, y), starter.start_m[:2]) < _PUSH_M
    others = [own for own in sim.things("domino") if own is not starter]
    return aloof and not any(own.held or sim.hand.touches(own) for own in others)


def chain(sim: Simulator, count: int, bulge: float, first: float, last: float) -> list[Skill]:
    """Stand blues along a curve from the green to the purple, and push the green."""
    green, purple = sim["green"], sim["purple"]
    a, d = (complex(own["x"], own["y"]) for own in (green, purple))
    b = a + bulge * abs(d - a) * 1j * cmath.exp(1j * green.yaw)
    c = d - bulge * abs(d - a) * 1j * cmath.exp(1j * purple.yaw)
    gaps = np.cumsum([first, *[1.0] * (count - 1), last])
    plan: list[Skill] = []
    for spare, t in zip(_SPARES[:count], gaps / gaps[-1], strict=False):
        s = 1 - t
        spot = s**3 * a + 3 * s * s * t * b + 3 * s * t * t * c + t**3 * d
        heading = s * s * (b - a) + 2 * s * t * (c - b) + t * t * (d - c)
        plan += [Pick(spare), Place(spot.real, spot.imag, SIZE_M[2] / 2, cmath.phase(heading / 1j))]
    return [*plan, Push("green"), Wait(30)]


def make(rng: np.random.Generator) -> World:
    """Training is a straight line, and the test turns a right angle."""
    # The base simulator's friction is 0.1.
    geom = 'mass="0.1" priority="1" friction="0.1"'
    bodies = [parts.loose(n, parts.box(SIZE_M, rgba, more=geom)) for n, rgba in _COLOURS.items()]
    things = {name: Thing("domino", {"colour": min(k, 2)}, GRIP) for k, name in enumerate(_COLOURS)}
    scene = Scene(
        parts.tabletop(bodies, 20), things, noise={"position": 0.01, "angle": 0.04}, arm=True
    )
    sketch = Sketch(
        chain,
        count=Count(1, 4),
        bulge=Between(0.1, 0.6),
        first=Between(0.7, 1.4),
        last=Between(0.7, 1.4),
    )

    def stage(name: str, ahead_m: float, aside_m: float) -> Stage:
        x, y, z = rng.uniform(0.42, 0.46), rng.uniform(-0.1, -0.06), SIZE_M[2] / 2
        start = parts.at("green", x, y, z, 0.0)
        start |= parts.at("purple", x + aside_m, y + ahead_m, z, -math.pi / 2 * (aside_m > 0))
        for k, spare in enumerate(_SPARES):
            start |= parts.at(spare, 0.3 + 0.1 * k, -0.3 + rng.uniform(-0.02, 0.02), z, 0.0)
        task = Task(
            name,
            scene,
            [toppled("purple")],
            "Topple the purple domino by a cascade that begins with a push on the green one. Move"
            " only blue dominoes, use few, and let nothing fall before the green one does.",
            [*map(left_in_place, ("green", "purple")), falls_first("green"), pushes_only("green")],
            hold_steps=6,
            sketches=[sketch],
            training=name == "line",
        )
        return Stage(task, start)

    line = stage("line", rng.uniform(0.29, 0.31), 0.0)
    turn = stage("turn", rng.uniform(0.21, 0.24), rng.uniform(0.17, 0.2))
    return World(Dominoes, parts.draw(RANGES, rng), [line, turn], 10_000)
