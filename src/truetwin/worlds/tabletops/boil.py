"""Jugs fill under a faucet and heat on a burner. Heat shows only just before the boil."""

import numpy as np

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Grip, Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import Pick, Place, Push, Skill, Wait
from truetwin.explore.lab.task import Count, Sketch, Task, predicate
from truetwin.explore.lab.world import Stage, World
from truetwin.worlds.tabletops import parts

RANGES = {
    "fill_rate": (0.008, 0.022),
    "heat_rate": (0.008, 0.022),
    "simmer": (0.7, 0.9),
    "allowance": (0.08, 0.25),
}

_FULL, _BRIM, _BOILED, _NEAR_M, _WARM_UP = 0.8, 1.3, 0.99, 0.05, 2
_JUG_M, _BURNER_M = (0.08, 0.08, 0.12), (0.14, 0.14, 0.01)


class Kitchen(Simulator):
    """Water that misses a jug, or overflows it, is spilled once a small allowance is used up."""

    fill_rate = unknown(0.002, 0.1, "a step")
    heat_rate = unknown(0.002, 0.1, "a step")
    simmer = unknown(0.5, 0.98)  # the heat at which bubbles begin
    allowance = unknown(0.03, 0.7)

    def mechanisms(self) -> None:
        faucet, burner = self["faucet"], self["burner"]
        jugs = [jug for jug in self.things("jug") if not jug.held]
        if self.lasted("running", faucet["on"]) >= _WARM_UP:
            outlet_m, lost = faucet.site_m("outlet"), self.fill_rate
            for jug in jugs:
                if jug.distance_m(outlet_m, level=True) < _NEAR_M:
                    caught = min(lost, _BRIM - jug["water"])
                    jug["water"], lost = jug["water"] + caught, lost - caught
            self.memory["lost"] += lost
            faucet["spill"] = max(self.memory["lost"] - self.allowance, 0)
        if self.lasted("burning", burner["on"]) >= _WARM_UP:
            for jug in jugs:
                if jug["water"] > _FULL and jug.distance_m(burner, level=True) < _NEAR_M:
                    heat = self.memory[jug.name] = min(self.memory[jug.name] + self.heat_rate, 1)
                    jug["bubbling"] = max(heat - self.simmer, 0) / (1 - self.simmer)


@predicate("jug")
def full(sim: Simulator, jug: Body) -> float:
    return (jug["water"] - _FULL) / 0.2


@predicate("jug")
def boiled(sim: Simulator, jug: Body) -> float:
    return (jug["bubbling"] - _BOILED) / (1 - _BOILED if jug["bubbling"] > _BOILED else 0.5)


@predicate("burner")
def off(sim: Simulator, burner: Body) -> bool:
    return not burner["on"]


@predicate("faucet")
def dry(sim: Simulator, faucet: Body) -> bool:
    return faucet["spill"] <= 0


def brew(sim: Simulator, at_faucet: int, at_burner: int) -> list[Skill]:
    """Take each jug to the faucet and then to the burner, and switch each on for a while."""
    plan: list[Skill] = []
    jugs, (x, y, _) = sim.things("jug"), sim["faucet"].site_m("outlet")
    for jug in jugs:
        hob = Place(sim["burner"]["x"], sim["burner"]["y"], _BURNER_M[2] + _JUG_M[2] / 2)
        plan += [Pick(jug.name), Place(x, y, _JUG_M[2] / 2)]
        plan += [Push("faucet_switch"), Wait(at_faucet), Push("faucet_switch"), Pick(jug.name), hob]
        plan += [Push("burner_switch"), Wait(at_burner), Push("burner_switch")]
        if jug is not jugs[-1]:
            plan += [Pick(jug.name), Place(jug["x"], jug["y"], _JUG_M[2] / 2)]
    return plan


def make(rng: np.random.Generator) -> World:
    """Training has one jug, and the test two."""
    return World(Kitchen, parts.draw(RANGES, rng), [_stage(1, rng), _stage(2, rng)], 10_000)


def _stage(count: int, rng: np.random.Generator) -> Stage:
    tap_y, hob_y = rng.uniform(0.18, 0.24), rng.uniform(-0.03, 0.03)
    spout = parts.box((0.16, 0.02, 0.02), parts.GREY, (-0.07, 0, 0.2), parts.GHOST)
    column = parts.box((0.03, 0.03, 0.2), parts.GREY, (0, 0, 0.1))
    outlet = parts.site("faucet", "outlet", (-0.15, 0, 0.19))
    bodies = [
        parts.fixed("faucet", (0.72, tap_y, 0), column, spout, outlet),
        parts.fixed("burner", (0.57, hob_y, _BURNER_M[2] / 2), parts.box(_BURNER_M, parts.DARK)),
        parts.button("faucet_switch", 0.34, tap_y, parts.BLUE),
        parts.button("burner_switch", 0.34, hob_y),
    ]
    things = {
        "faucet": Thing("faucet", {"on": 0, "spill": 0}),
        "burner": Thing("burner", {"on": 0}),
    }
    things |= parts.switch("faucet_switch", "faucet") | parts.switch("burner_switch", "burner")
    jugs, start = [f"jug_{k + 1}" for k in range(count)], dict[str, float]()
    for k, name in enumerate(jugs):
        pot = parts.box(_JUG_M, "0.55 0.75 0.9 1", more='mass="0.3"')
        handle = parts.box((0.05, 0.016, 0.02), parts.DARK, (-0.065, 0, 0.04), 'mass="0.01"')
        bodies.append(parts.loose(name, pot, handle))
        things[name] = Thing("jug", {"water": 0, "bubbling": 0}, Grip(0.016, (-0.08, 0, 0.035)))
        x, y = np.array([0.52, -0.2 - 0.15 * k]) + rng.uniform(-0.02, 0.02, 2)
        start |= parts.at(name, x, y, _JUG_M[2] / 2, rng.uniform(-0.2, 0.2))
    noise = {"position": 0.0125, "angle": 0.05} | dict.fromkeys(
        ("water", "bubbling", "spill"), 0.07
    )
    task = Task(
        f"{count} jug{'s' * (count > 1)}",
        Scene(parts.tabletop(bodies, 10), things, noise=noise, arm=True, travel_m=0.26),
        [*map(full, jugs), *map(boiled, jugs), off("burner")],
        f"Fill every jug to {_FULL} or more, and boil it. Spill nothing, and leave the burner off.",
        [dry("faucet")],
        sketches=[Sketch(brew, at_faucet=Count(0, 200), at_burner=Count(0, 200))],
        training=count == 1,
    )
    return Stage(task, start)
