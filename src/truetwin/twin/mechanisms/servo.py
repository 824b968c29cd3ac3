from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Joint, Mechanism, relative


class Servo(Mechanism):
    """The motor pulls towards its target, in proportion to the error."""

    name = "servo"
    stage = 35
    standard = True
    native = True
    gain = relative("N m/rad", 0.02, 2000.0, 5.0)

    def stiffness(self, gain: Value) -> Value:
        return gain + self.gain

    def torque(self, joint: Joint, torque: Value) -> Value:
        return torque + self.gain * (joint.target - joint.position)
