import numpy as np

from truetwin.core.symbolic import maximum, minimum
from truetwin.robots.links import Array
from truetwin.twin.mechanism import Arm, ArmMechanism, parameter

_STALL_RAD = 0.1
_MOST_LOST = 0.5  # Below half their voltage, servos switch off.


class SupplySag(ArmMechanism):
    """The voltage drops as the motors draw current, which weakens them all."""

    name = "supply_sag"
    finding = "the supply loses {share} of its voltage for each joint that stalls 6° off its target"
    look_alike = "friction that grows with the load"
    advice = "Use a stronger supply, and shorter or thicker cables."
    stage = 40
    share = parameter("1", 0.0, 0.5, 0.02)

    def torque(self, arm: Arm, torque: Array) -> Array:
        errors = [joint.target - joint.position for joint in arm.joints]
        # The supply's current is the duty cycle times the motor's, which back-EMF lowers.
        drawn = sum(
            maximum(error * (error - joint.velocity * joint.damping / joint.gain), 0.0)
            for error, joint in zip(errors, arm.joints, strict=True)
        )
        lost = minimum(self.share * drawn / _STALL_RAD**2, _MOST_LOST)
        pulls = [joint.gain * error for error, joint in zip(errors, arm.joints, strict=True)]
        return np.array([own - lost * pull for own, pull in zip(torque, pulls, strict=True)])
