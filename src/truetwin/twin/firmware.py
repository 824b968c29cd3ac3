"""What is known of a servo before any log: its control table, and its motor."""

import math
from dataclasses import dataclass

from truetwin.robots.builtin import role_of
from truetwin.robots.robot import Robot

_TICK_RAD = math.tau / 4096


@dataclass(frozen=True)
class Firmware:
    """A servo with a profile, a PD loop on its duty cycle, and a DC motor, seen at its horn."""

    name: str
    acceleration_rad_s2: float  # of the profile from each goal to the next
    derivative_s: float  # D over P
    lag_s: float  # back-EMF, viscous friction and the D term, over the gain
    inertia_s2: float  # the rotor's, over the gain
    gains: tuple[float, float]  # N m/rad, on the weakest and on the strongest supply


# LeRobot writes P = 16, D = 32 and an acceleration of 254, in units of 100 ticks/s². BAM's motor
# constants give the gains, for 5 V and 12 V, and the lag. The D term and the rotor are from fast
# teleoperation: the table does not give the loop's period, and BAM's inertia is twenty times what
# a model with the profile needs.
STS3215 = Firmware("STS3215", 254 * 100 * _TICK_RAD, 0.022, 0.066, 1.5e-4, (5.8, 22.6))

FACTORY_ACCELERATION_RAD_S2 = 50 * 100 * _TICK_RAD


def firmware_of(robot: Robot) -> Firmware | None:
    """Return the servo that such an arm is built with. A fit still has to confirm it."""
    is_so101 = robot.has_geometry and all(role_of(name, "so101") for name in robot.joint_names)
    return STS3215 if is_so101 else None
