"""Plain. A motor spins a paddle wheel on an upright axle, and then lets it coast. The MJCF has
neither air nor friction.

Bring the wheel to rest after a given angle, which may be more than a turn.

True laws: the air resists as the square of the rate of turning, and the bearing has a constant dry
friction.

    torque = -c w |w| - f sign(w)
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
  <option timestep="0.01"/>
  <worldbody>
    <geom type="plane" size="0.5 0.5 0.1"/>
    <body name="wheel" pos="0 0 0.1">
      <joint name="turn" type="hinge" axis="0 0 1"/>
      <geom type="box" size="0.2 0.002 0.06" mass="0.075" rgba="0.9 0.9 0.8 1"/>
      <geom type="box" size="0.002 0.2 0.06" mass="0.075" rgba="0.9 0.9 0.8 1"/>
    </body>
  </worldbody>
  <actuator><motor name="drive" joint="turn" ctrlrange="-0.03 0.03"/></actuator>
</mujoco>"""


class Windage(Simulator):
    air_drag = unknown(2e-5, 2e-3, "N m s^2")
    bearing_nm = unknown(3e-4, 0.02, "N m")

    def setup(self):
        self["wheel"].set_joint_friction(self.bearing_nm)

    def mechanisms(self):
        rate = self["wheel"].rate("turn")
        self["wheel"].twist((0, 0, -self.air_drag * rate * abs(rate)))


def spin_and_coast(sim, torque_nm):
    return [Set("drive", torque_nm), Wait(40), Set("drive", 0), Wait(110)]


def make(rng):
    scene = Scene(MJCF, {"wheel": Thing("wheel")}, noise={"angle": 0.01}, period_s=0.04)

    def stage(name, mark_rad, training):
        @predicate("wheel")
        def rests_at_mark(sim, wheel):
            return min(1 - abs(wheel["turn"] - mark_rad) / 0.25, 1 - abs(wheel.rate("turn")) / 0.1)

        sketch = Sketch(spin_and_coast, torque_nm=Between(-0.01, 0.03))
        return Stage(
            Task(
                name,
                scene,
                [rests_at_mark("wheel")],
                hold_steps=8,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("under a turn", rng.uniform(4, 5.5), True),
        stage("over two turns", rng.uniform(13.5, 16), False),
    ]
    constants = {"air_drag": rng.uniform(1.6e-4, 2.6e-4), "bearing_nm": rng.uniform(0.0026, 0.0036)}
    return World(Windage, constants, stages, budget=3800)
