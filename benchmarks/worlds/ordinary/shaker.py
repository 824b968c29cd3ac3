"""Moderately hard. A motor with an off-centre weight rides on a sprung platform, and shakes it.

Keep the platform swinging widely, which it does only near resonance. The test's spring is stiffer.

TRUE LAWS
The rotor, whose angle is not observed, starts at zero and turns in proportion to the voltage U:
    d(angle)/dt = omega = gain U
The weight's centrifugal force acts along the platform's slide:
    F = unbalance omega^2 sin(angle)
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

PERIOD_S, MASS_KG, DAMPING_RATIO = 0.02, 0.5, 0.15

MJCF = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <body name="platform" pos="0 0 0.05">
      <joint name="sway" type="slide" axis="1 0 0" stiffness="{stiffness}" damping="{damping}"/>
      <geom type="box" size="0.08 0.05 0.01" mass="{mass_kg}" rgba="0.3 0.6 0.5 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Unbalance(Simulator):
    gain = unknown(0.5, 8, "rad/s/V")
    unbalance = unknown(3e-4, 3e-2, "kg m")

    def mechanisms(self):
        platform = self["platform"]
        omega = self.gain * platform["volts"]
        self.memory["angle"] += omega * PERIOD_S
        platform.push((self.unbalance * omega**2 * math.sin(self.memory["angle"]), 0, 0))


def run_motor(sim, volts):
    return [Set("platform.volts", volts), Wait(160)]


def make(rng):
    things = {"platform": Thing("platform", {"volts": 0})}

    def stage(name, stiffness, amplitude_m, training):
        natural = math.sqrt(stiffness / MASS_KG)
        damping = 2 * DAMPING_RATIO * MASS_KG * natural
        mjcf = MJCF.format(stiffness=stiffness, damping=damping, mass_kg=MASS_KG)
        scene = Scene(
            mjcf, things, noise={"position": 0.0005}, period_s=PERIOD_S, inputs=["platform.volts"]
        )

        @predicate("platform")
        def swinging(sim, platform):
            reach_m = math.hypot(platform["sway"], platform.rate("sway") / natural)
            return (reach_m - amplitude_m) / 0.003

        return Stage(
            Task(
                name,
                scene,
                [swinging("platform")],
                hold_steps=40,
                sketches=[Sketch(run_motor, volts=Between(1, 10))],
                training=training,
            )
        )

    stages = [
        stage("a soft spring", rng.uniform(40, 50), 0.015, True),
        stage("a stiff spring", rng.uniform(115, 135), 0.017, False),
    ]
    constants = {"gain": rng.uniform(2.0, 2.6), "unbalance": rng.uniform(0.0029, 0.0033)}
    return World(Unbalance, constants, stages, budget=3600)
