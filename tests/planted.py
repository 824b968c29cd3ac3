"""Small worlds without an arm, each with one planted law that no tabletop has."""

import math

import numpy as np

from truetwin.explore import (
    Count,
    Scene,
    Set,
    Simulator,
    Sketch,
    Stage,
    Task,
    Thing,
    Wait,
    World,
    predicate,
)

MJCF = """
<mujoco>
  <option timestep="0.01" cone="elliptic" impratio="10"/>
  <worldbody>
    <geom type="plane" size="3 3 0.1" friction="0.05"/>
    <body name="coil" pos="0.6 0.3 0.02"><geom size="0.02" contype="0" conaffinity="0"/></body>
    <body name="mat" pos="0 0.6 0"><geom size="0.01" contype="0" conaffinity="0"/></body>
    <body name="puck" pos="0 0 0.02">
      <freejoint/><geom type="box" size="0.04 0.04 0.02" mass="0.2" friction="0.05"/>
    </body>
  </worldbody>
</mujoco>"""


def scene():
    things = {
        "coil": Thing("coil", {"live": 0, "count": 0}),
        "puck": Thing("puck", {"charge": 0, "lit": 0, "size": 0}, oriented=False),
    }
    return Scene(MJCF, things, noise={"position": 0.002, "charge": 0.02}, inputs=["coil.live"])


class Attraction(Simulator):
    """No test's pulse takes the puck to the coil, around which it would rattle chaotically."""

    def setup(self):
        self["puck"].set_damping(1.0)

    def mechanisms(self):
        line = self["coil"].position_m - self["puck"].position_m
        if self["coil"]["live"]:
            length_m = np.linalg.norm(line)
            self["puck"].push(0.55 * math.exp(-length_m / 0.5) * line / max(length_m, 0.001))


class Puff(Simulator):
    def mechanisms(self):
        self.memory["air"] = 1 if self["coil"]["live"] else self.memory["air"] * math.exp(-1 / 18)
        self["puck"].push(0.13 * self.memory["air"] * self["coil"].axes[1])


class StickyMat(Simulator):
    def mechanisms(self):
        if self["coil"]["live"]:
            self["puck"].push((0, 0.13, 0))
        self["puck"].set_friction(0.1 if self["puck"].distance_m(self["mat"]) < 0.2 else 0.05)


class Battery(Simulator):
    """It charges once the coil is warm, leaks while the coil is dead, and lights when full."""

    def mechanisms(self):
        puck = self["puck"]
        if self.lasted("warm", self["coil"]["live"]) >= 15:
            puck["charge"] = min(puck["charge"] + 0.02, 1)
        if not self["coil"]["live"]:
            puck["charge"] = max(puck["charge"] - 0.005, 0)
        if puck["charge"] > 0.7:
            puck["lit"] = 1


class Leak(Simulator):
    """Only what lies above a mark drains away."""

    def mechanisms(self):
        puck = self["puck"]
        if self["coil"]["live"]:
            puck["charge"] += 0.02
        elif puck["charge"] > 0.6:
            puck["charge"] -= 0.015


class Doormat(Simulator):
    """The coil counts while two other things are together."""

    def mechanisms(self):
        if self["coil"]["live"]:
            self["puck"].push((0, 0.15, 0))
        if self["puck"].distance_m(self["mat"]) < 0.15:
            self["coil"]["count"] += 0.05


class Charger(Simulator):
    def mechanisms(self):
        self["puck"]["charge"] += self["coil"]["live"] * 0.02 / (1 + self["puck"]["size"])


@predicate("puck", "coil")
def charged(sim, puck, coil):
    return min(1 - abs(puck["charge"] - 1) / 0.1, 1 - 2 * coil["live"])


def pulse(sim, on, off=5):
    return [Set("coil.live", 1), Wait(on), Set("coil.live", 0), Wait(off)]


def idle(physics):
    return World(physics, {}, [Stage(Task("idle", scene(), []))])


def charging(sketched=True):
    """The test's puck is larger than any in training, and charges half as fast."""

    def stage(name):
        sketches, goal = [Sketch(pulse, on=Count(0, 150))] * sketched, [charged("puck", "coil")]
        task = Task(name, scene(), goal, sketches=sketches, training=name == "small")
        return Stage(task, {"puck.size": name == "large"})

    return World(Charger, {}, [stage("small"), stage("large")], budget=3000)
