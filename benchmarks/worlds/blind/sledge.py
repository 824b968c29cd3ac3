"""Plain. A driven carriage and a sledge share a track. A rubber cord, slack at first, joins them.
The MJCF has the sledge's dry friction, but not the cord.

Tow the sledge to a mark, and stop.

True law: the cord obeys Hooke's law once the distance d between the two exceeds its natural length
L. It pulls both alike, and never pushes.

    tension = k max(d - L, 0)
"""

from truetwin.explore import (
    Between,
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
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="1.5 0.3 0.1"/>
    <body name="sledge" pos="0 0 0.02">
      <joint name="track" type="slide" axis="1 0 0" frictionloss="0.4"
             solimpfriction="0.999 0.999 0.001"/>
      <geom type="box" size="0.03 0.025 0.015" mass="0.2" rgba="0.7 0.5 0.3 1"/>
    </body>
    <body name="carriage" pos="0.15 0 0.02">
      <joint name="run" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.03 0.025 0.015" mass="1" rgba="0.3 0.4 0.8 1"/>
    </body>
  </worldbody>
  <actuator><velocity name="drive" joint="run" kv="400" ctrlrange="0 0.5"/></actuator>
</mujoco>"""


class Cord(Simulator):
    stiffness = unknown(0.5, 50, "N/m")
    length_m = unknown(0.1, 0.6, "m")

    def mechanisms(self):
        sledge, carriage = self["sledge"], self["carriage"]
        tension_n = self.stiffness * max(sledge.distance_m(carriage) - self.length_m, 0)
        sledge.push((tension_n, 0, 0))
        carriage.push((-tension_n, 0, 0))


@predicate("carriage")
def stopped(sim, carriage):
    return 1 - abs(carriage.rate("run")) / 0.01


@predicate("sledge", "carriage")
def apart(sim, sledge, carriage):
    return (sledge.distance_m(carriage) - 0.08) / 0.05


def tow(sim, speed):
    return [Set("drive", speed), Wait(80), Set("drive", 0), Wait(45)]


def make(rng):
    things = {"sledge": Thing("sledge"), "carriage": Thing("carriage")}
    scene = Scene(MJCF, things, noise={"position": 0.0015}, period_s=0.025)

    def stage(name, mark_m, training):
        @predicate("sledge")
        def rests_at_mark(sim, sledge):
            near = 1 - abs(sledge["track"] - mark_m) / 0.015
            return min(near, 1 - abs(sledge.rate("track")) / 0.02)

        goal = [rests_at_mark("sledge"), stopped("carriage")]
        return Stage(
            Task(
                name,
                scene,
                goal,
                rules=[apart("sledge", "carriage")],
                hold_steps=10,
                sketches=[Sketch(tow, speed=Between(0, 0.45))],
                training=training,
            )
        )

    stages = [
        stage("a short haul", rng.uniform(0.13, 0.19), True),
        stage("a long haul", rng.uniform(0.42, 0.5), False),
    ]
    constants = {"stiffness": rng.uniform(4, 7), "length_m": rng.uniform(0.24, 0.32)}
    return World(Cord, constants, stages, budget=3300)
