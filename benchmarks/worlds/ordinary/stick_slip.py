"""Moderately hard. A carriage tows a block across a table by a soft spring, and the block follows
in jerks. The MJCF has the spring, and one wrong coefficient of friction.

Leave the block at rest on a mark. It cannot be pulled back. The test's mark is over twice as far.

TRUE LAWS
The block's static friction is greater than its kinetic friction:
    mu = static if speed < 0.01 m/s else kinetic
"""

from truetwin.explore import (
    Between,
    Count,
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

SLIDING_M_S = 0.01

MJCF = """
<mujoco>
  <option timestep="0.005" cone="elliptic" impratio="20" integrator="implicitfast"/>
  <default><geom friction="0.4"/></default>
  <worldbody>
    <geom type="plane" size="2 0.5 0.1"/>
    <body name="block" pos="0 0 0.015">
      <freejoint/><site name="block.eye"/>
      <geom type="box" size="0.05 0.04 0.015" mass="0.5" rgba="0.6 0.4 0.2 1"/>
    </body>
    <body name="carriage" pos="0.25 0 0.015">
      <joint name="rail" type="slide" axis="1 0 0"/><site name="carriage.hook"/>
      <geom type="box" size="0.02 0.02 0.01" mass="1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <tendon>
    <spatial stiffness="20" springlength="0 0.25">
      <site site="block.eye"/><site site="carriage.hook"/>
    </spatial>
  </tendon>
  <actuator><velocity name="tow" joint="rail" kv="2000" ctrlrange="0 0.4"/></actuator>
</mujoco>"""


class Stiction(Simulator):
    static = unknown(0.1, 1.5)
    kinetic = unknown(0.05, 1)

    def mechanisms(self):
        block = self["block"]
        block.set_friction(self.static if block.speed < SLIDING_M_S else self.kinetic)


def tow(sim, speed, steps):
    return [Set("tow", speed), Wait(steps), Set("tow", 0), Wait(40)]


def make(rng):
    scene = Scene(MJCF, noise={"position": 0.001}, period_s=0.025)

    def stage(name, mark_m, training):
        @predicate("block")
        def on_mark(sim, block):
            return min(1 - abs(block["x"] - mark_m) / 0.015, 1 - block.speed / 0.01)

        @predicate("block")
        def not_past(sim, block):
            return (mark_m + 0.04 - block["x"]) / 0.025

        sketch = Sketch(tow, speed=Between(0.08, 0.35), steps=Count(0, 110))
        return Stage(
            Task(
                name,
                scene,
                [on_mark("block")],
                rules=[not_past("block")],
                hold_steps=15,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a short haul", rng.uniform(0.17, 0.2), True),
        stage("a long haul", rng.uniform(0.42, 0.48), False),
    ]
    constants = {"static": rng.uniform(0.46, 0.52), "kinetic": rng.uniform(0.28, 0.33)}
    return World(Stiction, constants, stages, budget=2600)
