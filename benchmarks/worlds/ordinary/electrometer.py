"""Moderately hard. A light plate on a spring faces a fixed electrode, 20 mm away. One switch
charges the pair from a high-voltage supply, and another earths it. The voltage is read in kV.

Draw the plate in to a mark, and leave both switches open. The test's mark is near the point, a
third of the way across, beyond which the spring cannot hold the plate.

TRUE LAWS
A large fixed capacitor across the plates charges and drains through equal resistors:
    dV/dt = (charge (supply - V) - earth V) / rc
The plates attract with the square of the field between them:
    F = attraction (V / (0.02 - travel))^2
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

PERIOD_S, GAP_M = 0.04, 0.02

MJCF = """
<mujoco>
  <option timestep="0.01"/>
  <default><geom type="box" size="0.0005 0.05 0.05" contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="electrode" pos="0.02 0 0.1"><geom rgba="0.8 0.6 0.2 1"/></body>
    <body name="plate" pos="0 0 0.1">
      <joint name="travel" type="slide" axis="1 0 0" range="-0.01 0.016" stiffness="1"
             damping="0.15"/>
      <geom mass="0.01" rgba="0.8 0.8 0.8 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Electrostatics(Simulator):
    supply = unknown(2, 30, "kV")
    rc = unknown(0.5, 30, "s")
    attraction = unknown(5e-9, 5e-7, "N m2/kV2")

    def mechanisms(self):
        electrode, plate = self["electrode"], self["plate"]
        kv = electrode["kv"]
        change = electrode["charge"] * (self.supply - kv) - electrode["earth"] * kv
        electrode["kv"] += change * PERIOD_S / self.rc
        field = electrode["kv"] / max(GAP_M - plate["travel"], 0.004)
        plate.push((self.attraction * field**2, 0, 0))


@predicate("electrode")
def isolated(sim, electrode):
    return not (electrode["charge"] or electrode["earth"])


@predicate("plate")
def clear(sim, plate):
    return (0.012 - plate["travel"]) / 0.004


def make(rng):
    things = {
        "electrode": Thing("electrode", {"charge": 0, "earth": 0, "kv": 0}),
        "plate": Thing("plate"),
    }
    switches = ["electrode.charge", "electrode.earth"]
    scene = Scene(
        MJCF, things, noise={"position": 5e-5, "kv": 0.04}, period_s=PERIOD_S, inputs=switches
    )

    def stage(name, mark_m, training):
        @predicate("plate")
        def at_mark(sim, plate):
            return 1 - abs(plate["travel"] - mark_m) / 0.0003

        def trim(sim, steps):
            close, other = switches if sim["plate"]["travel"] < mark_m else switches[::-1]
            return [Set(other, 0), Set(close, 1), Wait(steps), Set(close, 0), Wait(40)]

        return Stage(
            Task(
                name,
                scene,
                [at_mark("plate"), isolated("electrode")],
                rules=[clear("plate")],
                hold_steps=20,
                sketches=[Sketch(trim, steps=Count(0, 170))],
                training=training,
            )
        )

    stages = [
        stage("a slight pull", rng.uniform(0.0018, 0.0024), True),
        stage("near the brink", rng.uniform(0.0044, 0.0048), False),
    ]
    constants = {
        "supply": rng.uniform(7.5, 8.5),
        "rc": rng.uniform(4, 5),
        "attraction": rng.uniform(4e-8, 5e-8),
    }
    return World(Electrostatics, constants, stages, budget=3600)
