"""A solenoid repels a shuttle along a dry rail. Bring it to rest at the mark."""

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
    <body name="solenoid" pos="0 -0.06 0.03"><geom type="box" size="0.02 0.02 0.02"/></body>
    <body name="shuttle" pos="0 0 0.03">
      <joint name="rail" type="slide" axis="0 1 0" damping="0.05"/>
      <geom type="box" size="0.015 0.025 0.015" mass="0.8"/>
    </body>
  </worldbody>
</mujoco>"""


class Loom(Simulator):
    push_n = unknown(0.01, 1, "N")
    reach_m = unknown(0.03, 1, "m")
    rubbing_n = unknown(0.001, 0.1, "N")

    def setup(self):
        self["shuttle"].set_joint_friction(self.rubbing_n)

    def mechanisms(self):
        shuttle, solenoid = self["shuttle"], self["solenoid"]
        if solenoid["on"]:
            fading = math.exp(-shuttle.distance_m(solenoid) / self.reach_m)
            shuttle.push((0, self.push_n * fading, 0))


@predicate("shuttle")
def still(sim, shuttle):
    return 1 - abs(shuttle.rate("rail")) / 0.005


@predicate("solenoid")
def off(sim, solenoid):
    return not solenoid["on"]


def pulse(sim, steps):
    return [Set("solenoid.on", 1), Wait(steps), Set("solenoid.on", 0), Wait(70)]


def make(rng):
    things = {"solenoid": Thing("solenoid", {"on": 0})}
    scene = Scene(MJCF, things, noise={"position": 0.002}, inputs=["solenoid.on"])

    def stage(name, start_m, mark_m, training):
        @predicate("shuttle")
        def at_mark(sim, shuttle):
            return 1 - abs(shuttle["rail"] - mark_m) / 0.018

        @predicate("shuttle")
        def on_rail(sim, shuttle):
            return (mark_m + 0.05 - shuttle["rail"]) / 0.018

        goal = [at_mark("shuttle"), still("shuttle"), off("solenoid")]
        sketches = [Sketch(pulse, steps=Count(1, 70))]
        task = Task(
            name,
            scene,
            goal,
            rules=[on_rail("shuttle")],
            hold_steps=4,
            sketches=sketches,
            training=training,
        )
        return Stage(task, {"shuttle.rail": start_m})

    stages = [
        stage("a long throw", 0.0, 0.3, True),
        stage("a short throw", 0.04, 0.14, True),
        stage("from further out", rng.uniform(0.09, 0.11), rng.uniform(0.25, 0.28), False),
    ]
    constants = {
        "push_n": rng.uniform(0.085, 0.1),
        "reach_m": rng.uniform(0.17, 0.21),
        "rubbing_n": rng.uniform(0.016, 0.02),
    }
    return World(Loom, constants, stages, budget=5000)
