from truetwin.core.symbolic import Value
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.mechanism import Joint, Mechanism, parameter

_SMOOTHING_S = 0.005  # A jump of the target would otherwise give a kick that depends on the step.


class DerivativeAction(Mechanism):
    """The servo's D term acts on the error, so it also pushes as the target moves.

    Its other half, which brakes the joint's own motion, is part of the damping.
    """

    name = "derivative_action"
    finding = "the servo of {joint} looks {time} ahead of its target"
    advice = CONTROLLER
    stage = 22
    searched = False  # Positions hardly tell it from a shorter delay. It comes with the firmware.
    memory = ("smooth",)
    time = parameter("s", 0.0, 0.2, 0.02)
    smooth: Value

    def start(self, joint: Joint) -> None:
        self.smooth = joint.target

    def command(self, joint: Joint, target: Value) -> Value:
        self.smooth += (target - self.smooth) * (joint.step_s / (_SMOOTHING_S + joint.step_s))
        return target + self.time * (target - self.smooth) / _SMOOTHING_S
