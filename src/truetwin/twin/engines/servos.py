"""All that `AttachedTwin.step` does between two of MuJoCo's steps, compiled, for many arms."""

from functools import lru_cache
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.robot import Robot
from truetwin.twin.effect import to_settings
from truetwin.twin.engines.drive import Chain, Drive
from truetwin.twin.engines.kernel.coupled import arm_forces
from truetwin.twin.engines.kernel.layout import Layout, Site
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.engines.kernel.stepper import Stepper, StepperCode
from truetwin.twin.engines.kernel.stepping import Memory
from truetwin.twin.engines.runner import drive_of
from truetwin.twin.twin import Twin

_LATER_S = 1.0  # than twice the twin's delay; beyond what any of its samples has


def remembered_steps(twin: Twin, step_s: float, period_s: float) -> int:
    """Return how many steps of commands a twin's samples may need."""
    late_s = max(drive_of(twin.effects, name, step_s).delay_s for name in twin.joint_names)
    return int((2 * late_s + _LATER_S + period_s) / step_s) + 3


class CompiledServos(Stepper):
    """Its arrays are (joints, arms). Set `position`, `velocity`, `load` and `push`, and `run` once.

    `load` is the torque of contacts. Unless the arms' bodies are the robot's `own`, it must also
    have gravity, motion and springs. Every arm must have the mechanisms of `twin`.
    """

    def __init__(self, twin: Twin, arms: int, step_s: float, period_s: float, own: bool) -> None:
        sites: Any = tuple(self._settings(twin))  # mypy does not know that classes can be hashed.
        code, self._layout = _compiled(twin.robot, sites, step_s, twin.step_s, own)
        super().__init__(code, arms, remembered_steps(twin, step_s, period_s))
        self.starts[:] = 0
        self.position, self.velocity, self.load, self.push = np.split(self.starts, 4)
        ends = len(twin.joint_names) * np.arange(1, 4)
        self.torque, self.friction, self.reading, self.payloads_kg = np.split(self.outputs, ends)

    def begin(self, arm: int, twin: Twin) -> None:
        """Make one arm this twin. It starts at rest, wherever it is at its next step."""
        self.restart(slice(arm, arm + 1), self._layout.table(self._settings(twin), np.float64))
        self.starts[:, arm] = 0

    @staticmethod
    def _settings(twin: Twin) -> Any:
        return to_settings((e for e in twin.effects if not e.mechanism.scene), twin.robot)


@lru_cache(maxsize=8)
def _compiled(
    robot: Robot, sites: tuple[Site, ...], step_s: float, fitted_step_s: float, own: bool
) -> tuple[StepperCode, Layout]:
    program, layout, joints = Program(), Layout(sites), len(robot.joint_names)
    memory = Memory(program)
    starts: Floats = np.array(program.graph.inputs("start", 4 * joints), dtype=object)
    position, velocity, load, push = np.split(starts, 4)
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
        borne = load[k] + push[k] + (forces.load[k] if own else forces.outside[k])
        motor, friction = drive.push(forces.feedforward[k], borne)
        torques.append(push[k] + forces.outside[k] + motor - drive.damping * drive.joint.velocity)
        frictions.append(friction)
    memory.commit()
    program.outputs = [*torques, *frictions, *readings, *forces.payloads_kg]
    inputs = len(layout), 4 * joints, joints
    return StepperCode.of(program, inputs, 1, np.float64, robot.name), layout
