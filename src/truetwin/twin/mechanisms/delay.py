from truetwin.core.symbolic import Value
from truetwin.twin.advice import TIMING
from truetwin.twin.mechanism import Mechanism, parameter


class Delay(Mechanism):
    """Commands act late, by any fraction of a step."""

    name = "delay"
    finding = "{joint} acts on its commands {time} late"
    advice = TIMING
    topic = "timing"
    stage = 0
    standard = True
    native = True
    time = parameter("s", 0.0, 0.5, 0.05)

    def delay(self, delay_s: Value) -> Value:
        return delay_s + self.time
