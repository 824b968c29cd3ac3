"""Middling. A bimetal strip, wound with heating wire, carries a pointer. A thermocouple reads the
strip's temperature. The MJCF has the strip's springiness.

Choose a current that keeps the pointer on a mark.

True laws: the wire heats the strip as the square of the current, and the room cools it by Newton's
law. The strip bends with a torque in proportion to its rise in temperature.

    dT/dt = a I^2 - (T - T_room) / tau        torque = c (T - T_room)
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

PERIOD_S, ROOM_C = 0.25, 20.0

MJCF = """
<mujoco>
  <option timestep="0.05" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0.3 0.3 0.1"/>
    <body name="strip" pos="0 0 0.05">
      <joint name="bend" type="hinge" axis="0 0 1" stiffness="0.02" damping="0.003"/>
      <geom type="box" pos="0.05 0 0" size="0.05 0.001 0.005" mass="0.01" rgba="0.8 0.7 0.3 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Bimetal(Simulator):
    heating = unknown(0.4, 40, "K/(s A^2)")
    cooling_s = unknown(1, 100, "s")
    torque_per_kelvin = unknown(1e-5, 1e-3, "N m/K")

    def mechanisms(self):
        strip = self["strip"]
        loss = (strip["temp_c"] - ROOM_C) / self.cooling_s
        strip["temp_c"] += (self.heating * strip["amps"] ** 2 - loss) * PERIOD_S
        strip.twist((0, 0, self.torque_per_kelvin * (strip["temp_c"] - ROOM_C)))


@predicate("strip")
def unscorched(sim, strip):
    return (190 - strip["temp_c"]) / 20


def pass_current(sim, amps):
    return [Set("strip.amps", amps), Wait(190)]


def make(rng):
    things = {"strip": Thing("strip", {"amps": 0, "temp_c": ROOM_C})}
    scene = Scene(
        MJCF,
        things,
        noise={"angle": 0.004, "temp_c": 0.8},
        period_s=PERIOD_S,
        inputs=["strip.amps"],
    )

    def stage(name, mark_rad, training):
        @predicate("strip")
        def on_mark(sim, strip):
            return 1 - abs(strip["bend"] - mark_rad) / 0.02

        sketch = Sketch(pass_current, amps=Between(0, 2.2))
        return Stage(
            Task(
                name,
                scene,
                [on_mark("strip")],
                rules=[unscorched("strip")],
                hold_steps=50,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a small deflection", rng.uniform(0.2, 0.28), True),
        stage("a large deflection", rng.uniform(0.52, 0.62), False),
    ]
    constants = {
        "heating": rng.uniform(4, 5.5),
        "cooling_s": rng.uniform(7, 10),
        "torque_per_kelvin": rng.uniform(1.05e-4, 1.4e-4),
    }
    return World(Bimetal, constants, stages, budget=4600)
