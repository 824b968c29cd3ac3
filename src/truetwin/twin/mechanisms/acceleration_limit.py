from truetwin.core.symbolic import Value, clip, sqrt
from truetwin.twin.advice import SATURATION
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.mechanism import Joint, Mechanism, relative

# In whole steps a profile runs ahead of a smooth one, by this many as measured on teleoperation. A
# fit absorbs that, so in a scene with shorter steps the profile must make it up.
LEAD_STEPS = 1.3


class AccelerationLimit(Mechanism):
    """The servo speeds its target up, and brakes it, no harder than a set acceleration."""

    name = "acceleration_limit"
    finding = "{joint} accelerates no harder than {acceleration}"
    look_alike = "a limit on speed or on torque"
    advice = SATURATION
    topic = "saturation"
    stage = 15
    standard = True
    only_when_reached = True
    memory = ("setpoint", "speed")
    acceleration = relative("rad/s^2", 1.0, 3000.0, 50.0)
    setpoint: Value
    speed: Value

    def start(self, joint: Joint) -> None:
        self.setpoint = joint.target

    def command(self, joint: Joint, target: Value) -> Value:
        gap, change = target - self.setpoint, self.acceleration * joint.step_s
        # The speed from which whole steps of braking end exactly on the target.
        stoppable = sqrt(0.25 * change * change + 2 * self.acceleration * abs(gap)) - 0.5 * change
        wanted = clip(gap / joint.step_s, -stoppable, stoppable)
        self.speed = clip(wanted, self.speed - change, self.speed + change)
        self.setpoint = self.setpoint + self.speed * joint.step_s
        return self.setpoint + self.speed * LEAD_STEPS * max(STEP_S - joint.step_s, 0.0)
