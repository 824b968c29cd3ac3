"""A live coil repels the sprung pointer of a gauge. Stand it where the pointer reads right."""

import math

from truetwin.explore import (
    Between,
    Grip,
    Pick,
    Place,
    Push,
    Scene,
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
    <body name="button" pos="0.35 0.1 0.015"><geom type="box" size="0.02 0.02 0.015"/></body>
    <body name="pointer" pos="0.55 0.12 0.02">
      <joint name="slide" type="slide" axis="0 1 0" stiffness="2" damping="0.6"/>
      <geom type="sphere" size="0.01" mass="0.05" contype="0" conaffinity="0"/>
    </body>
    <body name="coil" pos="0.55 -0.22 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.2" rgba="0.8 0.5 0.2 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Gauge(Simulator):
    push_n = unknown(0.03, 3, "N")
    reach_m = unknown(0.02, 0.5, "m")

    def mechanisms(self):
        coil, pointer = self["coil"], self["pointer"]
        if coil["on"]:
            gap_m = pointer.distance_m(coil)
            force_n = self.push_n * math.exp(-gap_m / self.reach_m)
            pointer.push(force_n * (pointer.position_m - coil.position_m) / max(gap_m, 1e-6))


@predicate("coil")
def standing(sim, coil):
    return not coil.held


def stand(sim, y):
    switch = [Push("button")]
    off = switch if sim["coil"]["on"] else []
    return [*off, Pick("coil"), Place(0.55, y, 0.02), *switch, Wait(30)]


def make(rng):
    things = {
        "button": Thing("button", switches=("coil.on",)),
        "coil": Thing("coil", {"on": 0}, Grip(0.04)),
    }
    scene = Scene(MJCF, things, noise={"position": 0.0015}, arm=True, travel_m=0.15)

    def stage(name, reading_m, training):
        @predicate("pointer")
        def reads_right(sim, pointer):
            return 1 - abs(pointer["slide"] - reading_m) / 0.003

        @predicate("pointer")
        def unbent(sim, pointer):
            return (reading_m + (0.04 if training else 0.006) - pointer["slide"]) / 0.003

        goal, rules = [reads_right("pointer"), standing("coil")], [unbent("pointer")]
        sketches = [Sketch(stand, y=Between(-0.15, 0.07))]
        return Stage(
            Task(
                name, scene, goal, rules=rules, hold_steps=12, sketches=sketches, training=training
            )
        )

    stages = [
        stage("a low reading", 0.015, True),
        stage("a high reading", 0.036, True),
        stage("a delicate pointer", rng.uniform(0.023, 0.029), False),
    ]
    constants = {"push_n": rng.uniform(0.3, 0.4), "reach_m": rng.uniform(0.08, 0.11)}
    return World(Gauge, constants, stages, budget=6000)
