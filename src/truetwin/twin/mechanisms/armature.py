from truetwin.core.symbolic import Value
from truetwin.twin.mechanism import Mechanism, relative


class Armature(Mechanism):
    """The rotor's inertia, seen through the gears."""

    name = "armature"
    stage = 65
    standard = True
    native = True
    inertia = relative("kg m^2", 1e-4, 1.0, 0.01)

    def armature(self, inertia: Value) -> Value:
        return inertia + self.inertia
