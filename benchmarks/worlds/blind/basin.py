"""Plain. A hot tap and a cold tap run into a basin that has a depth gauge and a thermometer.

Draw a given amount of water at a given temperature. There is no drain.

True laws: each open tap gives its own steady flow q, at its own temperature T_tap. The water mixes
at once and loses no heat.

    dV/dt = sum of q        dT/dt = sum of q (T_tap - T) / V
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

PERIOD_S, BRIM_L = 1.0, 8.0

MJCF = """
<mujoco>
  <option timestep="1"/>
  <worldbody>
    <geom type="plane" size="0.5 0.5 0.1"/>
    <body name="basin" pos="0 0 0.06"><geom type="cylinder" size="0.15 0.06"/></body>
    <body name="hot" pos="-0.05 0 0.25">
      <geom type="cylinder" size="0.012 0.03" rgba="0.8 0.2 0.2 1"/>
    </body>
    <body name="cold" pos="0.05 0 0.25">
      <geom type="cylinder" size="0.012 0.03" rgba="0.2 0.3 0.8 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Mixing(Simulator):
    hot_flow = unknown(0.005, 0.5, "L/s")
    cold_flow = unknown(0.005, 0.5, "L/s")
    hot_c = unknown(35, 95, "deg C")
    cold_c = unknown(2, 30, "deg C")

    def mechanisms(self):
        basin = self["basin"]
        taps = ("hot", self.hot_flow, self.hot_c), ("cold", self.cold_flow, self.cold_c)
        for tap, flow, tap_c in taps:
            if self[tap]["open"]:
                added_l = flow * PERIOD_S
                basin["litres"] = max(basin["litres"], 0) + added_l
                basin["temp_c"] += (tap_c - basin["temp_c"]) * added_l / basin["litres"]


@predicate("hot_tap", "cold_tap")
def both_shut(sim, hot, cold):
    return not (hot["open"] or cold["open"])


@predicate("basin")
def below_brim(sim, basin):
    return BRIM_L - basin["litres"]


def draw_water(sim, hot_steps, cold_steps):
    plan = []
    for tap, steps in (("hot", hot_steps), ("cold", cold_steps)):
        if steps:
            plan += [Set(f"{tap}.open", 1), Wait(steps - 1)]
        plan.append(Set(f"{tap}.open", 0))
    return [*plan, Wait(8)]


def make(rng):
    things = {
        "basin": Thing("basin", {"litres": 0.5, "temp_c": 20}),
        "hot": Thing("hot_tap", {"open": 0}),
        "cold": Thing("cold_tap", {"open": 0}),
    }
    scene = Scene(
        MJCF,
        things,
        noise={"litres": 0.04, "temp_c": 0.3},
        period_s=PERIOD_S,
        inputs=["hot.open", "cold.open"],
    )

    def stage(name, litres, temp_c, training):
        @predicate("basin")
        def filled(sim, basin):
            return 1 - abs(basin["litres"] - litres) / 0.2

        @predicate("basin")
        def tempered(sim, basin):
            return 1 - abs(basin["temp_c"] - temp_c) / 1.2

        goal = [filled("basin"), tempered("basin"), both_shut("hot", "cold")]
        sketch = Sketch(draw_water, hot_steps=Count(0, 110), cold_steps=Count(0, 70))
        return Stage(
            Task(
                name,
                scene,
                goal,
                rules=[below_brim("basin")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a little, lukewarm", rng.uniform(3.5, 4.2), rng.uniform(26, 30), True),
        stage("more, and hotter", rng.uniform(5.8, 6.5), rng.uniform(40, 44), False),
    ]
    constants = {
        "hot_flow": rng.uniform(0.05, 0.065),
        "cold_flow": rng.uniform(0.07, 0.1),
        "hot_c": rng.uniform(58, 70),
        "cold_c": rng.uniform(8, 14),
    }
    return World(Mixing, constants, stages, budget=3000)
