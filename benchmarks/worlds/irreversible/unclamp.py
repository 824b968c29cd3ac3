"""A lamp cures the glue between a tile and a bracket, and then a prop is drawn from under the tile.

That cannot be undone: a tile whose glue is not cured falls, and breaks. The lamp also fades the
tile, and the test's is old, so it cannot be left on for long.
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
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body name="lamp" pos="0 0.2 0.3"><geom type="sphere" size="0.02"/></body>
    <body name="bracket" pos="-0.031 0 0.3"><geom type="box" size="0.01 0.02 0.02"/></body>
    <body name="tile" pos="0 0 0.3">
      <joint name="drop" type="slide" axis="0 0 1"/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.05" condim="1"/>
    </body>
    <body name="prop" pos="0 0 0.27">
      <joint name="stroke" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.02 0.02 0.01" mass="0.1" condim="1"/>
    </body>
  </worldbody>
  <actuator><position name="draw" joint="stroke" kp="20" kv="3" ctrlrange="0 0.1"/></actuator>
</mujoco>"""


class Glue(Simulator):
    curing = unknown(10, 200, "steps")
    fading = unknown(0.0005, 0.05, "a step")

    def mechanisms(self):
        tile, lit = self["tile"], self["lamp"]["on"]
        tile["faded"] += self.fading * lit
        if self.lasted("curing", lit) >= self.curing and tile["drop"] > -0.01:
            tile.weld_to(self["bracket"])


@predicate("prop")
def drawn(sim, prop):
    return (prop["stroke"] - 0.08) / 0.01


@predicate("tile")
def whole(sim, tile):
    return (tile["drop"] + 0.2) / 0.1


@predicate("tile")
def bright(sim, tile):
    return (1 - tile["faded"]) / 0.1


def cure_and_draw(sim, steps):
    return [Set("lamp.on", 1), Wait(steps), Set("lamp.on", 0), Set("draw", 0.1), Wait(30)]


def make(rng):
    things = {"lamp": Thing("lamp", {"on": 0}), "tile": Thing("tile", {"faded": 0})}
    noise = {"position": 0.002, "faded": 0.02}
    scene = Scene(MJCF, things, noise=noise, period_s=0.05, inputs=["lamp.on"])
    curing, fading = int(rng.integers(20, 80)), rng.uniform(0.005, 0.007)

    def stage(name, faded, training):
        task = Task(
            name,
            scene,
            [drawn("prop")],
            rules=[whole("tile"), bright("tile")],
            hold_steps=12,
            sketches=[Sketch(cure_and_draw, steps=Count(0, 120))],
            training=training,
        )
        return Stage(task, {"tile.faded": faded})

    old = 1 - fading * (curing + rng.uniform(15, 30))
    stages = [stage("a new tile", 0.0, True), stage("an old tile", old, False)]
    return World(Glue, {"curing": curing, "fading": fading}, stages, budget=2000)
