"""Middling. A float on a vertical guide stands on the floor of an empty tank, which a pump fills.

Raise the float to a mark and stop the pump. Nothing drains the tank. The test's mark is far higher.

TRUE LAWS
The pump delivers less the higher it must lift, so while it is on:
    d(level)/dt = inflow (1 - level / head)
The liquid bears the float up with the weight that it displaces, by Archimedes' principle:
    F = density g area clip(level - height, 0, length)
So the float stays on the floor until the liquid is deep enough.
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

PERIOD_S, LENGTH_M, AREA_M2 = 0.05, 0.16, math.pi * 0.03**2

MJCF = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="tank">
      <geom type="cylinder" pos="0 0 0.25" size="0.05 0.25" contype="0" conaffinity="0"
            rgba="0.6 0.8 1 0.3"/>
    </body>
    <body name="float">
      <joint name="height" type="slide" axis="0 0 1" range="0 0.4" damping="3.5"/>
      <geom type="cylinder" pos="0 0 0.08" size="0.03 0.08" mass="0.25" rgba="0.9 0.3 0.2 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Buoyancy(Simulator):
    inflow = unknown(0.005, 0.3, "m/s")
    head = unknown(0.1, 2, "m")
    density = unknown(500, 2000, "kg/m3")

    def mechanisms(self):
        tank, buoy = self["tank"], self["float"]
        if tank["pump"]:
            tank["level"] += self.inflow * (1 - tank["level"] / self.head) * PERIOD_S
        wetted_m = min(max(tank["level"] - buoy["height"], 0), LENGTH_M)
        buoy.push((0, 0, self.density * 9.81 * AREA_M2 * wetted_m))


@predicate("tank")
def pump_off(sim, tank):
    return not tank["pump"]


def fill(sim, steps):
    return [Set("tank.pump", 1), Wait(steps), Set("tank.pump", 0), Wait(25)]


def make(rng):
    things = {"tank": Thing("tank", {"pump": 0, "level": 0}), "float": Thing("float")}
    scene = Scene(
        MJCF,
        things,
        noise={"position": 0.001, "level": 0.003},
        period_s=PERIOD_S,
        inputs=["tank.pump"],
    )

    def stage(name, mark_m, training):
        @predicate("float")
        def at_mark(sim, buoy):
            return 1 - abs(buoy["height"] - mark_m) / 0.004

        @predicate("float")
        def not_over(sim, buoy):
            return (mark_m + 0.012 - buoy["height"]) / 0.008

        return Stage(
            Task(
                name,
                scene,
                [at_mark("float"), pump_off("tank")],
                rules=[not_over("float")],
                hold_steps=10,
                sketches=[Sketch(fill, steps=Count(0, 190))],
                training=training,
            )
        )

    stages = [
        stage("just afloat", rng.uniform(0.04, 0.06), True),
        stage("near the top", rng.uniform(0.13, 0.15), False),
    ]
    constants = {
        "inflow": rng.uniform(0.05, 0.06),
        "head": rng.uniform(0.37, 0.45),
        "density": rng.uniform(850, 1200),
    }
    return World(Buoyancy, constants, stages, budget=3400)
