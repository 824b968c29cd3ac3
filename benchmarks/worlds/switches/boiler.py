"""A burner raises a boiler's pressure, and enough pressure drives a sprung piston out.
Hold the piston out without blowing the fuse plug.
"""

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
    <body name="burner" pos="0 -0.1 0.01"><geom type="cylinder" size="0.03 0.01"/></body>
    <body name="boiler" pos="0 0 0.04"><geom type="cylinder" size="0.04 0.04"/></body>
    <body name="piston" pos="0 0.08 0.04">
      <joint name="stroke" type="slide" axis="0 1 0" stiffness="4" damping="1.2"/>
      <geom type="box" size="0.01 0.02 0.01" mass="0.1"/>
    </body>
  </worldbody>
</mujoco>"""


class Boiler(Simulator):
    firing = unknown(0.001, 0.1, "a step")
    working = unknown(0.1, 2, "bar")
    push_n = unknown(0.02, 2, "N")
    blowing = unknown(0.1, 2, "bar")

    def mechanisms(self):
        boiler = self["boiler"]
        if self["burner"]["on"]:
            boiler["pressure"] += self.firing
        if boiler["pressure"] > self.working:
            self["piston"].push((0, self.push_n, 0))
        if boiler["pressure"] > self.blowing:
            boiler["blown"] = 1


@predicate("piston")
def out(sim, piston):
    return piston["stroke"] / 0.04 - 1


@predicate("burner")
def off(sim, burner):
    return not burner["on"]


@predicate("boiler")
def sound(sim, boiler):
    return not boiler["blown"]


def fire(sim, steps):
    return [Set("burner.on", 1), Wait(steps), Set("burner.on", 0), Wait(24)]


def make(rng):
    things = {
        "burner": Thing("burner", {"on": 0}),
        "boiler": Thing("boiler", {"pressure": 0, "blown": 0}),
    }
    scene = Scene(MJCF, things, noise={"position": 0.003, "pressure": 0.03}, inputs=["burner.on"])

    def stage(name, pressure, training):
        goal, rules = [out("piston"), off("burner")], [sound("boiler")]
        sketches = [Sketch(fire, steps=Count(1, 120))]
        task = Task(
            name, scene, goal, rules=rules, hold_steps=6, sketches=sketches, training=training
        )
        return Stage(task, {"boiler.pressure": pressure})

    stages = [
        stage("a cold boiler", 0.0, True),
        stage("a warm boiler", rng.uniform(0.25, 0.45), False),
    ]
    working = rng.uniform(0.6, 0.8)
    constants = {
        "firing": rng.uniform(0.009, 0.016),
        "working": working,
        "push_n": rng.uniform(0.22, 0.34),
        "blowing": working + rng.uniform(0.14, 0.2),
    }
    return World(Boiler, constants, stages, budget=4000)
