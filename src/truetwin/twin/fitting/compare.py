"""What differs between two twins of one arm, beyond their uncertainty."""

from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.recording import Episode
from truetwin.twin.fitting.attribution import ParameterChange, attribute
from truetwin.twin.twin import Twin

_CLEAR_MOTION = 2.0  # times what the twins' uncertainty explains
_SDS_A_MISS = 1.645  # Nine errors in ten lie within a miss.
_GIVE = 0.03  # of a joint's travel: how far it may be pressed past a stop
_LEAST_MOTION = 3e-4  # rad; slides scale it by their range


@dataclass(frozen=True)
class MotionChange:
    """How differently one joint answers the same commands: RMS, in SI units."""

    joint: str
    difference: float
    explained: float  # by the twins' uncertainty
    changed: bool


def differences(
    first: Twin, second: Twin, seed: int
) -> tuple[list[MotionChange], list[ParameterChange]]:
    """Compare the twins' motion, and where that has changed, their parameters.

    Motion comes first because two sets of parameters can trade off and move alike.
    """
    if first.joint_names != second.joint_names:
        joints = [", ".join(twin.joint_names) for twin in (first, second)]
        raise TwinError(
            f"The twins are of different arms: one has {joints[0]}; the other {joints[1]}."
        )
    episode = _common_motion(first, second, seed)
    # A surface belongs to the scene, and the sweeps would run into one that only one fit has met.
    first, second = twins = [
        replace(twin, effects=tuple(e for e in twin.effects if not e.mechanism.touches()))
        for twin in (first, second)
    ]
    (a,), (b,) = (twin.predict([episode]) for twin in twins)
    difference = np.sqrt(np.mean((a - b) ** 2, axis=0))
    explained = np.sqrt(sum(_doubt(twin, episode) for twin in twins))
    travel = np.where(first.robot.slides, np.ptp(episode.command, axis=0), 1.0)
    bar = np.maximum(_CLEAR_MOTION * explained, _LEAST_MOTION * travel)
    changed = difference > bar
    rows = zip(
        first.joint_names, difference.tolist(), explained.tolist(), changed.tolist(), strict=True
    )
    return [MotionChange(*row) for row in rows], attribute(first, second, episode, bar, seed)


def _doubt(twin: Twin, episode: Episode) -> Floats:
    """Return each joint's variance: that of the belief, and that of what no mechanism models."""
    assert twin.uncertainty is not None
    belief = np.mean(twin.spread([episode])[0] ** 2, axis=0)
    return np.asarray(belief + (twin.uncertainty.miss / _SDS_A_MISS) ** 2)


def _common_motion(first: Twin, second: Twin, seed: int) -> Episode:
    """Return a minute of sweeps within the poses and speeds that both fits have seen."""
    a, b = first.envelope, second.envelope
    if a is None or b is None:
        raise TwinError("Only fitted twins can be compared: these have no uncertainty.")
    low, high = np.maximum(a.low, b.low), np.minimum(a.high, b.high)
    for k in range(len(low)):
        # The doubt about a stop that has not moved would drown out all else at its joint.
        low[k] = max([low[k], *_shared_stop(first, second, k, "lower")])
        high[k] = min([high[k], *_shared_stop(first, second, k, "upper")])
    middle, reach = (low + high) / 2, np.maximum(high - low, 0) / 2
    time_s = np.arange(3000) / 50
    pace = np.minimum(0.7 * np.minimum(a.top_speed, b.top_speed) / np.maximum(reach, 1e-9), 6.0)
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(low))
    swell = 0.55 + 0.45 * np.sin(0.3 * time_s[:, None] + phases)
    command = middle + reach * np.sin(np.cumsum(pace * swell, axis=0) / 50)
    return Episode("sweeps", time_s, command, time_s, command)


def _shared_stop(first: Twin, second: Twin, joint: int, side: str) -> list[float]:
    """Return the ends of the twins' intervals for a stop, unless they disagree about it.

    A fit that lacks the stop disagrees only if its readings went past it.
    """
    name = f"{first.joint_names[joint]}.{side}_stop.position"
    a, b = (twin.intervals.get(name) for twin in (first, second))
    if a and b:
        return [a.low, a.high, b.low, b.high] if a.low < b.high and b.low < a.high else []
    stop, seen = (a, second.seen) if a else (b, first.seen)
    if not (stop and len(seen)):
        return []
    beyond = (
        stop.low - seen[:, joint].min() if side == "lower" else seen[:, joint].max() - stop.high
    )
    return [stop.low, stop.high] if beyond < _GIVE * first.travel[joint] else []
