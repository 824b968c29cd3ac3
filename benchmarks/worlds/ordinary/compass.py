"""Plain. A tangent galvanometer: a compass needle lies at the centre of a coil.

Hold the needle at a bearing. The test's is much wider, and on the other side of north.

TRUE LAWS
A steady field turns the needle to the north, and the coil's field, which is at right angles to it
and proportional to the current I, turns it aside:
    torque = coil I cos(bearing) - north sin(bearing)
So at rest the tangent of the bearing is proportional to the current.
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

MJCF = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="coil" pos="0 0 0.05">
      <geom type="cylinder" size="0.08 0.004" zaxis="1 0 0" contype="0" conaffinity="0"
            rgba="0.8 0.5 0.2 0.3"/>
    </body>
    <body name="needle" pos="0 0 0.05">
      <joint name="bearing" axis="0 0 1" damping="5e-5"/>
      <geom type="box" size="0.003 0.05 0.001" mass="0.012" rgba="0.8 0.1 0.1 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Galvanometer(Simulator):
    north = unknown(1e-5, 1e-3, "N m")
    coil = unknown(1e-5, 1e-3, "N m/A")

    def mechanisms(self):
        needle = self["needle"]
        aside = self.coil * self["coil"]["current"] * math.cos(needle["bearing"])
        needle.twist((0, 0, aside - self.north * math.sin(needle["bearing"])))


def deflect(sim, current):
    return [Set("coil.current", current), Wait(80)]


def make(rng):
    things = {"coil": Thing("coil", {"current": 0}), "needle": Thing("needle")}
    scene = Scene(MJCF, things, noise={"angle": 0.008}, period_s=0.04, inputs=["coil.current"])

    def stage(name, bearing, training):
        @predicate("needle")
        def on_bearing(sim, needle):
            return 1 - abs(needle["bearing"] - bearing) / 0.025

        return Stage(
            Task(
                name,
                scene,
                [on_bearing("needle")],
                hold_steps=25,
                sketches=[Sketch(deflect, current=Between(-3, 3))],
                training=training,
            )
        )

    stages = [
        stage("a narrow bearing", rng.uniform(0.35, 0.5), True),
        stage("a wide bearing", -rng.uniform(1.0, 1.1), False),
    ]
    constants = {"north": rng.uniform(0.9e-4, 1.2e-4), "coil": rng.uniform(0.9e-4, 1.3e-4)}
    return World(Galvanometer, constants, stages, budget=2100)
