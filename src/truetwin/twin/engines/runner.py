"""The complete twin inside a MuJoCo scene, contacts included."""

import math
from collections import deque
from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.robots.actuators import actuators_of, leverages
from truetwin.robots.collision.overlaps import Overlaps
from truetwin.robots.mimics import Mimicry
from truetwin.twin.effect import Effect
from truetwin.twin.engines.drive import Drive, Switched
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.engines.simulator import limits_from
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.engines.whole_arm import WholeArm

# MuJoCo's constraints are soft. At its defaults a stuck joint creeps, and a stop gives way.
RIGID_SOLIMP = (0.9999, 0.9999, 0.001, 0.5, 2.0)
_CREEP_REDUCTION = 1e-3

_OWN_ROWS = (mujoco.mjtConstraint.mjCNSTR_FRICTION_DOF, mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT)


class AttachedTwin:
    """Drives one arm of a MuJoCo model. Call `step` in place of `mujoco.mj_step`.

    It changes the model: the arm's joints get the twin's armature, friction and limits, and their
    own actuators lose their force. It also holds the servos' memory, so it serves one `MjData`.
    """

    def __init__(
        self,
        arm: SceneArm,
        effects: Sequence[Effect],
        limits: Floats,
        fitted_step_s: float,
        overlaps: Overlaps | None = None,
        scratch: mujoco.MjData | None = None,
    ) -> None:
        model, robot = arm.model, arm.robot
        self.joint_names = robot.joint_names
        """The twin's joints that it drives, in the order of commands and readings."""
        self._model, self._limits, self._overlaps = model, limits, overlaps
        self._joints, self._shifts = arm.joints, arm.shifts
        self._qpos, self._dofs = model.jnt_qposadr[self._joints], model.jnt_dofadr[self._joints]
        self._mimicry = Mimicry(model, self._joints)
        self._step_s = step_s = float(model.opt.timestep)
        self._drives = [drive_of(effects, name, step_s) for name in robot.joint_names]
        self._whole_arm = WholeArm(arm, self._drives, lambda: _members(effects, None))
        # A command acts half a step early in this integrator, and the fit has absorbed that.
        shift_s = (step_s - fitted_step_s) / 2
        self._delay_steps = [max(d.delay_s + shift_s, 0.0) / step_s for d in self._drives]
        self._history: deque[list[float]] = deque(maxlen=math.floor(max(self._delay_steps)) + 2)
        self._controls = self._take_over(
            (step_s + fitted_step_s) / 2, scratch or mujoco.MjData(model)
        )

    def reset(self, data: mujoco.MjData, position: ArrayLike | None = None) -> None:
        """Forget past commands. With `position`, also put the arm at rest at those readings."""
        self._history.clear()
        if position is not None:
            links = np.add(self._per_joint(position, "position"), [d.zero for d in self._drives])
            self._mimicry.place(data, links - self._shifts)
            data.qvel[self._mimicry.dofs] = 0

    def step(self, data: mujoco.MjData, command: ArrayLike | None = None) -> Floats:
        """Advance the scene by one time step, and return what the arm's encoders then read.

        `command` is the position sent to each joint, in radians or metres. Without it, the
        commands are read from `data.ctrl` of the arm's own actuators.
        """
        sent = self._per_joint(self._ctrl(data) if command is None else command, "command")
        if not self._history:
            self.start(data, sent)
        self._history.appendleft(sent)
        self._sense(data)
        for k, (drive, steps) in enumerate(zip(self._drives, self._delay_steps, strict=True)):
            newer, older = self._history[int(steps)][k], self._history[int(steps) + 1][k]
            drive.aim(newer + steps % 1 * (older - newer))

        applied = data.qfrc_applied[self._dofs]
        feedforward, outside = self._whole_arm.torques(data)
        load = self._load(data) + applied + outside
        torque, friction = [], []
        for drive, *inputs in zip(self._drives, feedforward.tolist(), load.tolist(), strict=True):
            motor, bound = drive.push(*inputs)
            torque.append(motor - drive.damping * drive.joint.velocity)
            friction.append(bound)
        self._model.dof_frictionloss[self._dofs] = friction
        data.qfrc_applied[self._dofs] = applied + outside + torque
        if self._overlaps:
            self._overlaps.step(data)
        else:
            mujoco.mj_step(self._model, data)
        data.qfrc_applied[self._dofs] = applied

        self._sense(data)
        readings = np.array([drive.read() for drive in self._drives])
        for drive in self._drives:
            drive.joint.time_s += self._step_s
        return readings

    def replay(self, data: mujoco.MjData, timeline: Timeline) -> Floats:
        """Run an episode from its first state, and return the readings at its frames."""
        self.reset(data, timeline.start)
        readings = [timeline.start, *(self.step(data, sent) for sent in timeline.command[:-1])]
        return timeline.at_frames(np.array(readings))

    def _take_over(self, damping_step_s: float, scratch: mujoco.MjData) -> list[int | None]:
        """Give the joints the twin's passive terms, and return each joint's index in `ctrl`."""
        model, dofs = self._model, self._dofs
        # Implicit damping equals explicit damping with h D more inertia. In this form MuJoCo's
        # constraint solver sees it too, whichever integrator the scene uses.
        model.dof_armature[dofs] = [d.armature + damping_step_s * d.damping for d in self._drives]
        model.dof_damping[dofs] = model.dof_dampingpoly[dofs] = 0
        controls, every = list[int | None](), list[int]()
        for joint in self._joints:
            actuators = actuators_of(model, joint)
            every += leverages(model, joint)
            controls.append(int(model.actuator_ctrladr[actuators[0]]) if actuators else None)
        for field in ("gainprm", "biasprm", "damping", "dampingpoly", "armature"):
            getattr(model, f"actuator_{field}")[every] = 0
        mujoco.mj_setConst(model, scratch)
        model.dof_invweight0[dofs] *= _CREEP_REDUCTION
        model.dof_solimp[dofs] = model.jnt_solimp[self._joints] = RIGID_SOLIMP
        model.dof_solref[dofs] = model.jnt_solref[self._joints] = (2 * self._step_s, 1)
        return controls

    def carry(self, payloads_kg: Sequence[float]) -> None:
        """Put a point mass at each tool, as `step` does by itself."""
        self._whole_arm.carry(payloads_kg)

    def start(self, data: mujoco.MjData, command: list[float]) -> None:
        """Set the stops and the servos' memory, as the first `step` after a reset does."""
        reading = data.qpos[self._qpos] + self._shifts - [drive.zero for drive in self._drives]
        limits = limits_from(self._limits, reading)
        for k, (drive, joint) in enumerate(zip(self._drives, self._joints, strict=True)):
            drive.start(float(reading[k]), command[k], 0.0)
            stops = np.array(drive.stops(*limits[k])) - self._shifts[k]
            self._model.jnt_limited[joint] = np.isfinite(stops).any()
            self._model.jnt_range[joint] = np.clip(stops, -mujoco.mjMAXVAL, mujoco.mjMAXVAL)
        self._whole_arm.start()
        self._history.extend([command] * (self._history.maxlen or 0))

    def _sense(self, data: mujoco.MjData) -> None:
        links = data.qpos[self._qpos] + self._shifts
        motion = zip(links.tolist(), data.qvel[self._dofs].tolist(), strict=True)
        for drive, (position, velocity) in zip(self._drives, motion, strict=True):
            drive.joint.position, drive.joint.velocity = position, velocity

    def _load(self, data: mujoco.MjData) -> Floats:
        """Return the torque from gravity, motion and springs now, and from last step's contacts."""
        model, force = self._model, np.zeros(self._model.nv)
        if data.ncon and data.nefc:
            own = (data.efc_type == _OWN_ROWS[0]) | (data.efc_type == _OWN_ROWS[1])
            mujoco.mj_mulJacTVec(model, data, force, np.where(own, 0.0, data.efc_force))
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel, mujoco.mj_passive):
            stage(model, data)
        mujoco.mj_rne(model, data, 0, data.qfrc_bias)
        return np.asarray((force + data.qfrc_passive - data.qfrc_bias)[self._dofs])

    def _ctrl(self, data: mujoco.MjData) -> Floats:
        if None in self._controls:
            joint = self.joint_names[self._controls.index(None)]
            raise TwinError(f"The scene has no actuator on {joint}. Pass the command to step().")
        return np.asarray(data.ctrl[self._controls])

    def _per_joint(self, values: ArrayLike, what: str) -> list[float]:
        array = np.asarray(values, dtype=float)
        if array.shape != (len(self._drives),) or not np.isfinite(array).all():
            joints = ", ".join(self.joint_names)
            raise TwinError(f"The {what} must be one finite number for each of {joints}: {array}.")
        return [float(value) for value in array]


def drive_of(effects: Sequence[Effect], joint: str, step_s: float) -> Drive:
    """Return one joint's mechanisms, to be run on plain numbers."""
    return Drive(_members(effects, joint), step_s)


def _members(effects: Sequence[Effect], joint: str | None) -> list[Switched]:
    return [Switched(e.mechanism(**e.values)) for e in effects if e.joint == joint]
