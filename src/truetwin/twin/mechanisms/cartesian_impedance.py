import numpy as np

from truetwin.robots.links import Array
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.mechanism import Arm, ArmMechanism, parameter


class CartesianImpedance(ArmMechanism):
    """The controller adds a spring and a damper at the tool, as DROID's does.

    With J the tool's Jacobian, the torque is Jᵀ (K J (target - q) - D J v).
    """

    name = "cartesian_impedance"
    finding = "the controller adds a Cartesian spring of {stiffness} and {angular_stiffness}"
    advice = CONTROLLER
    stage = 40
    standard = True
    stiffness = parameter("N/m", 10.0, 5000.0, 300.0)
    damping = parameter("N s/m", 0.5, 150.0, 25.0)
    angular_stiffness = parameter("N m/rad", 0.5, 300.0, 15.0)
    angular_damping = parameter("N m s/rad", 0.05, 15.0, 1.5)
    shift = parameter("m", -0.3, 0.3, 0.1)  # of the spring from the tool, along the wrist's axis

    def torque(self, arm: Arm, torque: Array) -> Array:
        linear, angular = arm.tool_jacobian[:3], arm.tool_jacobian[3:]
        linear = linear + np.cross(angular.T, arm.wrist_axis * self.shift).T
        error = np.array([joint.target - joint.position for joint in arm.joints])
        force = linear @ (error * self.stiffness - arm.velocity * self.damping)
        moment = angular @ (error * self.angular_stiffness - arm.velocity * self.angular_damping)
        return torque + force @ linear + moment @ angular
