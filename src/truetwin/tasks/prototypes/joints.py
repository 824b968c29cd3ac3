"""From the joints that were recorded to all the joints of a model, in radians and metres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError
from truetwin.logs.columns import listed
from truetwin.tasks.prototypes import checks
from truetwin.tasks.prototypes.checks import Number, Text
from truetwin.tasks.prototypes.trajectory import Real2SimTrajectory

_TO_SI = {"revolute": {"rad": 1.0, "deg": math.pi / 180}, "prismatic": {"m": 1.0, "mm": 1e-3}}


@dataclass(frozen=True)
class JointSpec:
    """A joint of the model. Its numbers are in radians or metres, whatever the source's units.

    A mimic joint is at `mimic_multiplier * driver + mimic_offset`. Any other joint that was not
    recorded stays at `initial_hold`.
    """

    name: Text
    kind: Literal["revolute", "prismatic"]
    mimic_driver: Text | None = None
    mimic_multiplier: Number = 1.0
    mimic_offset: Number = 0.0
    initial_hold: Number | None = None

    def __post_init__(self) -> None:
        with checks.within(f"Joint {self.name!r}"):
            checks.fields(self)
            if self.mimic_driver is not None and self.initial_hold is not None:
                raise PrototypeError("it follows its mimic_driver. Remove its initial_hold.")
            if self.mimic_driver is None and (self.mimic_multiplier, self.mimic_offset) != (1, 0):
                raise PrototypeError("it has a mimic multiplier or offset. Name its mimic_driver.")


class JointLayout:
    """Where each joint of the model gets its values from."""

    def __init__(self, source: Real2SimTrajectory, joints: Sequence[JointSpec]) -> None:
        with checks.within("joints"):
            self.names = checks.distinct([joint.name for joint in joints])
        self._joints = dict(zip(self.names, joints, strict=True))
        self._columns = {name: k for k, name in enumerate(source.joint_names)}
        self._units = dict(zip(source.joint_names, source.joint_units, strict=True))
        if extra := [name for name in source.joint_names if name not in self._joints]:
            raise PrototypeError(f"joints lacks the recorded {listed(extra)}. Add a JointSpec.")
        for joint in joints:
            self._check(joint)
        self._drivers_first = _drivers_first(joints)

    @property
    def source_indices(self) -> tuple[int | None, ...]:
        return tuple(self._columns.get(name) for name in self.names)

    def corrections(self) -> list[str]:
        notes = []
        for name, joint in self._joints.items():
            if self._units.get(name) in ("deg", "mm"):
                notes.append(f"{name}: converted from {self._units[name]}")
            if joint.mimic_driver is not None:
                notes.append(f"{name}: follows {joint.mimic_driver}")
            elif name not in self._columns:
                notes.append(f"{name}: held at {joint.initial_hold}")
        return notes

    def convert(self, label: str, recorded: Floats, mimic_tolerance: float) -> Floats:
        """Turn rows of the source's joints into rows of the model's."""
        values: dict[str, Floats] = {}
        for name in self._drivers_first:
            joint, seen = self._joints[name], None
            if name in self._columns:
                seen = recorded[:, self._columns[name]] * _TO_SI[joint.kind][self._units[name]]
            if joint.mimic_driver is None:
                values[name] = np.full(len(recorded), joint.initial_hold) if seen is None else seen
                continue
            values[name] = joint.mimic_multiplier * values[joint.mimic_driver] + joint.mimic_offset
            if seen is not None and (gap := np.abs(seen - values[name])).max() > mimic_tolerance:
                raise PrototypeError(
                    f"in row {gap.argmax()} of {label}, the mimic joint {name!r} is {gap.max():.3g}"
                    f" from where {joint.mimic_driver!r} puts it. Correct its multiplier and"
                    " offset, or raise mimic_tolerance."
                )
        return np.column_stack([values[name] for name in self.names])

    def _check(self, joint: JointSpec) -> None:
        name, driver = joint.name, joint.mimic_driver
        if name in self._units and self._units[name] not in _TO_SI[joint.kind]:
            raise PrototypeError(
                f"the unit of the {joint.kind} joint {name!r} must be one of"
                f" {', '.join(_TO_SI[joint.kind])}, not {self._units[name]!r}."
            )
        if name not in self._units and driver is None and joint.initial_hold is None:
            raise PrototypeError(
                f"joint {name!r} was not recorded. Give it an initial_hold or a mimic_driver."
            )
        if driver is not None and driver not in self._joints:
            raise PrototypeError(
                f"joint {name!r} mimics the unknown {driver!r}. Name one of {listed(self.names)}."
            )


def _drivers_first(joints: Sequence[JointSpec]) -> list[str]:
    drivers = {joint.name: [joint.mimic_driver] if joint.mimic_driver else [] for joint in joints}
    try:
        return list(TopologicalSorter(drivers).static_order())
    except CycleError as error:
        raise PrototypeError(
            f"the mimic joints {listed(error.args[1])} form a cycle. Make one of them independent."
        ) from error
