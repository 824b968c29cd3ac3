"""Middling. A card hangs from a hinge in front of a fan, whose wind speed is measured.

Blow the card out to an angle and keep it there. The test's angle is much steeper.

TRUE LAWS
The fan takes time to reach the wind speed u that its throttle, from 0 to 1, asks for:
    du/dt = (top_speed throttle - u) / lag
The wind presses on the card with the square of its component across the card:
    torque = pressure (u cos(swing))^2
"""

import math

from truetwin.explore import (
    Between,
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

PERIOD_S = 0.04

MJCF = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="fan" pos="-0.3 0 0.2">
      <geom type="cylinder" size="0.12 0.02" zaxis="1 0 0" rgba="0.4 0.4 0.4 1"/>
    </body>
    <body name="flap" pos="0 0 0.3">
      <joint name="swing" axis="0 -1 0" damping="0.004"/>
      <geom type="box" pos="0 0 -0.1" size="0.001 0.05 0.1" mass="0.02" rgba="0.9 0.9 0.7 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Wind(Simulator):
    top_speed = unknown(2, 30, "m/s")
    lag = unknown(0.1, 5, "s")
    pressure = unknown(1e-4, 1e-2, "N m s2/m2")

    def mechanisms(self):
        fan, flap = self["fan"], self["flap"]
        asked = self.top_speed * min(max(fan["throttle"], 0), 1)
        fan["wind"] += (asked - fan["wind"]) * PERIOD_S / self.lag
        across = fan["wind"] * math.cos(flap["swing"])
        flap.twist((0, -self.pressure * across * abs(across), 0))


def blow(sim, throttle):
    return [Set("fan.throttle", throttle), Wait(120)]


def make(rng):
    things = {"fan": Thing("fan", {"throttle": 0, "wind": 0}), "flap": Thing("flap")}
    scene = Scene(
        MJCF,
        things,
        noise={"angle": 0.008, "wind": 0.1},
        period_s=PERIOD_S,
        inputs=["fan.throttle"],
    )

    def stage(name, angle, training):
        @predicate("flap")
        def held_out(sim, flap):
            return 1 - abs(flap["swing"] - angle) / 0.025

        @predicate("flap")
        def not_over(sim, flap):
            return (angle + 0.08 - flap["swing"]) / 0.05

        return Stage(
            Task(
                name,
                scene,
                [held_out("flap")],
                rules=[not_over("flap")],
                hold_steps=30,
                sketches=[Sketch(blow, throttle=Between(0, 1))],
                training=training,
            )
        )

    stages = [
        stage("a breeze", rng.uniform(0.35, 0.45), True),
        stage("a gale", rng.uniform(0.8, 0.9), False),
    ]
    constants = {
        "top_speed": rng.uniform(7, 8.5),
        "lag": rng.uniform(0.6, 0.9),
        "pressure": rng.uniform(0.0011, 0.0015),
    }
    return World(Wind, constants, stages, budget=2900)
