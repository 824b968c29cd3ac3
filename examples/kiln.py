"""A world of your own. Play it with: truetwin solve examples/kiln.py --out run

A tile bakes on a hot plate, and cracks if it gets too hot. The agent is told neither.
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
    <body name="plate" pos="0.55 0.1 0.005"><geom type="box" size="0.06 0.06 0.005"/></body>
    <body name="button" pos="0.35 0.1 0.015">
      <geom type="box" size="0.02 0.02 0.015" rgba="0.8 0.2 0.2 1"/>
    </body>
    <body name="tile" pos="0.5 -0.15 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.1" rgba="0.8 0.5 0.3 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Kiln(Simulator):
    """The truth, which no agent sees."""

    heating = unknown(0.001, 0.1, "a step")

    def mechanisms(self):
        tile, plate = self["tile"], self["plate"]
        if plate["on"] and tile.distance_m(plate) < 0.05:
            tile["heat"] += self.heating
        if tile["heat"] > 1:
            tile["cracked"] = 1


@predicate("tile")
def baked(sim, tile):
    return (tile["heat"] - 0.8) / 0.1


@predicate("plate")
def off(sim, plate):
    return not plate["on"]


@predicate("tile")
def whole(sim, tile):
    return not tile["cracked"]


def bake(sim, steps):
    x, y, _ = sim["plate"].position_m
    return [Pick("tile"), Place(x, y, 0.03), Push("button"), Wait(steps), Push("button")]


def make(rng):
    things = {
        "plate": Thing("plate", {"on": 0}),
        "button": Thing("button", switches=("plate.on",)),
        "tile": Thing("tile", {"heat": 0, "cracked": 0}, Grip(0.04)),
    }
    scene = Scene(MJCF, things, noise={"position": 0.003, "heat": 0.03}, arm=True, travel_m=0.15)

    def stage(name, heat, training):
        goal, sketch = [baked("tile"), off("plate")], Sketch(bake, steps=Count(0, 150))
        task = Task(name, scene, goal, rules=[whole("tile")], sketches=[sketch], training=training)
        return Stage(task, {"tile.heat": heat})

    stages = [stage("a cold tile", 0.0, True), stage("a warm tile", rng.uniform(0.3, 0.5), False)]
    return World(Kiln, {"heating": rng.uniform(0.008, 0.02)}, stages, budget=3000)
