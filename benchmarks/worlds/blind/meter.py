"""Middling. A small lamp hangs over the table, and the arm moves a light meter that faces up.

Put the meter down where it has a given reading. In the test, the lamp hangs lower and elsewhere.

True law: the lamp's light falls off as the inverse square of the distance r, and as the cosine of
its angle from the meter's upward axis. The room adds a constant. Nothing casts a shadow.

    lux = room + I cos(angle) / r^2
"""

from truetwin.explore import (
    Between,
    Grip,
    Pick,
    Place,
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

ROOM_LUX = 40.0

MJCF = """
<mujoco>
  <option timestep="0.008" cone="elliptic" impratio="3"/>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body name="lamp" pos="{x_m} 0.2 {height_m}">
      <geom type="sphere" size="0.012" contype="0" conaffinity="0" rgba="1 0.95 0.6 1"/>
    </body>
    <body name="meter" pos="0.42 -0.28 0.02">
      <freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.08" rgba="0.2 0.2 0.25 1"/>
    </body>
  </worldbody>
</mujoco>"""


class Lighting(Simulator):
    intensity_cd = unknown(4, 400, "cd")

    def mechanisms(self):
        lamp, meter = self["lamp"], self["meter"]
        meter["lux"] = ROOM_LUX
        if lamp["on"]:
            range_m = max(meter.distance_m(lamp), 0.02)
            cosine = (lamp.position_m - meter.position_m) @ meter.axes[2] / range_m
            meter["lux"] += self.intensity_cd * max(cosine, 0) / range_m**2


@predicate("meter")
def put_down(sim, meter):
    return not meter.held and meter["z"] < 0.03


def set_out(sim, aside_m):
    x, y, _ = sim["lamp"].position_m
    light = [] if sim["lamp"]["on"] else [Set("lamp.on", 1)]
    pick = [] if sim["meter"].held else [Pick("meter")]
    return [*light, *pick, Place(x, y - aside_m, 0.02), Wait(6)]


def make(rng):
    things = {
        "lamp": Thing("lamp", {"on": 0}),
        "meter": Thing("meter", {"lux": ROOM_LUX}, Grip(0.04)),
    }

    def stage(name, height_m, lux, training):
        @predicate("meter")
        def reads_right(sim, meter):
            return 1 - abs(meter["lux"] / lux - 1) / 0.07

        mjcf = MJCF.format(x_m=rng.uniform(0.45, 0.55), height_m=height_m)
        scene = Scene(
            mjcf,
            things,
            noise={"position": 0.002, "lux": 4},
            arm=True,
            travel_m=0.1,
            inputs=["lamp.on"],
        )
        sketch = Sketch(set_out, aside_m=Between(0.03, 0.42))
        return Stage(
            Task(
                name,
                scene,
                [reads_right("meter"), put_down("meter")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a bright spot", 0.28, rng.uniform(350, 420), True),
        stage("a dim spot", 0.2, rng.uniform(190, 230), False),
    ]
    return World(Lighting, {"intensity_cd": rng.uniform(32, 44)}, stages, budget=1400)
