"""Torque controllers with the interface that `grade` calls: `Controller(spec).step(obs)`."""

from truetwin.control.controllers.adaptive import Adaptive
from truetwin.control.controllers.baselines import PD, PID, ComputedTorque

__all__ = ["PD", "PID", "Adaptive", "ComputedTorque"]
