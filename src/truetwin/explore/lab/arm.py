"""The lab's arm: a Panda at the origin, whose fingers always point down."""

import math

import mujoco

from truetwin.robots.builtin import builtin

PREFIX = "arm."
READINGS = tuple(PREFIX + name for name in ("x", "y", "z", "yaw", "opening"))
COMMANDS = (*(f"{name}_target" for name in READINGS), PREFIX + "grip")
"""An action: the pose of the point between the fingertips, their gap, and 1 to hold on."""

WIDEST_M = 0.085
FINGERTIP_M = 0.159  # along the hand's z axis
YAWS = (-2.1, 3.65)  # that the wrist reaches, measured from the bearing of the fingertips

_SHOULDER_M, _WRIST_OUT_M, _WRIST_UP_M = 0.333, 0.088, 0.107 + FINGERTIP_M
_UPPER, _FORE = complex(0.316, 0.0825), complex(0.384, -0.0825)  # up + i * forward, at zero
_LAG_S = 0.025


def add_arm(spec: mujoco.MjSpec) -> None:
    """Attach the arm. Its servos take a rate and integrate it, so it glides between actions."""
    arm = mujoco.MjSpec.from_string(builtin("panda").xml)
    # With a servo on each finger the arm has no constraints, and costs the solver nothing.
    arm.delete(arm.equalities[0])
    finger, mirror = arm.actuators[-1], arm.add_actuator(name="mirror", target="gripper_mirror")
    mirror.trntype, mirror.biastype = finger.trntype, finger.biastype
    mirror.biasprm[2] = finger.biasprm[2]
    for servo in arm.actuators:
        servo.gainprm[0] = -servo.biasprm[2] / _LAG_S
        servo.biasprm[1], servo.dyntype = -servo.gainprm[0], mujoco.mjtDyn.mjDYN_INTEGRATOR
        servo.inheritrange = servo.ctrllimited = servo.forcelimited = 0
    for joint in arm.joints:
        joint.limited, joint.armature = 0, 1.0
        joint.damping[0] = 0.0
    for body in arm.bodies[1:]:
        body.gravcomp = 1.0
    for geom in arm.geoms:
        geom.conaffinity, geom.condim = 0, 3  # It touches the scene, and never itself.
    arm.body("hand").add_site(name="fingertips", pos=[0, 0, FINGERTIP_M], group=3)
    arm.option.timestep, arm.option.integrator = spec.option.timestep, spec.option.integrator
    spec.attach(arm, prefix=PREFIX, frame=spec.worldbody.add_frame())


def joints_for(x: float, y: float, z: float, yaw: float, opening: float) -> list[float] | None:
    """Return the seven joints and both fingers, or None out of reach.

    With its third and fifth joints at zero the arm is planar, so this has a closed form. At a yaw
    of zero, the fingers close along the world's y axis.
    """
    bearing, upper, fore = math.atan2(y, x), abs(_UPPER), abs(_FORE)
    out, up = math.hypot(x, y) - _WRIST_OUT_M, z + _WRIST_UP_M - _SHOULDER_M
    cosine = (out**2 + up**2 - upper**2 - fore**2) / (2 * upper * fore)
    if not (-0.85 < cosine < 0.97 and abs(bearing) < 2.8 and YAWS[0] < yaw - bearing < YAWS[1]):
        return None
    bend = math.acos(cosine)
    lean = math.atan2(out, up) - math.atan2(fore * math.sin(bend), upper + fore * cosine)
    shoulder = lean - math.atan2(_UPPER.imag, _UPPER.real)
    wrist = lean + bend - math.atan2(_FORE.imag, _FORE.real)
    if abs(shoulder) > 1.76 or out < 0:
        return None
    finger = min(max(opening, 0.0), WIDEST_M) / 2
    twist = bearing - yaw + math.pi / 4
    return [bearing, shoulder, 0.0, shoulder - wrist, 0.0, wrist, twist, finger, finger]


def yaw_of(joints: list[float]) -> float:
    """Reverse `joints_for`, for the yaw."""
    return joints[0] - joints[6] + math.pi / 4
