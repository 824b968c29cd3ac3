from truetwin.core.symbolic import Value, maximum, minimum
from truetwin.twin.advice import STOP
from truetwin.twin.mechanism import Mechanism, near


class LowerStop(Mechanism):
    """The joint meets a hard stop above the model's lower limit."""

    name = "lower_stop"
    finding = "{joint} stops at {position}, though commanded to {lowest_command}"
    look_alike = "something in the way"
    advice = STOP
    stage = 85
    native = True
    position = near("lowest", "rad", -0.05, 0.15, 0.03)

    def stops(self, low: Value, high: Value) -> tuple[Value, Value]:
        return maximum(low, self.position), high


class UpperStop(Mechanism):
    """The joint meets a hard stop below the model's upper limit."""

    name = "upper_stop"
    finding = "{joint} stops at {position}, though commanded to {highest_command}"
    look_alike = "something in the way"
    advice = STOP
    stage = 85
    native = True
    position = near("highest", "rad", -0.15, 0.05, 0.03)

    def stops(self, low: Value, high: Value) -> tuple[Value, Value]:
        return low, minimum(high, self.position)
