"""A toy barge is driven along a canal by a jet that weakens as it blows.
Bring it to rest at the quay.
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

MJCF = """
<mujoco>
  <option timestep="0.008" cone="elliptic" impratio="3"/>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body name="barge" pos="0 0 0.02">
      <joint name="canal" type="slide" axis="0 1 0"/>
      <geom type="box" size="0.02 0.04 0.01" mass="0.2" rgba="0.2 0.4 0.8 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Canal(Simulator):
    thrust_n = unknown(0.005, 0.5, "N")
    decay = unknown(3, 120, "steps")
    drag = unknown(0.02, 2, "N s/m")

    def setup(self):
        self["barge"].set_damping(self.drag)

    def mechanisms(self):
        barge = self["barge"]
        blown = self.lasted("blowing", barge["jet"] > 0.5)
        if blown:
            barge.push((0, self.thrust_n * math.exp(-blown / self.decay), 0))


@predicate("barge")
def still(sim, barge):
    return 1 - abs(barge.rate("canal")) / 0.005


def blow(sim, steps):
    return [Set("barge.jet", 1), Wait(steps), Set("barge.jet", 0), Wait(60)]


def make(rng):
    things = {"barge": Thing("barge", {"jet": 0})}
    scene = Scene(MJCF, things, noise={"position": 0.003}, inputs=["barge.jet"])

    def stage(name, quay_m, training):
        @predicate("barge")
        def moored(sim, barge):
            return 1 - abs(barge["canal"] - quay_m) / 0.015

        @predicate("barge")
        def above_weir(sim, barge):
            return (quay_m + 0.06 - barge["canal"]) / 0.015

        goal, rules = [moored("barge"), still("barge")], [above_weir("barge")]
        sketches = [Sketch(blow, steps=Count(1, 80))]
        return Stage(
            Task(name, scene, goal, rules=rules, hold_steps=3, sketches=sketches, training=training)
        )

    stages = [
        stage("the near quay", 0.18, True),
        stage("the far quay", rng.uniform(0.26, 0.3), False),
    ]
    constants = {
        "thrust_n": rng.uniform(0.05, 0.065),
        "decay": rng.uniform(24, 34),
        "drag": rng.uniform(0.22, 0.28),
    }
    return World(Canal, constants, stages, budget=4000)
