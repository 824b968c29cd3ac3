"""A mechanism of your own. Try it with `truetwin fit LOGS --mechanism examples/cogging.py`."""

from truetwin.mechanism import Mechanism, cos, parameter, sin


class Cogging(Mechanism):
    """An uneven gear pushes and pulls six times a turn."""

    name = "cogging"
    finding = "{joint} has a torque ripple of {in_phase} and {quadrature}"
    in_phase = parameter("N m", low=-1.0, high=1.0, typical=0.02)
    quadrature = parameter("N m", low=-1.0, high=1.0, typical=0.02)

    def torque(self, joint, torque):
        angle = 6 * joint.position
        return torque + self.in_phase * sin(angle) + self.quadrature * cos(angle)
