"""The stand-in arm's chores: one table for each skill, and how its operator does it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.builtin import builtin
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import pose_of, turned, upright, yaw_of
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.scene.referee import Goal
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop
from truetwin.worlds.pickplace.operator import Carry, Stop, carrying, grip_openings

FPS = 30

_CUBE_M, _BASE_M = 0.025, 0.03  # their edges
_FINGERTIP_M = 0.008  # above a cube's foot, in a grasp
_SPOTS = ((0.21, 0.08, -0.6), (0.21, -0.08, -1.2))  # x, y and yaw of an object and its target
_RED = (0.85, 0.2, 0.15)
_CUBE = Item("object", Shape("box", (_CUBE_M,) * 3, color=_RED), 0.7, 1200.0)
_BIN = Shape("bin", (0.09, 0.09, 0.035), wall_m=0.003)
_LID = Articulation(kind="hinge", axis=(0, -1, 0), range=(0, 1.7), resistance_n=0.4)
_DRAWER = Articulation(kind="slide", axis=(0, -1, 0), range=(0, 0.08), resistance_n=0.6)
_AJAR, _PULLED_M, _PUSHED_M = 0.95, 0.06, 0.08
_SHUT = 0.03  # the opening of fingers that only push


@dataclass(frozen=True, eq=False)
class Assignment:
    """One episode's layout, its goal, and the operator's way to it."""

    arrangement: Arrangement
    goal: Goal
    stops: Callable[[np.random.Generator], Sequence[Stop]]


@dataclass(frozen=True, eq=False)
class Chore:
    """`assign` takes two upright frames on the table, drawn around `spots`."""

    text: str
    items: Sequence[Item]
    assign: Callable[[Floats, Floats], Assignment]
    spots: tuple[tuple[float, float, float], ...] = _SPOTS
    receptacles: dict[str, Shape] = field(default_factory=dict)


@cache
def gripper() -> Gripper:
    """Return the stand-in's."""
    return Gripper(builtin("so101"))


@cache
def scene_of(skill: str) -> Tabletop:
    """Return the table, the arm and the things of one skill."""
    chore = CHORES[skill]
    return Tabletop(gripper(), chore.items, [], 1, 1 / FPS, receptacles=chore.receptacles)


def _at(frame: Floats, x: float = 0, y: float = 0, z: float = 0) -> Floats:
    return np.asarray(frame @ upright([x, y, z], 0))


def _carrying(pick: Floats, place: Floats) -> Callable[[np.random.Generator], list[Stop]]:
    carry = Carry(_at(pick, z=_FINGERTIP_M), _at(place, z=_FINGERTIP_M), _CUBE_M)
    return lambda rng: carrying(carry, gripper(), rng)


def _place(pick: Floats, place: Floats) -> Assignment:
    cube, target = (_at(own, z=_CUBE_M / 2) for own in (pick, place))
    return Assignment(Arrangement(0.0, [], cube[None]), Goal(0, target), _carrying(pick, place))


def _hold(pick: Floats, _: Floats) -> Assignment:
    cube = _at(pick, z=_CUBE_M / 2)

    def stops(rng: np.random.Generator) -> list[Stop]:
        *taking, lifted = _carrying(pick, pick)(rng)[:6]
        return [*taking, lifted, lifted]

    goal = Goal(0, _at(cube, z=0.06), lets_go=False, is_aloft=True)
    return Assignment(Arrangement(0.0, [], cube[None]), goal, stops)


def _drop(pick: Floats, place: Floats) -> Assignment:
    cube, box = _at(pick, z=_CUBE_M / 2), _at(place, z=_BIN.half_m[2])
    goal = Goal(0, _at(place, z=_BIN.wall_m + _CUBE_M / 2), (_BIN, box))
    arrangement = Arrangement(0.0, [], cube[None], {"bin": box})
    return Assignment(arrangement, goal, _carrying(pick, _at(place, z=0.045)))


def _stack(pick: Floats, place: Floats) -> Assignment:
    objects, top = (
        np.array([_at(pick, z=_CUBE_M / 2), _at(place, z=_BASE_M / 2)]),
        _at(place, z=_BASE_M),
    )
    goal = Goal(0, _at(top, z=_CUBE_M / 2), base=1)
    return Assignment(Arrangement(0.0, [], objects), goal, _carrying(pick, top))


def _side(pick: Floats, place: Floats) -> Assignment:
    def facing(spot: Floats) -> Floats:
        bearing = upright(spot[:3, 3] + [0, 0, 0.05], math.atan2(spot[1, 3], spot[0, 3]))
        pitched = pose_of(turned(np.array([0, -math.radians(80), 0])), 0)
        return np.asarray(bearing @ pitched @ upright(0, -math.pi / 2))

    carry = Carry(facing(pick), facing(place), 0.03, from_the_side=True)
    arrangement = Arrangement(0.0, [], _at(pick, z=0.035)[None])
    return Assignment(
        arrangement, Goal(0, _at(place, z=0.035)), lambda rng: carrying(carry, gripper(), rng)
    )


def _touching(way: Sequence[Floats], over_m: float) -> list[Stop]:
    first, last = (upright([0, 0, over_m], 0) @ pose for pose in (way[0], way[-1]))
    sweep = [Stop([first], _SHUT, _SHUT, 1.6), Stop(way[:1], _SHUT, _SHUT, 0.9)]
    sweep += [Stop(way[1:], _SHUT, _SHUT, 2.0), Stop(way[-1:], _SHUT, _SHUT, 0.2)]
    return [*sweep, Stop([last], _SHUT, _SHUT, 0.8)]


def _push(start: Floats, other: Floats) -> Assignment:
    way_m = np.array([0, -_PUSHED_M, 0]) + (other[:3, 3] - [*_SPOTS[1][:2], 0]) * [0.2, 0.4, 0]
    box, behind_m = _at(start, z=0.0125), 0.028
    points = [
        (0, behind_m + 0.012),
        *((way_m[0] * s, behind_m + way_m[1] * s) for s in (0, 0.5, 1)),
    ]
    way = [_at(start, x, y, 0.007) for x, y in points]
    goal = Goal(0, _at(box, *way_m), lift_m=0.0, within_share=0.5, lets_go=False)
    return Assignment(Arrangement(0.0, [], box[None]), goal, lambda _: _touching(way, 0.05))


def _swing(hinge: Floats, _: Floats) -> Assignment:
    mount, way = _at(hinge, z=0.02), []
    for angle in np.linspace(_AJAR + 0.45, 0.0, 7):
        tip_m = _at(mount @ _LID.pose(angle), 0.075, 0, 0.004)[:3, 3]
        way.append(upright(tip_m, yaw_of(mount)))
    arrangement = Arrangement(0.0, [], (mount @ _LID.pose(_AJAR))[None], mounts={0: mount})
    goal = Goal(0, mount, lift_m=0.0, within_share=0.2, lets_go=False)
    return Assignment(arrangement, goal, lambda _: _touching(way, 0.03))


def _slide(front: Floats, _: Floats) -> Assignment:
    mount, (contact, wide, tight) = _at(front, z=0.04), grip_openings(gripper(), 0.016)
    way = [_at(mount, 0, -0.03 - _PULLED_M * share, -0.003) for share in (0, 0.5, 1)]
    stops = [
        Stop([_at(way[0], z=0.05)], wide, wide, 1.5),
        *(Stop(way[:1], wide, wide, seconds) for seconds in (1.0, 0.2)),
        *(Stop(way[:1], contact, tight, seconds) for seconds in (0.5, 0.25)),
        Stop(way[1:], contact, tight, 1.5),
        Stop(way[-1:], wide, wide, 0.6),
        Stop([_at(way[-1], z=0.05)], wide, wide, 0.7),
    ]
    goal = Goal(0, mount @ _DRAWER.pose(_PULLED_M), lift_m=0.0, within_share=0.2, lets_go=False)
    return Assignment(Arrangement(0.0, [], mount[None], mounts={0: mount}), goal, lambda _: stops)


def _part(size_m: Sequence[float], offset_m: Sequence[float], joint: Articulation) -> list[Item]:
    shape = Shape("box", size_m, color=_RED, offset_m=offset_m)
    return [Item("object", shape, 0.7, 1200.0, mass_kg=0.08, joint=joint)]


CHORES = {
    "place": Chore("Pick up the object and place it on the target.", [_CUBE], _place),
    "side": Chore(
        "Move the can to the target.",
        [Item("object", Shape("cylinder", (0.03, 0.07), color=_RED), 0.7, 600.0)],
        _side,
        ((0.36, 0.09, 0.0), (0.36, -0.09, 0.0)),
    ),
    "hold": Chore("Lift the cube.", [_CUBE], _hold),
    "drop": Chore(
        "Put the cube away.", [_CUBE], _drop, ((0.21, 0.1, -0.6), (0.21, -0.1, -1.2)), {"bin": _BIN}
    ),
    "stack": Chore(
        "Build a tower.",
        [_CUBE, Item("object_2", Shape("box", (_BASE_M,) * 3), 0.7, 1200.0)],
        _stack,
    ),
    "push": Chore(
        "Move the box to the target.",
        [Item("object", Shape("box", (0.04, 0.04, 0.025), color=_RED), 0.4, 900.0)],
        _push,
        ((0.22, 0.04, 0.0), _SPOTS[1]),
    ),
    "swing": Chore(
        "Close the lid.",
        _part((0.1, 0.12, 0.008), (0.05, 0, 0), _LID),
        _swing,
        ((0.21, 0.0, 0.0), _SPOTS[1]),
    ),
    "slide": Chore(
        "Open the drawer.",
        _part((0.016, 0.025, 0.02), (0, -0.03, 0), _DRAWER),
        _slide,
        ((0.22, 0.07, 0.0), _SPOTS[1]),
    ),
}
