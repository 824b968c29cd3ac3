"""Motion prototypes: annotated pieces of a demonstration that can follow an object or a target."""

from truetwin.tasks.prototypes.bundles import (
    load_prototype,
    load_trajectory,
    prepare_prototype,
    save_trajectory,
)
from truetwin.tasks.prototypes.droid import DroidEpisode, build_droid_trajectory, load_droid_episode
from truetwin.tasks.prototypes.evidence import save_droid_unit_evidence, verify_droid_unit_evidence
from truetwin.tasks.prototypes.joints import JointSpec
from truetwin.tasks.prototypes.normalize import normalize_trajectory
from truetwin.tasks.prototypes.prototype import (
    SkillMotionPrototype,
    build_motion_prototype,
    retarget_motion_prototype,
)
from truetwin.tasks.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory

__all__ = [
    "DroidEpisode",
    "JointSpec",
    "PhaseAnnotation",
    "Real2SimTrajectory",
    "SkillMotionPrototype",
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
