"""Middling. A ring magnet slides on an oiled upright rod, and rests on a collar above a small coil.

Float the ring at a mark, without letting it leap far past.

True laws: the coil repels the ring as one dipole does another, in proportion to the current and to
the inverse fourth power of the distance r between them. The oil resists in proportion to speed.

    F = k I / r^4 - b v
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

MJCF = """
<mujoco>
  <option timestep="0.0025" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0.3 0.3 0.1"/>
    <body name="coil" pos="0 0 0.01">
      <geom type="cylinder" size="0.02 0.01" rgba="0.8 0.5 0.2 1"/>
    </body>
    <body name="ring" pos="0 0 0.07">
      <joint name="rise" type="slide" axis="0 0 1" range="0 0.2" solreflimit="0.005 1"/>
      <geom type="cylinder" size="0.015 0.004" mass="0.02" rgba="0.3 0.3 0.35 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Repulsion(Simulator):
    strength = unknown(5e-7, 5e-5, "N m^4/A")
    oil = unknown(0.03, 3, "N s/m")

    def setup(self):
        self["ring"].set_damping(self.oil)

    def mechanisms(self):
        ring, coil = self["ring"], self["coil"]
        ring.push((0, 0, self.strength * coil["amps"] / ring.distance_m(coil) ** 4))


def raise_in_two(sim, first_amps, then_amps):
    afloat = sim["ring"]["rise"] > 0.005
    first = [] if afloat else [Set("coil.amps", first_amps), Wait(35)]
    return [*first, Set("coil.amps", then_amps), Wait(110)]


def make(rng):
    things = {"coil": Thing("coil", {"amps": 0}), "ring": Thing("ring")}
    scene = Scene(MJCF, things, noise={"position": 0.0003}, period_s=0.01, inputs=["coil.amps"])

    def stage(name, mark_m, training):
        @predicate("ring")
        def floats_at_mark(sim, ring):
            return 1 - abs(ring["rise"] - mark_m) / 0.0012

        @predicate("ring")
        def no_leap(sim, ring):
            return (mark_m + 0.012 - ring["rise"]) / 0.004

        sketch = Sketch(raise_in_two, first_amps=Between(0, 2.5), then_amps=Between(0, 4))
        return Stage(
            Task(
                name,
                scene,
                [floats_at_mark("ring")],
                rules=[no_leap("ring")],
                hold_steps=30,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a low mark", rng.uniform(0.014, 0.018), True),
        stage("a high mark", rng.uniform(0.03, 0.034), False),
    ]
    constants = {"strength": rng.uniform(4.6e-6, 6e-6), "oil": rng.uniform(0.26, 0.36)}
    return World(Repulsion, constants, stages, budget=2600)
