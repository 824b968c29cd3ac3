from truetwin.core.symbolic import Value, clip
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.mechanism import Joint, Mechanism, relative

_STEEPEST = 4.0  # times the servo's gain, where the error changes sign; a jump would chatter


class StartingTorque(Mechanism):
    """The servo adds a fixed torque to any error, to get the joint moving."""

    name = "starting_torque"
    finding = "the servo of {joint} adds a starting torque of {size}"
    advice = CONTROLLER
    stage = 36
    searched = False  # Only for servos that are known to have it: it looks like less friction.
    size = relative("N m", 0.0, 1.0, 0.05)

    def torque(self, joint: Joint, torque: Value) -> Value:
        wanted = _STEEPEST * joint.gain * (joint.target - joint.position)
        return torque + clip(wanted, -self.size, self.size)
