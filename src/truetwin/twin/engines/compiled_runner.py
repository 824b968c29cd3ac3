"""The MuJoCo runner with its mechanisms compiled, for scenes that are run thousands of times."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import floor
from truetwin.robots.robot import Robot
from truetwin.twin.effect import to_settings
from truetwin.twin.engines.drive import Chain, Drive
from truetwin.twin.engines.kernel.compiler import compile_program
from truetwin.twin.engines.kernel.coupled import arm_forces
from truetwin.twin.engines.kernel.layout import Layout, Site
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.engines.runner import AttachedTwin
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.twin import Twin


class CompiledTwin(AttachedTwin):
    """Moves the arm as `AttachedTwin` does, several times faster. Use `hold` in place of `step`.

    The scene must have been built on the robot's own model, so that the arm's joints come first.
    `push` is a torque from outside on each of those degrees of freedom.
    """

    def __init__(self, model: mujoco.MjModel, twin: Twin, steps_a_command: int) -> None:
        robot, effects = twin.robot, [e for e in twin.effects if not e.mechanism.scene]
        super().__init__(SceneArm.built_on(model, robot), effects, twin.limits, twin.step_s)
        assert np.array_equal(self._dofs, robot.dof_ids)
        settings = to_settings(effects, robot)
        sites: Any = tuple(settings)  # mypy does not know that classes can be hashed.
        self._evaluate = _compiled(robot, sites, self._step_s, twin.step_s)
        self._parameters = Layout(sites).pack(settings, 1, np.float64)[0]
        self._steps = steps_a_command
        self._sent = np.empty((int(max(self._delay_steps)) + 2 + self._steps, len(self._drives)))

        # The compiled function reads all of one array, and overwrites its first part.
        sizes = _sizes(robot, sites)
        self._all = np.zeros(sum(sizes))
        self._parts = np.split(self._all, np.cumsum(sizes)[:-1])
        self._written = self._all[: sum(sizes[:5])].reshape(1, -1, 1)
        self._contact = np.zeros(model.nv)
        self._frame = np.zeros(1, np.int64), np.zeros(1)
        self.push = self._parts[-1]

    def hold(self, data: mujoco.MjData, command: Floats) -> Floats:
        """Send a command, run the scene until the next is due, and return the readings."""
        model, sent, steps = self._model, self._sent, self._steps
        memory, torque, friction, reading, payloads_kg, qpos, qvel, contact, _ = self._parts
        if not self._history:
            self._start(data, command.tolist())
            kept = [getattr(owner, name) for owner, name in _remembered(self._drives)]
            memory[:], sent[:] = np.pad(kept, (0, len(memory) - len(kept))), command
        sent[:-steps], sent[-steps:] = sent[steps:], command

        nv, copy = len(qvel), np.copyto
        sensed = (qpos, data.qpos[: len(qpos)]), (qvel, data.qvel[:nv])
        applied, bound = data.qfrc_applied[:nv], model.dof_frictionloss[:nv]
        for step in range(len(sent) - steps, len(sent)):
            copy(*sensed[0])
            copy(*sensed[1])
            self._evaluate(self._parameters, self._all, sent, step, *self._frame, self._written)
            if step == len(sent) - steps:
                self._whole_arm.carry(payloads_kg.tolist())
            copy(applied, torque)
            copy(bound, friction)
            mujoco.mj_step(model, data)
            if data.ncon:  # Dry friction and stops are the joint's own, and no load on it.
                force = data.efc_force
                force[data.ne : data.ne + data.nf + data.nl] = 0
                mujoco.mj_mulJacTVec(model, data, self._contact, force)
            copy(contact, self._contact[:nv] if data.ncon else 0.0)

        # The next step will read again, so this one must leave the memory as it is.
        before = memory.copy()
        copy(*sensed[0])
        copy(*sensed[1])
        self._evaluate(self._parameters, self._all, sent, step, *self._frame, self._written)
        memory[:] = before
        return reading.copy()


def _sizes(robot: Robot, sites: Sequence[Site]) -> list[int]:
    """Of memory, torque, friction, reading and payloads; then qpos, qvel, contact and push."""
    arms, nq, nv = len(robot.tool_sites), robot.model.nq, robot.model.nv
    memory = sum(len(s.mechanism.memory) * (arms if s.joint is None else 1) for s in sites)
    joints = len(robot.joint_names)
    return [joints + memory, nv, nv, joints, arms, nq, nv, nv, nv]


def _remembered(chains: Sequence[Chain]) -> list[tuple[object, str]]:
    clocks: list[tuple[object, str]] = [(c.joint, "time_s") for c in chains if isinstance(c, Drive)]
    members = [member.mechanism for chain in chains for member in chain.members]
    return clocks + [(mechanism, name) for mechanism in members for name in mechanism.memory]


@lru_cache(maxsize=8)
def _compiled(
    robot: Robot, sites: tuple[Site, ...], step_s: float, fitted_step_s: float
) -> Callable[..., None]:
    """Trace all that `AttachedTwin.step` does between two of MuJoCo's steps."""
    program, layout, sizes = Program(), Layout(sites), _sizes(robot, sites)
    inputs = np.array(program.graph.inputs("start", sum(sizes)), dtype=object)
    memory, *_, qpos, qvel, contact, push = np.split(inputs, np.cumsum(sizes)[:-1])
    drives = [Drive(layout.bind(program, k), step_s) for k in range(len(robot.joint_names))]
    chains = [Chain(layout.bind(program, None)) for _ in robot.tool_sites]
    remembered = _remembered([*drives, *chains])
    for (owner, name), value in zip(remembered, memory, strict=True):
        setattr(owner, name, value)

    readings = []
    for k, drive in enumerate(drives):
        drive.joint.position, drive.joint.velocity = qpos[robot.qpos_ids[k]], qvel[robot.dof_ids[k]]
        readings.append(drive.read())
        late_s = drive.delay_s + (step_s - fitted_step_s) / 2
        late = (late_s + abs(late_s)) / (2 * step_s)
        newer, older = (program.graph.node("past", k, floor(late) + extra) for extra in (0, 1))
        drive.aim(newer + (late - floor(late)) * (older - newer))

    forces = arm_forces(robot, drives, chains, terms=11)
    torque, friction = push.copy(), robot.model.dof_frictionloss.astype(object)
    for k, (drive, dof) in enumerate(zip(drives, robot.dof_ids, strict=True)):
        load = forces.load[k] + contact[dof] + push[dof]
        motor, friction[dof] = drive.push(forces.feedforward[k], load)
        torque[dof] += forces.outside[k] + motor - drive.damping * drive.joint.velocity
        drive.joint.time_s += step_s

    kept = [getattr(owner, name) for owner, name in remembered]
    program.first_outputs = [*kept, *torque, *friction, *readings, *forces.payloads_kg]
    program.outputs = [0.0] * len(program.first_outputs)  # The program never takes a step itself.
    return compile_program(program, 1, np.float64, robot.name)
