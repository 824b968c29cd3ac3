"""What a mechanism is: parameters, memory, and small functions that fill slots.

Both engines call the same slot functions, MuJoCo's runner with floats and the kernel with
symbols. So they use only arithmetic and the functions of `truetwin.core.symbolic`.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from truetwin.core.inference.parameter import Parameter
from truetwin.core.symbolic import Value
from truetwin.robots.links import Array


class Relative(Parameter):
    """A parameter whose range is given for a joint of 1 N m and 1 rad, and scaled to each joint."""


Landmark = Literal["lowest", "highest", "lowest_tool", "mid_gripper"]


@dataclass(frozen=True)
class NearLandmark(Parameter):
    """A position whose range is given around a landmark of the recorded motion."""

    landmark: Landmark = "lowest"


@dataclass(eq=False)
class Joint:
    """What a mechanism can see of its joint. For a slide, read metres and newtons."""

    step_s: float
    time_s: Value = 0.0  # since the episode began
    position: Value = 0.0  # of the link, rad
    velocity: Value = 0.0  # rad/s
    target: Value = 0.0  # the command after all filters; known from `torque` on
    load_torque: Value = 0.0  # gravity, contact and the like; known from `torque` on
    motor_torque: Value = 0.0  # known from `friction` on
    zero: Value = 0.0  # the link's position when the encoder reads zero
    gain: Value = 0.0  # of the servo, N m/rad
    damping: Value = 0.0  # N m s/rad
    derivative_gain: Value = 0.0  # N m s/rad; the part of the damping that the motor must supply


@dataclass
class Arm:
    """What a mechanism of the whole arm can see. With two arms, it acts on each in turn."""

    joints: list[Joint]
    gripper: Joint | None
    tool_position_m: Array  # (3,) in the world
    tool_jacobian: Array  # (6, joints) linear and then angular velocity per joint speed
    gravity_torque: Array  # (joints,) by the uncorrected model
    closing: float = -1.0  # the sign of the gripper's motion as it closes

    @property
    def velocity(self) -> Array:
        """The joints' speeds."""
        return np.array([joint.velocity for joint in self.joints])

    @property
    def wrist_axis(self) -> Array:
        """The direction in the world of the last joint before the gripper."""
        last = max((k for k, j in enumerate(self.joints) if j is not self.gripper), default=0)
        return self.tool_jacobian[3:, last]


class _Declared:
    name: ClassVar[str]
    """How twins and reports refer to it."""
    memory: ClassVar[tuple[str, ...]] = ()
    """Attributes that last from step to step. They start at zero, or as `start` sets them."""
    stage: ClassVar[int] = 50
    """Within a slot, lower stages act first."""
    finding: ClassVar[str] = ""
    """How to tell the user. It may name `{joint}`, and each parameter for its value and unit."""
    look_alike: ClassVar[str] = ""
    """The other causes that positions can hardly tell from it, to follow "It may also be"."""
    advice: ClassVar[str] = ""
    """What the arm's owner can do about it."""
    topic: ClassVar[str] = ""
    """A joint's mechanisms of one topic make one finding. By default each has its own."""
    standard: ClassVar[bool] = False
    """Whether a fit without the search includes it."""
    only_when_reached: ClassVar[bool] = False
    """Whether it is a limit, of which a log that stays below it says nothing."""
    searched: ClassVar[bool] = True
    """Whether a fit may propose it. The others come from the robot's model or its servos."""
    learned: ClassVar[bool] = False
    """Whether its values are weights without a meaning, and so have no interval or finding."""
    without_model: ClassVar[bool] = False
    """Whether it stands in for the robot's model, and so is only for hinges that have none."""
    native: ClassVar[bool] = False
    """Whether plain MJCF can express it."""
    scene: ClassVar[bool] = False
    """Whether it stands for the surroundings, and so stays out of the user's own scenes."""

    def __init_subclass__(cls) -> None:
        inherited = (name for base in cls.__mro__[::-1] for name in vars(base).get("memory", ()))
        cls.memory = tuple(dict.fromkeys(inherited))

    def __init__(self, **values: Value) -> None:
        vars(self).update(dict.fromkeys(self.memory, 0.0), **values)

    @classmethod
    @cache
    def parameters(cls) -> dict[str, Parameter]:
        """Return the parameters by name, those that it inherits first."""
        declared = {key: value for base in cls.__mro__[::-1] for key, value in vars(base).items()}
        return {key: value for key, value in declared.items() if isinstance(value, Parameter)}

    @classmethod
    @cache
    def fills(cls, slot: str) -> bool:
        """Tell whether it overrides a slot, itself or through a class that it inherits from."""
        empty = (None, vars(Mechanism).get(slot), vars(ArmMechanism).get(slot))
        own = getattr(cls, slot, None)
        return callable(own) and own not in empty  # A parameter may have a slot's name.

    @classmethod
    def is_local(cls) -> bool:
        """Tell whether it acts on one joint alone, so that the single kernel can fit it."""
        return issubclass(cls, Mechanism) and not (cls.fills("link_mass") or cls.fills("zero"))

    @classmethod
    def touches(cls) -> bool:
        """Tell whether it is a force from outside the arm."""
        return cls.fills("load")

    @classmethod
    def summary(cls) -> str:
        """Return the first line of the docstring."""
        return (cls.__doc__ or cls.name).strip().splitlines()[0]


class Mechanism(_Declared):
    """A physical effect at one joint. Declare `Parameter`s as attributes and override a slot.

    On an instance those attributes hold the values. Each slot receives what the earlier stages
    made, and returns it changed.
    """

    def start(self, joint: Joint) -> None:
        """Set the memory for a joint that rests at `joint.position`, aiming at `joint.target`."""

    def delay(self, delay_s: Value) -> Value:
        """Return how late commands act. It may depend on parameters only."""
        return delay_s

    def command(self, joint: Joint, target: Value) -> Value:
        """Filter the position command."""
        return target

    def torque(self, joint: Joint, torque: Value) -> Value:
        """Return the motor's torque."""
        return torque

    def own_load(self, joint: Joint, torque: Value) -> Value:
        """Return a torque from outside that the motor must bear, and that the model lacks."""
        return torque

    def friction(self, joint: Joint, bound: Value) -> Value:
        """Return the most torque that dry friction can hold. The engine solves the sticking."""
        return bound

    def stops(self, low: Value, high: Value) -> tuple[Value, Value]:
        """Return the positions that the joint cannot pass."""
        return low, high

    def stiffness(self, gain: Value) -> Value:
        """Return the servo's gain, for other mechanisms to see. It is `torque` that acts."""
        return gain

    def damping(self, damping: Value) -> Value:
        """Return the viscous coefficient, which is integrated implicitly."""
        return damping

    def derivative_share(self, share: Value) -> Value:
        """Return the share of the damping that is the servo's doing, and saturates with it."""
        return share

    def armature(self, inertia: Value) -> Value:
        """Return the inertia that the joint has besides its links'."""
        return inertia

    def link_mass(self, factor: Value) -> Value:
        """Return the mass of the joint's link as a multiple of the model's."""
        return factor

    def zero(self, shift: Value) -> Value:
        """Return the link's position when the encoder reads zero."""
        return shift

    def reading(self, joint: Joint, position: Value) -> Value:
        """Return what the encoder shows, after the step."""
        return position


class ArmMechanism(_Declared):
    """A physical effect that involves several joints. Its slots work on (joints,) arrays."""

    def torque(self, arm: Arm, torque: Array) -> Array:
        """Return torques that the controller adds to the motors', ahead of their limits."""
        return torque

    def load(self, arm: Arm, torque: Array) -> Array:
        """Return torques from outside."""
        return torque

    def payload(self, arm: Arm, mass_kg: Value) -> Value:
        """Return the point mass at the tool."""
        return mass_kg


AnyMechanism = type[Mechanism] | type[ArmMechanism]


def parameter(unit: str, low: float, high: float, typical: float) -> Any:
    """Declare a parameter in SI units; see `Parameter`."""
    return Parameter(unit, low, high, typical)


def relative(unit: str, low: float, high: float, typical: float) -> Any:
    """Declare a parameter whose range follows the size of its joint; see `Relative`."""
    return Relative(unit, low, high, typical)


def near(landmark: Landmark, unit: str, low: float, high: float, typical: float) -> Any:
    """Declare a position; see `Near`."""
    return NearLandmark(unit, low, high, typical, landmark=landmark)
