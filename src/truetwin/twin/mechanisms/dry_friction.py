from truetwin.twin.mechanism import Joint, Mechanism, relative
from truetwin.twin.symbolic import Value


class DryFriction(Mechanism):
    """The joint sticks until the torque on it passes a threshold."""

    name = "dry_friction"
    stage = 70
    native = True
    threshold = relative("N m", 0.0, 3.0, 0.02)

    def friction(self, joint: Joint, bound: Value) -> Value:
        return bound + self.threshold
