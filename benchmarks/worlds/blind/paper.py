"""Middling. A strip of blotting paper hangs from a lift, over a dish of ink.

Dip it until the ink has climbed to a mark, and lift it clear. The stain cannot be undone.

True law: while the strip's foot is under the surface, the stain climbs by capillarity. It slows as
the wet length h grows (Washburn), and more so near the height H at which its weight would stop it.

    d(h^2)/dt = D (1 - h / H)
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

PERIOD_S = 1.0

MJCF = """
<mujoco>
  <option timestep="0.1" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0.3 0.3 0.1"/>
    <body name="dish" pos="0 0 0.015">
      <geom type="cylinder" size="0.05 0.015" contype="0" conaffinity="0" rgba="0.1 0.1 0.5 1"/>
      <site name="dish.surface" pos="0 0 0.015"/>
    </body>
    <body name="strip" pos="0 0 0.125" gravcomp="1">
      <joint name="lowered" type="slide" axis="0 0 -1" damping="10"/>
      <geom type="box" size="0.01 0.0005 0.075" mass="0.05" rgba="0.95 0.95 0.9 1"/>
      <site name="strip.foot" pos="0 0 -0.075"/>
    </body>
  </worldbody>
  <actuator><position name="lower" joint="lowered" kp="30" ctrlrange="0 0.025"/></actuator>
</mujoco>"""


def clearance_m(strip, dish):
    return strip.site_m("foot")[2] - dish.site_m("surface")[2]


class Wicking(Simulator):
    spreading = unknown(6e-6, 6e-4, "m^2/s")
    ceiling_m = unknown(0.05, 0.6, "m")

    def mechanisms(self):
        strip = self["strip"]
        if clearance_m(strip, self["dish"]) < 0:
            wet_m = max(strip["wet_m"], 0)
            gain_m2 = self.spreading * max(1 - wet_m / self.ceiling_m, 0) * PERIOD_S
            strip["wet_m"] = math.sqrt(wet_m**2 + gain_m2)


@predicate("strip", "dish")
def clear_of(sim, strip, dish):
    return clearance_m(strip, dish) / 0.01 - 1


def dip(sim, steps):
    down = [Set("lower", 0.025), Wait(steps - 1)] if steps else []
    return [*down, Set("lower", 0), Wait(10)]


def make(rng):
    things = {"dish": Thing("dish"), "strip": Thing("strip", {"wet_m": 0})}
    scene = Scene(MJCF, things, noise={"position": 0.0005, "wet_m": 0.0007}, period_s=PERIOD_S)

    def stage(name, mark_m, training):
        @predicate("strip")
        def stained_to_mark(sim, strip):
            return 1 - abs(strip["wet_m"] - mark_m) / 0.002

        @predicate("strip")
        def top_is_clean(sim, strip):
            return (mark_m + 0.02 - strip["wet_m"]) / 0.01

        goal = [stained_to_mark("strip"), clear_of("strip", "dish")]
        return Stage(
            Task(
                name,
                scene,
                goal,
                rules=[top_is_clean("strip")],
                hold_steps=4,
                sketches=[Sketch(dip, steps=Count(0, 180))],
                training=training,
            )
        )

    stages = [
        stage("a low mark", rng.uniform(0.035, 0.042), True),
        stage("a high mark", rng.uniform(0.064, 0.07), False),
    ]
    constants = {"spreading": rng.uniform(5.5e-5, 8e-5), "ceiling_m": rng.uniform(0.13, 0.18)}
    return World(Wicking, constants, stages, budget=2600)
