from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Joint, Mechanism, relative


class QuadraticDamping(Mechanism):
    """Torque against the square of the speed.

    It is for exports, which have no profile. A profile of acceleration a trails a steady motion by
    v² / 2a, and so does a servo with this damping, of its gain over 2a.
    """

    name = "quadratic_damping"
    stage = 86
    searched = False
    native = True
    coefficient = relative("N m s^2/rad^2", 1e-4, 10.0, 0.1)

    def friction(self, joint: Joint, bound: Value) -> Value:
        return bound + self.coefficient * joint.velocity * joint.velocity
