"""All that `AttachedTwin.step` does between two of MuJoCo's steps, compiled, for many arms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Value, clip, where
from truetwin.robots.robot import Robot
from truetwin.twin.effect import to_settings
from truetwin.twin.engines.drive import Chain, Drive
from truetwin.twin.engines.kernel.coupled import arm_forces
from truetwin.twin.engines.kernel.layout import Layout, Site
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.engines.kernel.stepper import Stepper, StepperCode
from truetwin.twin.engines.kernel.stepping import Memory
from truetwin.twin.engines.runner import RIGID_SOLIMP, drive_of
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.twin import Twin

_READ = ("qvel", "qacc", "qfrc_constraint", "qfrc_passive", "qfrc_bias", "dof_invweight0")
_WRITTEN = ("qfrc_applied", "dof_frictionloss")
_LATER_S = 1.0  # than twice the twin's delay; beyond what any of its samples has


def remembered_steps(twin: Twin, step_s: float, period_s: float) -> int:
    """Return how many steps of commands a twin's samples may need."""
    delaying = [effect for effect in twin.effects if effect.mechanism.fills("delay")]
    late_s = max(drive_of(delaying, name, step_s).delay_s for name in twin.joint_names)
    return int((2 * late_s + _LATER_S + period_s) / step_s) + 3


class CompiledServos(Stepper):
    """`connect` it to MuJoCo's arrays, and `run` it once before each of MuJoCo's steps.

    `push`, `reading` and `payloads_kg` are (rows, arms). Unless the arms' bodies are the robot's
    `own`, their load is the scene's of one step ago. Every arm must have the mechanisms of `twin`.
    """

    def __init__(self, twin: Twin, arms: int, step_s: float, period_s: float, own: bool) -> None:
        sites: Any = tuple(self._settings(twin))  # mypy does not know that classes can be hashed.
        code, self._layout = _compiled(twin.robot, sites, step_s, twin.step_s, own)
        super().__init__(code, arms, remembered_steps(twin, step_s, period_s))
        joints = len(twin.joint_names)
        self._shifts, self.push = np.split(self.starts[: 2 * joints], 2)
        self.reading, self.payloads_kg = np.split(self.outputs[2 * joints :], [joints])

    def connect(self, arm: SceneArm, field: Callable[[str], Floats]) -> None:
        """`field` gives an array of `MjData` or `MjModel` by name, with a first axis of arms."""
        at, dofs = arm.model.jnt_qposadr[arm.joints], arm.model.jnt_dofadr[arm.joints]
        stops = field("jnt_range")
        arrays = [(field("qpos"), at), (stops[..., 0], arm.joints), (stops[..., 1], arm.joints)]
        arrays += [(field(name), dofs) for name in (*_READ, *_WRITTEN)]
        for k, (array, columns) in enumerate(arrays, 2):
            self.wire(k * len(dofs), array, np.asarray(columns, np.int64))
        self._shifts[:] = arm.shifts[:, None]

    def begin(self, arm: int, twin: Twin) -> None:
        """Make one arm this twin. It starts at rest, wherever it is at its next step."""
        self.restart(slice(arm, arm + 1), self._layout.table(self._settings(twin), np.float64))
        self.push[:, arm] = 0

    @staticmethod
    def _settings(twin: Twin) -> Any:
        return to_settings((e for e in twin.effects if not e.mechanism.scene), twin.robot)


@dataclass
class _LastStep:
    """One joint, as it went into MuJoCo's last step."""

    qpos: Value
    velocity: Value
    friction: Value = 0.0

    def own_force(
        self, qacc: Value, mobility: Value, low: Value, high: Value, step_s: float
    ) -> Value:
        """Return what dry friction and stops did, which is no load on the joint.

        MuJoCo keeps only the sum of a joint's constraints in a fixed place. But each force follows
        from the step's acceleration, as in the chapter Computation of its manual.
        """
        impedance, time_s = RIGID_SOLIMP[0], 2 * step_s
        softness = (1 - impedance) / impedance * mobility
        lacking = -2 / (impedance * time_s) * self.velocity - qacc
        beyond = self.qpos - clip(self.qpos, low, high)
        stopping = (lacking - beyond / (impedance * time_s**2)) / softness
        sticking = clip(lacking / softness, -self.friction, self.friction)
        return sticking + where(stopping * beyond < 0, stopping, 0.0)


@lru_cache(maxsize=8)
def _compiled(
    robot: Robot, sites: tuple[Site, ...], step_s: float, fitted_step_s: float, own: bool
) -> tuple[StepperCode, Layout]:
    program, layout, joints = Program(), Layout(sites), len(robot.joint_names)
    memory = Memory(program)
    starts = np.reshape(
        np.array(program.graph.inputs("start", (5 + len(_READ)) * joints), object), (-1, joints)
    )
    shifts, push, qpos, low, high, velocity, qacc, constraint, passive, bias, mobility = starts
    position = qpos + shifts
    drives = [Drive(layout.bind(program, k), step_s) for k in range(joints)]
    chains = [Chain(layout.bind(program, None)) for _ in robot.tool_sites]
    for chain in chains:
        memory.keep_mechanisms(chain)

    readings = []
    for k, drive in enumerate(drives):
        drive.start(position[k] - drive.zero, program.graph.node("past", k, 0), 0.0)
        memory.keep_mechanisms(drive)
        joint = drive.joint
        joint.position, joint.velocity = position[k], velocity[k]
        joint.time_s = program.steps_taken * step_s
        readings.append(drive.read())
        # A command acts half a step early in this integrator, and the fit has absorbed that.
        late_s = drive.delay_s + (step_s - fitted_step_s) / 2
        drive.aim(program.delayed(k, (late_s + abs(late_s)) / (2 * step_s)))

    forces = arm_forces(robot, drives, chains, terms=11)
    torques, frictions = [], []
    for k, drive in enumerate(drives):
        last = _LastStep(qpos[k], velocity[k])
        memory.keep(last, "qpos", "velocity", "friction")
        held = last.own_force(qacc[k], mobility[k], low[k], high[k], step_s)
        contact = where(program.steps_taken > 0, constraint[k] - held, 0.0)
        borne = forces.load[k] if own else forces.outside[k] + passive[k] - bias[k]
        motor, friction = drive.push(forces.feedforward[k], borne + contact + push[k])
        last.qpos, last.velocity, last.friction = qpos[k], velocity[k], friction
        torques.append(push[k] + forces.outside[k] + motor - drive.damping * drive.joint.velocity)
        frictions.append(friction)
    memory.commit()
    program.outputs = [*torques, *frictions, *readings, *forces.payloads_kg]
    inputs = len(layout), starts.size, joints
    return StepperCode.of(program, inputs, 1, np.float64, robot.name), layout
