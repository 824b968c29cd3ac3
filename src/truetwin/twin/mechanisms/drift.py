from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Joint, Mechanism, parameter, relative


class Drift(Mechanism):
    """The joint's zero creeps during an episode, and at last levels off."""

    name = "drift"
    finding = "{joint} drifts by {rate} during an episode"
    look_alike = "a load that changes during each episode"
    advice = "Check that the horn does not slip, and record again with a warm servo."
    stage = 25
    rate = relative("rad/s", -0.03, 0.03, 2e-4)
    settling_time = parameter("s", 5.0, 5000.0, 200.0)

    def command(self, joint: Joint, target: Value) -> Value:
        return target + self.rate * joint.time_s / (1 + joint.time_s / self.settling_time)
