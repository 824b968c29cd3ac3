"""A shunter couples to a wagon if it stays close with its coupler live.
Draw the wagon, whose bearings drag, back to the dock.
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

MJCF = """
<mujoco>
  <option timestep="0.008" cone="elliptic" impratio="3"/>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body name="shunter" pos="0 0 0.03">
      <joint name="line" type="slide" axis="0 1 0" damping="2"/>
      <geom type="box" size="0.02 0.03 0.015" mass="0.4"/>
    </body>
    <body name="wagon" pos="0 0.16 0.03">
      <joint name="siding" type="slide" axis="0 1 0" damping="0.3"/>
      <geom type="box" size="0.02 0.03 0.015" mass="0.3"/>
    </body>
  </worldbody>
  <actuator><motor name="motor" joint="line" gear="0.1" ctrlrange="-1 1"/></actuator>
</mujoco>"""


class Yard(Simulator):
    reach_m = unknown(0.03, 0.2, "m")
    coupling = unknown(3, 100, "steps")
    drag = unknown(0.1, 10, "N s/m")

    def setup(self):
        self["wagon"].set_damping(self.drag)

    def mechanisms(self):
        shunter, wagon = self["shunter"], self["wagon"]
        close = shunter["coupler"] > 0.5 and shunter.distance_m(wagon) < self.reach_m
        if self.lasted("close", close) >= self.coupling and not wagon.is_welded_to(shunter):
            wagon.weld_to(shunter)


@predicate("wagon")
def still(sim, wagon):
    return 1 - abs(wagon.rate("siding")) / 0.005


def fetch(sim, out, dwell, back):
    approach = [Set("motor", 1), Wait(out), Set("motor", 0)]
    couple = [Set("shunter.coupler", 1), Wait(dwell), Set("shunter.coupler", 0)]
    return [*approach, *couple, Set("motor", -1), Wait(back), Set("motor", 0), Wait(16)]


def make(rng):
    things = {"shunter": Thing("shunter", {"coupler": 0})}
    scene = Scene(MJCF, things, noise={"position": 0.002}, inputs=["shunter.coupler"])

    def stage(name, start_m, dock_m, training):
        @predicate("wagon")
        def docked(sim, wagon):
            return 1 - abs(wagon["siding"] - dock_m) / 0.015

        @predicate("wagon")
        def on_line(sim, wagon):
            return (wagon["siding"] - dock_m + 0.05) / 0.015

        goal, rules = [docked("wagon"), still("wagon")], [on_line("wagon")]
        sketches = [Sketch(fetch, out=Count(15, 55), dwell=Count(5, 60), back=Count(10, 130))]
        task = Task(
            name, scene, goal, rules=rules, hold_steps=4, sketches=sketches, training=training
        )
        return Stage(task, {"wagon.siding": start_m})

    stages = [
        stage("the near wagon", 0.0, -0.08, True),
        stage("the far wagon", rng.uniform(0.05, 0.07), rng.uniform(-0.16, -0.13), False),
    ]
    constants = {
        "reach_m": rng.uniform(0.075, 0.09),
        "coupling": int(rng.integers(14, 26)),
        "drag": rng.uniform(0.9, 1.5),
    }
    return World(Yard, constants, stages, budget=5000)
