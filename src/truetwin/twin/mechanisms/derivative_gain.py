from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Mechanism, parameter


class DerivativeGain(Mechanism):
    """Part of the damping is the servo's own braking, which a saturated motor no longer has.

    Were it all friction, a joint with its true torque limit could not reach its true speed.
    """

    name = "derivative_gain"
    stage = 65
    searched = False
    native = True
    share = parameter("1", 0.0, 1.0, 0.5)

    def derivative_share(self, share: Value) -> Value:
        return share + self.share
