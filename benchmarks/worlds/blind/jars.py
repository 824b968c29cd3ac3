"""Middling. A pump fills a wide jar, which a thin tube with a valve joins to a narrow jar.

Leave each jar at its own level. No water can be taken out.

True laws: the pump's flow falls in a straight line with the level that it works against. The flow
in the tube is in proportion to the difference of the levels (Poiseuille). Each level changes by the
net flow over its jar's area.

    q_pump = q0 (1 - h_wide / H)        q_tube = G (h_wide - h_narrow)        dh/dt = q / area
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

PERIOD_S, BRIM_M = 0.5, 0.3
WIDE_M2, NARROW_M2 = math.pi * 0.05**2, math.pi * 0.04**2

MJCF = """
<mujoco>
  <option timestep="0.5"/>
  <worldbody>
    <geom type="plane" size="0.5 0.5 0.1"/>
    <body name="pump" pos="-0.25 0 0.03"><geom type="box" size="0.03 0.03 0.03"/></body>
    <body name="wide" pos="-0.12 0 0.15">
      <geom type="cylinder" size="0.05 0.15" rgba="0.6 0.8 0.9 0.6"/>
    </body>
    <body name="valve" pos="0 0 0.01"><geom type="box" size="0.07 0.005 0.005"/></body>
    <body name="narrow" pos="0.11 0 0.15">
      <geom type="cylinder" size="0.04 0.15" rgba="0.6 0.8 0.9 0.6"/>
    </body>
  </worldbody>
</mujoco>"""


class Vessels(Simulator):
    free_flow = unknown(5e-6, 5e-4, "m^3/s")
    stall_m = unknown(0.2, 3, "m")
    conductance = unknown(2e-5, 2e-3, "m^2/s")

    def mechanisms(self):
        wide, narrow = self["wide"], self["narrow"]
        pumped = passed = 0.0
        if self["pump"]["on"]:
            pumped = self.free_flow * max(1 - wide["level_m"] / self.stall_m, 0)
        if self["valve"]["open"]:
            passed = self.conductance * (wide["level_m"] - narrow["level_m"])
        wide["level_m"] += (pumped - passed) * PERIOD_S / WIDE_M2
        narrow["level_m"] += passed * PERIOD_S / NARROW_M2


@predicate("pump", "valve")
def shut_down(sim, pump, valve):
    return not (pump["on"] or valve["open"])


@predicate("wide_jar")
def below_brim(sim, jar):
    return (BRIM_M - jar["level_m"]) / 0.02


def fill_and_share(sim, pump_steps, valve_steps):
    plan = []
    for switch, steps in (("pump.on", pump_steps), ("valve.open", valve_steps)):
        if steps:
            plan += [Set(switch, 1), Wait(steps - 1)]
        plan.append(Set(switch, 0))
    return [*plan, Wait(8)]


def make(rng):
    things = {
        "pump": Thing("pump", {"on": 0}),
        "valve": Thing("valve", {"open": 0}),
        "wide": Thing("wide_jar", {"level_m": 0.02}),
        "narrow": Thing("narrow_jar", {"level_m": 0.02}),
    }
    scene = Scene(
        MJCF, things, noise={"level_m": 0.001}, period_s=PERIOD_S, inputs=["pump.on", "valve.open"]
    )

    def stage(name, wide_m, narrow_m, training):
        @predicate("wide_jar", "narrow_jar")
        def at_levels(sim, wide, narrow):
            return 1 - math.hypot(wide["level_m"] - wide_m, narrow["level_m"] - narrow_m) / 0.006

        goal = [at_levels("wide", "narrow"), shut_down("pump", "valve")]
        sketch = Sketch(fill_and_share, pump_steps=Count(0, 110), valve_steps=Count(0, 100))
        return Stage(
            Task(
                name,
                scene,
                goal,
                rules=[below_brim("wide")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("low and far apart", rng.uniform(0.1, 0.12), rng.uniform(0.045, 0.06), True),
        stage("high and close", rng.uniform(0.16, 0.17), rng.uniform(0.115, 0.125), False),
    ]
    constants = {
        "free_flow": rng.uniform(5.2e-5, 6.4e-5),
        "stall_m": rng.uniform(0.5, 0.7),
        "conductance": rng.uniform(1.7e-4, 2.3e-4),
    }
    return World(Vessels, constants, stages, budget=3400)
