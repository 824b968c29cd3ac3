"""Commands that were logged before a driver clipped them to a distance from the reading.

LeRobot's `max_relative_target` does that. A joint's speed then follows its error only up to that
distance, which is the same number for every joint.
"""

from collections.abc import Mapping

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.audit.frames import Fault, Frames
from truetwin.logs.audit.servo import Motion

_FRAMES = 4000
_FEWEST_FRAMES = 100
_DISTANCES = np.geomspace(0.03, 0.5, 30)  # in travels
_CLEAR_GAIN = 0.6  # A joint shows a distance if its squared error falls to this share.
_SAME = 0.15  # of that gain, which the common distance may give up against the joint's own
_FASTEST = 0.4  # of the rated speed. A servo's own limits, which look alike, lie above that.
_BRIDGE_S = 1.0


def unclipped(
    frames: Frames, lags_s: Mapping[int, float], usable: Bools, units: Floats, rated_speed: float
) -> tuple[Frames, list[Fault]]:
    """Return the frames with the commands as they were sent, and where that differs.

    Only the joints with a lag are judged, at the `usable` frames. `units` is the size of the log's
    unit for each joint, in travels.
    """
    rows, joints = frames.rows(_FRAMES), list(lags_s)
    rows, judged = rows[usable[rows]], np.isin(np.arange(len(units)), joints)
    if len(joints) < 2 or len(rows) < _FEWEST_FRAMES:
        return frames, []
    errors, motions = (
        frames.command - frames.position,
        [Motion.of(frames, rows, k, None) for k in joints],
    )
    # The log may be in other units than the driver that clipped, which may have used angles.
    trials = []
    for shares in np.unique([units / np.median(units[joints]), np.ones_like(units)], axis=0):
        fits = np.array([_fits(frames, motion, errors, shares, lags_s) for motion in motions])
        scores = np.log(fits[:, 0]).sum(axis=0)
        trials.append((scores.min(), int(scores.argmin()), shares, fits[:, 0], fits[:, 1]))
    _, common, shares, losses, speeds = min(trials, key=lambda trial: trial[0])
    best, shown = losses.min(axis=1), losses[:, common] < _CLEAR_GAIN
    agree = losses[:, common] - best <= _SAME * np.maximum(1 - best, 1 - _CLEAR_GAIN) + 0.02
    if shown.sum() < 2 or not agree.all() or speeds[shown, common].max() > _FASTEST * rated_speed:
        return frames, []

    distance = _DISTANCES[common] * shares
    sent = np.where(judged, frames.position + np.clip(errors, -distance, distance), frames.command)
    every, size = np.arange(len(sent)), float(_DISTANCES[common] / np.median(units[joints]))
    differs = np.asarray((np.abs(errors) > distance)[:, judged].any(axis=1))
    stretches = frames.stretches(every, differs, _BRIDGE_S)
    return frames.with_commands(sent), [
        frames.fault("clipped", own, None, size) for own in stretches
    ]


def _fits(
    frames: Frames, motion: Motion, errors: Floats, shares: Floats, lags_s: Mapping[int, float]
) -> Floats:
    """Return (2, distances): the squared error against no clipping, and the speed there."""
    joint = motion.joint
    earlier = [frames.earlier(errors[:, joint], motion.rows, s * lags_s[joint]) for s in (0.2, 0.8)]
    speed, others, found = motion.speed, motion.terms[:, 3:], []
    for distance in [*(_DISTANCES * shares[joint]), np.inf]:
        terms = np.column_stack([np.clip(earlier, -distance, distance).T, others])
        weights = np.linalg.solve(terms.T @ terms + 1e-9 * np.eye(terms.shape[1]), terms.T @ speed)
        found.append([np.mean((speed - terms @ weights) ** 2) + 1e-12, weights[:2].sum()])
    losses, slopes = np.transpose(found)
    return np.array([losses[:-1] / losses[-1], slopes[:-1] * _DISTANCES * shares[joint]])
