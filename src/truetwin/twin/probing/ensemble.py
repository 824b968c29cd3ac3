"""The arms that a probe must tell apart."""

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.parameter import Space
from truetwin.logs.recording import Episode
from truetwin.robots.reach import random_poses
from truetwin.robots.robot import Robot
from truetwin.twin.effect import to_effects
from truetwin.twin.engines.kernel.layout import Settings, Site
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.fitting.pieces import cut
from truetwin.twin.fitting.surroundings import joint_sizes, surroundings
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin

# The prior's full width holds arms that collapse or ring, and any motion tells those apart.
_NARROWING = 0.15
_POSES = 60  # for the size of each joint's load
_USUAL = (
    "servo",
    "damping",
    "armature",
    "delay",
    "dry_friction",
    "load_friction",
    "stribeck_friction",
)
_ALSO_POSSIBLE = ("zero_offset", "dead_band", "backlash")


def typical_twin(robot: Robot) -> Twin:
    """Return what to expect of an arm of which there are no logs."""
    return from_prior(robot, 1, 0)[0]


def from_prior(robot: Robot, count: int, seed: int) -> tuple[Twin, Settings]:
    """Return a typical twin of a robot, and draws around it."""
    poses = random_poses(robot, _POSES)
    time_s = np.arange(len(poses), dtype=float)
    pieces = cut([Episode("poses", time_s, poses, time_s, poses)], robot, STEP_S)
    sizes = joint_sizes(robot, pieces, surroundings(robot, pieces, {}))
    rng = np.random.default_rng(seed)
    typical: dict[Site, dict[str, float]] = {}
    drawn: dict[Site, dict[str, Floats]] = {}
    for joint, size in enumerate(sizes):
        for mechanism in (library()[name] for name in (*_USUAL, *_ALSO_POSSIBLE)):
            ranges = {key: size.fit(p) for key, p in mechanism.parameters().items()}
            space = Space(list(ranges.values()))
            centre = np.where(
                space.low == 0, 0.5, 0.0
            )  # What cannot be negative is somewhat above.
            points = centre + _NARROWING * space.prior_sd * rng.standard_normal((count, len(space)))
            site = Site(mechanism, joint)
            typical[site] = dict(zip(ranges, space.values(centre).tolist(), strict=True))
            drawn[site] = dict(zip(ranges, space.values(space.clip(points)).T, strict=True))
    return Twin(robot, to_effects(typical, robot), robot.limits), drawn
