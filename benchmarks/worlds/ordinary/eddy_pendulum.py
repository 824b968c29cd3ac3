"""Middling. A pendulum with a copper bob is struck, and swings past the poles of a magnet.

Its swing must turn at a mark, and go no higher. The test's mark is about twice as high.

TRUE LAWS
Eddy currents brake the bob in proportion to its speed. They fade as a Gaussian of the distance d
from the bob's centre to the magnet's:
    torque = -braking exp(-(d / reach)^2) d(swing)/dt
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
    Wait,
    World,
    predicate,
    unknown,
)

# Held for one step, the strike's value is about the speed that it gives, in rad/s.
MJCF = """
<mujoco>
  <option timestep="0.005"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="magnet" pos="0.08 0 0.108">
      <geom type="box" pos="0 0.02 0" size="0.04 0.01 0.03" rgba="0.8 0.1 0.1 1"/>
      <geom type="box" pos="0 -0.02 0" size="0.04 0.01 0.03" rgba="0.1 0.1 0.8 1"/>
    </body>
    <body name="pendulum" pos="0 0 0.5">
      <joint name="swing" axis="0 -1 0" damping="0.001"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.4" size="0.002" mass="0"/>
      <geom type="box" pos="0 0 -0.4" size="0.03 0.002 0.025" mass="0.1" rgba="0.8 0.5 0.2 1"/>
      <site name="pendulum.bob" pos="0 0 -0.4"/>
    </body>
  </worldbody>
  <actuator><motor name="strike" joint="swing" gear="0.8" ctrlrange="0 10"/></actuator>
</mujoco>"""


class EddyCurrents(Simulator):
    braking = unknown(0.01, 0.6, "N m s")
    reach = unknown(0.02, 0.3, "m")

    def mechanisms(self):
        pendulum = self["pendulum"]
        apart_m = self["magnet"].distance_m(pendulum.site_m("bob"))
        damping = self.braking * math.exp(-((apart_m / self.reach) ** 2))
        pendulum.twist((0, damping * pendulum.rate("swing"), 0))


def strike(sim, speed):
    pendulum = sim["pendulum"]
    if abs(pendulum["swing"]) > 0.05 or abs(pendulum.rate("swing")) > 0.25:
        return [Set("strike", 0), Wait(60)]
    return [Set("strike", speed), Set("strike", 0), Wait(70)]


def make(rng):
    scene = Scene(MJCF, noise={"angle": 0.005}, period_s=0.02)

    def stage(name, mark, training):
        @predicate("pendulum")
        def turns_at_mark(sim, pendulum):
            return min(
                1 - abs(pendulum["swing"] - mark) / 0.03, 1 - abs(pendulum.rate("swing")) / 0.5
            )

        @predicate("pendulum")
        def not_higher(sim, pendulum):
            return (mark + 0.06 - pendulum["swing"]) / 0.06

        return Stage(
            Task(
                name,
                scene,
                [turns_at_mark("pendulum")],
                rules=[not_higher("pendulum")],
                sketches=[Sketch(strike, speed=Between(2, 10))],
                training=training,
            )
        )

    stages = [
        stage("a low swing", rng.uniform(0.55, 0.7), True),
        stage("a high swing", rng.uniform(1.2, 1.35), False),
    ]
    constants = {"braking": rng.uniform(0.08, 0.12), "reach": rng.uniform(0.07, 0.09)}
    return World(EddyCurrents, constants, stages, budget=1900)
