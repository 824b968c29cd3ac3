"""A twin's servos as an Isaac Lab actuator configuration."""

import math
import pprint
import textwrap
from importlib import resources
from string import Template

import mujoco
import numpy as np
import scipy.linalg

from truetwin.twin.export.cameras import camera_values
from truetwin.twin.export.native import (
    MARK,
    NO_SPEED_LIMIT,
    Exported,
    NativeJoint,
    gravity_notes,
    gravity_share,
    integral_left_out,
    left_out,
    linear_joints,
)
from truetwin.twin.twin import Twin

_POSES = 32

_CHECKED = (
    "This was not run in Isaac Sim. It was checked field by field against the source of Isaac Lab"
    " 2.3.2 and 3.0.0."
)
_NEEDS = (
    "It needs Isaac Sim 5.0 or later. Isaac Sim 4.5 reads `friction` as a coefficient, not a"
    " torque, and has no viscous friction, which holds the joints' damping here. Isaac Lab"
    " 3.0's OVPhysX backend documents `dynamic_friction` as a coefficient too."
)
_ASSET = "The file has only the actuators. For the links and joint limits, export the URDF too."
_CAMERAS = '# For CameraCfg.OffsetCfg, with convention="opengl". Poses are in the parent\'s frame.'
_DISABLE_GRAVITY = (
    "Isaac Lab's actuators do not. Add that share of the holding torque as an effort target, or,"
    " for a share near 100%, set disable_gravity=True in the arm's rigid-body properties."
)


def to_isaaclab(twin: Twin, asset_folder: str) -> Exported:
    """Return a Python module. Names from the user's files appear in it only as literals."""
    joints = linear_joints(twin)
    longest_step_s = _longest_step_s(twin, joints)
    notes = [
        _CHECKED,
        _NEEDS,
        _ASSET,
        f"Delays are rounded to whole physics steps. Keep the step below {longest_step_s:.3g} s,"
        " or pass delayed=False, which gives up the delays.",
        *gravity_notes(twin, _DISABLE_GRAVITY),
    ]
    if any(joint.offset for joint in joints):
        notes.append("Isaac Lab's actuators have no zero offset. Add OFFSETS to your targets.")
    if not all(name.isascii() and name.isidentifier() for name in twin.joint_names):
        notes.append("USD may rename joints with unusual characters. If so, edit JOINTS to match.")
    lost = ["gravity_compensation"] if gravity_share(twin) else []
    lost += ["joint springs"] if twin.robot.model.jnt_stiffness[twin.robot.joint_ids].any() else []
    lost += integral_left_out(twin)
    paragraphs = [MARK, *notes, f"Left out: {', '.join([*lost, *left_out(twin)]) or 'nothing'}."]
    template = resources.files(__package__).joinpath("isaaclab.py.txt").read_text(encoding="utf-8")
    text = Template(template).substitute(
        header="\n#\n".join(
            textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")
            for text in paragraphs
        ),
        robot=ascii(twin.robot.name),
        joints="\n".join(map(_entry, joints)),
        fitted_step=repr(float(twin.step_s)),
        longest_step=f"{longest_step_s:.3g}",
        no_speed_limit=repr(NO_SPEED_LIMIT),
    )
    if cameras := camera_values(twin):
        text += f"\n\n{_CAMERAS}\nCAMERAS = {pprint.pformat(cameras, sort_dicts=False)}\n"
    return Exported(text, notes=tuple(notes), also_left_out=tuple(lost))


def _entry(joint: NativeJoint) -> str:
    values = {
        "gain": joint.gain,
        "damping": joint.damping,
        "derivative_gain": joint.derivative_gain,
        "armature": joint.armature,
        "friction": joint.friction,
        "torque_limit": joint.torque_limit,
        "delay": joint.delay_s,
        "offset": joint.offset,
    }
    lines = [
        f'        "{key}": {repr(float(value)) if math.isfinite(value) else "NO_LIMIT"},'
        for key, value in values.items()
    ]
    return "\n".join([f"    {joint.name!a}: {{", *lines, "    },"])


def _longest_step_s(twin: Twin, joints: list[NativeJoint]) -> float:
    """Return half the step at which explicit servos diverge, for the stiffest of many poses.

    An undamped spring of angular frequency w diverges at steps above 2 / w.
    """
    robot, model = twin.robot, twin.robot.model
    data, mass = mujoco.MjData(model), np.empty((model.nv, model.nv))
    gains = np.diag([joint.gain for joint in joints])
    armature = np.diag([joint.armature for joint in joints] - model.dof_armature[robot.dof_ids])
    low, high = np.clip(twin.limits, -2 * np.pi, 2 * np.pi).T
    highest = 0.0
    for pose in np.random.default_rng(0).uniform(low, high, (_POSES, len(joints))):
        data.qpos[robot.qpos_ids] = pose
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_makeM):
            stage(model, data)
        mujoco.mj_fullM(model, data, mass)
        own = mass[np.ix_(robot.dof_ids, robot.dof_ids)] + armature
        highest = max(highest, 1 / max(scipy.linalg.eigvalsh(own, gains)[0], 1e-12))
    return 1 / math.sqrt(highest)
