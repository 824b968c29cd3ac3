"""A robot: a self-contained MuJoCo model, and the joints of it that are driven."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import mujoco
import numpy as np

from truetwin.arrays import Bools, Floats, Ints
from truetwin.errors import RobotError

_GRIPPER_WORDS = re.compile("gripper|jaw|finger|claw|knuckle|(left|right)_driver", re.IGNORECASE)


def is_gripper(joint_name: str) -> bool:
    """Tell whether a joint's name marks it as a gripper's."""
    return _GRIPPER_WORDS.search(joint_name) is not None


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

    @property
    def arm_joints(self) -> Bools:
        """Which joints are not a gripper's. Pooled errors cover these."""
        arm = np.array([not is_gripper(name) for name in self.joint_names])
        return arm if arm.any() else ~arm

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
