"""A stamp heats on a stove and cools on a plank. While it is hot enough, it brands
the plank. Brand the plank to order.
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
    <body name="stove" pos="0.58 0.1 0.005"><geom type="box" size="0.045 0.045 0.005"/></body>
    <body name="plank" pos="0.38 0.1 0.005"><geom type="box" size="0.045 0.06 0.005"/></body>
    <body name="stamp" pos="0.5 -0.15 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.2"/>
    </body>
  </worldbody>
</mujoco>"""


class Smithy(Simulator):
    heating = unknown(0.001, 0.1, "a step")
    quenching = unknown(0.0005, 0.05, "a step")
    scorching = unknown(0.1, 2, "")
    charring = unknown(0.001, 0.1, "a step")

    def mechanisms(self):
        stamp, plank = self["stamp"], self["plank"]
        if stamp.touches(self["stove"]):
            stamp["heat"] += self.heating
        if stamp.touches(plank):
            stamp["heat"] -= self.quenching
            if stamp["heat"] > self.scorching:
                plank["char"] += self.charring


@predicate("stamp")
def cool(sim, stamp):
    return (0.3 - stamp["heat"]) / 0.05


def brand(sim, steps):
    (x, y, _), (plank_x, plank_y, _) = sim["stove"].position_m, sim["plank"].position_m
    heat = [Pick("stamp"), Place(x, y, 0.03), Wait(steps)]
    return [*heat, Pick("stamp"), Place(plank_x, plank_y, 0.03), Wait(150)]


def make(rng):
    things = {
        "stove": Thing("stove"),
        "plank": Thing("plank", {"char": 0}),
        "stamp": Thing("stamp", {"heat": 0.1}, Grip(0.04)),
    }
    noise = {"position": 0.003, "heat": 0.02, "char": 0.025}
    scene = Scene(MJCF, things, noise=noise, arm=True, travel_m=0.15)

    def stage(name, char, heat, training):
        @predicate("plank")
        def branded(sim, plank):
            return 1 - abs(plank["char"] - char) / 0.07

        @predicate("plank")
        def unspoilt(sim, plank):
            return (char + 0.15 - plank["char"]) / 0.07

        goal, rules = [branded("plank"), cool("stamp")], [unspoilt("plank")]
        sketches = [Sketch(brand, steps=Count(1, 130))]
        task = Task(name, scene, goal, rules=rules, sketches=sketches, training=training)
        return Stage(task, {"stamp.heat": heat})

    stages = [
        stage("a deep brand", 0.7, 0.1, True),
        stage("a light brand", rng.uniform(0.3, 0.42), rng.uniform(0.18, 0.26), False),
    ]
    constants = {
        "heating": rng.uniform(0.009, 0.012),
        "quenching": rng.uniform(0.007, 0.009),
        "scorching": rng.uniform(0.45, 0.6),
        "charring": rng.uniform(0.011, 0.015),
    }
    return World(Smithy, constants, stages, budget=6000)
