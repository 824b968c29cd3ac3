"""Moderately hard. A rod lies across two rails, in a steady magnetic field. A capacitor is charged
from a supply, and then discharged through the rod. The MJCF has the rod's dry friction.

Send the rod to a mark. It cannot be brought back.

True laws: the capacitor charges and discharges exponentially, through two different resistances.
The force on the rod, B I L, is in proportion to the current and so to the voltage. The voltage
that the moving rod induces is too small to count.

    charging: dV/dt = (E - V) / tau_charge        firing: dV/dt = -V / tau_fire,  F = k V
"""

import math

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
    unknown,
)

PERIOD_S = 0.02

MJCF = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom type="plane" size="1.5 0.5 0.1"/>
    <body name="bank" pos="-0.15 0 0.04"><geom type="cylinder" size="0.03 0.04"/></body>
    <body name="rod" pos="0 0 0.02">
      <joint name="travel" type="slide" axis="1 0 0" frictionloss="0.04"/>
      <geom type="box" size="0.004 0.05 0.004" mass="0.05" rgba="0.8 0.5 0.2 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Discharge(Simulator):
    supply_v = unknown(3, 40, "V")
    charge_s = unknown(0.1, 5, "s")
    fire_s = unknown(0.02, 1, "s")
    force_per_volt = unknown(0.004, 0.4, "N/V")

    def mechanisms(self):
        bank = self["bank"]
        if bank["charging"]:
            share = 1 - math.exp(-PERIOD_S / self.charge_s)
            bank["volts"] += (self.supply_v - bank["volts"]) * share
        if bank["firing"]:
            self["rod"].push((self.force_per_volt * bank["volts"], 0, 0))
            bank["volts"] *= math.exp(-PERIOD_S / self.fire_s)


def charge_and_fire(sim, steps):
    charge = [Set("bank.firing", 0), Set("bank.charging", 1), Wait(steps), Set("bank.charging", 0)]
    return [*charge, Set("bank.firing", 1), Wait(85), Set("bank.firing", 0)]


def make(rng):
    things = {"bank": Thing("bank", {"volts": 0, "charging": 0, "firing": 0}), "rod": Thing("rod")}
    scene = Scene(
        MJCF,
        things,
        noise={"position": 0.001, "volts": 0.08},
        period_s=PERIOD_S,
        inputs=["bank.charging", "bank.firing"],
    )

    def stage(name, mark_m, training):
        @predicate("rod")
        def rests_at_mark(sim, rod):
            return min(1 - abs(rod["travel"] - mark_m) / 0.015, 1 - abs(rod.rate("travel")) / 0.02)

        @predicate("rod")
        def short_of_end(sim, rod):
            return (1.0 - rod["travel"]) / 0.1

        sketch = Sketch(charge_and_fire, steps=Count(0, 110))
        return Stage(
            Task(
                name,
                scene,
                [rests_at_mark("rod")],
                rules=[short_of_end("rod")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a near mark", rng.uniform(0.1, 0.14), True),
        stage("a far mark", rng.uniform(0.33, 0.39), False),
    ]
    constants = {
        "supply_v": rng.uniform(11.5, 13),
        "charge_s": rng.uniform(0.7, 0.95),
        "fire_s": rng.uniform(0.11, 0.135),
        "force_per_volt": rng.uniform(0.038, 0.044),
    }
    return World(Discharge, constants, stages, budget=3800)
