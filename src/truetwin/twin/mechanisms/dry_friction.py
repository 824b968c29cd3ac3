from truetwin.core.symbolic import Value
from truetwin.twin.advice import FRICTION
from truetwin.twin.mechanism import Joint, Mechanism, relative


class DryFriction(Mechanism):
    """The joint sticks until the torque on it passes a threshold."""

    name = "dry_friction"
    finding = "{joint} sticks until the torque passes {threshold}"
    look_alike = "play in the gears or a dead band, in part"
    advice = FRICTION
    topic = "friction"
    stage = 70
    standard = True
    native = True
    threshold = relative("N m", 1e-4, 3.0, 0.02)

    def friction(self, joint: Joint, bound: Value) -> Value:
        return bound + self.threshold
