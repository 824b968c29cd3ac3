from truetwin.core.symbolic import Value, clip
from truetwin.twin.advice import SATURATION
from truetwin.twin.mechanism import Joint, Mechanism, relative


class SpeedLimit(Mechanism):
    """The servo moves its target no faster than a set speed."""

    name = "speed_limit"
    finding = "{joint} moves no faster than {speed}"
    look_alike = "a limit on torque or on acceleration"
    advice = SATURATION
    topic = "saturation"
    stage = 10
    standard = True
    only_when_reached = True
    memory = ("setpoint",)
    speed = relative("rad/s", 0.1, 50.0, 4.0)
    setpoint: Value

    def start(self, joint: Joint) -> None:
        self.setpoint = joint.target

    def command(self, joint: Joint, target: Value) -> Value:
        reach = self.speed * joint.step_s
        self.setpoint = clip(target, self.setpoint - reach, self.setpoint + reach)
        return self.setpoint
