"""A toy tram has a motor with no reverse, and an eddy brake. Stop it at the platform."""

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
    <body name="brake" pos="0 0.1 0.01"><geom type="box" size="0.02 0.02 0.01"/></body>
    <body name="tram" pos="0 0 0.03">
      <joint name="rail" type="slide" axis="1 0 0" damping="0.02"/>
      <geom type="box" size="0.04 0.02 0.02" mass="0.5" rgba="0.8 0.2 0.2 1"/>
    </body>
  </worldbody>
  <actuator><motor name="motor" joint="rail" gear="0.03" ctrlrange="0 1"/></actuator>
</mujoco>"""


class Tram(Simulator):
    braking = unknown(0.05, 5, "N s/m")

    def mechanisms(self):
        self["tram"].set_damping(self.braking if self["brake"]["on"] else 0.02)


@predicate("tram")
def stopped(sim, tram):
    return 1 - abs(tram.rate("rail")) / 0.005


def drive(sim, steps, coast):
    run = [Set("brake.on", 0), Set("motor", 1), Wait(steps), Set("motor", 0), Wait(coast)]
    return [*run, Set("brake.on", 1), Wait(70)]


def make(rng):
    things = {"brake": Thing("brake", {"on": 0})}
    scene = Scene(MJCF, things, noise={"position": 0.003}, inputs=["brake.on"])

    def stage(name, platform_m, training):
        @predicate("tram")
        def at_platform(sim, tram):
            return 1 - abs(tram["rail"] - platform_m) / 0.015

        @predicate("tram")
        def short_of_buffers(sim, tram):
            return (platform_m + 0.04 - tram["rail"]) / 0.015

        goal, rules = [at_platform("tram"), stopped("tram")], [short_of_buffers("tram")]
        sketches = [Sketch(drive, steps=Count(1, 50), coast=Count(1, 8))]
        return Stage(
            Task(name, scene, goal, rules=rules, hold_steps=3, sketches=sketches, training=training)
        )

    stages = [
        stage("the near stop", 0.2, True),
        stage("the far stop", rng.uniform(0.45, 0.6), False),
    ]
    return World(Tram, {"braking": rng.uniform(0.5, 0.9)}, stages, budget=4000)
