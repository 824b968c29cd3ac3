"""From episodes with video to a `Rig`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion, silent
from truetwin.logs.recording import Episode
from truetwin.robots.robot import Robot
from truetwin.vision.camera import Camera, JointZero, Rig, body_names, readings_digest
from truetwin.vision.edges import Shell
from truetwin.vision.findings import findings
from truetwin.vision.joint_fit import JointFit, fit_together, zero_prior_sd
from truetwin.vision.overlay import Overlay, overlays
from truetwin.vision.runs import Placement, placements
from truetwin.vision.skeleton import Skeleton
from truetwin.vision.survey import MOST_PLACEMENTS, is_fitted, sharing_lenses, sight_all
from truetwin.vision.view import FOCAL, SHIFT, TURN, View

# A pose that is less sure than this, relative to the arm, is not given.
_POSITION_SD = 0.08  # of the reach
_ROTATION_SD_RAD = math.radians(5.0)
_FOCAL_SD = 0.05  # of the focal length
_TO_MUJOCO = np.diag([1.0, -1.0, -1.0])

_NO_MOTION = "too little moves in its picture: it may not see the arm, or the arm hardly moves"
_NOT_THE_ARM = "what moves in its picture does not move as the arm does"
_UNREADABLE = "its video cannot be read"
_UNSURE = "it sees too little of the arm's motion to fix its pose"
_TOO_MANY = f"only {MOST_PLACEMENTS} places of a camera are fitted; choose others with --episodes"


@dataclass(frozen=True, eq=False)
class RigFit:
    """A rig, and pictures of how well it fits."""

    rig: Rig
    overlays: Sequence[Overlay]
    was_filmed: bool  # false if not one episode's video could be read
    read_errors: Sequence[str]  # each camera's first. They name paths, which a rig must not hold.


def find_rig(robot: Robot, episodes: Sequence[Episode], progress: Progress = silent) -> RigFit:
    """Find the cameras that filmed these episodes, and the joints' zeros."""
    skeleton = Skeleton(robot)
    runs, unreadable = placements(episodes, portion(progress, 0.0, 0.1))
    tried = sight_all(skeleton, runs, unreadable, portion(progress, 0.1, 0.6))
    progress("Fitting the cameras together", 0.6)
    sightings, lens_of = sharing_lenses([sighting for sighting in tried.values() if sighting])
    cameras = {
        run: _without_pose(
            run, _NOT_THE_ARM if sighting else _NO_MOTION if is_fitted(run, runs) else _TOO_MANY
        )
        for run, sighting in tried.items()
    }
    fit, shown = None, {}
    views: dict[Placement, View] = {}
    pictures: list[Overlay] = []
    if sightings:
        shell = Shell(skeleton)
        fit = fit_together(sightings, lens_of, shell)
        fitted = [_camera(sighting.placement, fit, k) for k, sighting in enumerate(sightings)]
        cameras |= {
            sighting.placement: camera for sighting, camera in zip(sightings, fitted, strict=True)
        }
        shown = {k: camera for k, camera in enumerate(fitted) if camera.determined}
        views = {sightings[k].placement: fit.bundle.views[k] for k in shown}
        progress("Drawing the arm over the frames", 0.95)
        pictures = overlays(fit, shell, shown)

    unseen = [
        Camera(name=name, episodes=list(causes), determined=False, reason=_UNREADABLE)
        for name, causes in unreadable.items()
        if all(run.camera != name for run in runs)
    ]
    rig = Rig(
        zeros=_zeros(robot, fit if shown else None),
        cameras=[*cameras.values(), *unseen],
        findings=findings(cameras, views, unreadable),
        numbers={readings_digest(shot.episode): shot.number for run in runs for shot in run.shots},
    )
    return RigFit(
        rig, pictures, bool(runs), [causes[min(causes)] for causes in unreadable.values()]
    )


def _zeros(robot: Robot, fit: JointFit | None) -> dict[str, JointZero]:
    """A gripper's zero is fitted only so that it bends nothing else. Logs give no true angle."""
    zeros = {}
    for k, (joint, prior_sd) in enumerate(
        zip(robot.joint_names, zero_prior_sd(robot), strict=True)
    ):
        value, sd, known = 0.0, prior_sd, False
        if fit and robot.arm_joints[k]:
            known, sd = bool(fit.zero_determined[k]), fit.zero_sd[k]
            value = fit.bundle.views[0].zeros[k] if known else 0.0
        zeros[joint] = JointZero(
            value=value, sd=sd, determined=known, unit="m" if robot.slides[k] else "rad"
        )
    return zeros


def _without_pose(placement: Placement, reason: str) -> Camera:
    numbers = list(dict.fromkeys(placement.numbers))
    return Camera(name=placement.camera, episodes=numbers, determined=False, reason=reason)


def _camera(placement: Placement, fit: JointFit, index: int) -> Camera:
    view, places = fit.bundle.views[index], fit.bundle.places(index)
    skeleton, size = view.reel.skeleton, view.reel.clips[0].size
    whole, relative = (matrix[np.ix_(places, places)] for matrix in (fit.covariance, fit.relative))
    shift_sd, turn_sd = _pose_sd(relative)
    focal_sd = math.sqrt(whole[FOCAL, FOCAL])
    if (
        shift_sd > _POSITION_SD * skeleton.reach_m
        or turn_sd > _ROTATION_SD_RAD
        or focal_sd > _FOCAL_SD
    ):
        return _without_pose(placement, _UNSURE)
    scale = np.divide(size, view.reel.shape[::-1])  # from the shrunk frames to the stored ones
    turn = Rotation.from_matrix(view.rotation @ _TO_MUJOCO)
    clip = fit.held_out[index]
    return Camera(
        name=placement.camera,
        episodes=list(dict.fromkeys(placement.numbers)),
        determined=True,
        parent=body_names(skeleton.robot.model)[skeleton.bodies[view.parent]],
        position_m=tuple(view.position_m),
        quaternion_wxyz=tuple(turn.as_quat(canonical=True, scalar_first=True)),
        focal_px=tuple(view.focal_px * scale),
        size_px=size,
        distortion=0.0 if abs(view.lens[2]) < 1e-9 else view.lens[2],
        late_s=view.late_s,
        error_px=fit.error_px[index] * scale[0],
        held_out=None if clip is None else view.reel.clips[clip].number,
        position_sd_m=tuple(
            np.sqrt(np.diag(view.rotation @ whole[SHIFT, SHIFT] @ view.rotation.T))
        ),
        rotation_sd_rad=math.sqrt(whole[TURN, TURN].trace()),
        focal_sd_px=focal_sd * view.focal_px[0] * scale[0],
        relative_sd=_pose_sd(fit.given_priors[np.ix_(places, places)]),
    )


def _pose_sd(covariance: Floats) -> tuple[float, float]:
    return math.sqrt(covariance[SHIFT, SHIFT].trace()), math.sqrt(covariance[TURN, TURN].trace())
