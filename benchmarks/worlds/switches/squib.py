"""An igniter lights a sled's squib, which burns down and cannot be put out.
Open the air brake in time to stop at the flag.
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
    <body name="igniter" pos="0.06 0 0.01"><geom type="box" size="0.01 0.01 0.01"/></body>
    <body name="sled" pos="0 0 0.03">
      <joint name="track" type="slide" axis="0 1 0" damping="0.1"/>
      <geom type="box" size="0.02 0.04 0.01" mass="0.5"/>
    </body>
  </worldbody>
</mujoco>"""


class Range(Simulator):
    priming = unknown(2, 80, "steps")
    thrust_n = unknown(0.005, 0.5, "N")
    burning = unknown(3, 120, "steps")
    braking = unknown(0.2, 20, "N s/m")

    def mechanisms(self):
        sled = self["sled"]
        if self.lasted("primed", self["igniter"]["on"] > 0.5) >= self.priming:
            sled["lit"] = 1
        burnt = self.lasted("burning", sled["lit"] > 0.5)
        if burnt:
            sled.push((0, self.thrust_n * math.exp(-burnt / self.burning), 0))
        sled.set_damping(self.braking if sled["brake"] else 0.1)


@predicate("sled")
def still(sim, sled):
    return 1 - abs(sled.rate("track")) / 0.003


def launch(sim, steps):
    light = [Set("sled.brake", 0), Set("igniter.on", 1), Wait(20), Set("igniter.on", 0)]
    return [*light, Wait(steps), Set("sled.brake", 1), Wait(70)]


def make(rng):
    things = {
        "igniter": Thing("igniter", {"on": 0}),
        "sled": Thing("sled", {"lit": 0, "brake": 0}),
    }
    scene = Scene(MJCF, things, noise={"position": 0.003}, inputs=["igniter.on", "sled.brake"])

    def stage(name, flag_m, training):
        @predicate("sled")
        def at_flag(sim, sled):
            return 1 - abs(sled["track"] - flag_m) / 0.015

        @predicate("sled")
        def on_track(sim, sled):
            return (flag_m + 0.06 - sled["track"]) / 0.015

        goal, rules = [at_flag("sled"), still("sled")], [on_track("sled")]
        sketches = [Sketch(launch, steps=Count(1, 100))]
        return Stage(
            Task(name, scene, goal, rules=rules, hold_steps=4, sketches=sketches, training=training)
        )

    stages = [
        stage("the near flag", 0.22, True),
        stage("the far flag", rng.uniform(0.34, 0.4), False),
    ]
    constants = {
        "priming": int(rng.integers(9, 17)),
        "thrust_n": rng.uniform(0.05, 0.062),
        "burning": rng.uniform(15, 19),
        "braking": rng.uniform(1.4, 2.0),
    }
    return World(Range, constants, stages, budget=4000)
