"""A fan whose wind dies away, and two dominoes that look alike and weigh differently."""

import math

import numpy as np

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import Pick, Place, Push, Skill, Wait
from truetwin.explore.lab.task import Between, OneOf, Sketch, Task, predicate
from truetwin.explore.lab.world import Stage, World
from truetwin.worlds.tabletops import parts
from truetwin.worlds.tabletops.domino import GRIP, SIZE_M

RANGES = {
    "wind_n": (0.07, 0.1),
    "decay_s": (0.3, 1.0),
    "grey_kg": (0.035, 0.05),
    "green_kg": (0.11, 0.2),
    "friction": (0.3, 0.6),
}
FAN_M = (0.5, -0.3)
HOLD = 24  # steps for which a probe leaves the fan on

_JET_M, _FADE_M, _PATCH_M, _AWAY_M = 0.08, 0.6, 0.04, 0.12


class Gust(Simulator):
    """The wind fades with distance, pushes on what faces it, and dies away once the fan is off."""

    wind_n = unknown(0.03, 0.25, "N")
    decay_s = unknown(0.1, 3.0, "s")
    grey_kg = unknown(0.01, 0.4, "kg")
    green_kg = unknown(0.01, 0.4, "kg")
    friction = unknown(0.1, 1.2)

    def setup(self) -> None:
        for name, mass_kg in (("grey", self.grey_kg), ("green", self.green_kg)):
            self[name].set_mass(mass_kg)
            self[name].set_friction(self.friction)

    def mechanisms(self) -> None:
        fan, dying = self["fan"], math.exp(-self.scene.period_s / self.decay_s)
        level = self.memory["wind"] = 1.0 if fan["on"] else self.memory["wind"] * dying
        for domino in self.things("domino") if level > 1e-3 else ():
            aside_m, ahead_m, _ = fan.axes @ (domino.position_m - fan.position_m)
            if ahead_m > 0 and abs(aside_m) < _JET_M:
                facing = abs(domino.axes[1] @ fan.axes[1])
                domino.push(
                    level * self.wind_n * facing * math.exp(-ahead_m / _FADE_M) * fan.axes[1]
                )


@predicate("domino", "patch")
def lies_in(sim: Simulator, domino: Body, patch: Body) -> float:
    near = 1 - domino.distance_m(patch, level=True) / _PATCH_M
    return min(near, (domino.tilt - 1.0) / 0.4, 1 - domino.speed / 0.01)


@predicate()
def hands_off(sim: Simulator) -> bool:
    """The wind must do it: the arm keeps away from any domino that is falling."""
    falling = [own for own in sim.things("domino") if own.tilt > 0.15 and own.speed > 0.02]
    return all(own.distance_m(sim.hand.pose, level=True) > _AWAY_M for own in falling)


def blow(downwind_m: dict[str, float]) -> list[Skill]:
    """Stand dominoes before the fan, and run it for two seconds."""
    plan: list[Skill] = []
    for name, distance_m in downwind_m.items():
        plan += [Pick(name), Place(FAN_M[0], FAN_M[1] + distance_m, SIZE_M[2] / 2)]
    return [*plan, Push("switch"), Wait(HOLD - 12), Push("switch"), Wait(24)]


def line_up(sim: Simulator, order: tuple[str, ...], first_m: float, gap_m: float) -> list[Skill]:
    """Blow on one domino, or on both in a row."""
    return blow({name: first_m + k * gap_m for k, name in enumerate(order)})


def make(rng: np.random.Generator) -> World:
    """Training blows the grey domino into a patch. In the test, it must fell the green one."""
    colours = {"grey": parts.GREY, "green": parts.GREEN}
    orders = [("grey",), ("green",), ("grey", "green"), ("green", "grey")]
    sketch = Sketch(
        line_up, order=OneOf(orders), first_m=Between(0.12, 0.4), gap_m=Between(0.06, 0.2)
    )

    def stage(name: str, patch_m: float) -> Stage:
        pad = parts.box((2 * _PATCH_M, 2 * _PATCH_M, 0.001), parts.GREEN, more=parts.GHOST)
        bodies = [
            parts.fixed("fan", (*FAN_M, 0.07), parts.box((0.14, 0.04, 0.14), parts.BLUE)),
            parts.fixed("patch", (FAN_M[0], FAN_M[1] + patch_m, 0), pad),
            parts.button("switch", 0.32, -0.3),
        ]
        things, start = (
            {"fan": Thing("fan", {"on": 0})} | parts.switch("switch", "fan"),
            dict[str, float](),
        )
        for k, (own, rgba) in enumerate(colours.items()):
            bodies.append(parts.loose(own, parts.box(SIZE_M, rgba, more='mass="0.1"')))
            things[own] = Thing("domino", {"colour": k}, GRIP)
            start |= parts.at(own, 0.33, 0.1 * k + rng.uniform(0.0, 0.02), SIZE_M[2] / 2, 0.0)
        noise = {"position": 0.005, "angle": 0.02}
        task = Task(
            f"{name} into the patch",
            Scene(parts.tabletop(bodies, 20), things, noise=noise, arm=True),
            [lies_in(name, "patch")],
            f"Use the fan to lay the {name} domino flat in the patch. Keep the arm away from a"
            " falling domino.",
            [hands_off()],
            hold_steps=6,
            sketches=[sketch],
            training=name == "grey",
        )
        return Stage(task, start)

    stages = [stage("grey", rng.uniform(0.25, 0.28)), stage("green", rng.uniform(0.4, 0.43))]
    return World(Gust, parts.draw(RANGES, rng), stages, 10_000)
