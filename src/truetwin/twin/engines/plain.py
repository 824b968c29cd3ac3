"""Replay commands through a model's own position actuators, in plain MuJoCo."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import mujoco
import mujoco.rollout
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.robots.actuators import actuators_of
from truetwin.twin.engines.timeline import Timeline

_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_CHUNK_STEPS = 4_000  # Each step's state holds the delay buffers, so long runs are large.


def position_actuators(model: mujoco.MjModel, joint_names: Sequence[str]) -> list[int] | None:
    """Return each joint's position actuator, or None unless every joint has one."""
    gain, bias = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1]
    is_pid = (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_PID) & (model.actuator_ctrlnum == 1)
    is_servo = (is_pid | ((gain > 0) & np.isclose(gain, -bias))) & (model.actuator_gear[:, 0] == 1)
    found = [
        [k for k in actuators_of(model, model.joint(n).id) if is_servo[k]] for n in joint_names
    ]
    return [servos[0] for servos in found] if all(found) else None


def replay_plain(
    model: mujoco.MjModel, joint_names: Sequence[str], episode: Episode, *, contacts: bool = False
) -> Floats:
    """Predict an episode. The model needs `position_actuators`."""
    model = copy.copy(model)
    if not contacts:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    actuators = position_actuators(model, joint_names)
    assert actuators is not None
    qpos = np.array([model.joint(name).qposadr[0] for name in joint_names])
    timeline = Timeline.of(episode, model.opt.timestep)

    data = mujoco.MjData(model)
    data.qpos[qpos] = timeline.start
    for actuator, first in zip(actuators, timeline.command[0], strict=True):
        if samples := model.actuator_history[actuator, 0]:
            mujoco.mj_initCtrlHistory(model, data, actuator, None, np.full((samples, 1), first))
    state = np.empty(mujoco.mj_stateSize(model, _STATE))
    mujoco.mj_getState(model, data, state, _STATE)

    positions = [timeline.start[None]]
    for first_step in range(0, len(timeline.command), _CHUNK_STEPS):
        command = timeline.command[first_step : first_step + _CHUNK_STEPS]
        control = np.zeros((len(command), model.nu))
        control[:, model.actuator_ctrladr[actuators]] = command
        with no_log_file():
            states = mujoco.rollout.rollout(model, data, state, control)[0][0]
        state = states[-1]
        positions.append(states[:, 1 + qpos])  # The state begins with the time.
    return timeline.at_frames(np.vstack(positions))


@contextmanager
def no_log_file() -> Iterator[None]:
    """Keep MuJoCo from writing a log into the working folder if a stock model is unstable."""
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(previous or (lambda message: None))
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
