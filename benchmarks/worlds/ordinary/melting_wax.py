"""Moderately hard. A pot of wax stands on a heavy hot plate, which goes on warming it after it is
switched off. Both temperatures are read in degrees Celsius, and so is the share that has melted.

In training, leave the wax part melted. In the test, leave it liquid at a set temperature.

TRUE LAWS
Heat flows from the plate, at P, to the wax, at W, and to the room, in proportion to each
difference. The wax has 0.6 of the plate's heat capacity:
    dP/dt = heating on - 0.6 contact (P - W) - loss (P - 20)
    dH/dt = contact (P - W)
The wax's heat H, in kelvins, raises its temperature, except while it melts:
    melted = clip((H - melting_point) / latent, 0, 1)
    W = H - latent melted
"""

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

PERIOD_S, ROOM_C, CAPACITY_RATIO = 2.0, 20, 0.6

MJCF = """
<mujoco>
  <option timestep="2"/>
  <worldbody>
    <body name="plate" pos="0 0 0.01">
      <geom type="cylinder" size="0.07 0.01" rgba="0.2 0.2 0.2 1"/>
    </body>
    <body name="wax" pos="0 0 0.04">
      <geom type="cylinder" size="0.03 0.02" rgba="1 0.95 0.8 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Melting(Simulator):
    heating = unknown(0.1, 5, "K/s")
    contact = unknown(0.003, 0.2, "1/s")
    loss = unknown(2e-4, 2e-2, "1/s")
    melting_point = unknown(30, 90, "C")
    latent = unknown(20, 250, "K")

    def mechanisms(self):
        plate, wax = self["plate"], self["wax"]
        flow = self.contact * (plate["temperature"] - wax["temperature"])
        lost = CAPACITY_RATIO * flow + self.loss * (plate["temperature"] - ROOM_C)
        plate["temperature"] += (self.heating * plate["on"] - lost) * PERIOD_S
        heat = wax["temperature"] + self.latent * wax["melted"] + flow * PERIOD_S
        wax["melted"] = min(max((heat - self.melting_point) / self.latent, 0), 1)
        wax["temperature"] = heat - self.latent * wax["melted"]


@predicate("plate")
def off(sim, plate):
    return not plate["on"]


def warm(sim, steps):
    return [Set("plate.on", 1), Wait(steps), Set("plate.on", 0), Wait(55)]


def make(rng):
    things = {
        "plate": Thing("plate", {"on": 0, "temperature": ROOM_C}),
        "wax": Thing("wax", {"temperature": ROOM_C, "melted": 0}),
    }
    scene = Scene(
        MJCF,
        things,
        noise={"temperature": 0.4, "melted": 0.02},
        period_s=PERIOD_S,
        inputs=["plate.on"],
    )

    def stage(name, feature, mark, tolerance, training):
        @predicate("wax")
        def ready(sim, wax):
            return 1 - abs(wax[feature] - mark) / tolerance

        @predicate("wax")
        def not_overdone(sim, wax):
            return 2 - (wax[feature] - mark) / tolerance

        return Stage(
            Task(
                name,
                scene,
                [ready("wax"), off("plate")],
                rules=[not_overdone("wax")],
                hold_steps=15,
                sketches=[Sketch(warm, steps=Count(0, 170))],
                training=training,
            )
        )

    stages = [
        stage("part melted", "melted", rng.uniform(0.55, 0.7), 0.05, True),
        stage("hot and liquid", "temperature", rng.uniform(76, 82), 2.0, False),
    ]
    constants = {
        "heating": rng.uniform(0.65, 0.8),
        "contact": rng.uniform(0.025, 0.035),
        "loss": rng.uniform(0.0015, 0.0022),
        "melting_point": rng.uniform(50, 60),
        "latent": rng.uniform(70, 90),
    }
    return World(Melting, constants, stages, budget=3800)
