"""Rest-to-rest moves that keep within limits on speed and acceleration."""

import math
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Limits:
    """What a motion may do. Each is (joints,), in SI units."""

    low: Floats
    high: Floats
    speed: Floats
    acceleration: Floats


def progress(frames: int, rate_hz: float, speed: float, acceleration: float) -> Floats:
    """Return the share done after each frame, of a move of length 1 under these limits.

    It is stretched to fill the frames, which must be at least `frames_needed`.
    """
    peak = min(speed, math.sqrt(acceleration))
    ramp_s, total_s = peak / acceleration, 1 / peak + peak / acceleration
    assert frames / rate_hz >= total_s - 1e-9
    time_s = np.arange(1, frames + 1) / frames * total_s
    rising, falling = np.minimum(time_s, ramp_s), np.maximum(time_s - (total_s - ramp_s), 0)
    return np.asarray(acceleration * (rising**2 - falling**2) / 2 + peak * (time_s - rising))


def frames_needed(rate_hz: float, speed: float, acceleration: float) -> int:
    """Return how many frames a move of length 1 takes."""
    peak = min(speed, math.sqrt(acceleration))
    return math.ceil((1 / peak + peak / acceleration) * rate_hz)


def straight(
    start: Floats, goal: Floats, limits: Limits, rate_hz: float, frames: int = 0
) -> Floats:
    """Return the poses after `start`, along a line in joint space: the fastest, or in `frames`."""
    distance = np.maximum(np.abs(goal - start), 1e-9)
    pace = float((limits.speed / distance).min()), float((limits.acceleration / distance).min())
    done = progress(max(frames, frames_needed(rate_hz, *pace)), rate_hz, *pace)
    return np.asarray(start + done[:, None] * (goal - start))


def wander(
    start: Floats, frames: int, limits: Limits, rate_hz: float, rng: np.random.Generator
) -> Floats:
    """Return (frames, joints) in which each joint makes random moves and pauses of its own."""
    motion = np.empty((frames, len(start)))
    for joint, position in enumerate(start):
        path, span = [position], limits.high[joint] - limits.low[joint]
        while len(path) <= frames and span > 0:
            # Half the moves are long and at full speed; the rest cover every size and pace.
            bold = rng.random() < 0.5
            reach = span * (1.0 if bold else math.exp(rng.uniform(-4.5, 0)))
            speed = limits.speed[joint] * (1.0 if bold else math.exp(rng.uniform(-3, 0)))
            acceleration, left_s = limits.acceleration[joint], (frames + 1 - len(path)) / rate_hz
            peak = min(speed, acceleration * left_s / 2)
            reach = min(reach, 0.999 * peak * (left_s - peak / acceleration))
            here = path[-1]
            ends = np.clip([here - reach, here + reach], limits.low[joint], limits.high[joint])
            goal = rng.choice(ends) if bold else rng.uniform(*ends)
            if (distance := abs(goal - here)) > 1e-6:
                pace = speed / distance, acceleration / distance
                path += list(
                    here + (goal - here) * progress(frames_needed(rate_hz, *pace), rate_hz, *pace)
                )
            path += [path[-1]] * (
                1 + int(rng.random() < 0.3) * round(rng.uniform(0, 0.4) * rate_hz)
            )
        motion[:, joint] = (path + [path[-1]] * frames)[1 : frames + 1]
    return motion
