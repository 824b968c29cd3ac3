"""A robot: a self-contained MuJoCo model, and the joints of it that are driven."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.errors import RobotError
from truetwin.robots.grippers.hands import Hand, find_hands


@dataclass(frozen=True, eq=False)
class Robot:
    """An arm, or two, on a fixed base. Every per-joint array follows `joint_names`."""

    name: str
    xml: str = field(repr=False)  # MJCF that refers to no file but those in `assets`
    joint_names: tuple[str, ...]
    tool_sites: tuple[str, ...] = ()  # one an arm: where errors in mm are measured
    assets: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    def spec(self) -> mujoco.MjSpec:
        """Return a fresh, editable copy of the model."""
        try:
            return mujoco.MjSpec.from_string(self.xml, assets=dict(self.assets))
        except ValueError as error:
            raise RobotError(f"MuJoCo cannot read {self.name}: {complaint(error)}") from error

    @cached_property
    def model(self) -> mujoco.MjModel:
        """The compiled model. It is shared: copy it before changing it."""
        return compile_spec(self.spec(), self.name)

    @cached_property
    def joint_ids(self) -> Ints:
        """MuJoCo's id of each driven joint."""
        return np.array([self.model.joint(name).id for name in self.joint_names])

    @property
    def qpos_ids(self) -> Ints:
        """Where each driven joint is in `qpos`."""
        return np.asarray(self.model.jnt_qposadr[self.joint_ids])

    @property
    def dof_ids(self) -> Ints:
        """Where each driven joint is in `qvel`."""
        return np.asarray(self.model.jnt_dofadr[self.joint_ids])

    @property
    def slides(self) -> Bools:
        """Which joints slide (in metres) rather than turn (in radians)."""
        return np.asarray(self.model.jnt_type[self.joint_ids] == mujoco.mjtJoint.mjJNT_SLIDE)

    @cached_property
    def hands(self) -> tuple[Hand, ...]:
        """The model's grippers, whether or not they are driven."""
        return tuple(find_hands(self.model))

    @cached_property
    def finger_joints(self) -> Bools:
        """Which joints are a gripper's."""
        fingers = [joint for hand in self.hands for joint in hand.closing]
        return _shared(np.isin(self.joint_ids, fingers))

    @cached_property
    def arm_joints(self) -> Bools:
        """Which joints are not a gripper's; all, for a gripper alone. Pooled errors cover these."""
        return _shared(~self.finger_joints | self.finger_joints.all())

    @cached_property
    def closing(self) -> Floats:
        """-1 where a finger closes towards its low limit, and +1 where towards its high one.

        It is 0 for the arm's joints, and for a gripper without a model.
        """
        signs = {joint: sign for hand in self.hands for joint, sign in hand.closing.items()}
        return _shared(np.array([signs.get(joint, 0) for joint in self.joint_ids], dtype=float))

    @property
    def moving_mass_kg(self) -> float:
        """The mass of all that is not fixed to the base."""
        return float(self.model.body_mass[self.model.body_weldid > 0].sum())

    @property
    def has_geometry(self) -> bool:
        """False for the stand-in of an arm whose model is unknown."""
        return bool(self.tool_sites)

    @property
    def limits(self) -> Floats:
        """The model's ranges, (joints, 2), infinite where it has none."""
        limited = self.model.jnt_limited[self.joint_ids, None].astype(bool)
        return np.where(limited, self.model.jnt_range[self.joint_ids], [-np.inf, np.inf])


def _shared(values: NDArray[Any]) -> NDArray[Any]:
    """Guard a cached array against its users."""
    values.flags.writeable = False
    return values


def complaint(error: ValueError) -> str:
    """Return MuJoCo's message on one line. Its later lines name the element at fault."""
    lines = str(error).strip().removeprefix("Error: ").splitlines()
    return "; ".join(line.strip()[:200] for line in lines[:3] if line.strip())


def compile_spec(spec: mujoco.MjSpec, name: str) -> mujoco.MjModel:
    """Compile a model, reporting failure as our own error."""
    try:
        return spec.compile()
    except ValueError as error:
        raise RobotError(f"MuJoCo cannot compile {name}: {complaint(error)}") from error


def spec_to_xml(spec: mujoco.MjSpec) -> str:
    """Write a model as MJCF at full precision. MuJoCo's default keeps six digits."""
    spec.compiler.savecompiled = False
    spec.compiler.savecanonical = False
    return str(spec.to_xml())
