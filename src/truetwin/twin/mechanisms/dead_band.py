from truetwin.core.symbolic import Value, shrink
from truetwin.twin.mechanism import Joint, Mechanism, relative


class DeadBand(Mechanism):
    """The servo ignores small errors."""

    name = "dead_band"
    finding = "{joint} ignores errors below {half_width}"
    look_alike = "backlash, or friction"
    advice = (
        "Rock the link by hand with the torque on. If it is loose, tighten it; if not, narrow the"
        " servo's dead band."
    )
    topic = "play"
    stage = 30
    standard = True
    half_width = relative("rad", 0.0, 0.1, 0.002)

    def command(self, joint: Joint, target: Value) -> Value:
        return joint.position + shrink(target - joint.position, self.half_width)
