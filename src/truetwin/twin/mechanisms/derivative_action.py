from truetwin.core.symbolic import Value
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.mechanism import Joint, Mechanism, parameter


class DerivativeAction(Mechanism):
    """The servo's D term acts on the error, so it also pushes as the target moves.

    Its other half, which brakes the joint's own motion, is part of the damping.
    """

    name = "derivative_action"
    finding = "the servo of {joint} looks {time} ahead of its target"
    advice = CONTROLLER
    stage = 22
    searched = False  # Positions hardly tell it from a shorter delay. It comes with the firmware.
    memory = ("last",)
    time = parameter("s", 0.0, 0.2, 0.02)
    last: Value

    def start(self, joint: Joint) -> None:
        self.last = joint.target

    def command(self, joint: Joint, target: Value) -> Value:
        speed, self.last = (target - self.last) / joint.step_s, target
        return target + self.time * speed
