"""Moderately hard. A current source charges a large, leaky capacitor through a slow fuse.

Charge it to a voltage and switch off, with the fuse whole. At the test's voltage a small current
is lost to the leak, and a large one blows the fuse before it gets there.

TRUE LAWS
The capacitor gains the current I, less what leaks through a resistance:
    dV/dt = (I - V / leak) / capacitance
The fuse's heat H, which is not observed, follows the square of the current:
    dH/dt = ((I / rating)^2 - H) / delay
When H passes 1 the fuse blows for good, and then I = 0.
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

PERIOD_S = 0.1

MJCF = """
<mujoco>
  <option timestep="0.1"/>
  <worldbody>
    <body name="source" pos="-0.15 0 0.04"><geom type="box" size="0.06 0.05 0.04"/></body>
    <body name="fuse" pos="0 0 0.005">
      <geom type="capsule" size="0.003 0.01" zaxis="1 0 0" rgba="0.9 0.9 0.9 1"/>
    </body>
    <body name="capacitor" pos="0.1 0 0.04">
      <geom type="cylinder" size="0.025 0.04" rgba="0.1 0.2 0.7 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Circuit(Simulator):
    capacitance = unknown(0.2, 20, "F")
    leak = unknown(0.5, 50, "ohm")
    rating = unknown(1, 8, "A")
    delay = unknown(0.3, 8, "s")

    def mechanisms(self):
        fuse, capacitor = self["fuse"], self["capacitor"]
        amps = 0 if fuse["blown"] else self["source"]["current"]
        capacitor["volts"] += (amps - capacitor["volts"] / self.leak) / self.capacitance * PERIOD_S
        heat = self.memory["heat"]
        self.memory["heat"] += ((amps / self.rating) ** 2 - heat) * PERIOD_S / self.delay
        if self.memory["heat"] > 1:
            fuse["blown"] = 1


@predicate("source")
def off(sim, source):
    return source["current"] == 0


@predicate("fuse")
def whole(sim, fuse):
    return not fuse["blown"]


def charge(sim, current, steps):
    return [Set("source.current", current), Wait(steps), Set("source.current", 0), Wait(1)]


def make(rng):
    things = {
        "source": Thing("source", {"current": 0}),
        "fuse": Thing("fuse", {"blown": 0}),
        "capacitor": Thing("capacitor", {"volts": 0}),
    }
    scene = Scene(MJCF, things, noise={"volts": 0.04}, period_s=PERIOD_S, inputs=["source.current"])

    def stage(name, volts, training):
        @predicate("capacitor")
        def charged(sim, capacitor):
            return 1 - abs(capacitor["volts"] - volts) / 0.25

        @predicate("capacitor")
        def not_over(sim, capacitor):
            return (volts + 0.6 - capacitor["volts"]) / 0.4

        sketch = Sketch(charge, current=Between(0.5, 4.5), steps=Count(0, 180))
        return Stage(
            Task(
                name,
                scene,
                [charged("capacitor"), off("source")],
                rules=[whole("fuse"), not_over("capacitor")],
                hold_steps=2,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("half charge", rng.uniform(4.5, 5.2), True),
        stage("full charge", rng.uniform(8.0, 8.5), False),
    ]
    constants = {
        "capacitance": rng.uniform(1.7, 2.1),
        "leak": rng.uniform(3.8, 4.4),
        "rating": rng.uniform(2.8, 3.3),
        "delay": rng.uniform(1.2, 2.0),
    }
    return World(Circuit, constants, stages, budget=3200)
