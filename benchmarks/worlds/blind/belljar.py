"""Moderately hard. In an evacuated jar, an electric element is buried in a blackened metal block.
Each has a thermocouple.

Bring the block to a temperature and keep it there, without burning the element out.

True laws: heat is conducted from the element to the block in proportion to their difference in
temperature. The block loses heat only by radiation (Stefan and Boltzmann, in kelvins).

    C_e dT_e/dt = P - G (T_e - T_b)        C_b dT_b/dt = G (T_e - T_b) - e (T_b^4 - T_room^4)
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

PERIOD_S, ROOM_K, FULL_W = 1.0, 293.0, 80.0

MJCF = """
<mujoco>
  <option timestep="1"/>
  <worldbody>
    <geom type="plane" size="0.3 0.3 0.1"/>
    <body name="element" pos="0 0 0.1">
      <geom type="cylinder" size="0.003 0.03" rgba="0.9 0.4 0.2 1"/>
    </body>
    <body name="block" pos="0 0 0.09">
      <geom type="box" size="0.02 0.005 0.02" rgba="0.1 0.1 0.1 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Radiating(Simulator):
    element_capacity = unknown(2, 20, "J/K")
    block_capacity = unknown(4, 60, "J/K")
    conductance = unknown(0.08, 2, "W/K")
    emission = unknown(2e-11, 2e-9, "W/K^4")

    def mechanisms(self):
        element, block = self["element"], self["block"]
        conducted_w = self.conductance * (element["temp_k"] - block["temp_k"])
        radiated_w = self.emission * (block["temp_k"] ** 4 - ROOM_K**4)
        supplied_w = min(max(element["watts"], 0), FULL_W)
        element["temp_k"] += (supplied_w - conducted_w) * PERIOD_S / self.element_capacity
        block["temp_k"] += (conducted_w - radiated_w) * PERIOD_S / self.block_capacity


@predicate("element")
def intact(sim, element):
    return (880 - element["temp_k"]) / 40


def boost_and_hold(sim, boost_steps, hold_w):
    boost = [Set("element.watts", FULL_W), Wait(boost_steps - 1)] if boost_steps else []
    return [*boost, Set("element.watts", hold_w), Wait(95)]


def make(rng):
    things = {
        "element": Thing("element", {"watts": 0, "temp_k": ROOM_K}),
        "block": Thing("block", {"temp_k": ROOM_K}),
    }
    scene = Scene(MJCF, things, noise={"temp_k": 1.0}, period_s=PERIOD_S, inputs=["element.watts"])

    def stage(name, target_k, training):
        @predicate("block")
        def at_temperature(sim, block):
            return 1 - abs(block["temp_k"] - target_k) / 6

        sketch = Sketch(boost_and_hold, boost_steps=Count(0, 125), hold_w=Between(0, 45))
        return Stage(
            Task(
                name,
                scene,
                [at_temperature("block")],
                rules=[intact("element")],
                hold_steps=50,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("hot", rng.uniform(440, 470), True),
        stage("much hotter", rng.uniform(580, 610), False),
    ]
    constants = {
        "element_capacity": rng.uniform(4, 6),
        "block_capacity": rng.uniform(13, 16),
        "conductance": rng.uniform(0.4, 0.55),
        "emission": rng.uniform(1.7e-10, 2.4e-10),
    }
    return World(Radiating, constants, stages, budget=4200)
