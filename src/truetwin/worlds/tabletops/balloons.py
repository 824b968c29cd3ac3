"""Balloons lift a box, ever less as it rises. A release cannot be taken back."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import Push, Skill, Wait
from truetwin.explore.lab.task import Count, OneOf, Sketch, Task, predicate
from truetwin.explore.lab.world import Stage, World
from truetwin.worlds.tabletops import parts

RANGES = {
    "red_n": (0.27, 0.36),
    "blue_n": (0.44, 0.56),
    "green_n": (0.7, 0.82),
    "gold_n": (0.92, 1.1),
    "pine_kg": (0.046, 0.056),
    "oak_kg": (0.072, 0.088),
    "fade_m": (0.72, 0.88),
    "drag": (0.24, 0.32),
}

_COLOURS = {"red": parts.RED, "blue": parts.BLUE, "green": parts.GREEN, "gold": "0.95 0.75 0.1 1"}
_MATERIALS = ("pine", "oak")
_BOX_M, _RADIUS_M, _BALLOON_KG, _CHUTE_M = 0.07, 0.03, 0.005, (0.65, 0.28)
_FIRST_TIE_M, _NEXT_TIE_M = 0.105, 0.06  # above the box's centre
_HALF_BAND_M, _HEADROOM_M, _STILL = 0.025, 0.11, 0.01
_WEIGHT_N_PER_KG = 9.81


class Balloons(Simulator):
    """An open clip ties its balloon above the box. Each pulls up until it bursts on the ceiling."""

    red_n = unknown(0.1, 2.5, "N")
    blue_n = unknown(0.1, 2.5, "N")
    green_n = unknown(0.1, 2.5, "N")
    gold_n = unknown(0.1, 2.5, "N")
    pine_kg = unknown(0.02, 0.2, "kg")
    oak_kg = unknown(0.02, 0.2, "kg")
    fade_m = unknown(0.3, 2.5, "m")
    drag = unknown(0.03, 1.5, "N s/m")

    def setup(self) -> None:
        box = self["box"]
        box.set_mass((self.pine_kg, self.oak_kg)[round(box["material"])])
        box.set_damping(self.drag)

    def mechanisms(self) -> None:
        box, balloons = self["box"], self.things("balloon")
        lifts_n = self.red_n, self.blue_n, self.green_n, self.gold_n
        for balloon in balloons:
            if balloon["on"] and not balloon["tied"]:
                earlier = sum(other["tied"] for other in balloons)
                balloon.weld_to(box, (0, 0, _FIRST_TIE_M + _NEXT_TIE_M * earlier))
                balloon["tied"] = 1
            if balloon["z"] + _RADIUS_M > self["ceiling"]["z"]:
                balloon["burst"] = 1
            if balloon["tied"] and not balloon["burst"]:
                share = max(1 - box["z"] / self.fade_m, 0)
                balloon.push((0, 0, share * lifts_n[round(balloon["colour"])]))


@predicate("box", "band")
def in_band(sim: Simulator, box: Body, band: Body) -> float:
    return 1 - abs(box["z"] - band["z"]) / _HALF_BAND_M


@predicate("box")
def still(sim: Simulator, box: Body) -> float:
    return 1 - box.speed / _STILL


@predicate("balloon")
def intact(sim: Simulator, balloon: Body) -> float:
    room_m = sim["ceiling"]["z"] - balloon["z"] - _RADIUS_M
    return -1.0 if balloon["burst"] else room_m / 0.04


def release(sim: Simulator, clips: Sequence[str], pause: int) -> list[Skill]:
    """Open some clips in turn."""
    return [*(own for clip in clips for own in (Push(clip), Wait(pause))), Wait(90)]


def make(rng: np.random.Generator) -> World:
    """The test needs two colours that never shared a rack, and the stronger one first."""
    constants = parts.draw(RANGES, rng)
    stages = [
        _stage("pine", ["gold", "red", "green"], ["green"], constants, rng),
        _stage("oak", ["blue", "gold"], ["blue", "gold"], constants, rng),
        _stage("pine", list(_COLOURS), ["green", "blue"], constants, rng),
    ]
    return World(Balloons, constants, stages, 15_000)


def _stage(
    material: str,
    rack: Sequence[str],
    answer: Sequence[str],
    constants: Mapping[str, float],
    rng: np.random.Generator,
) -> Stage:
    weight_n = _WEIGHT_N_PER_KG * (constants[f"{material}_kg"] + _BALLOON_KG * len(answer))
    lift_n = sum(constants[f"{colour}_n"] for colour in answer)
    band_m = constants["fade_m"] * (1 - weight_n / lift_n) + rng.uniform(-0.008, 0.008)
    training = len(rack) < len(_COLOURS)
    stack_m = _FIRST_TIE_M + _NEXT_TIE_M * (len(answer) - 1) + _RADIUS_M
    ceiling_m = 0.8 if training else band_m + stack_m + _HEADROOM_M
    wall = (parts.box((0.11, 0.004, 0.6), "0.6 0.7 0.8 0.25", (0, y, 0)) for y in (-0.05, 0.05))
    sheet = parts.box((0.3, 0.3, 0.002), "0.4 0.4 0.45 0.5", more=parts.GHOST)
    mark = parts.box((0.14, 0.14, 2 * _HALF_BAND_M), "0.15 0.65 0.3 0.2", more=parts.GHOST)
    # The base simulator's box weighs 0.1 kg, and has no drag.
    cube = parts.box((_BOX_M,) * 3, parts.WOOD, more='mass="0.1"')
    bodies = [
        parts.loose("box", cube),
        parts.fixed("chute", (*_CHUTE_M, 0.4), *wall),
        parts.fixed("ceiling", (*_CHUTE_M, ceiling_m), sheet),
        parts.fixed("band", (*_CHUTE_M, band_m), mark),
    ]
    things = {"box": Thing("box", {"material": _MATERIALS.index(material)})}
    start = parts.at("box", *_CHUTE_M, _BOX_M / 2)
    for k, colour in enumerate(map(str, rng.permutation(rack)), 1):
        name, y = f"balloon_{k}", -0.3 + 0.09 * k
        # It rests on the table, and collides with nothing else.
        geom = f'size="{_RADIUS_M}" mass="{_BALLOON_KG}" contype="2" conaffinity="0"'
        bodies += [parts.loose(name, f'<geom {geom} rgba="{_COLOURS[colour]}"/>')]
        bodies += [parts.button(f"clip_{k}", 0.4, y, _COLOURS[colour])]
        features = {"colour": list(_COLOURS).index(colour), "on": 0, "tied": 0, "burst": 0}
        things |= {name: Thing("balloon", features, oriented=False)}
        things |= parts.switch(f"clip_{k}", name, "clip")
        start |= parts.at(name, 0.55, y, _RADIUS_M)
    xml = parts.tabletop(bodies, 10, 'conaffinity="3"')
    scene = Scene(xml, things, noise={"position": 0.01, "angle": 0.02}, arm=True, travel_m=0.08)
    clips = [name for name in things if name.startswith("clip")]
    orders = [own for k in range(len(clips)) for own in itertools.permutations(clips, k + 1)]
    task = Task(
        f"{material} box, {len(rack)} balloons",
        scene,
        [in_band("box", "band"), still("box")],
        "Open clips to free balloons, so that the box comes to rest with its centre in the band."
        " A balloon that reaches the ceiling bursts, which loses the task.",
        [intact(name) for name in things if name.startswith("balloon")],
        hold_steps=25,
        sketches=[Sketch(release, clips=OneOf(orders), pause=Count(0, 60))],
        training=training,
    )
    return Stage(task, start)
