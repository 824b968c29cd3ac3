"""Moderately hard. A soft coil spring lies on the bench, and a motor pulls a hook on its free end.
The MJCF has the spring's stiffness k, and takes it to be perfectly elastic.

Leave the spring longer by a given amount, with no load on it. It cannot be shortened.

True law: past its elastic limit the spring takes a permanent set s, which is not observed. The
limit rises in proportion to the set (work hardening).

    tension = k (x - s)        s grows just enough to keep  tension <= F_limit + H s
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

STIFFNESS = 40.0  # N/m

MJCF = f"""
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0.6 0.3 0.1"/>
    <body name="hook" pos="0.1 0 0.02">
      <joint name="stretch" type="slide" axis="1 0 0" stiffness="{STIFFNESS}" damping="4"/>
      <geom type="sphere" size="0.01" mass="0.05" rgba="0.7 0.7 0.75 1"/>
    </body>
  </worldbody>
  <actuator><motor name="pull" joint="stretch" ctrlrange="0 5"/></actuator>
</mujoco>"""


class Yielding(Simulator):
    limit_n = unknown(0.3, 10, "N")
    hardening = unknown(2, 100, "N/m")

    def mechanisms(self):
        hook = self["hook"]
        needed_m = (STIFFNESS * hook["stretch"] - self.limit_n) / (STIFFNESS + self.hardening)
        self.memory["set_m"] = max(self.memory["set_m"], needed_m)
        hook.push((STIFFNESS * self.memory["set_m"], 0, 0))


@predicate()
def unloaded(sim):
    return bool(sim.action[sim.scene.commands.index("pull")] <= 0)


@predicate("hook")
def on_the_bench(sim, hook):
    return (0.35 - hook["stretch"]) / 0.05


def pull_and_release(sim, force_n):
    return [Set("pull", force_n), Wait(65), Set("pull", 0), Wait(30)]


def make(rng):
    scene = Scene(MJCF, {"hook": Thing("hook")}, noise={"position": 0.0007}, period_s=0.05)

    def stage(name, mark_m, training):
        @predicate("hook")
        def rests_at_mark(sim, hook):
            near = 1 - abs(hook["stretch"] - mark_m) / 0.004
            return min(near, 1 - abs(hook.rate("stretch")) / 0.005)

        sketch = Sketch(pull_and_release, force_n=Between(0.5, 4.5))
        return Stage(
            Task(
                name,
                scene,
                [rests_at_mark("hook"), unloaded()],
                rules=[on_the_bench("hook")],
                hold_steps=5,
                sketches=[sketch],
                training=training,
            )
        )

    stages = [
        stage("a little longer", rng.uniform(0.025, 0.035), True),
        stage("much longer", rng.uniform(0.075, 0.095), False),
    ]
    constants = {"limit_n": rng.uniform(1.6, 2.2), "hardening": rng.uniform(14, 19)}
    return World(Yielding, constants, stages, budget=2600)
