"""Four fans blow a light ball down a ramp and round a corner. It coasts, so it must be braked."""

import math

import numpy as np

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import Push, Skill, Wait
from truetwin.explore.lab.task import Count, Sketch, Task, predicate
from truetwin.explore.lab.world import Stage, World
from truetwin.worlds.tabletops import parts

RANGES = {"wind_n": (0.0005, 0.0011), "drag": (0.0012, 0.003)}

_RADIUS_M, _DECK_M, _DROP_M = 0.04, 0.1, 0.003
_BAY_M, _RAMP_M, _LANDING_M = (0.6, 0.92), (0.92, 1.32), (1.32, 1.75)  # along x
_NEAR_M, _STILL = 0.04, 0.0036
_BEARINGS = {"east": 0.0, "west": math.pi, "north": math.pi / 2, "south": -math.pi / 2}


class Wind(Simulator):
    """Each running fan pushes the ball the way that it faces, wherever the ball is."""

    wind_n = unknown(0.0001, 0.005, "N")
    drag = unknown(0.0002, 0.01, "N s/m")

    def setup(self) -> None:
        self["ball"].set_damping(self.drag)

    def mechanisms(self) -> None:
        for fan in self.things("fan"):
            if fan["on"]:
                self["ball"].push(self.wind_n * fan.axes[1])


@predicate("ball", "target")
def level_with(sim: Simulator, ball: Body, target: Body) -> float:
    return 1 - abs(ball["x"] - target["x"]) / _NEAR_M


@predicate("ball", "target")
def abreast_of(sim: Simulator, ball: Body, target: Body) -> float:
    return 1 - abs(ball["y"] - target["y"]) / _NEAR_M


@predicate("ball")
def still(sim: Simulator, ball: Body) -> float:
    return 1 - math.sqrt(ball.speed / _STILL)


@predicate()
def calm(sim: Simulator) -> bool:
    return not any(fan["on"] for fan in sim.things("fan"))


@predicate("ball")
def on_deck(sim: Simulator, ball: Body) -> bool:
    return ball["z"] > _DECK_M


def gusts(
    sim: Simulator, along: int, coast: int, against: int, rest: int, across: int
) -> list[Skill]:
    """Blow towards the target along x, then against that, and then towards it along y."""
    (x, y, _), plan = sim["target"].position_m - sim["ball"].position_m, list[Skill]()
    forth, back = ("east", "west") if x > 0 else ("west", "east")
    side = "north" if y > 0 else "south"
    for fan, steps, pause in ((forth, along, coast), (back, against, rest), (side, across, 150)):
        if steps >= 0:
            plan += [Push(f"{fan}_switch"), Wait(steps), Push(f"{fan}_switch")]
        plan.append(Wait(pause))
    return plan


def make(rng: np.random.Generator) -> World:
    """Training is in a fenced tray. The test's route is narrow, and has no fence."""
    return World(Wind, parts.draw(RANGES, rng), [_stage(True, rng), _stage(False, rng)], 10_000)


def _stage(training: bool, rng: np.random.Generator) -> Stage:
    half_m, low_m = (0.45, 0.45) if training else (0.18, 0.14), _DECK_M - _DROP_M
    x, y = rng.uniform(1.5, 1.56), rng.uniform(0.24, 0.3) if training else rng.uniform(0.3, 0.38)
    run_m = _RAMP_M[1] - _RAMP_M[0]
    slope = f'euler="0 {math.atan2(_DROP_M, run_m)} 0"'
    ramp = parts.box((run_m, 2 * half_m[1], 0.02), parts.WOOD, (0, 0, -0.01), slope)
    decks = [
        _slab(_BAY_M, (-half_m[0], half_m[0]), _DECK_M),
        _slab(_LANDING_M, (-half_m[1], 0.45 if training else 0.55), low_m),
    ]
    ends_m, walled_m = (
        (_BAY_M[0], _LANDING_M[1])[: 1 + training],
        _LANDING_M if training else _BAY_M,
    )
    side_m, high_m = half_m[0], _DECK_M + 0.05
    fences = [_slab((end - 0.005, end + 0.005), (-side_m, side_m), high_m, 0.05) for end in ends_m]
    for edge_m in (-side_m, side_m):
        fences.append(
            _slab((_BAY_M[0], walled_m[1]), (edge_m - 0.005, edge_m + 0.005), high_m, 0.05)
        )
    pad = parts.box((2 * _NEAR_M, 2 * _NEAR_M, 0.001), parts.GREEN, more=parts.GHOST)
    # A softer contact would catch on the deck's seams, and a harder one would hop. With a lower
    # impratio, the ball would creep for ever.
    ball = 'mass="0.01" condim="6" priority="1" friction="1 1e-4 6e-5" solimp="0.99 0.99 0.001"'
    bodies = [
        parts.fixed("deck", (0, 0, 0), *decks, *fences),
        parts.fixed("ramp", (sum(_RAMP_M) / 2, 0, _DECK_M - _DROP_M / 2), ramp),
        parts.fixed("target", (x, y, low_m), pad),
        parts.loose("ball", f'<geom size="{_RADIUS_M}" rgba="{parts.RED}" {ball}/>'),
    ]
    things = {"ball": Thing("ball", oriented=False)}
    for k, (name, bearing) in enumerate(_BEARINGS.items()):
        spot = (1.18 - 0.66 * math.cos(bearing), -0.62 * math.sin(bearing), 0.15)
        bank = parts.box((0.3, 0.03, 0.12), parts.BLUE, more=parts.GHOST)
        bodies += [parts.fixed(f"{name}_fan", spot, bank, yaw=bearing - math.pi / 2)]
        bodies += [parts.button(f"{name}_switch", 0.36, -0.12 + 0.08 * k)]
        things |= {f"{name}_fan": Thing("fan", {"on": 0})}
        things |= parts.switch(f"{name}_switch", f"{name}_fan")
    noise = {"position": 0.005, "angle": 0.02}
    burst, pause = Count(-4, 50), Count(0, 90)  # A burst of under 0 steps is left out.
    task = Task(
        "tray" if training else "open route",
        Scene(
            parts.tabletop(bodies, 10, impratio=30), things, noise=noise, arm=True, travel_m=0.08
        ),
        [level_with("ball", "target"), abreast_of("ball", "target"), still("ball"), calm()],
        "Blow the ball to the target, and leave it at rest there with all fans off. It must not"
        " fall from the platforms.",
        [on_deck("ball")],
        hold_steps=20,
        sketches=[Sketch(gusts, along=burst, coast=pause, against=burst, rest=pause, across=burst)],
        training=training,
    )
    x, y = rng.uniform(0.74, 0.78), rng.uniform(-0.035, 0.035)
    return Stage(task, parts.at("ball", x, y, _DECK_M + _RADIUS_M))


def _slab(
    x_m: tuple[float, float], y_m: tuple[float, float], top_m: float, thick_m: float = 0.02
) -> str:
    size_m = x_m[1] - x_m[0], y_m[1] - y_m[0], thick_m
    return parts.box(size_m, parts.GREY, (sum(x_m) / 2, sum(y_m) / 2, top_m - thick_m / 2))
