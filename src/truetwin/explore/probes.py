"""Rank experiments by what their observations would teach."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.information import disagreement, information
from truetwin.explore.lab.skills import Skill
from truetwin.explore.rehearsal import Outcome, Rehearsal

_EXACT = 0.3  # stands in for the noise of a feature that has none


@dataclass(frozen=True)
class Probe:
    """An experiment, with its expected information, its length and its chance to lose the task."""

    plan: tuple[Skill, ...]
    nats: float
    steps: float
    risk: float


def gaps_between(outcomes: Sequence[Outcome]) -> Floats:
    """Return (outcomes, frames, columns): how far each is from the first, in units of the noise."""
    scene, runs = outcomes[0].final.scene, [own.predicted for own in outcomes]
    frames = max(map(len, runs))
    padded = np.array([np.pad(own, ((0, frames - len(own)), (0, 0)), "edge") for own in runs])
    scaled = scene.difference(padded, padded[0]) / np.where(scene.noise > 0, scene.noise, _EXACT)
    return np.nan_to_num(scaled)


def assess(rehearsal: Rehearsal) -> Probe:
    """Judge a plan by how far draws of the parameters disagree on what it will show."""
    gaps = gaps_between(rehearsal.outcomes)
    nats = information(disagreement(gaps.reshape(len(gaps), -1).T))
    return Probe(rehearsal.plan, float(nats), rehearsal.steps, rehearsal.risk)
