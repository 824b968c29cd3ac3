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


def scene(oriented=False):
    things = {
        "coil": Thing("coil", {"live": 0, "count": 0}),
        "puck": Thing("puck", {"charge": 0, "lit": 0, "size": 0}, oriented=oriented),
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


class Sieve(Simulator):
    """It leaks all the time, so no one switch explains the fall."""

    def mechanisms(self):
        puck = self["puck"]
        puck["charge"] = max(puck["charge"] + 0.025 * self["coil"]["live"] - 0.006, 0)


class Spent(Simulator):
    """The push gives out when the coil has counted far enough."""

    def setup(self):
        self["puck"].set_damping(1.0)

    def mechanisms(self):
        coil = self["coil"]
        coil["count"] += 0.02 * coil["live"]
        if coil["live"] and coil["count"] < 0.9:
            self["puck"].push((0, 0.15, 0))


class Primed(Simulator):
    """The push needs a count that was reached well before the switch."""

    def setup(self):
        self["puck"].set_damping(1.0)

    def mechanisms(self):
        coil = self["coil"]
        coil["count"] += 0.01 * (not coil["live"])
        if coil["live"] and coil["count"] > 0.6:
            self["puck"].push((0, 0.15, 0))


class Tiring(Simulator):
    """A push that decays, against more friction than the scene has. It looks like a drag."""

    def setup(self):
        self["puck"].set_friction(0.12)

    def mechanisms(self):
        if age := self.lasted("live", self["coil"]["live"]):
            self["puck"].push((0, 0.36 * math.exp(-(age - 1) * self.scene.period_s / 2.5), 0))


class Tripped(Simulator):
    """The push begins when a slow count passes a mark."""

    mark, push_n = 0.755, 0.2

    def setup(self):
        self["puck"].set_damping(1.0)

    def mechanisms(self):
        self["coil"]["count"] += 0.01 * self["coil"]["live"]
        if self["coil"]["count"] > self.mark:
            self["puck"].push((0, -self.push_n, 0))


class Waxed(Simulator):
    """Once the coil has been live for long enough in all, the puck glides for good."""

    def mechanisms(self):
        self.memory["wax"] += self["coil"]["live"]
        self["puck"].set_friction(0.01 if self.memory["wax"] >= 20 else 0.05)
        if self["coil"]["count"] > -1 and self["puck"].distance_m(self["mat"]) < 0.7:
            self["puck"].push(0.06 * self["coil"].axes[1])


class Hover(Simulator):
    """The lift fades with height, so the puck bobs, and then hangs still."""

    def setup(self):
        self["puck"].set_damping(0.8)

    def mechanisms(self):
        if self["coil"]["live"]:
            self["puck"].push((0, 0, 3.2 - 2.5 * self["puck"]["z"]))


class Charger(Simulator):
    def mechanisms(self):
        self["puck"]["charge"] += self["coil"]["live"] * 0.02 / (1 + self["puck"]["size"])


@predicate("puck", "coil")
def charged(sim, puck, coil):
    return min(1 - abs(puck["charge"] - 1) / 0.1, 1 - 2 * coil["live"])


def pulse(sim, on, off=5):
    return [Set("coil.live", 1), Wait(on), Set("coil.live", 0), Wait(off)]


def idle(physics, oriented=False):
    return World(physics, {}, [Stage(Task("idle", scene(oriented), []))])


class Brake(Simulator):
    def mechanisms(self):
        self["cart"].set_damping(0.8 if self["coil"]["live"] else 0.02)


def braked():
    mjcf = """<mujoco><worldbody>
      <body name="coil" pos="0 1 0"><geom size="0.01"/></body>
      <body name="cart">
        <joint name="rail" type="slide" axis="1 0 0" damping="0.02"/><geom size="0.01" mass="0.5"/>
      </body>
    </worldbody><actuator><motor name="motor" joint="rail" gear="0.03"/></actuator></mujoco>"""
    things = {"coil": Thing("coil", {"live": 0})}
    own = Scene(mjcf, things, noise={"position": 0.003}, inputs=["coil.live"])
    return World(Brake, {}, [Stage(Task("idle", own, []))])


def charging(sketched=True):
    """The test's puck is larger than any in training, and charges half as fast."""

    def stage(name):
        sketches, goal = [Sketch(pulse, on=Count(0, 150))] * sketched, [charged("puck", "coil")]
        task = Task(name, scene(), goal, sketches=sketches, training=name == "small")
        return Stage(task, {"puck.size": name == "large"})

    return World(Charger, {}, [stage("small"), stage("large")], budget=3000)
