from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Mechanism, relative


class ZeroAngle(Mechanism):
    """The encoder's zero is not the model's, so gravity pulls at another angle."""

    name = "zero_angle"
    finding = "when {joint} reads zero, its link is at {angle} in the model"
    advice = "Recalibrate the joint at the model's zero pose."
    stage = 95
    native = True
    angle = relative("rad", -0.6, 0.6, 0.1)

    def zero(self, shift: Value) -> Value:
        return shift + self.angle
