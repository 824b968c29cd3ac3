"""Join the positions that several publishers sent into one table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.ros.streams import check_table

# A publisher counts as silent once its nearest reading is further away than both of these.
_STALE_S = 0.5
_STALE_PERIODS = 3.5


@dataclass(frozen=True, eq=False)
class Track:
    """Positions of some joints, on the bag's one time base."""

    names: tuple[str, ...]
    time_s: Floats
    position: Floats  # (rows, joints)


def leading_joint(groups: Sequence[tuple[tuple[str, ...], int]]) -> str:
    """Given each stream's joints and length, return the arm's most often reported joint."""
    counts: Counter[str] = Counter()
    for names, length in groups:
        counts.update(dict.fromkeys(names, length))
    widest, _ = max(groups, key=lambda group: (len(group[0]), group[1]))
    return max(widest, key=counts.__getitem__)


def joined_states(source: Path, tracks: Sequence[Track], leader: str) -> Track:
    """Make a frame of each reading of the `leader`, with other publishers' joints interpolated."""
    leading = [track for track in tracks if leader in track.names]
    time_s = leading[0].time_s
    if len(leading) > 1:
        time_s = np.unique(np.concatenate([track.time_s for track in leading]))
    names = _names([*leading, *tracks])
    check_table(source, len(time_s), len(names))
    position = np.empty((len(time_s), len(names)))
    for column, name in enumerate(names):
        naming = [track for track in tracks if name in track.names]
        if len(naming) == 1 and naming == leading:
            position[:, column] = naming[0].position[:, naming[0].names.index(name)]
        else:
            position[:, column] = _interpolated(time_s, *_history(naming, name))
    return Track(names, time_s, position)


def joined_commands(source: Path, tracks: Sequence[Track], states: Track) -> Track:
    """Make a row of each command, in which the other joints keep their last one."""
    time_s, names = np.unique(np.concatenate([track.time_s for track in tracks])), _names(tracks)
    check_table(source, len(time_s), len(names))
    position = np.empty((len(time_s), len(names)))
    # Until its first command, a joint is taken to be held where it is.
    resting = position_at(states, names, float(time_s[0]))
    for column, name in enumerate(names):
        sent_s, values = _history([track for track in tracks if name in track.names], name)
        before = values[0] if np.isnan(resting[column]) else resting[column]
        position[:, column] = np.append(before, values)[np.searchsorted(sent_s, time_s, "right")]
    return Track(names, time_s, position)


def position_at(states: Track, names: Sequence[str], time_s: float) -> Floats:
    """Return the reading of each joint that is nearest in time, or NaN if it has none."""
    result = np.full(len(names), np.nan)
    for k, name in enumerate(names):
        if name in states.names:
            values = states.position[:, states.names.index(name)]
            distance = np.where(np.isfinite(values), np.abs(states.time_s - time_s), np.inf)
            result[k] = values[np.argmin(distance)]
    return result


def _names(tracks: Sequence[Track]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for track in tracks for name in track.names))


def _history(tracks: Sequence[Track], name: str) -> tuple[Floats, Floats]:
    time_s = np.concatenate([track.time_s for track in tracks])
    values = np.concatenate([track.position[:, track.names.index(name)] for track in tracks])
    order = np.argsort(time_s, kind="stable")
    return time_s[order], values[order]


def _interpolated(time_s: Floats, known_s: Floats, values: Floats) -> Floats:
    """Interpolate, but leave NaN where the publisher was silent."""
    period_s = float(np.median(np.diff(known_s))) if len(known_s) > 1 else 0.0
    padded = np.concatenate([[-np.inf], known_s, [np.inf]])
    after = np.searchsorted(known_s, time_s)
    distance_s = np.minimum(time_s - padded[after], padded[after + 1] - time_s)
    fresh = distance_s <= max(_STALE_S, _STALE_PERIODS * period_s)
    return np.where(fresh, np.interp(time_s, known_s, values), np.nan)
