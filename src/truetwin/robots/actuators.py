"""Which of a model's actuators move a joint, and how strong they make it."""

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.mimics import mimics_of
from truetwin.robots.robot import Robot

_TRN = mujoco.mjtTrn


def actuators_of(model: mujoco.MjModel, joint: int) -> list[int]:
    """Return the actuators that act on a joint directly."""
    kinds = model.actuator_trntype
    direct = (kinds == int(_TRN.mjTRN_JOINT)) | (kinds == int(_TRN.mjTRN_JOINTINPARENT))
    return [int(k) for k in np.flatnonzero(direct & (model.actuator_trnid[:, 0] == joint))]


def leverages(model: mujoco.MjModel, joint: int) -> dict[int, float]:
    """Return the joint's torque for a unit force of each actuator that moves it.

    A gripper's actuator often pulls a tendon between its fingers, which counts too.
    """
    followers = mimics_of(model, [joint])
    moved = {joint: 1.0} | {other: mimic.multiplier for other, mimic in followers.items()}
    found = dict.fromkeys(actuators_of(model, joint), 1.0)
    for actuator in np.flatnonzero(model.actuator_trntype == int(_TRN.mjTRN_TENDON)).tolist():
        tendon = model.actuator_trnid[actuator, 0]
        wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
        wraps = wraps[model.wrap_type[wraps] == int(mujoco.mjtWrap.mjWRAP_JOINT)]
        if pull := sum(model.wrap_prm[w] * moved.get(model.wrap_objid[w], 0.0) for w in wraps):
            found[actuator] = float(pull)
    return {k: abs(pull * float(model.actuator_gear[k, 0])) for k, pull in found.items()}


def torque_limits(robot: Robot) -> Floats:
    """Return the most torque that the model gives each joint; infinite where it states none."""
    return np.array([_torque_limit(robot.model, int(joint)) for joint in robot.joint_ids])


def _torque_limit(model: mujoco.MjModel, joint: int) -> float:
    limits = [model.jnt_actfrcrange[joint, 1]] if model.jnt_actfrclimited[joint] else []
    for k, leverage in leverages(model, joint).items():
        if model.actuator_forcelimited[k]:
            limits.append(leverage * model.actuator_forcerange[k, 1])
        is_motor = not model.actuator_biasprm[k].any() and not model.actuator_dyntype[k]
        control = model.actuator_ctrladr[k]
        if is_motor and model.actuator_ctrllimited[control]:
            most = np.abs(model.actuator_ctrlrange[control]).max()
            limits.append(leverage * abs(model.actuator_gainprm[k, 0]) * most)
    return float(min((limit for limit in limits if limit > 0), default=np.inf))
