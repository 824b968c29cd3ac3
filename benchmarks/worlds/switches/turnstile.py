"""A tag that stays near a reader starts a gate's motor, which runs until the tag is taken
away and draws on a battery. Open the gate to the mark.
"""

from truetwin.explore import (
    Count,
    Grip,
    MoveTo,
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
    <body name="reader" pos="0.55 0.05 0.005"><geom type="box" size="0.04 0.04 0.005"/></body>
    <body name="gate" pos="0.75 0 0.04">
      <joint name="slide" type="slide" axis="0 1 0" damping="6"/>
      <geom type="box" size="0.005 0.05 0.03" mass="0.5"/>
    </body>
    <body name="tag" pos="0.45 -0.18 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.05"/>
    </body>
  </worldbody>
</mujoco>"""


class Entrance(Simulator):
    reach_m = unknown(0.02, 0.2, "m")
    reading = unknown(5, 150, "steps")
    drive_n = unknown(0.02, 2, "N")
    draining = unknown(0.0005, 0.05, "a step")

    def mechanisms(self):
        gate = self["gate"]
        near = self["tag"].distance_m(self["reader"]) < self.reach_m
        if self.lasted("near", near) >= self.reading:
            gate.push((0, self.drive_n, 0))
            gate["battery"] -= self.draining


@predicate("gate")
def charged(sim, gate):
    return gate["battery"] / 0.1


@predicate("tag", "reader")
def pocketed(sim, tag, reader):
    return not tag.held and tag.distance_m(reader) > 0.18


def present(sim, steps):
    x, y, _ = sim["reader"].position_m
    return [Pick("tag"), MoveTo(x, y, 0.045), Wait(steps), Place(0.45, -0.18, 0.02), Wait(8)]


def make(rng):
    things = {
        "reader": Thing("reader"),
        "gate": Thing("gate", {"battery": 1}),
        "tag": Thing("tag", grip=Grip(0.04)),
    }
    noise = {"position": 0.003, "battery": 0.02}
    scene = Scene(MJCF, things, noise=noise, arm=True, travel_m=0.15)

    def stage(name, mark_m, training):
        @predicate("gate")
        def at_mark(sim, gate):
            return 1 - abs(gate["slide"] - mark_m) / 0.012

        goal, rules = [at_mark("gate"), pocketed("tag", "reader")], [charged("gate")]
        sketches = [Sketch(present, steps=Count(1, 160))]
        return Stage(
            Task(name, scene, goal, rules=rules, hold_steps=4, sketches=sketches, training=training)
        )

    stages = [
        stage("for a walker", 0.1, True),
        stage("for a barrow", rng.uniform(0.18, 0.23), False),
    ]
    constants = {
        "reach_m": rng.uniform(0.06, 0.085),
        "reading": int(rng.integers(20, 38)),
        "drive_n": rng.uniform(0.17, 0.23),
        "draining": rng.uniform(0.005, 0.007),
    }
    return World(Entrance, constants, stages, budget=5000)
