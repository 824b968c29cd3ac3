from truetwin.core.symbolic import Value, where
from truetwin.twin.advice import MASS
from truetwin.twin.mechanism import Arm, ArmMechanism, near, parameter


class Payload(ArmMechanism):
    """A constant mass at the tool, such as a camera or a heavier gripper."""

    name = "payload"
    finding = "the tool carries a payload of {mass}"
    look_alike = "a link that is heavier than in the model"
    advice = MASS
    stage = 95
    mass = parameter("kg", 0.0, 20.0, 0.03)

    def payload(self, arm: Arm, mass_kg: Value) -> Value:
        return mass_kg + self.mass


class HeldPayload(ArmMechanism):
    """A mass at the tool whenever the gripper is told to close."""

    name = "held_payload"
    finding = "the gripper holds a payload of {mass} whenever it is closed past {closed_below}"
    advice = "Ignore it if the gripper carries things. To fit the arm alone, record with it empty."
    stage = 95
    scene = True
    mass = parameter("kg", 0.0, 20.0, 0.03)
    closed_below = near("mid_gripper", "rad", -0.8, 0.8, 0.5)

    def payload(self, arm: Arm, mass_kg: Value) -> Value:
        if arm.gripper is None:
            return mass_kg
        short_of_closed = arm.closing * (self.closed_below - arm.gripper.target)
        return mass_kg + where(short_of_closed < 0.0, self.mass, 0.0)
