"""A weight left on a treadle opens a stiff hopper, and grain runs into a sack.
Fill the sack to its mark.
"""

from truetwin.explore import (
    Count,
    Grip,
    Pick,
    Place,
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
    <body name="treadle" pos="0.5 0.1 0.005"><geom type="box" size="0.05 0.05 0.005"/></body>
    <body name="sack" pos="0.68 0.2 0.03"><geom type="cylinder" size="0.035 0.03"/></body>
    <body name="weight" pos="0.5 -0.12 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.2" rgba="0.3 0.3 0.3 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Hopper(Simulator):
    delay = unknown(5, 150, "steps")
    flow = unknown(0.001, 0.1, "a step")

    def mechanisms(self):
        if self.lasted("pressed", self["weight"].touches(self["treadle"])) >= self.delay:
            self["sack"]["grain"] += self.flow


@predicate("sack")
def filled(sim, sack):
    return 1 - abs(sack["grain"] - 0.94) / 0.06


@predicate("sack")
def unspilled(sim, sack):
    return (1 - sack["grain"]) / 0.06


@predicate("weight", "treadle")
def clear(sim, weight, treadle):
    return not weight.held and weight.distance_m(treadle) > 0.12


def press(sim, steps):
    x, y, _ = sim["treadle"].position_m
    return [Pick("weight"), Place(x, y, 0.03), Wait(steps), Pick("weight"), Place(0.5, -0.12, 0.02)]


def make(rng):
    things = {"sack": Thing("sack", {"grain": 0}), "weight": Thing("weight", grip=Grip(0.04))}
    scene = Scene(MJCF, things, noise={"position": 0.003, "grain": 0.03}, arm=True, travel_m=0.15)

    def stage(name, grain, training):
        goal, rules = [filled("sack"), clear("weight", "treadle")], [unspilled("sack")]
        sketches = [Sketch(press, steps=Count(0, 150))]
        task = Task(name, scene, goal, rules=rules, sketches=sketches, training=training)
        return Stage(task, {"sack.grain": grain})

    stages = [stage("an empty sack", 0.0, True), stage("a half sack", rng.uniform(0.4, 0.6), False)]
    constants = {"delay": int(rng.integers(25, 45)), "flow": rng.uniform(0.01, 0.016)}
    return World(Hopper, constants, stages, budget=5000)
