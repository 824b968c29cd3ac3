"""Butter softens in the hand and firms up on a marble slab. Serve it just right."""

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
    <body name="slab" pos="0.55 0.1 0.005"><geom type="box" size="0.05 0.05 0.005"/></body>
    <body name="dish" pos="0.38 0.1 0.005"><geom type="box" size="0.05 0.05 0.005"/></body>
    <body name="butter" pos="0.5 -0.15 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.1" rgba="1 0.9 0.4 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Pantry(Simulator):
    warming = unknown(0.0005, 0.05, "a step")
    chilling = unknown(0.0005, 0.05, "a step")

    def mechanisms(self):
        butter = self["butter"]
        if butter.held:
            butter["softness"] += self.warming
        if butter.touches(self["slab"]):
            butter["softness"] -= self.chilling


@predicate("butter")
def spreadable(sim, butter):
    return 1 - abs(butter["softness"] - 0.7) / 0.05


@predicate("butter", "dish")
def served(sim, butter, dish):
    return not butter.held and butter.distance_m(dish) < 0.04


def carry(sim, to, steps=0):
    x, y, _ = sim[to].position_m
    return [Pick("butter"), *([Wait(steps)] if steps else []), Place(x, y, 0.03)]


def hold(sim, steps):
    return carry(sim, "dish", steps)


def rest(sim, steps):
    return [*carry(sim, "slab"), Wait(steps), *carry(sim, "dish")]


def make(rng):
    things = {
        "slab": Thing("slab"),
        "dish": Thing("dish"),
        "butter": Thing("butter", {"softness": 0}, Grip(0.04)),
    }
    scene = Scene(
        MJCF, things, noise={"position": 0.003, "softness": 0.02}, arm=True, travel_m=0.15
    )

    def stage(name, softness, plan, training):
        goal = [spreadable("butter"), served("butter", "dish")]
        sketches = [Sketch(plan, steps=Count(0, 150))]
        task = Task(name, scene, goal, hold_steps=3, sketches=sketches, training=training)
        return Stage(task, {"butter.softness": softness})

    stages = [
        stage("from the larder", 0.35, hold, True),
        stage("from the table", 0.8, rest, True),
        stage("from the sun", rng.uniform(1.0, 1.1), rest, False),
    ]
    constants = {"warming": rng.uniform(0.0035, 0.005), "chilling": rng.uniform(0.008, 0.012)}
    return World(Pantry, constants, stages, budget=6000)
