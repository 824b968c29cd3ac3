"""A watering can drips whenever it is held, and wets a pot that it is held near.
Water the pots without running dry.
"""

from truetwin.explore import (
    Count,
    Grip,
    MoveTo,
    Pick,
    Place,
    Scene,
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
    <body name="pot_1" pos="0.58 0.12 0.02"><geom type="cylinder" size="0.03 0.02"/></body>
    <body name="pot_2" pos="0.36 0.2 0.02"><geom type="cylinder" size="0.03 0.02"/></body>
    <body name="can" pos="0.5 -0.17 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.15"/>
    </body>
  </worldbody>
</mujoco>"""


class Garden(Simulator):
    dripping = unknown(0.0002, 0.02, "a step")
    wetting = unknown(0.001, 0.1, "a step")
    reach_m = unknown(0.03, 0.3, "m")

    def mechanisms(self):
        can = self["can"]
        if can.held:
            can["water"] -= self.dripping
            for pot in self.things("pot"):
                if can.distance_m(pot) < self.reach_m:
                    pot["moisture"] += self.wetting


@predicate("pot")
def watered(sim, pot):
    return 1 - abs(pot["moisture"] - 0.8) / 0.07


@predicate("can")
def not_dry(sim, can):
    return can["water"] / 0.1


@predicate("can")
def put_down(sim, can):
    return not can.held


def over(sim, pot, steps):
    x, y, _ = sim[pot].position_m
    return [MoveTo(x, y, 0.08), Wait(steps)]


def one(sim, steps):
    return [Pick("can"), *over(sim, "pot_1", steps), Place(0.5, -0.17, 0.02)]


def both(sim, first, second):
    pours = [*over(sim, "pot_1", first), *over(sim, "pot_2", second)]
    return [Pick("can"), *pours, Place(0.5, -0.17, 0.02)]


def make(rng):
    things = {
        "pot_1": Thing("pot", {"moisture": 0.1}),
        "pot_2": Thing("pot", {"moisture": 0.1}),
        "can": Thing("can", {"water": 1}, Grip(0.04)),
    }
    noise = {"position": 0.003, "moisture": 0.025, "water": 0.02}
    scene = Scene(MJCF, things, noise=noise, arm=True, travel_m=0.18)
    rules = [not_dry("can")]
    training = Task(
        "one pot",
        scene,
        [watered("pot_1"), put_down("can")],
        rules=rules,
        sketches=[Sketch(one, steps=Count(1, 110))],
    )
    test = Task(
        "two pots",
        scene,
        [watered("pot_1"), watered("pot_2"), put_down("can")],
        rules=rules,
        sketches=[Sketch(both, first=Count(1, 90), second=Count(1, 90))],
        training=False,
    )
    start = {"pot_1.moisture": rng.uniform(0.38, 0.48), "pot_2.moisture": rng.uniform(0.18, 0.28)}
    constants = {
        "dripping": rng.uniform(0.003, 0.004),
        "wetting": rng.uniform(0.009, 0.013),
        "reach_m": rng.uniform(0.085, 0.11),
    }
    return World(Garden, constants, [Stage(training), Stage(test, start)], budget=5000)
