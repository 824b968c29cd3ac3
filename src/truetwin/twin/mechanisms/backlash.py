from truetwin.core.symbolic import Value, clip
from truetwin.twin.mechanism import Joint, Mechanism, relative


class Backlash(Mechanism):
    """After a reversal, the motor crosses some free play before the reading follows."""

    name = "backlash"
    finding = "{joint} has {width} of backlash"
    look_alike = "a dead band in the servo, or friction"
    advice = (
        "Rock the link by hand with the torque on. If it is loose, tighten the horn's screws, or"
        " replace the gears."
    )
    topic = "play"
    stage = 90
    memory = ("shown",)
    width = relative("rad", 0.0, 0.2, 0.004)
    shown: Value

    def start(self, joint: Joint) -> None:
        self.shown = joint.position

    def reading(self, joint: Joint, position: Value) -> Value:
        self.shown = clip(self.shown, position - self.width / 2, position + self.width / 2)
        return self.shown
