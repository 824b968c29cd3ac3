"""Plain. A light foam ball is kicked up at 45 degrees, and stops nearly dead where it lands.

It must come to rest on a mat, and never go past it. The test's mat is over twice as far.

TRUE LAWS
The air resists the ball with the square of its speed:
    F = -drag |v| v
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

MAT_M = 0.07

# Held for one step, the kick's value is about the speed that it gives, in m/s.
MJCF = """
<mujoco>
  <option timestep="0.002" cone="elliptic"/>
  <default><geom condim="6" friction="1 0.05 0.05"/></default>
  <worldbody>
    <geom type="plane" size="6 1 0.1"/>
    <body name="ball" pos="0 0 0.02">
      <freejoint name="flight"/><geom size="0.02" mass="0.01" rgba="1 0.6 0.1 1"/>
    </body>
    <body name="mat" pos="{mat_x} 0 0">
      <geom type="cylinder" size="0.07 0.001" contype="0" conaffinity="0" rgba="0.2 0.7 0.3 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="kick" joint="flight" gear="0.3536 0 0.3536 0 0 0" ctrlrange="0 9"/>
  </actuator>
</mujoco>"""


class Air(Simulator):
    drag = unknown(1e-4, 1e-2, "N s2/m2")

    def mechanisms(self):
        ball = self["ball"]
        ball.push(-self.drag * ball.speed * ball.velocity)


@predicate("ball", "mat")
def lies_on(sim, ball, mat):
    return min(1 - ball.distance_m(mat, level=True) / MAT_M, 1 - ball.speed / 0.05)


@predicate("ball", "mat")
def not_past(sim, ball, mat):
    return (mat["x"] + 2 * MAT_M - ball["x"]) / MAT_M


def throw(sim, speed):
    if sim["ball"].speed > 0.05:
        return [Set("kick", 0), Wait(50)]
    return [Set("kick", speed), Set("kick", 0), Wait(75)]


def make(rng):
    things = {"ball": Thing("ball", oriented=False), "mat": Thing("mat")}

    def stage(name, mat_x, training):
        scene = Scene(MJCF.format(mat_x=mat_x), things, noise={"position": 0.004}, period_s=0.02)
        return Stage(
            Task(
                name,
                scene,
                [lies_on("ball", "mat")],
                rules=[not_past("ball", "mat")],
                hold_steps=5,
                sketches=[Sketch(throw, speed=Between(1.5, 9))],
                training=training,
            )
        )

    stages = [
        stage("a near mat", rng.uniform(1.1, 1.3), True),
        stage("a far mat", rng.uniform(2.7, 3.0), False),
    ]
    return World(Air, {"drag": rng.uniform(0.0013, 0.002)}, stages, budget=2000)
