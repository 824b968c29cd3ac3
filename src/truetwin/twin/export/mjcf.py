"""A twin as MJCF that plain MuJoCo loads."""

import math

import mujoco
import numpy as np

from truetwin.robots.collision.overlaps import allow_overlaps
from truetwin.robots.collision.parts import Parts
from truetwin.robots.links import link_of_bodies
from truetwin.robots.robot import compile_spec, spec_to_xml
from truetwin.twin.engines.runner import RIGID_SOLIMP
from truetwin.twin.export.cameras import add_cameras, camera_notes
from truetwin.twin.export.markup import comment
from truetwin.twin.export.native import (
    MARK,
    NO_MODEL,
    Exported,
    NativeJoint,
    gravity_share,
    integral_left_out,
    left_out,
    native_joints,
)
from truetwin.twin.twin import Twin

_FILL_BUFFERS = (
    "After each reset, fill the actuators' delay buffers with the first command"
    " (mujoco.mj_initCtrlHistory); they start at zero."
)
_FINEST_STEP_S = 0.001  # The delay buffers are long enough for scenes with steps down to this.
_SPARE_DELAY_S = 0.03  # and for the draws that are later than the twin


def native_spec(twin: Twin, *, pid: bool = True) -> mujoco.MjSpec:
    """Return the robot with one position actuator for each joint, in the joints' order.

    With `pid`, a servo with integral action is one of those.
    """
    spec = twin.geometry.spec()
    _allow_what_was_seen(spec, twin)
    spec.option.timestep = twin.step_s
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    names = _remove_actuators(spec, twin.joint_names)
    share = gravity_share(twin)
    for native in native_joints(twin):
        _set_joint(spec, native, twin.step_s)
        servo = _add_servo(spec, native, names.get(native.name, native.name))
        if pid and native.integral_gain:
            _add_integral(servo, native)
        if share:
            _compensate_by_motor(spec.joint(native.name), servo)
    if share:
        owners = link_of_bodies(twin.robot.model, twin.robot.joint_ids.tolist())
        for body, owner in zip(spec.bodies, owners, strict=True):
            if owner >= 0:
                body.gravcomp += share * (1 - body.gravcomp)
    # A keyframe's controls may have been torques. Its own pose is a command that holds it.
    for key, qpos in zip(spec.keys, twin.geometry.model.key_qpos, strict=True):
        key.ctrl, key.act = qpos[twin.robot.qpos_ids], []
    return spec


def to_mjcf(twin: Twin, asset_folder: str, *, pid: bool = True) -> Exported:
    """Return the model. It looks for the robot's assets in a folder beside it."""
    spec = native_spec(twin, pid=pid)
    add_cameras(spec, twin)
    if twin.robot.assets:
        spec.meshdir = spec.texturedir = asset_folder
    notes = (_FILL_BUFFERS, *(camera_notes(twin) if twin.robot.has_geometry else [NO_MODEL]))
    lost = () if pid else integral_left_out(twin)
    lacking = ", ".join([*lost, *left_out(twin)]) or "nothing"
    header = comment([MARK, f"Left out: {lacking}.", *notes])
    return Exported(header + spec_to_xml(spec), twin.robot.assets, notes, lost)


def to_mjlab(twin: Twin, asset_folder: str) -> Exported:
    """Return the model for MuJoCo 3.11, which has no PID actuators."""
    return to_mjcf(twin, asset_folder, pid=False)


def _allow_what_was_seen(spec: mujoco.MjSpec, twin: Twin) -> None:
    if twin.robot.has_geometry:
        model = compile_spec(spec, twin.robot.name)
        fixed = np.flatnonzero(model.body_weldid[model.geom_bodyid] == 0)
        allow_overlaps(spec, Parts(model, twin.robot.joint_ids.tolist(), fixed), twin.seen)


def _remove_actuators(spec: mujoco.MjSpec, joints: tuple[str, ...]) -> dict[str, str]:
    """Delete every actuator, and return the names of the joints' own, which users' code knows."""
    names = {a.target: a.name for a in spec.actuators if a.target in joints and a.name}
    for sensor in list(spec.sensors):
        if sensor.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR and sensor.objname not in names.values():
            spec.delete(sensor)
    for actuator in list(spec.actuators):
        spec.delete(actuator)
    return names


def _set_joint(spec: mujoco.MjSpec, native: NativeJoint, step_s: float) -> None:
    joint = spec.joint(native.name)
    joint.damping = [native.damping, native.quadratic_damping, 0]
    joint.armature, joint.frictionloss = native.armature, native.friction
    joint.solimp_friction = joint.solimp_limit = RIGID_SOLIMP
    joint.solref_friction = joint.solref_limit = (2 * step_s, 1)
    joint.actfrclimited, joint.actgravcomp = mujoco.mjtLimited.mjLIMITED_FALSE, False
    if math.isfinite(native.low) or math.isfinite(native.high):
        limits = np.clip([native.low, native.high], -1e6, 1e6)
        in_degrees = joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        joint.range = np.degrees(limits) if in_degrees else limits
        joint.limited = mujoco.mjtLimited.mjLIMITED_TRUE


def _add_servo(spec: mujoco.MjSpec, native: NativeJoint, name: str) -> mujoco.MjsActuator:
    servo = spec.add_actuator(name=name, target=native.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=native.gain)
    servo.ctrlspec = 0  # It would be written as an attribute that MuJoCo 3.11 refuses.
    # The model's top-level defaults would otherwise leak in.
    servo.gear, servo.dyntype = [1, 0, 0, 0, 0, 0], mujoco.mjtDyn.mjDYN_NONE
    servo.damping, servo.armature, servo.inheritrange = [0, 0, 0], 0, 0
    servo.biasprm[:3] = native.gain * native.offset, -native.gain, -native.derivative_gain
    # A real servo accepts a command beyond its stop, and pushes against the stop.
    servo.ctrllimited = servo.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE
    if math.isfinite(native.low) and math.isfinite(native.high):
        servo.ctrlrange = native.low, native.high
    if math.isfinite(native.torque_limit):
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
        servo.forcerange = -native.torque_limit, native.torque_limit
    servo.delay = native.delay_s
    if native.delay_s > 0:
        servo.nsample = math.ceil((native.delay_s + _SPARE_DELAY_S) / _FINEST_STEP_S) + 2
        servo.interp = 1  # linear, as the twin reads between steps
    return servo


def _add_integral(servo: mujoco.MjsActuator, native: NativeJoint) -> None:
    """Make a servo a `<pid>`. Its `slewmax` stays off: it would pull towards zero after a reset."""
    bias = servo.biasprm[:3].copy()
    ki, most = native.integral_gain, native.integral_limit / native.integral_gain
    servo.set_to_pid(
        kp=native.gain, ki=ki, imax=most, ctrlspec=int(mujoco.mjtCtrlInput.mjINPUT_POS)
    )
    servo.biasprm[:3] = bias


def _compensate_by_motor(joint: mujoco.MjsJoint, servo: mujoco.MjsActuator) -> None:
    """Move the torque limit to the joint, where it also counts the torque that holds the arm."""
    joint.actgravcomp = True
    joint.actfrclimited, joint.actfrcrange = servo.forcelimited, servo.forcerange
    servo.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE
