"""A bridge of blocks: glue wets a face, and cures into a weld."""

import math

import numpy as np

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Grip, Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import MoveTo, Pick, Place, Skill, Wait
from truetwin.explore.lab.task import Between, Count, Sketch, Task, predicate
from truetwin.explore.lab.world import Stage, World
from truetwin.worlds.tabletops import parts

RANGES = {"reach_m": (0.016, 0.026), "wet_steps": (4.0, 14.0), "cure_steps": (30.0, 70.0)}

_LONG_M, _THICK_M, _BOTTLE_M = 0.1, 0.05, (0.024, 0.024, 0.06)
_OFF_FACE_M, _MATED_M = 0.005, 0.012
_FACES = {"front": (1, 0, 0), "back": (-1, 0, 0), "top": (0, 0, 1), "bottom": (0, 0, -1)}
_WETTABLE = ("front", "back", "top")
_BENCH_M, _SHELF_M = (0.38, 0.0), (0.32, -0.34)  # where a row is assembled, and the bottle stands


class Glue(Simulator):
    """The bottle's tip wets a face that it lingers at. A wet face that rests on another bonds."""

    reach_m = unknown(0.005, 0.06, "m")
    wet_steps = unknown(1, 40, "steps")
    cure_steps = unknown(5, 200, "steps")

    def mechanisms(self) -> None:
        blocks, bottle = self.things("block"), self["bottle"]
        if bottle.held:
            tip_m = bottle.site_m("tip")
            gap_m, block, face = min(
                (math.dist(tip_m, block.site_m(face)), block.name, face)
                for block in blocks
                for face in _WETTABLE
            )
            if self.lasted(("wetting", block, face), gap_m < self.reach_m) >= self.wet_steps:
                self[block][f"wet_{face}"] = 1
        for own in blocks:
            for face in _WETTABLE:
                mate = self._mate(own, face) if own[f"wet_{face}"] and not own.held else None
                if mate and self.lasted((own.name, face, mate.name), True) >= self.cure_steps:
                    own.weld_to(mate)
                    own[f"wet_{face}"] = 0

    def _mate(self, block: Body, face: str) -> Body | None:
        point_m = block.site_m(face)
        for other in self.things("block"):
            if other is not block and not other.held and other.distance_m(point_m) < _LONG_M:
                # Each face's site stands off it, so those of two mated faces have crossed.
                gap_m = min(math.dist(point_m, other.site_m(own)) for own in _FACES)
                if gap_m < _MATED_M + _OFF_FACE_M:
                    return other
        return None


@predicate("pad")
def has_leg(sim: Simulator, pad: Body) -> float:
    def margin(block: Body) -> float:
        upright = block.tilt < 0.2 and abs(block["z"] - _LONG_M / 2) < 0.01 and not block.held
        return 1 - block.distance_m(pad, level=True) / 0.04 - (not upright)

    return max(map(margin, sim.things("block")))


@predicate("pad", "pad")
def spanned(sim: Simulator, left: Body, right: Body) -> float:
    """All blocks but the two legs lie end to end over the pads, at the legs' height."""
    row = sorted(sim.things("block"), key=lambda block: block["z"])[2:]
    row.sort(key=lambda block: block["y"])
    spots = np.linspace(left["y"] + _THICK_M / 2, right["y"] - _THICK_M / 2, len(row))
    misses = (
        max(
            abs(block["y"] - y) / 0.06,
            abs(block["x"] - left["x"]) / 0.035,
            abs(block["z"] - _LONG_M - _THICK_M / 2) / 0.02,
        )
        for block, y in zip(row, spots, strict=True)
    )
    return 1 - max(misses)


@predicate()
def hands_off(sim: Simulator) -> bool:
    blocks = sim.things("block")
    clear = sim.hand.pose[2] > max(own["z"] + sim.scene.tops_m[own.name] for own in blocks) + 0.01
    return clear and sim.hand.holding is None and all(own.speed < 0.01 for own in blocks)


def span(
    sim: Simulator, beyond_m: float, height_m: float, linger: int, gap_m: float, rest: int
) -> list[Skill]:
    """Visit the blocks' ends with the bottle, lay them in a row, stand the legs, lift the row."""
    row, pads = [own for own in sim.things("block") if "span" in own.name], sim.things("pad")
    plan: list[Skill] = [Pick("bottle")]
    for block in row[:-1]:
        x, y, _ = block.position_m + (_LONG_M / 2 + beyond_m) * block.axes[0]
        plan += [MoveTo(x, y, height_m + _BOTTLE_M[2] / 2, block.yaw), Wait(linger)]
    plan.append(Place(*_SHELF_M, _BOTTLE_M[2] / 2, math.pi / 2))
    offsets_m = (np.arange(len(row)) - (len(row) - 1) / 2) * (_LONG_M + gap_m)
    for block, offset_m in zip(row, offsets_m, strict=True):
        plan += [Pick(block.name), Place(_BENCH_M[0], offset_m, _THICK_M / 2, math.pi / 2)]
    plan.append(Wait(rest))
    for k, pad in enumerate(pads, 1):
        plan += [Pick(f"leg_{k}"), Place(pad["x"], pad["y"], _LONG_M / 2, math.pi / 2)]
    middle, (x, y, _) = len(row) // 2, (pads[0].position_m + pads[1].position_m) / 2
    seat = Place(x, y + offsets_m[middle], _LONG_M + _THICK_M / 2 + 0.002, math.pi / 2)
    return [*plan, Pick(row[middle].name), seat, Wait(10)]


def make(rng: np.random.Generator) -> World:
    """Training has a span of three blocks, and the test one of four."""
    stages = [_stage(count, rng) for count in (3, 4)]
    return World(Glue, parts.draw(RANGES, rng), stages, 20_000)


def _stage(count: int, rng: np.random.Generator) -> Stage:
    def jitter(x: float, y: float) -> tuple[float, float]:
        return x + rng.uniform(-0.01, 0.01), y + rng.uniform(-0.01, 0.01)

    wet = {f"wet_{face}": 0 for face in _WETTABLE}
    sizes = {f"span_{k + 1}": (_LONG_M, _THICK_M, _THICK_M) for k in range(count)}
    sizes |= {f"leg_{k}": (_THICK_M, _THICK_M, _LONG_M) for k in (1, 2)}
    bodies, things, start = [], {}, dict[str, float]()
    for k, (name, size_m) in enumerate(sizes.items()):
        faces = (
            parts.site(name, face, np.multiply(side, np.divide(size_m, 2) + _OFF_FACE_M))
            for face, side in _FACES.items()
        )
        bodies.append(parts.loose(name, parts.box(size_m, parts.WOOD, more='mass="0.1"'), *faces))
        things[name] = Thing("block", wet, Grip(_THICK_M, (0, 0, size_m[2] / 2 - 0.02)))
        spot = (0.2 + 0.11 * k, 0.36) if k < count else (0.46 + 0.11 * (k - count), -0.34)
        start |= parts.at(name, *jitter(*spot), size_m[2] / 2, math.pi / 2 + rng.uniform(-0.1, 0.1))
    tip = parts.site("bottle", "tip", (0, 0, -_BOTTLE_M[2] / 2))
    bodies.append(parts.loose("bottle", parts.box(_BOTTLE_M, parts.RED, more='mass="0.03"'), tip))
    things["bottle"] = Thing("bottle", grip=Grip(_BOTTLE_M[1], (0, 0, 0.02)))
    start |= parts.at("bottle", *jitter(*_SHELF_M), _BOTTLE_M[2] / 2, math.pi / 2)
    (x, y), half_m = jitter(0.56, 0.0), (count * _LONG_M - _THICK_M) / 2
    mark = parts.box((0.09, 0.09, 0.001), parts.GREEN, more=parts.GHOST)
    bodies += [parts.fixed(f"pad_{k}", (x, y + s * half_m, 0), mark) for k, s in ((1, -1), (2, 1))]
    noise = {"position": 0.005, "angle": 0.02}
    scene = Scene(parts.tabletop(bodies, 10), things, noise=noise, arm=True, travel_m=0.22)
    sketch = Sketch(
        span,
        beyond_m=Between(0.016, 0.04),
        height_m=Between(0.005, 0.06),
        linger=Count(0, 24),
        gap_m=Between(0.001, 0.008),
        rest=Count(0, 120),
    )
    task = Task(
        f"span of {count}",
        scene,
        [has_leg("pad_1"), has_leg("pad_2"), spanned("pad_1", "pad_2"), hands_off()],
        "Stand a leg on each pad, and bridge them with all the other blocks in one row. The"
        " bridge must stand by itself. The bottle holds glue.",
        hold_steps=6,
        sketches=[sketch],
        training=count == 3,
    )
    return Stage(task, start)
