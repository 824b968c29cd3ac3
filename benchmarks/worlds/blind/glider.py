"""Middling. A charged glider floats on an air table, in an upright magnetic field that a coil sets.
It can be pushed only along x. The MJCF has the drag of the air cushion.

Bring it to rest on a spot to one side. In the test, the spot is on the other side.

True law: the Lorentz force, at right angles to the velocity and in proportion to both the speed
and the coil's current. The charge is far larger than a real glider could hold.

    F = q v x B = k I (v_y, -v_x, 0)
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
  <option timestep="0.0125" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="1.5 1.5 0.1"/>
    <body name="coil" pos="0 0 -0.03">
      <geom type="cylinder" size="1.2 0.01" contype="0" conaffinity="0" rgba="0.8 0.5 0.2 1"/>
    </body>
    <body name="glider" pos="0 0 0.012">
      <joint name="along" type="slide" axis="1 0 0" damping="0.12"/>
      <joint name="across" type="slide" axis="0 1 0" damping="0.12"/>
      <geom type="cylinder" size="0.03 0.008" mass="0.1" rgba="0.8 0.2 0.2 1"/>
    </body>
    <body name="spot" pos="{x_m} {y_m} 0">
      <geom type="cylinder" size="0.025 0.0005" contype="0" conaffinity="0" rgba="0.2 0.8 0.2 1"/>
    </body>
  </worldbody>
  <actuator><motor name="push" joint="along" ctrlrange="-0.5 0.5"/></actuator>
</mujoco>"""


class Lorentz(Simulator):
    coupling = unknown(0.01, 1, "N s/(m A)")

    def mechanisms(self):
        glider, gain = self["glider"], self.coupling * self["coil"]["amps"]
        glider.push((gain * glider.rate("across"), -gain * glider.rate("along"), 0))


@predicate("glider", "spot")
def rests_on(sim, glider, spot):
    return min(1 - glider.distance_m(spot, level=True) / 0.025, 1 - glider.speed / 0.02)


def launch(sim, amps, force_n):
    return [Set("coil.amps", amps), Set("push", force_n), Wait(9), Set("push", 0), Wait(150)]


def make(rng):
    things = {"coil": Thing("coil", {"amps": 0}), "glider": Thing("glider"), "spot": Thing("spot")}

    def stage(name, x_m, y_m, training):
        scene = Scene(
            MJCF.format(x_m=x_m, y_m=y_m),
            things,
            noise={"position": 0.002},
            period_s=0.025,
            inputs=["coil.amps"],
        )
        sketch = Sketch(launch, amps=Between(-2, 2), force_n=Between(-0.15, 0.5))
        return Stage(
            Task(
                name,
                scene,
                [rests_on("glider", "spot")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a little to the left", rng.uniform(0.32, 0.4), rng.uniform(0.12, 0.18), True),
        stage("far to the right", rng.uniform(0.3, 0.36), rng.uniform(-0.36, -0.28), False),
    ]
    return World(Lorentz, {"coupling": rng.uniform(0.09, 0.13)}, stages, budget=3900)
