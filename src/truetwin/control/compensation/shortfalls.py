"""Where even the best commands do not make the twin follow a path."""

from typing import Literal

import numpy as np

from truetwin.control.compensation.learner import Compensation
from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import Episode
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.scores import Stretch
from truetwin.twin.twin import Twin

Cause = Literal["range", "dynamics", "surface"]

_NOTICEABLE = 0.02  # of a joint's travel
_STILL = 0.3  # travels a second
_SAME_STRETCH_S = 0.5


class Shortfall(Stretch):
    """A stretch in which a joint, or for a surface the tool, is off its path."""

    cause: Cause


def shortfalls(
    twin: Twin, path: Episode, found: Compensation, low: Floats, high: Floats
) -> list[Shortfall]:
    """List them by time. `low` and `high` bound the commands."""
    predicted = found.predicted
    errors = np.abs(predicted - path.position)
    # A gripper is never told to open early, so it is late by design.
    errors[twin.robot.closing * (predicted - path.position) > 0] = 0.0
    at_an_end = (found.command <= low) | (found.command >= high)
    at_an_end |= (path.position < low) | (path.position > high)
    # A joint that is still hurrying after the path is held back by its speed, wherever it is sent.
    at_an_end &= np.abs(np.gradient(predicted, path.time_s, axis=0)) < _STILL * twin.travel
    missed = []
    for k, joint in enumerate(twin.joint_names):
        for rows in _stretches(path.time_s, errors[:, k] > _NOTICEABLE * twin.travel[k]):
            cause: Cause = "range" if at_an_end[rows, k][np.argmax(errors[rows, k])] else "dynamics"
            missed.append(_shortfall(path, rows, joint, errors[:, k], cause))
    if (height_m := twin.parameters.get("arm.surface.height")) is not None:
        depth_m = height_m - tool_positions(twin.geometry, path.position)[:, :, 2].min(axis=1)
        for rows in _stretches(path.time_s, depth_m > 0):
            missed.append(_shortfall(path, rows, "tool", depth_m, "surface"))
    return sorted(missed, key=lambda shortfall: shortfall.from_s)


def _shortfall(path: Episode, rows: slice, joint: str, errors: Floats, cause: Cause) -> Shortfall:
    from_s, to_s = path.time_s[rows][[0, -1]]
    peak = errors[rows].max()
    return Shortfall(
        episode=path.name, joint=joint, from_s=from_s, to_s=to_s, peak_error=peak, cause=cause
    )


def _stretches(time_s: Floats, marked: Bools) -> list[slice]:
    rows = np.flatnonzero(marked)
    groups = np.split(rows, np.flatnonzero(np.diff(time_s[rows]) > _SAME_STRETCH_S) + 1)
    return [slice(group[0], group[-1] + 1) for group in groups if len(group)]
