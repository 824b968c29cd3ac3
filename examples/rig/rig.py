"""A rig of your own. Play it with: truetwin solve examples/rig/rig.py --out run

The agent is told that a cart is on a rail, and nothing of what moves it.
"""

import json
import subprocess
import sys
from pathlib import Path

from truetwin.explore import (
    Between,
    Count,
    RigWorld,
    Scene,
    Set,
    Sketch,
    Task,
    Thing,
    Wait,
    predicate,
)

MJCF = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <body name="cart" pos="0 0 0.03">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.04 0.03 0.02" mass="0.5"/>
    </body>
  </worldbody>
</mujoco>"""


class Cart:
    def __init__(self):
        command, pipe = [sys.executable, Path(__file__).with_name("hardware.py")], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def observe(self):
        return {"cart.rail": self.ask("observe")["place_m"]}

    def act(self, commands):
        self.ask("act", volts=commands["cart.volts"])

    def reset(self, task):
        self.ask("reset")

    def close(self):
        self.process.communicate()

    def ask(self, do, **more):
        print(json.dumps({"do": do, **more}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def drive(sim, volts, steps):
    return [Set("cart.volts", volts), Wait(steps), Set("cart.volts", 0), Wait(70)]


def make(rng):
    things, noise = {"cart": Thing("cart", {"volts": 0})}, {"position": 0.001}
    scene = Scene(MJCF, things, noise=noise, period_s=0.05, inputs=["cart.volts"], latency_s=0.1)

    def task(name, mark_m, training):
        @predicate("cart")
        def parked(sim, cart):
            return min(1 - abs(cart["rail"] - mark_m) / 0.01, 1 - cart.speed / 0.01)

        sketch = Sketch(drive, volts=Between(-2, 2), steps=Count(0, 40))
        return Task(
            name, scene, [parked("cart")], hold_steps=5, sketches=[sketch], training=training
        )

    return RigWorld(Cart(), [task("near", 0.25, True), task("far", 0.9, False)], budget=2000)
