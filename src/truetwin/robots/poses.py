"""Rigid poses as (..., 4, 4) arrays, and the easing that moves between them.

SciPy's `Rotation` gives the same but for rounding, as the tests check. It is not used because:

- Its last bits differ. Contacts magnify that, so a seed would give another dataset.
- From a matrix, `Rotation` and `RigidTransform` take 2 to 30 times as long, and IK does that in
  each iteration.
- It raises on the NaN of a simulation that has diverged, which must count as a failed attempt.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from truetwin.core.arrays import Floats


def upright(position_m: ArrayLike, yaw_rad: float) -> Floats:
    """Return a pose that is turned about the vertical only."""
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return pose_of(np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), position_m)


def pose_of(rotation: Floats, position_m: ArrayLike) -> Floats:
    """Join rotations and positions."""
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, position_m, 1.0
    return pose


def inverse(pose: Floats) -> Floats:
    """Return T_b_a for T_a_b."""
    back = pose[..., :3, :3].mT
    return pose_of(back, -(back @ pose[..., :3, 3:])[..., 0])


def apply(pose: Floats, points_m: Floats) -> Floats:
    """Move (points, 3) by each pose."""
    return np.asarray(points_m @ pose[..., :3, :3].mT + pose[..., None, :3, 3])


def yaw_of(pose: Floats) -> float:
    """Return the heading of a pose's x axis."""
    return float(np.arctan2(pose[1, 0], pose[0, 0]))


def tilt_of(pose: Floats) -> float:
    """Return the angle of a pose's z axis from the vertical."""
    return float(np.arccos(np.clip(pose[2, 2], -1, 1)))


def wrapped(angle_rad: float) -> float:
    """Return the same angle within ±π."""
    return float((angle_rad + np.pi) % (2 * np.pi) - np.pi)


def turned(rotation_vector: Floats) -> Floats:
    """Return the matrices of rotation vectors."""
    angle = np.linalg.norm(rotation_vector, axis=-1)[..., None, None]
    skew = np.zeros((*rotation_vector.shape, 3))
    skew[..., [2, 0, 1], [1, 2, 0]] = rotation_vector
    skew = skew - skew.mT
    half = np.maximum(angle, 1e-30) / 2
    sinc = np.sin(half) / half
    return np.asarray(np.eye(3) + sinc * np.cos(half) * skew + sinc**2 / 2 * (skew @ skew))


def turn_of(rotation: Floats) -> Floats:
    """Reverse `turned`, for turns short of a half."""
    sines = 0.5 * (rotation - rotation.mT)[..., [2, 0, 1], [1, 2, 0]]
    sine = np.maximum(np.linalg.norm(sines, axis=-1, keepdims=True), 1e-12)
    cosine = 0.5 * (np.trace(rotation, axis1=-2, axis2=-1)[..., None] - 1)
    return np.asarray(sines * np.arctan2(sine, cosine) / sine)


def turn_onto(before: Floats, after: Floats) -> Floats:
    """Return the least rotation that takes one direction to another."""
    axis = np.cross(before, after)
    sine = max(float(np.linalg.norm(axis)), 1e-12)
    return turned(axis * np.arctan2(sine, before @ after) / sine)


def angle_of(rotation: Floats) -> Floats:
    """Return how far each rotation turns, up to π."""
    return np.asarray(np.arccos(np.clip((np.trace(rotation, 0, -2, -1) - 1) / 2, -1, 1)))


def to_vectors(poses: Floats) -> Floats:
    """Return (poses, 7): the position, then the quaternion as w, x, y, z, with w not negative."""
    rotation = poses[:, :3, :3]
    trace = np.trace(rotation, axis1=1, axis2=2)
    # This is 4 q qᵀ. Its largest row gives q with the least rounding.
    outer = np.empty((len(poses), 4, 4))
    outer[:, 1:, 1:] = rotation + rotation.mT + (1 - trace)[:, None, None] * np.eye(3)
    outer[:, 0, 1:] = outer[:, 1:, 0] = (rotation - rotation.mT)[:, [2, 0, 1], [1, 2, 0]]
    outer[:, 0, 0] = 1 + trace
    quat = outer[np.arange(len(poses)), np.argmax(np.diagonal(outer, 0, 1, 2), axis=1)]
    quat /= np.copysign(np.linalg.norm(quat, axis=1), quat[:, 0])[:, None]
    return np.hstack([poses[:, :3, 3], quat])


def from_vectors(vectors: Floats) -> Floats:
    """Reverse `to_vectors`."""
    sine = np.maximum(np.linalg.norm(vectors[:, 4:], axis=1, keepdims=True), 1e-12)
    return pose_of(
        turned(vectors[:, 4:] * 2 * np.arctan2(sine, vectors[:, 3:4]) / sine), vectors[:, :3]
    )


def ease(share: ArrayLike) -> Floats:
    """Rise from 0 to 1 as the share does, starting and ending at rest."""
    done = np.minimum(np.maximum(share, 0.0), 1.0)
    return np.asarray(done * done * (3 - 2 * done))
