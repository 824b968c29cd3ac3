"""Sight every placement of every camera, and let those that failed learn from the others."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.vision.joint_fit import usual_zero_sd
from truetwin.vision.mounts import split_at_knocks
from truetwin.vision.runs import Placement
from truetwin.vision.sighting import CONVINCING, Sighting, is_as_good, resight, sight, tracked
from truetwin.vision.skeleton import WORLD, Skeleton

MOST_PLACEMENTS = 24
"""Of one camera, that are fitted: the longest, and the last."""

_TRACKED_S = 50.0  # of each camera's video, shared among its placements
_NEIGHBOURS = 2  # placements whose poses serve as guesses for another


def is_fitted(run: Placement, runs: Sequence[Placement]) -> bool:
    """Tell whether a placement is among those that there is time for."""
    *earlier, last = (other for other in runs if other.camera == run.camera)
    shortest = sorted(earlier, key=lambda other: -len(other.shots))[MOST_PLACEMENTS - 1 :]
    return run is last or run not in shortest


def sight_all(
    skeleton: Skeleton,
    runs: Sequence[Placement],
    unreadable: dict[str, dict[int, str]],
    progress: Progress,
) -> dict[Placement, Sighting | None]:
    """Track and fit each placement by itself. Those of cameras on the arm are drawn anew."""

    def sighted(run: Placement) -> Sighting | None:
        count, lost = sum(other.camera == run.camera for other in runs), dict[int, str]()
        clips = tracked(run, _TRACKED_S / min(count, MOST_PLACEMENTS), lost)
        if lost:
            unreadable.setdefault(run.camera, {}).update(lost)
        return sight(skeleton, run, clips, usual_zero_sd(skeleton.robot))

    def is_riding(sighting: Sighting | None) -> bool:
        return sighting is not None and sighting.view.parent != WORLD and sighting.is_real

    found: list[tuple[Placement, Sighting | None]] = []
    for k, run in enumerate(runs):
        progress(f"Finding the camera {run.camera}", k / len(runs))
        sighting = sighted(run) if is_fitted(run, runs) else None
        # A calm episode can make a camera on the arm seem to have been fixed for a while.
        seemed_moved = run.moved_px == math.inf and not run.swapped_with
        if seemed_moved and is_riding(sighting) and is_riding(found[-1][1]):
            earlier = found.pop()[0]
            sighting = sighted(run := replace(earlier, shots=earlier.shots + run.shots))
        found.append((run, sighting))

    tried: dict[Placement, Sighting | None] = {}
    for run, sighting in found:
        parts = split_at_knocks(sighting) if sighting and is_riding(sighting) else [run]
        tried |= {run: sighting} if len(parts) == 1 else {part: sighted(part) for part in parts}
    return tried


def sharing_lenses(sightings: Sequence[Sighting]) -> tuple[list[Sighting], list[int]]:
    """Give all views one set of zeros, and those of one camera one lens, unless one needs its own.

    Return those that are real, and the number of each one's lens.
    """
    if not (real := [sighting for sighting in sightings if sighting.is_real]):
        return [], []
    zeros = _usual([sighting.view.zeros for sighting in real], real)
    shared, lenses = [], list[object]()
    for sighting in sightings:
        device, first = sighting.device, sighting.placement.numbers[0]
        kin = [other for other in real if other.device == device]
        if others := [other for other in kin if other is not sighting]:
            others.sort(key=lambda other: abs(other.placement.numbers[0] - first))
            lens = _usual([other.view.lens for other in kin], kin)
            again = resight(sighting, lens, [other.view for other in others[:_NEIGHBOURS]], zeros)
            if again.is_real and is_as_good(again, sighting):
                shared.append(again)
                lenses.append(device)
                continue
        if sighting.is_real and (not others or sighting.explained >= CONVINCING):
            shared.append(resight(sighting, sighting.view.lens, [sighting.view], zeros))
            lenses.append(sighting)
    return shared, [list(dict.fromkeys(lenses)).index(lens) for lens in lenses]


def _usual(rows: Sequence[Floats], sightings: Sequence[Sighting]) -> Floats:
    """Return the median of one row a sighting, weighted by the tracks that each explains."""
    weights = [sighting.explained * len(sighting.tracks) for sighting in sightings]
    return np.asarray(np.quantile(rows, 0.5, axis=0, weights=weights, method="inverted_cdf"))
