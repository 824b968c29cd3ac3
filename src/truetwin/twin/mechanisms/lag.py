from truetwin.core.symbolic import Value
from truetwin.twin.advice import TIMING
from truetwin.twin.mechanism import Joint, Mechanism, parameter


class Lag(Mechanism):
    """Commands pass through a first-order filter."""

    name = "lag"
    finding = "{joint} smooths its commands with a first-order lag of {time_constant}"
    advice = TIMING
    topic = "timing"
    stage = 20
    memory = ("filtered",)
    time_constant = parameter("s", 0.0, 1.0, 0.03)
    filtered: Value

    def start(self, joint: Joint) -> None:
        self.filtered = joint.target

    def command(self, joint: Joint, target: Value) -> Value:
        share = joint.step_s / (self.time_constant + joint.step_s)
        self.filtered = self.filtered + share * (target - self.filtered)
        return self.filtered
