"""Coffee beans on a lit roaster show nothing until they crack, and then they darken.
Roast them to order.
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
    <body name="roaster" pos="0.55 0.1 0.005"><geom type="cylinder" size="0.06 0.005"/></body>
    <body name="beans" pos="0.5 -0.15 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.1" rgba="0.5 0.6 0.3 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Roaster(Simulator):
    drying = unknown(0.002, 0.2, "a step")
    browning = unknown(0.001, 0.1, "a step")

    def mechanisms(self):
        beans, roaster = self["beans"], self["roaster"]
        hot = roaster["on"] and beans.distance_m(roaster) < 0.06
        if hot:
            self.memory["dryness"] += self.drying
        if self.memory["dryness"] > 1:
            beans["cracked"] = 1
        if hot and beans["cracked"]:
            beans["colour"] += self.browning


@predicate("roaster")
def off(sim, roaster):
    return not roaster["on"]


def roast(sim, steps):
    x, y, _ = sim["roaster"].position_m
    loaded = sim["beans"].distance_m(sim["roaster"], level=True) < 0.02
    load = [] if loaded else [Pick("beans"), Place(x, y, 0.03)]
    return [*load, Push("button"), Wait(steps), Push("button")]


def make(rng):
    things = {
        "button": Thing("button", switches=("roaster.on",)),
        "roaster": Thing("roaster", {"on": 0}),
        "beans": Thing("beans", {"cracked": 0, "colour": 0}, Grip(0.04)),
    }
    scene = Scene(MJCF, things, noise={"position": 0.003, "colour": 0.03}, arm=True, travel_m=0.15)

    def stage(name, colour, training):
        @predicate("beans")
        def roasted(sim, beans):
            return 1 - abs(beans["colour"] - colour) / 0.06

        goal, sketches = [roasted("beans"), off("roaster")], [Sketch(roast, steps=Count(0, 160))]
        return Stage(Task(name, scene, goal, sketches=sketches, training=training))

    stages = [
        stage("a dark roast", 0.8, True),
        stage("a light roast", rng.uniform(0.3, 0.5), False),
    ]
    constants = {"drying": rng.uniform(0.015, 0.028), "browning": rng.uniform(0.009, 0.015)}
    return World(Roaster, constants, stages, budget=5000)
