from truetwin.core.symbolic import Value
from truetwin.twin.advice import MASS
from truetwin.twin.mechanism import Mechanism, parameter


class LinkMass(Mechanism):
    """The link that the joint moves is heavier or lighter than the model's."""

    name = "link_mass"
    finding = "the mass of the link after {joint} differs from the model's by {change}"
    look_alike = "a payload at the tool"
    advice = MASS
    stage = 95
    change = parameter("1", -0.8, 3.0, 0.3)

    def link_mass(self, factor: Value) -> Value:
        return factor * (1 + self.change)
