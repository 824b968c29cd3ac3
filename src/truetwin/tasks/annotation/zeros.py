"""Find joint zeros under which the demonstrations took place on one flat table.

Heights alone do not tell an arm's true zeros, since several joints lower the gripper alike. These
are the smallest that make the logs agree with each other, and with a measured table.
"""

import numpy as np
from scipy.optimize import least_squares

from truetwin.core.arrays import Floats
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import Shown, fingertips_m
from truetwin.tasks.task import Demonstration

_GRASP_SD_M = 0.006  # how much the height of a person's grasps varies
_RELEASE_SD_M = 0.015  # Things are often dropped the last bit.
_STEADIEST_M, _MANY = 0.002, 8  # Over so many episodes, the logs show how much they vary.
_FLEX_M = 0.003  # A gripper that is pressed on the table reads this much too low.
_FINGERTIP_M = 0.02  # The fingertips are usually at most this high over the table as they close.
_EVIDENCE = 6.0  # in log likelihood. Less may be a habit of the operator's.
_MOST_SDS = 1.25  # Zeros that are further off are less likely than a wrong measurement.
_STEP = 1e-4


def level_zeros(shown: Shown, prior_sd: Floats, table_m: float | None) -> Floats:
    """Return what to add to each joint's zero. The demonstrations must have the same moves."""
    tips_m = fingertips_m(shown)
    tip_slopes = np.array([_spot_slopes(*pair) for pair in shown])  # (episodes, spots, joints)
    lows = [_low_heights(seen, demonstration) for seen, demonstration in shown]
    lows_m, low_slopes = (np.array(part) for part in zip(*lows, strict=True))
    spot_sd_m = np.resize([_GRASP_SD_M, _RELEASE_SD_M], tips_m.shape[1])
    # What every episode repeats, such as its rest pose, is the same evidence each time.
    repeated = np.sqrt(min(1.0, 5 / len(shown)))

    def residuals(shares: Floats) -> Floats:
        tips = tips_m + tip_slopes @ (shares * prior_sd)
        lowest = lows_m + low_slopes @ (shares * prior_sd)
        levels = tips.mean(axis=0)
        table = np.quantile(lowest.min(axis=1), 0.1) if table_m is None else table_m
        scatter = ((tips - levels) / spot_sd_m).ravel()
        return np.concatenate(
            [
                shares,
                _softened(scatter),
                repeated * np.maximum(table - lowest.min(axis=1), 0) / _FLEX_M,
                # Or else the object is tall, or stands on something.
                _softened(np.maximum(levels.min() - table - _FINGERTIP_M, [0]) / _GRASP_SD_M),
            ]
        )

    start = np.zeros(len(prior_sd))
    found = least_squares(residuals, start)
    if len(shown) >= _MANY:  # A steady hand shows a slope that a shaky one would hide.
        tips = tips_m + tip_slopes @ (found.x * prior_sd)
        spot_sd_m[:] = tips.std(axis=0, ddof=3).clip(_STEADIEST_M, spot_sd_m)
        found = least_squares(residuals, found.x)
    gain = (residuals(start) ** 2).sum() / 2 - found.cost
    is_needed = table_m is not None and table_m - np.median(lows_m.min(axis=1)) > _FLEX_M
    if gain < _EVIDENCE and not is_needed:
        return start
    # Episodes that disagree show their zeros. One measurement may ask for only so much.
    size = np.linalg.norm(found.x) if table_m is not None else 0.0
    return np.asarray(found.x * prior_sd / max(size / _MOST_SDS, 1.0)).round(4)


def _softened(errors: Floats) -> Floats:
    """Return residuals whose squares are Student's loss, so that an odd episode counts little."""
    return np.asarray(np.sign(errors) * np.sqrt(5 * np.log1p(errors**2 / 4)))


def _spot_slopes(seen: Seen, shown: Demonstration) -> Floats:
    ends = [(m.at.lift, m.at.lift if m.place == m.pick else m.at.release) for m in shown.moves]
    frames = [frame for own in ends for frame in own]
    return _slopes(seen, seen.path[seen.rows_of(frames)])


def _low_heights(seen: Seen, shown: Demonstration) -> tuple[Floats, Floats]:
    """Return the gripper's lowest points: before the first grasp, after the last, and between."""
    cuts = seen.rows_of([shown.moves[0].frames.close // 2, shown.moves[-1].at.retract])
    parts = np.split(np.arange(len(seen.path)), np.clip(cuts, [1, 2], len(seen.path) - 1))
    rows = [part[seen.lowest_m[part].argmin()] for part in parts]
    return seen.lowest_m[rows], _slopes(seen, seen.path[rows])


def _slopes(seen: Seen, poses: Floats) -> Floats:
    """Return (poses, joints): how the tool's height changes with each joint."""
    nudged = poses[:, None] + _STEP * np.vstack([np.zeros(poses.shape[1]), np.eye(poses.shape[1])])
    heights_m = seen.gripper.poses(nudged.reshape(-1, poses.shape[1]))[:, 2, 3]
    heights_m = heights_m.reshape(len(poses), -1)
    return np.asarray((heights_m[:, 1:] - heights_m[:, :1]) / _STEP)
