"""Moderately hard. A model engine runs up to a wagon, couples to it, and draws it back to a mark.

The test's wagon is loaded, so the speed that coupled the empty one may break it.

TRUE LAWS
What happens when the buffers meet depends on the energy of the impact, with v the closing speed,
m the engine's mass and M the wagon's:
    E = m M / (m + M) v^2 / 2
Below `latching` the wagon is only pushed. Above it the coupler latches, and joins the two rigidly.
Above `breaking` the coupler breaks instead, for good.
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

ENGINE_KG, LENGTH_M, TOUCHING_M, BACK_M_S = 1.0, 0.1, 0.003, 0.3

MJCF = """
<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom type="box" size="0.05 0.02 0.02" condim="1"/>
    <joint type="slide" axis="1 0 0"/>
  </default>
  <worldbody>
    <body name="engine" pos="{engine_x} 0 0.03">
      <joint name="engine.rail"/><geom mass="1" rgba="0.1 0.4 0.2 1"/>
    </body>
    <body name="wagon" pos="0 0 0.03">
      <joint name="wagon.rail" frictionloss="0.8"/><geom mass="{wagon_kg}" rgba="0.6 0.3 0.2 1"/>
    </body>
  </worldbody>
  <actuator><velocity name="drive" joint="engine.rail" kv="60" ctrlrange="-0.6 0.6"/></actuator>
</mujoco>"""


def gap_m(sim):
    return sim["wagon"]["x"] - sim["engine"]["x"] - LENGTH_M


class Coupling(Simulator):
    latching = unknown(0.001, 0.05, "J")
    breaking = unknown(0.004, 0.2, "J")

    def mechanisms(self):
        engine, wagon = self["engine"], self["wagon"]
        if gap_m(self) < TOUCHING_M and not (wagon["coupled"] or wagon["broken"]):
            reduced_kg = ENGINE_KG * wagon["kg"] / (ENGINE_KG + wagon["kg"])
            energy = reduced_kg * self.memory["closing"] ** 2 / 2
            if energy > self.breaking:
                wagon["broken"] = 1
            elif energy > self.latching:
                wagon["coupled"] = 1
                wagon.weld_to(engine)
        # An impact is over within a step, so it is judged by the speed a step before.
        self.memory["closing"] = max(engine.rate("rail") - wagon.rate("rail"), 0)


@predicate("wagon")
def whole(sim, wagon):
    return not wagon["broken"]


def make(rng):
    def stage(name, wagon_kg, run_up_m, mark_m, training):
        mjcf = MJCF.format(engine_x=-LENGTH_M - run_up_m, wagon_kg=wagon_kg)
        things = {"wagon": Thing("wagon", {"kg": wagon_kg, "coupled": 0, "broken": 0})}
        scene = Scene(mjcf, things, noise={"position": 0.001}, period_s=0.02)

        @predicate("wagon")
        def at_mark(sim, wagon):
            return min(1 - abs(wagon["rail"] - mark_m) / 0.015, 1 - abs(wagon.rate("rail")) / 0.02)

        def shunt(sim, speed, steps):
            plan, draw = [], -BACK_M_S
            if sim["wagon"]["coupled"]:
                draw = math.copysign(BACK_M_S, mark_m - sim["wagon"]["rail"])
            else:
                ahead_m = gap_m(sim)
                if ahead_m < 0.05:
                    plan += [Set("drive", -BACK_M_S), Wait(9)]
                    ahead_m += 10 * BACK_M_S * scene.period_s
                approach = math.ceil(ahead_m / speed / scene.period_s) + 3
                plan += [Set("drive", speed), Wait(min(approach, 120))]
            return [*plan, Set("drive", draw), Wait(steps), Set("drive", 0), Wait(15)]

        sketch = Sketch(shunt, speed=Between(0.1, 0.55), steps=Count(0, 80))
        return Stage(
            Task(
                name,
                scene,
                [at_mark("wagon")],
                rules=[whole("wagon")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("an empty wagon", 0.3, 0.1, -rng.uniform(0.12, 0.16), True),
        stage("a loaded wagon", 1.5, 0.14, -rng.uniform(0.28, 0.34), False),
    ]
    constants = {"latching": rng.uniform(0.006, 0.009), "breaking": rng.uniform(0.018, 0.024)}
    return World(Coupling, constants, stages, budget=2200)
