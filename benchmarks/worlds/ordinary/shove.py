"""A ram shoves a crate along a rail, once. Too hard, and it falls off the end; too softly, and it
is out of the ram's reach. Practice has a wide bay close by, and the test a narrow one at the end.

The rail has dry friction and a drag, which a short shove hardly tells apart.
"""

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

MJCF = """
<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <body name="ram" pos="-0.051 0 0.05">
      <joint name="stroke" type="slide" axis="1 0 0" range="0 0.12"/>
      <geom type="box" size="0.01 0.02 0.02" mass="1"/>
    </body>
    <body name="crate" pos="0 0 0.05">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.04 0.04 0.04" mass="0.3"/>
    </body>
  </worldbody>
  <actuator><velocity name="shove" joint="stroke" kv="80" ctrlrange="0 2"/></actuator>
</mujoco>"""


class Rail(Simulator):
    rubbing_n = unknown(0.01, 1, "N")
    drag = unknown(0.01, 1, "N s/m")

    def setup(self):
        self["crate"].set_joint_friction(self.rubbing_n)
        self["crate"].set_damping(self.drag)


def shove(sim, speed):
    if sim["ram"]["stroke"] > 0.06:
        return [Wait(30)]
    return [Set("shove", speed), Wait(10), Set("shove", 0), Wait(70)]


def make(rng):
    scene = Scene(MJCF, noise={"position": 0.004}, period_s=0.04)

    def stage(name, bay_m, half_m, training):
        @predicate("crate")
        def in_bay(sim, crate):
            return min(1 - abs(crate["rail"] - bay_m) / half_m, 1 - crate.speed / 0.02)

        @predicate("crate")
        def on_rail(sim, crate):
            return (1.3 - crate["rail"]) / 0.02

        sketches = [Sketch(shove, speed=Between(0.3, 1.8))]
        goal, rules = [in_bay("crate")], [on_rail("crate")]
        return Stage(
            Task(name, scene, goal, rules=rules, hold_steps=4, sketches=sketches, training=training)
        )

    stages = [
        stage("a wide bay", rng.uniform(0.35, 0.45), 0.06, True),
        stage("a narrow bay", 1.27, 0.025, False),
    ]
    constants = {"rubbing_n": rng.uniform(0.1, 0.16), "drag": rng.uniform(0.06, 0.14)}
    return World(Rail, constants, stages, budget=2000)
