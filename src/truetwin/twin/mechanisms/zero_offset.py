from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Joint, Mechanism, relative


class ZeroOffset(Mechanism):
    """The joint settles a constant angle away from its command."""

    name = "zero_offset"
    finding = "{joint} settles {angle} from its command"
    look_alike = "a steady load, such as a cable"
    advice = "Recalibrate the joint, and the leader's too if there is one."
    stage = 25
    standard = True
    native = True
    angle = relative("rad", -0.5, 0.5, 0.01)

    def command(self, joint: Joint, target: Value) -> Value:
        return target + self.angle
