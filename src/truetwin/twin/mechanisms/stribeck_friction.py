from truetwin.core.symbolic import Value
from truetwin.twin.advice import FRICTION
from truetwin.twin.mechanism import Joint, Mechanism, parameter, relative


class StribeckFriction(Mechanism):
    """Friction is higher at rest than in motion, which makes slow moves jerky."""

    name = "stribeck_friction"
    finding = "friction at {joint} is {excess} higher at rest, fading by {speed} (stick-slip)"
    look_alike = "friction that grows with the motor's torque"
    advice = FRICTION
    topic = "friction"
    stage = 80
    standard = True
    excess = parameter("1", 0.0, 5.0, 0.2)
    speed = relative("rad/s", 0.005, 2.0, 0.1)

    def friction(self, joint: Joint, bound: Value) -> Value:
        ratio = joint.velocity / self.speed
        return bound * (1 + self.excess / (1 + ratio * ratio))
