"""Middling. A magnetic puck is flicked across an air table, past a fixed magnet that repels it.
The slower it goes, the more it is turned.

Send it over a target. The test's target needs a much sharper turn.

TRUE LAWS
The two parallel dipoles repel along the line between them, with the inverse fourth power of their
distance r, and the film of air drags in proportion to the velocity v:
    F = repulsion / r^4, away from the magnet
    F = -drag v
"""

import math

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

# Held for one step, the flick's value is the speed that it gives, in m/s.
MJCF = """
<mujoco>
  <option timestep="0.01"/>
  <default><geom condim="1"/></default>
  <worldbody>
    <geom type="plane" size="5 5 0.1"/>
    <body name="puck" pos="0 0 0.005">
      <freejoint name="glide"/>
      <geom type="cylinder" size="0.025 0.005" mass="0.05" rgba="0.8 0.2 0.2 1"/>
    </body>
    <body name="magnet" pos="0.4 -0.08 0.005">
      <geom type="cylinder" size="0.02 0.005" rgba="0.3 0.3 0.3 1"/>
    </body>
    <body name="target" pos="{x} {y} 0">
      <geom type="cylinder" size="0.025 0.001" contype="0" conaffinity="0" rgba="0.2 0.7 0.3 1"/>
    </body>
  </worldbody>
  <actuator><motor name="flick" joint="glide" gear="2.5 0 0 0 0 0" ctrlrange="0 1.4"/></actuator>
</mujoco>"""


class Repulsion(Simulator):
    repulsion = unknown(3e-7, 1e-4, "N m4")
    drag = unknown(5e-4, 5e-2, "N s/m")

    def setup(self):
        self["puck"].set_damping(self.drag)

    def mechanisms(self):
        puck, magnet = self["puck"], self["magnet"]
        x, y, _ = puck.position_m - magnet.position_m
        scale = self.repulsion / max(math.hypot(x, y), 0.04) ** 5
        puck.push((scale * x, scale * y, 0))


@predicate("puck", "target")
def over(sim, puck, target):
    return 1 - puck.distance_m(target, level=True) / 0.025


def make(rng):
    things = {"puck": Thing("puck", oriented=False)}

    def stage(name, turn, training):
        mjcf = MJCF.format(x=0.4 + 0.4 * math.cos(turn), y=0.4 * math.sin(turn))
        scene = Scene(mjcf, things, noise={"position": 0.001}, period_s=0.02)

        def flick(sim, speed):
            if sim["puck"].speed > 0.1:
                return [Set("flick", 0), Wait(40)]
            # About as long as the puck needs to go the target's distance.
            return [Set("flick", speed), Set("flick", 0), Wait(round(48 / speed))]

        return Stage(
            Task(
                name,
                scene,
                [over("puck", "target")],
                sketches=[Sketch(flick, speed=Between(0.3, 1.4))],
                training=training,
            )
        )

    stages = [
        stage("a slight turn", rng.uniform(0.3, 0.4), True),
        stage("a sharp turn", rng.uniform(0.8, 0.95), False),
    ]
    constants = {"repulsion": rng.uniform(5e-6, 7e-6), "drag": rng.uniform(0.003, 0.005)}
    return World(Repulsion, constants, stages, budget=2200)
