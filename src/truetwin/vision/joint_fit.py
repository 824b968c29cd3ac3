"""Fit all placements together, and keep only the freedoms that the video supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.robots.robot import Robot
from truetwin.vision.alignment import aligned
from truetwin.vision.bundle import Bundle, Normal
from truetwin.vision.edges import Shell
from truetwin.vision.points import Points
from truetwin.vision.sighting import Sighting
from truetwin.vision.view import ASPECT, DISTORTION, LENS, View

_ZERO_SD_RAD = np.radians(5.0)  # of a joint that was calibrated by hand
_ZERO_SD_M = 0.005
_FIXED_ZERO = 0.4  # of the prior's width. A zero that is known better than this is determined.
_FACTORY_KG = 8.0  # An arm with more moving mass has encoders that its maker calibrated.
_FACTORY_SD_RAD = np.radians(0.5)
_FACTORY_FAULT_RAD = np.radians(1.5)  # Flex, and errors of the model, can pass for a smaller zero.
# Drifting tracks and blurred edges bias all the evidence alike, which no scatter shows. On rendered
# set-ups, errors were this many times the standard deviations without it.
_BIAS = 1.7
_SIGNIFICANT = 3.0  # standard deviations
_SENSOR_SHAPES = (16 / 9, 4 / 3)  # Frames are often one of these, resized to another shape.
_ASPECT_SLACK = 0.01


@dataclass(frozen=True, eq=False)
class JointFit:
    """The fitted views, in the order of their sightings."""

    bundle: Bundle
    covariance: Floats  # with the undetermined zeros as unsure as they are
    given_priors: Floats  # likewise, with those zeros taken to be right
    relative: Floats  # likewise, with all zeros taken to be right
    zero_sd: Floats
    zero_determined: Bools
    held_out: Sequence[int | None]  # each view's clip
    trial: Sequence[View]  # fitted without those clips
    error_px: Sequence[float]  # of the trial views, in those clips


def zero_prior_sd(robot: Robot) -> Floats:
    """Return how far each joint's zero may be off, if it is off at all."""
    return np.where(robot.slides, _ZERO_SD_M, _ZERO_SD_RAD)


def usual_zero_sd(robot: Robot) -> Floats:
    """Return how far each zero is off in most such arms."""
    is_factory_made = robot.moving_mass_kg > _FACTORY_KG
    return np.where(is_factory_made & ~robot.slides, _FACTORY_SD_RAD, zero_prior_sd(robot))


def fit_together(sightings: Sequence[Sighting], lens_of: Sequence[int], shell: Shell) -> JointFit:
    """Fit views whose zeros, and lenses where they share one, are already equal."""
    views = [sighting.view for sighting in sightings]
    robot = views[0].reel.skeleton.robot
    joints, prior_sd = np.arange(len(robot.joint_names)), zero_prior_sd(robot)
    bundle = Bundle(views, [], lens_of, prior_sd)
    distortions = np.unique([bundle.places(k)[DISTORTION] for k in range(len(views))])
    bundle = _on_tracks(bundle.holding(distortions), sightings)
    bundle = _on_tracks(replace(bundle, held=None), sightings)

    held_out = [len(view.reel.clips) - 1 if len(view.reel.clips) > 1 else None for view in views]
    fitted = [
        range(len(view.reel.clips))[:clip] for view, clip in zip(views, held_out, strict=True)
    ]

    # A maker's calibration stands unless the tracks, and then the outline too, show a wrong zero.
    # One wrong zero shows that it is gone for the others as well.
    is_factory_made, of_tracks = robot.moving_mass_kg > _FACTORY_KG, bundle
    unclear: list[int] = []
    is_sound = is_factory_made and not _has_wrong_zero(bundle, unclear)
    if not is_sound:
        bundle, unclear = _on_outline(bundle, shell, fitted)
        is_sound = is_factory_made and not _has_wrong_zero(bundle, unclear, _BIAS)
    sound = np.zeros(len(joints), bool)
    if is_sound:
        sound = robot.arm_joints & ~robot.slides
        bundle = of_tracks.holding(joints[sound], -of_tracks.views[0].zeros[sound])
        bundle, unclear = _on_outline(_on_tracks(bundle, sightings), shell, fitted)

    covariance = bundle.covariance(widening=_BIAS)
    sd = np.sqrt(np.diag(covariance))[joints]
    determined = (sd < _FIXED_ZERO * prior_sd) & ~sound & ~np.isin(joints, unclear)
    if (loose := joints[~determined & ~sound]).size:
        # All else follows each such zero back to its prior.
        back = np.linalg.solve(covariance[np.ix_(loose, loose)], -bundle.views[0].zeros[loose])
        bundle = bundle.moved(covariance[:, loose] @ back).holding(loose).adjusted(4)
    normals = bundle.normals()
    sd = np.where(sound, _FACTORY_SD_RAD, np.where(determined, sd, prior_sd))
    trial = _without(bundle, normals, held_out)
    errors_px = [_error_px(*parts) for parts in zip(trial, bundle.evidence, held_out, strict=True)]
    relative = bundle.holding(joints).covariance(normals, _BIAS)
    covariances = covariance, bundle.covariance(normals, _BIAS), relative
    return JointFit(bundle, *covariances, sd, determined, held_out, trial, errors_px)


def _on_tracks(bundle: Bundle, sightings: Sequence[Sighting]) -> Bundle:
    """Give each track its link anew, leave out those that no link explains, and fit the rest."""
    evidence = []
    for view, sighting in zip(bundle.views, sightings, strict=True):
        points, error_px = Points.explained(view, sighting.tracks)
        evidence.append([points[points.inliers(error_px)].freed()])
    return replace(bundle, evidence=evidence).adjusted(4)


def _on_outline(
    bundle: Bundle, shell: Shell, clips: Sequence[Sequence[int]]
) -> tuple[Bundle, list[int]]:
    bundle = _simplest_lenses(bundle)
    lighter = [[_points(parts).beside_edges()] for parts in bundle.evidence]
    bundle, unclear = aligned(bundle, lighter, shell, clips)
    return _simplest_lenses(bundle), unclear


def _has_wrong_zero(bundle: Bundle, unclear: list[int], widening: float = 1.0) -> bool:
    view = bundle.views[0]
    sd = np.sqrt(np.diag(bundle.covariance(widening=widening)))[: len(view.zeros)]
    known = view.reel.skeleton.robot.arm_joints & (sd < _FIXED_ZERO * bundle.zero_sd)
    known[unclear] = False
    return bool((np.abs(view.zeros) > _FACTORY_FAULT_RAD + _SIGNIFICANT * sd)[known].any())


def _simplest_lenses(bundle: Bundle) -> Bundle:
    """Take out distortion that does not show, and give pixels a usual shape if just one fits."""
    firsts = np.unique(bundle.lens_of, return_index=True)[1]
    for part in (DISTORTION, ASPECT):
        sd = np.sqrt(np.diag(bundle.covariance(widening=_BIAS)))
        for k in firsts:
            place, view = bundle.places(k)[part], bundle.views[k]
            width, height = view.reel.clips[0].size
            usual = [1.0, *(shape * height / width for shape in _SENSOR_SHAPES if part == ASPECT)]
            gaps = np.unique(np.log(usual).round(9)) - view.lens[part - LENS.start]
            fits = np.abs(gaps) < _SIGNIFICANT * sd[place] + (part == ASPECT) * _ASPECT_SLACK
            if fits.sum() == 1:
                bundle = bundle.holding(np.array([place]), gaps[fits])
        bundle = bundle.adjusted(3)
    return bundle


def _without(
    bundle: Bundle, normals: Sequence[Sequence[Normal]], clips: Sequence[int | None]
) -> Sequence[View]:
    """Return the views as they would be without these clips, by one Newton step."""
    rest = [
        [normal[normal.clip != clip] for normal in parts]
        for parts, clip in zip(normals, clips, strict=True)
    ]
    return bundle.moved(bundle.newton_step(*bundle.system(rest))).views


def _points(evidence: Sequence[object]) -> Points:
    assert isinstance(evidence[0], Points)
    return evidence[0]


def _error_px(view: View, evidence: Sequence[object], clip: int | None) -> float:
    points = _points(evidence)
    if (among := view.reel.clip[points.tracks.frame[:, 0]] == clip).any():
        points = points[among]
    return float(np.median(points.errors_px(view)))
