from truetwin.robots.links import Array
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.mechanism import Arm, ArmMechanism, parameter


class GravityCompensation(ArmMechanism):
    """The controller adds the torque that holds the arm up."""

    name = "gravity_compensation"
    finding = "the controller compensates {share} of gravity"
    advice = CONTROLLER
    stage = 35
    standard = True
    native = True
    share = parameter("1", 0.5, 1.5, 1.0)

    def torque(self, arm: Arm, torque: Array) -> Array:
        return torque - arm.gravity_torque * self.share
