"""A lamp cures the lacquer between a knob and a tin, and fades the knob's paint.
The tin has no grip of its own, and must reach the mat.
"""

from truetwin.explore import (
    Count,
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
    <body name="lamp" pos="0.68 0.1 0.03"><geom type="cylinder" size="0.015 0.03"/></body>
    <body name="mat" pos="0.4 -0.15 0">
      <geom type="box" size="0.04 0.04 0.001" contype="0" conaffinity="0"/>
    </body>
    <body name="tin" pos="0.55 0.1 0.015">
      <freejoint/><geom type="box" size="0.03 0.03 0.015" mass="0.08"/>
    </body>
    <body name="knob" pos="0.55 -0.1 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.05" rgba="0.2 0.4 0.8 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Lacquer(Simulator):
    curing = unknown(10, 200, "steps")
    fading = unknown(0.0005, 0.05, "a step")

    def mechanisms(self):
        knob, tin, lit = self["knob"], self["tin"], self["lamp"]["on"]
        if lit:
            knob["faded"] += self.fading
        cured = self.lasted("curing", lit and knob.touches(tin)) >= self.curing
        if cured and not knob.is_welded_to(tin):
            knob.weld_to(tin)


@predicate("tin", "mat")
def delivered(sim, tin, mat):
    return 1 - tin.distance_m(mat) / 0.035


@predicate("lamp")
def off(sim, lamp):
    return not lamp["on"]


@predicate("knob")
def bright(sim, knob):
    return (1 - knob["faded"]) / 0.1


def fix_and_carry(sim, steps):
    x, y, _ = sim["tin"].position_m
    mat_x, mat_y, _ = sim["mat"].position_m
    fix = [Pick("knob"), Place(x, y, 0.05), Push("button"), Wait(steps), Push("button")]
    return [*fix, Pick("knob"), Place(mat_x, mat_y, 0.051)]


def make(rng):
    things = {
        "button": Thing("button", switches=("lamp.on",)),
        "lamp": Thing("lamp", {"on": 0}),
        "knob": Thing("knob", {"faded": 0}, Grip(0.04)),
    }
    scene = Scene(MJCF, things, noise={"position": 0.003, "faded": 0.02}, arm=True, travel_m=0.15)
    curing, fading = int(rng.integers(45, 70)), rng.uniform(0.005, 0.007)

    def stage(name, faded, training):
        goal = [delivered("tin", "mat"), off("lamp")]
        sketches = [Sketch(fix_and_carry, steps=Count(0, 110))]
        task = Task(name, scene, goal, rules=[bright("knob")], sketches=sketches, training=training)
        return Stage(task, {"knob.faded": faded})

    old = 1 - fading * (curing + rng.uniform(25, 35))
    stages = [stage("a new knob", 0.0, True), stage("an old knob", old, False)]
    return World(Lacquer, {"curing": curing, "fading": fading}, stages, budget=6000)
