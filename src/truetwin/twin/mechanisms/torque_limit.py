from truetwin.core.symbolic import Value, clip
from truetwin.twin.advice import SATURATION
from truetwin.twin.mechanism import Joint, Mechanism, relative


class TorqueLimit(Mechanism):
    """The motor's torque saturates."""

    name = "torque_limit"
    finding = "the motor of {joint} saturates at {limit}"
    look_alike = "a limit on speed or on acceleration"
    advice = SATURATION
    topic = "saturation"
    stage = 60
    standard = True
    only_when_reached = True
    native = True
    limit = relative("N m", 0.01, 100.0, 1.0)

    def torque(self, joint: Joint, torque: Value) -> Value:
        # The engine subtracts all damping afterwards. The servo's own part counts before the limit.
        braking = joint.derivative_gain * joint.velocity
        return clip(torque - braking, -self.limit, self.limit) + braking
