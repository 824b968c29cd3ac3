"""The order in which mechanisms act within a step. Both engines follow it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truetwin.core.symbolic import Value, maximum, switch
from truetwin.robots.links import Array, ToolPoint
from truetwin.twin.mechanism import Arm, ArmMechanism, Joint, Mechanism


@dataclass(frozen=True)
class Switched:
    """A mechanism and its switch. The kernel's switches are parameters, so it never recompiles."""

    mechanism: Mechanism | ArmMechanism
    enabled: Value = True


class Chain:
    """The mechanisms of one joint, or of the whole arm, in the order of their stages."""

    def __init__(self, members: Iterable[Switched]) -> None:
        self.members = sorted(members, key=lambda m: (m.mechanism.stage, m.mechanism.name))
        self._slots: dict[str, list[tuple[Callable[..., Any], Value]]] = {}

    def fillers(self, slot: str) -> list[tuple[Callable[..., Any], Value]]:
        """Return the function and the switch of each mechanism that overrides a slot."""
        if slot not in self._slots:
            self._slots[slot] = [
                (getattr(m.mechanism, slot), m.enabled)
                for m in self.members
                if m.mechanism.fills(slot)
            ]
        return self._slots[slot]

    def forget(self) -> None:
        """Set every mechanism's memory to zero."""
        for member in self.members:
            vars(member.mechanism).update(dict.fromkeys(member.mechanism.memory, 0.0))

    def run(self, slot: str, value: Value, *context: Joint | Arm) -> Value:
        """Pass a value through one slot of every mechanism."""
        for function, enabled in self.fillers(slot):
            changed = function(*context, value)
            if enabled is True:
                value = changed
            elif isinstance(value, np.ndarray):
                value = np.array(
                    [switch(enabled, *both) for both in zip(changed, value, strict=True)]
                )
            else:
                value = switch(enabled, changed, value)
        return value


class Drive(Chain):
    """One joint, from its delayed command to its torque, and from its motion to its reading."""

    def __init__(self, members: Iterable[Switched], step_s: float) -> None:
        super().__init__(members)
        self.joint = Joint(step_s)
        self.delay_s = self.run("delay", 0.0)
        self.joint.gain = self.run("stiffness", 0.0)
        self.damping = self.joint.damping = self.run("damping", 0.0)
        self.joint.derivative_gain = self.damping * self.run("derivative_share", 0.0)
        self.armature = self.run("armature", 0.0)
        self.link_mass = self.run("link_mass", 1.0)
        self.zero = self.joint.zero = self.run("zero", 0.0)

    def stops(self, low: Value, high: Value) -> tuple[Value, Value]:
        """Return the link's range, given the twin's limits on the reading."""
        for function, enabled in self.fillers("stops"):
            new_low, new_high = function(low, high)
            low, high = switch(enabled, new_low, low), switch(enabled, new_high, high)
        return low + self.zero, high + self.zero

    def start(self, reading: Value, command: Value, time_s: Value) -> None:
        """Put the joint at rest, and set every mechanism's memory."""
        joint = self.joint
        joint.time_s, joint.position, joint.velocity = time_s, reading + self.zero, 0.0
        joint.target = command + self.zero
        self.forget()
        for function, _ in self.fillers("start"):
            function(joint)

    def aim(self, delayed_command: Value) -> None:
        """Filter the command into the servo's target."""
        self.joint.target = self.run("command", delayed_command + self.zero, self.joint)

    def push(self, feedforward_torque: Value, load_torque: Value) -> tuple[Value, Value]:
        """Return the torque of the motor and of any own load, and the most friction can hold."""
        joint = self.joint
        own_load = self.run("own_load", 0.0, joint)
        joint.load_torque = load_torque + own_load
        joint.motor_torque = self.run("torque", feedforward_torque, joint)
        return joint.motor_torque + own_load, maximum(self.run("friction", 0.0, joint), 0.0)

    def read(self) -> Value:
        """Return the encoder's reading. Call it once a step, after moving the joint."""
        return self.run("reading", self.joint.position, self.joint) - self.zero


def arm_torques(
    slot: str,
    torque: Array,
    tools: Sequence[ToolPoint],
    chains: Sequence[Chain],
    arms: Sequence[Arm],
) -> Array:
    """Pass each arm's share of (joints,) torques through a slot of its whole-arm mechanisms."""
    torque = torque.copy()
    for tool, chain, arm in zip(tools, chains, arms, strict=True):
        torque[tool.joints] = chain.run(slot, torque[tool.joints], arm)
    return torque


def arm_view(
    tool: ToolPoint, drives: Sequence[Drive], point_m: Array, jacobian: Array, gravity: Array
) -> Arm:
    """Narrow quantities of the whole robot to one arm's joints."""
    gripper = None if tool.gripper is None else drives[tool.gripper].joint
    joints = [drives[k].joint for k in tool.joints]
    return Arm(
        joints, gripper, point_m, jacobian[:, tool.joints], gravity[tool.joints], tool.closing
    )
