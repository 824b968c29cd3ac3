from truetwin.core.symbolic import Value, sin_cos
from truetwin.twin.mechanism import Joint, Mechanism, relative


class GravitySag(Mechanism):
    """The weight of links that there is no model of: a torque of a sin(q) + b cos(q)."""

    name = "gravity_sag"
    finding = "{joint} has sag that changes with the angle"
    look_alike = "a spring or a cable, or commands and readings on different scales"
    advice = (
        "Pass --robot with a model, so that the sag follows the whole pose. If no weight hangs on"
        " the joint, recalibrate its range."
    )
    stage = 95
    without_model = True
    sine = relative("N m", -30.0, 30.0, 0.1)
    cosine = relative("N m", -30.0, 30.0, 0.1)

    def own_load(self, joint: Joint, torque: Value) -> Value:
        sine, cosine = sin_cos(joint.position)
        return torque + self.sine * sine + self.cosine * cosine
