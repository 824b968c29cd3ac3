"""The library of mechanisms. Each file here declares one or a pair, found without being listed."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from truetwin.robots.robot import Robot
from truetwin.twin.mechanism import AnyMechanism, ArmMechanism, Mechanism

PLAIN_SERVO = ("servo", "damping", "armature")
"""What every joint has. All else must earn its place in the search."""


def declared_in(module: ModuleType) -> list[AnyMechanism]:
    """Return the mechanisms that a module defines itself."""
    return [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Mechanism | ArmMechanism)
        and value.__module__ == module.__name__
    ]


@cache
def library() -> dict[str, AnyMechanism]:
    """Return the built-in mechanisms by name, in the order in which they act."""
    found = [
        mechanism
        for info in pkgutil.iter_modules(__path__)
        for mechanism in declared_in(importlib.import_module(f"{__name__}.{info.name}"))
    ]
    return {m.name: m for m in sorted(found, key=lambda m: (m.stage, m.name))}


def library_for(robot: Robot) -> list[AnyMechanism]:
    """Return the built-in mechanisms that a twin of this robot can have."""
    return [m for m in library().values() if not (m.without_model and robot.has_geometry)]
