"""A winch lifts a sprung bucket to a chute, which trips and loads it.
Hang it, loaded, at the landing.
"""

from truetwin.explore import (
    Between,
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
    <body name="chute" pos="0.04 0 0.5">
      <geom type="box" size="0.01 0.02 0.01" contype="0" conaffinity="0"/>
    </body>
    <body name="bucket" pos="0 0 0.3">
      <joint name="shaft" type="slide" axis="0 0 1" stiffness="2" springref="1.299825" damping="8"/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.265"/>
    </body>
  </worldbody>
  <actuator><motor name="winch" joint="shaft" gear="0.8" ctrlrange="0 1"/></actuator>
</mujoco>"""


class Mine(Simulator):
    trip_m = unknown(0.02, 0.3, "m")
    loaded_kg = unknown(0.1, 1, "kg")

    def mechanisms(self):
        bucket = self["bucket"]
        if bucket.distance_m(self["chute"]) < self.trip_m:
            bucket["loaded"] = 1
        if bucket["loaded"]:
            bucket.set_mass(self.loaded_kg)


@predicate("bucket")
def loaded(sim, bucket):
    return bucket["loaded"] > 0.5


@predicate("bucket")
def still(sim, bucket):
    return 1 - abs(bucket.rate("shaft")) / 0.004


def fetch(sim, steps, effort):
    return [Set("winch", 1), Wait(steps), Set("winch", effort), Wait(190)]


def make(rng):
    things = {"chute": Thing("chute"), "bucket": Thing("bucket", {"loaded": 0})}
    scene = Scene(MJCF, things, noise={"position": 0.003})

    def stage(name, landing_m, training):
        @predicate("bucket")
        def at_landing(sim, bucket):
            return 1 - abs(bucket["shaft"] - landing_m) / 0.012

        goal = [loaded("bucket"), at_landing("bucket"), still("bucket")]
        sketches = [Sketch(fetch, steps=Count(10, 70), effort=Between(0, 1))]
        return Stage(Task(name, scene, goal, hold_steps=30, sketches=sketches, training=training))

    stages = [
        stage("the upper landing", 0.04, True),
        stage("the lower landing", rng.uniform(-0.12, -0.07), False),
    ]
    constants = {"trip_m": rng.uniform(0.06, 0.09), "loaded_kg": rng.uniform(0.3, 0.32)}
    return World(Mine, constants, stages, budget=6000)
