from truetwin.core.symbolic import Value, clip, where
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.mechanism import Joint, Mechanism, parameter, relative


class IntegralAction(Mechanism):
    """The servo sums its error over time, and so works off a steady sag."""

    name = "integral_action"
    finding = "the servo of {joint} has integral action, of {gain}"
    advice = CONTROLLER
    stage = 45
    native = True
    memory = ("total", "running")
    gain = relative("N m/(rad s)", 0.01, 2000.0, 3.0)
    most = relative("N m", 0.003, 100.0, 1.0)  # the anti-windup bound
    primed = parameter("1", 0.0, 1.2, 1.0)  # the share of the load that it holds at time zero
    total: Value
    running: Value

    def torque(self, joint: Joint, torque: Value) -> Value:
        at_first = -joint.load_torque * where(joint.time_s > 0, 1.0, self.primed)
        total = where(self.running > 0, self.total, at_first)
        total = total + self.gain * joint.step_s * (joint.target - joint.position)
        self.total, self.running = clip(total, -self.most, self.most), 1.0
        return torque + self.total
