"""Plain. A cart on a level rail is driven by a direct-current motor, whose voltage is set.

Park it at a mark without overrunning. In the test it is loaded, and must go further the other way.

TRUE LAWS
The motor pulls in proportion to its voltage U, less its back EMF, which grows with the speed v and
so brakes the cart at zero volts. The gears add a dry friction:
    F = pull U - braking v - friction sign(v)
"""

import math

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
  <option timestep="0.01"/>
  <worldbody>
    <geom type="plane" size="2 0.3 0.1" contype="0" conaffinity="0"/>
    <body name="cart" pos="0 0 0.03">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.08 0.04 0.02" mass="{mass_kg}" rgba="0.2 0.4 0.8 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Motor(Simulator):
    pull = unknown(0.05, 5, "N/V")
    braking = unknown(0.3, 30, "N s/m")
    friction = unknown(0.03, 3, "N")

    def setup(self):
        self["cart"].set_damping(self.braking)
        self["cart"].set_joint_friction(self.friction)

    def mechanisms(self):
        cart = self["cart"]
        cart.push((self.pull * cart["volts"], 0, 0))


def make(rng):
    def stage(name, mass_kg, mark_m, training):
        scene = Scene(
            MJCF.format(mass_kg=mass_kg),
            {"cart": Thing("cart", {"volts": 0})},
            noise={"position": 0.002},
            period_s=0.04,
            inputs=["cart.volts"],
        )

        @predicate("cart")
        def parked(sim, cart):
            return min(1 - abs(cart["rail"] - mark_m) / 0.015, 1 - abs(cart.rate("rail")) / 0.01)

        @predicate("cart")
        def not_overrun(sim, cart):
            return (0.04 - (cart["rail"] - mark_m) * math.copysign(1, mark_m)) / 0.025

        def drive(sim, volts, steps):
            towards = math.copysign(volts, mark_m - sim["cart"]["rail"])
            return [Set("cart.volts", towards), Wait(steps), Set("cart.volts", 0), Wait(45)]

        sketch = Sketch(drive, volts=Between(1.5, 6), steps=Count(0, 90))
        return Stage(
            Task(
                name,
                scene,
                [parked("cart")],
                rules=[not_overrun("cart")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("empty", 0.8, rng.uniform(0.5, 0.7), True),
        stage("loaded", 2.0, -rng.uniform(1.0, 1.2), False),
    ]
    constants = {
        "pull": rng.uniform(0.45, 0.6),
        "braking": rng.uniform(3.5, 4.5),
        "friction": rng.uniform(0.25, 0.45),
    }
    return World(Motor, constants, stages, budget=2400)
