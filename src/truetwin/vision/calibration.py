"""From episodes with video to a `Rig`."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion, silent
from truetwin.logs.recording import Episode
from truetwin.robots.robot import Robot
from truetwin.vision.camera import WORLD_NAME, Camera, JointZero, Rig
from truetwin.vision.edges import Shell
from truetwin.vision.findings import findings
from truetwin.vision.joint_fit import JointFit, fit_together, zero_prior_sd
from truetwin.vision.mounts import split_at_knocks
from truetwin.vision.overlay import Overlay, overlays
from truetwin.vision.runs import Placement, placements
from truetwin.vision.sighting import Sighting, is_as_good, resight, sight, tracked
from truetwin.vision.skeleton import WORLD, Skeleton
from truetwin.vision.view import FOCAL, SHIFT, TURN

_TRACKED_S = 50.0  # of each camera's video, shared among its placements
_MOST_PLACEMENTS = 24  # of one camera that are fitted: the longest, and the last
_NEIGHBOURS = 2  # placements whose poses serve as guesses for another
# A pose that is less sure than this, relative to the arm, is not given.
_POSITION_SD = 0.05  # of the reach
_ROTATION_SD_RAD = math.radians(3.0)
_FOCAL_SD = 0.04  # of the focal length
_TO_MUJOCO = np.diag([1.0, -1.0, -1.0])

_NO_MOTION = "too little moves in its picture: it may not see the arm, or the arm hardly moves"
_NOT_THE_ARM = "what moves in its picture does not move as the arm does"
_UNSURE = "it sees too little of the arm's motion to fix its pose"
_TOO_MANY = f"only {_MOST_PLACEMENTS} places of a camera are fitted; choose others with --episodes"


@dataclass(frozen=True, eq=False)
class RigFit:
    """A rig, and pictures of how well it fits."""

    rig: Rig
    overlays: Sequence[Overlay]


def find_rig(robot: Robot, episodes: Sequence[Episode], progress: Progress = silent) -> RigFit:
    """Find the cameras that filmed these episodes, and the joints' zeros."""
    skeleton, prior_sd = Skeleton(robot), zero_prior_sd(robot)
    runs, unreadable = placements(episodes, portion(progress, 0.0, 0.1))
    sightings = _sightings(skeleton, runs, unreadable, portion(progress, 0.1, 0.6))
    sightings, lens_of = _sharing_lenses(sightings)
    progress("Fitting the cameras together", 0.7)
    real = [k for k, lens in enumerate(lens_of) if lens is not None]
    cameras = [_without_pose(sighting.placement, _why_not(sighting)) for sighting in sightings]
    zeros = [JointZero(value=0.0, sd=sd, determined=False) for sd in prior_sd]
    pictures: list[Overlay] = []
    if real:
        shell = Shell(skeleton)
        lenses = np.unique(np.array([lens_of[k] for k in real]), return_inverse=True)[1].tolist()
        fit = fit_together([sightings[k] for k in real], lenses, shell)
        for index, k in enumerate(real):
            sightings[k] = replace(sightings[k], view=fit.bundle.views[index])
            cameras[k] = _camera(sightings[k], fit, index)
        shown = {index: cameras[k] for index, k in enumerate(real) if cameras[k].determined}
        progress("Drawing the arm over the frames", 0.95)
        pictures = overlays(fit, shell, shown, [sightings[k].numbers for k in real])
        # A gripper's zero is fitted, so that it bends nothing else. Its logs give no true angle.
        known = fit.zero_determined & robot.arm_joints & bool(shown)
        sds = np.where(fit.zero_determined & ~known, prior_sd, fit.zero_sd)
        parts = zip(
            np.where(known, fit.bundle.views[0].zeros, 0.0), sds, known.tolist(), strict=True
        )
        zeros = [JointZero(value=value, sd=sd, determined=sure) for value, sd, sure in parts]

    found = findings(sightings, cameras, unreadable)
    for name, causes in unreadable.items():
        if not any(camera.name == name for camera in cameras):
            cameras.append(
                Camera(
                    name=name,
                    episodes=list(causes),
                    determined=False,
                    reason="its video cannot be read",
                )
            )
    by_joint = dict(zip(robot.joint_names, zeros, strict=True))
    return RigFit(Rig(zeros=by_joint, cameras=cameras, findings=found), pictures)


def _sightings(
    skeleton: Skeleton,
    runs: Sequence[Placement],
    unreadable: dict[str, dict[int, str]],
    progress: Progress,
) -> list[Sighting]:
    """Track and fit each placement by itself."""
    counts, zero_sd = Counter(run.camera for run in runs), zero_prior_sd(skeleton.robot)

    def sighted(run: Placement) -> Sighting:
        budget_s = _TRACKED_S / min(counts[run.camera], _MOST_PLACEMENTS)
        lost: dict[int, str] = {}
        sighting = sight(skeleton, run, *tracked(run, budget_s, lost), zero_sd)
        if lost:
            unreadable.setdefault(run.camera, {}).update(lost)
        return sighting

    found = []
    for k, run in enumerate(runs):
        progress(f"Finding the camera {run.camera}", k / len(runs))
        *earlier, last = (other for other in runs if other.camera == run.camera)
        longest = sorted(earlier, key=lambda other: -len(other.shots))[: _MOST_PLACEMENTS - 1]
        if run is not last and run not in longest:
            found.append(Sighting(run, (), (), skipped=True))
            continue
        whole = sighted(run)
        is_mounted = whole.view is not None and whole.view.parent != WORLD and whole.explained > 0
        parts = split_at_knocks(whole) if is_mounted else [run]
        found += [whole] if len(parts) == 1 else map(sighted, parts)
    return found


def _sharing_lenses(sightings: Sequence[Sighting]) -> tuple[list[Sighting], list[int | None]]:
    """Give all views one set of zeros, and those of one camera one lens, unless one needs its own.

    Return them, and the lens of each that is real. A lens is numbered as its first view.
    """
    sightings = list(sightings)
    lens_of: list[int | None] = [None] * len(sightings)
    worth = np.array([s.explained * len(s.tracks or ()) * s.is_real for s in sightings])
    if not worth.any():
        return sightings, lens_of
    views = {k: s.view for k, s in enumerate(sightings) if s.view}
    real = np.flatnonzero(worth).tolist()
    zeros = _weighted_median([views[k].zeros for k in real], worth[real])
    for k, view in views.items():
        kin = [
            other
            for other in real
            if sightings[other].placement.device == sightings[k].placement.device
            and views[other].reel.shape == view.reel.shape
        ]
        if kin and kin != [k]:
            lens = _weighted_median([views[other].lens for other in kin], worth[kin])
            near = sorted(set(kin) - {k}, key=lambda other: abs(other - k))[:_NEIGHBOURS]
            again = resight(sightings[k], lens, [views[other] for other in near], zeros)
            if again.is_real and is_as_good(again, sightings[k]):
                sightings[k], lens_of[k] = again, len(sightings) + kin[0]
                continue
        if worth[k]:
            sightings[k], lens_of[k] = resight(sightings[k], view.lens, [view], zeros), k
    return sightings, lens_of


def _weighted_median(rows: Sequence[Floats], weights: Floats) -> Floats:
    return np.asarray(np.quantile(rows, 0.5, axis=0, weights=weights, method="inverted_cdf"))


def _why_not(sighting: Sighting) -> str:
    return _TOO_MANY if sighting.skipped else _NO_MOTION if sighting.view is None else _NOT_THE_ARM


def _without_pose(placement: Placement, reason: str) -> Camera:
    return Camera(
        name=placement.camera, episodes=placement.numbers, determined=False, reason=reason
    )


def _camera(sighting: Sighting, fit: JointFit, index: int) -> Camera:
    view, places = fit.bundle.views[index], fit.bundle.places(index)
    skeleton, size = view.reel.skeleton, view.reel.clips[0].size
    whole, relative = (matrix[np.ix_(places, places)] for matrix in (fit.covariance, fit.relative))
    shift_sd, turn_sd = (math.sqrt(relative[part, part].trace()) for part in (SHIFT, TURN))
    focal_sd = math.sqrt(whole[FOCAL, FOCAL])
    if (
        shift_sd > _POSITION_SD * skeleton.reach_m
        or turn_sd > _ROTATION_SD_RAD
        or focal_sd > _FOCAL_SD
    ):
        return _without_pose(sighting.placement, _UNSURE)
    scale = np.divide(size, view.reel.shape[::-1])  # from the shrunk frames to the stored ones
    body = skeleton.robot.model.body(int(skeleton.bodies[view.parent]))
    turn = Rotation.from_matrix(view.rotation @ _TO_MUJOCO)
    clip = fit.held_out[index]
    return Camera(
        name=sighting.placement.camera,
        episodes=sighting.placement.numbers,
        determined=True,
        parent=WORLD_NAME if view.parent == WORLD else body.name,
        position_m=tuple(view.position_m),
        quaternion_wxyz=tuple(turn.as_quat(canonical=True, scalar_first=True)),
        focal_px=tuple(view.focal_px * scale),
        size_px=size,
        distortion=0.0 if abs(view.lens[2]) < 1e-9 else view.lens[2],
        late_s=view.late_s,
        error_px=fit.error_px[index] * scale[0],
        held_out=None if clip is None else sighting.numbers[clip],
        position_sd_m=tuple(
            np.sqrt(np.diag(view.rotation @ whole[SHIFT, SHIFT] @ view.rotation.T))
        ),
        rotation_sd_rad=math.sqrt(whole[TURN, TURN].trace()),
        focal_sd_px=focal_sd * view.focal_px[0] * scale[0],
        relative_sd=(shift_sd, turn_sd),
    )
