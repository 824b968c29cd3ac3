from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Mechanism, relative


class Damping(Mechanism):
    """Torque against speed: viscous friction, back-EMF and the servo's derivative gain."""

    name = "damping"
    stage = 65
    standard = True
    native = True
    coefficient = relative("N m s/rad", 0.001, 100.0, 0.3)

    def damping(self, damping: Value) -> Value:
        return damping + self.coefficient
