from truetwin.core.symbolic import Value
from truetwin.twin.advice import FRICTION
from truetwin.twin.mechanism import Joint, Mechanism, parameter


class LoadFriction(Mechanism):
    """Friction grows with the torque that the gears carry."""

    name = "load_friction"
    finding = (
        "friction at {joint} is load-dependent:"
        " {motor_share} of the motor's torque, {load_share} of the load"
    )
    advice = FRICTION
    topic = "friction"
    stage = 75
    standard = True
    motor_share = parameter("1", 0.0, 0.9, 0.1)
    load_share = parameter("1", 0.0, 2.0, 0.1)

    def friction(self, joint: Joint, bound: Value) -> Value:
        # The two torques oppose each other across the gears, so their difference is the squeeze.
        squeeze = self.motor_share * joint.motor_torque - self.load_share * joint.load_torque
        return bound + abs(squeeze)
