"""All that a file for `--mechanism` needs."""

from truetwin.core.symbolic import clip, cos, exp, maximum, minimum, sin, sqrt, tanh, where
from truetwin.twin.mechanism import Arm, ArmMechanism, Joint, Mechanism, parameter

__all__ = [
    "Arm",
    "ArmMechanism",
    "Joint",
    "Mechanism",
    "clip",
    "cos",
    "exp",
    "maximum",
    "minimum",
    "parameter",
    "sin",
    "sqrt",
    "tanh",
    "where",
]
