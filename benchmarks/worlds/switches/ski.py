"""A block left on a wax pad turns slippery. Let it run down a slope to the mark."""

from truetwin.explore import (
    Between,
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
    <body name="pad" pos="0.36 -0.05 0.005"><geom type="box" size="0.045 0.045 0.005"/></body>
    <body name="slope" pos="0.55 -0.13 0.0245" euler="-14 0 0">
      <geom type="box" size="0.05 0.14 0.005"/>
    </body>
    <body name="block" pos="0.38 -0.2 0.012">
      <freejoint/><geom type="box" size="0.02 0.025 0.012" mass="0.1"/>
    </body>
  </worldbody>
</mujoco>"""


class Piste(Simulator):
    waxing = unknown(5, 150, "steps")
    slippery = unknown(0.02, 0.8, "")

    def mechanisms(self):
        block = self["block"]
        if self.lasted("waxing", block.touches(self["pad"])) >= self.waxing:
            block["waxed"] = 1
        if block["waxed"]:
            block.set_friction(self.slippery)


@predicate("block")
def resting(sim, block):
    return not block.held and block.speed < 0.005


def run(sim, steps, y):
    pad_x, pad_y, _ = sim["pad"].position_m
    wax = [] if sim["block"]["waxed"] else [Pick("block"), Place(pad_x, pad_y, 0.022), Wait(steps)]
    z = 0.0297 - 0.2493 * (y + 0.13) + 0.019
    return [*wax, Pick("block"), Place(0.55, y, z), Wait(30)]


def make(rng):
    things = {
        "pad": Thing("pad"),
        "slope": Thing("slope"),
        "block": Thing("block", {"waxed": 0}, Grip(0.04)),
    }
    scene = Scene(MJCF, things, noise={"position": 0.002, "angle": 0.02}, arm=True, travel_m=0.17)

    def stage(name, mark_m, training):
        @predicate("block")
        def at_mark(sim, block):
            return 1 - abs(block.position_m[1] - mark_m) / 0.022

        goal = [at_mark("block"), resting("block")]
        sketches = [Sketch(run, steps=Count(0, 80), y=Between(-0.24, -0.03))]
        return Stage(Task(name, scene, goal, hold_steps=6, sketches=sketches, training=training))

    stages = [
        stage("the near mark", 0.07, True),
        stage("the far mark", rng.uniform(0.14, 0.16), False),
    ]
    constants = {"waxing": int(rng.integers(30, 55)), "slippery": rng.uniform(0.1, 0.12)}
    return World(Piste, constants, stages, budget=6000)
