"""Motion prototypes: annotated pieces of a demonstration that can follow an object or a target."""

from truetwin.prototypes.bundles import (
    load_prototype,
    load_trajectory,
    prepare_prototype,
    save_trajectory,
)
from truetwin.prototypes.droid import DroidEpisode, build_droid_trajectory, load_droid_episode
from truetwin.prototypes.evidence import save_droid_unit_evidence, verify_droid_unit_evidence
from truetwin.prototypes.joints import JointSpec
from truetwin.prototypes.normalize import (
    NormalizationReport,
    NormalizedReal2SimUnit,
    normalize_trajectory,
)
from truetwin.prototypes.prototype import (
    SkillMotionPrototype,
    build_motion_prototype,
    retarget_motion_prototype,
)
from truetwin.prototypes.timing import TrajectoryTimeMap
from truetwin.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory

__all__ = [
    "DroidEpisode",
    "JointSpec",
    "NormalizationReport",
    "NormalizedReal2SimUnit",
    "PhaseAnnotation",
    "Real2SimTrajectory",
    "SkillMotionPrototype",
    "TrajectoryTimeMap",
    "build_droid_trajectory",
    "build_motion_prototype",
    "load_droid_episode",
    "load_prototype",
    "load_trajectory",
    "normalize_trajectory",
    "prepare_prototype",
    "retarget_motion_prototype",
    "save_droid_unit_evidence",
    "save_trajectory",
    "verify_droid_unit_evidence",
]
