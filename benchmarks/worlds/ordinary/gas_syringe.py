"""Moderately hard. A sealed syringe holds a column of air, 0.1 m long, and a heating wire. Its
oiled piston works against a light spring. The air's temperature is read in degrees Celsius.

Hold the piston out at a mark. The test's mark is about three times as far.

TRUE LAWS
The wire heats with the square of its current I, and the air cools to the room by Newton's law:
    dT/dt = heating I^2 - (T - 20) / cooling
The air is an ideal gas, and the atmosphere presses on the piston's other side:
    F = atmosphere ((T + 273) / 293 * 0.1 / (0.1 + stroke) - 1)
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

PERIOD_S, COLUMN_M, ROOM_C, ZERO_C_K, FULL_A = 0.1, 0.1, 20, 273, 2

MJCF = """
<mujoco>
  <option timestep="0.025"/>
  <default><geom type="cylinder" zaxis="1 0 0" contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="barrel" pos="0 0 0.05">
      <geom pos="0.09 0 0" size="0.007 0.09" rgba="0.8 0.9 1 0.4"/>
    </body>
    <body name="piston" pos="0.1 0 0.05">
      <joint name="stroke" type="slide" axis="1 0 0" range="-0.05 0.08" stiffness="20"
             damping="40"/>
      <geom size="0.0056 0.005" mass="0.03" rgba="0.2 0.2 0.2 1"/>
    </body>
  </worldbody>
</mujoco>"""


class HotAir(Simulator):
    heating = unknown(1, 50, "K/s/A2")
    cooling = unknown(1, 40, "s")
    atmosphere = unknown(2, 40, "N")

    def mechanisms(self):
        barrel, piston = self["barrel"], self["piston"]
        loss = (barrel["temperature"] - ROOM_C) / self.cooling
        barrel["temperature"] += (self.heating * barrel["current"] ** 2 - loss) * PERIOD_S
        warmed = (barrel["temperature"] + ZERO_C_K) / (ROOM_C + ZERO_C_K)
        atmospheres = warmed * COLUMN_M / (COLUMN_M + piston["stroke"])
        piston.push((self.atmosphere * (atmospheres - 1), 0, 0))


@predicate("barrel")
def not_scorched(sim, barrel):
    return (190 - barrel["temperature"]) / 20


def make(rng):
    things = {
        "barrel": Thing("barrel", {"current": 0, "temperature": ROOM_C}),
        "piston": Thing("piston"),
    }
    scene = Scene(
        MJCF,
        things,
        noise={"position": 0.0003, "temperature": 1.0},
        period_s=PERIOD_S,
        inputs=["barrel.current"],
    )

    def stage(name, mark_m, training):
        @predicate("piston")
        def at_mark(sim, piston):
            return 1 - abs(piston["stroke"] - mark_m) / 0.001

        def rush_then_hold(sim, steps, current):
            rush = FULL_A if sim["piston"]["stroke"] < mark_m else 0
            return [
                Set("barrel.current", rush),
                Wait(steps),
                Set("barrel.current", current),
                Wait(90),
            ]

        sketch = Sketch(rush_then_hold, steps=Count(0, 80), current=Between(0, FULL_A))
        return Stage(
            Task(
                name,
                scene,
                [at_mark("piston")],
                rules=[not_scorched("barrel")],
                hold_steps=40,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a short stroke", rng.uniform(0.01, 0.013), True),
        stage("a long stroke", rng.uniform(0.031, 0.035), False),
    ]
    constants = {
        "heating": rng.uniform(9, 11),
        "cooling": rng.uniform(5, 7),
        "atmosphere": rng.uniform(9, 11),
    }
    return World(HotAir, constants, stages, budget=3200)
