"""Turn JointTrajectory messages into the set points that their controller would follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truetwin.arrays import Floats
from truetwin.formats.ros.clocks import SAME_CLOCK_S, rounded
from truetwin.formats.ros.streams import Trajectory, check_table
from truetwin.formats.ros.tracks import Track, position_at

_STEP_S = 0.001, 0.01  # the states' period, within the usual rates of a controller


@dataclass(frozen=True, eq=False)
class _Order:
    """A trajectory on the time base."""

    trajectory: Trajectory
    takeover_s: float
    time_s: Floats  # of its points


def set_points(
    source: Path,
    trajectories: Sequence[Trajectory],
    arrival_s: Floats,
    start_s: Floats,
    states: Track,
) -> list[Track]:
    """Sample one topic's trajectories while there are states, with a track for each controller."""
    orders = []
    for trajectory, arrival, start in zip(trajectories, arrival_s, start_s, strict=True):
        # The controller may have had the message a little before the recorder did.
        takeover = float(start if start > arrival - SAME_CLOCK_S else arrival)
        time_s = rounded(start + trajectory.after_s)
        if not len(time_s) or time_s[-1] >= takeover:  # One that is already over is rejected.
            orders.append(_Order(trajectory, takeover, time_s))

    periods = np.diff(states.time_s[:1000])
    step_s = float(np.clip(np.median(periods) if len(periods) else 1.0, *_STEP_S))
    # One wild stamp at either end must not stretch the span that is sampled.
    ordered = np.sort(states.time_s)
    ends = ordered[[1, -2]] if len(ordered) > 3 else ordered[[0, -1]]
    span = max(ordered[0], ends[0] - 1.0), min(ordered[-1], ends[1] + 1.0)
    tracks = []
    for names in _controllers(source, [order.trajectory for order in orders]):
        own = [o for o in orders if not o.trajectory.names or o.trajectory.names[0] in names]
        tracks.append(_follow(source, own, names, step_s, span, states))
    return [track for track in tracks if len(track.time_s)]


def _controllers(source: Path, trajectories: Sequence[Trajectory]) -> list[tuple[str, ...]]:
    """Group the joints that are ever commanded together. An arm does not cut off its gripper."""
    check_table(source, 1, len({name for t in trajectories for name in t.names}))
    groups: list[tuple[str, ...]] = []
    for names in dict.fromkeys(t.names for t in trajectories if t.names):
        touched = [group for group in groups if not set(names).isdisjoint(group)]
        joined = tuple(dict.fromkeys(name for group in (*touched, names) for name in group))
        groups = [*(group for group in groups if group not in touched), joined]
    return groups


def _follow(
    source: Path,
    orders: Sequence[_Order],
    names: tuple[str, ...],
    step_s: float,
    span: tuple[float, float],
    states: Track,
) -> Track:
    # Each lasts until the first of the later messages takes over.
    takeovers = np.array([*(order.takeover_s for order in orders), np.inf])
    until = np.minimum.accumulate(takeovers[::-1])[::-1][1:]
    times: list[Floats] = [np.empty(0)]
    values: list[Floats] = [np.empty((0, len(names)))]
    now: Floats | None = None  # the set point at a takeover, with its derivatives
    rows = 0.0
    for order, until_s in zip(orders, until, strict=True):
        if until_s <= order.takeover_s or order.takeover_s > span[1]:
            continue
        if now is None:
            if not order.trajectory.names:
                continue
            now = np.zeros((3, len(names)))
            # Only the first starts from a reading, or states would leak into the commands.
            now[0] = position_at(states, names, order.takeover_s)
        knot_s, knots = _knots(order, names, now)
        first_s = max(order.takeover_s, span[0])
        last_s = max(min(knot_s[-1], until_s, span[1]), first_s)
        rows += (last_s - first_s) / step_s + len(knot_s)
        check_table(source, rows, len(names))
        grid_s = rounded(np.append(np.arange(first_s, last_s, step_s), last_s))
        time_s = np.union1d(grid_s, knot_s[(knot_s >= first_s) & (knot_s <= last_s)])
        times.append(time_s[time_s < until_s])
        sampled = _spline(knot_s, knots, np.append(times[-1], min(until_s, knot_s[-1] + 1.0)))
        values.append(sampled[:-1, 0])
        now = sampled[-1]
    return Track(names, np.concatenate(times), np.concatenate(values))


def _knots(order: _Order, names: tuple[str, ...], now: Floats) -> tuple[Floats, Floats]:
    """Lead from the set point in force to the points that still lie ahead."""
    ahead = order.time_s >= order.takeover_s
    knot_s = order.time_s[ahead]
    knots = np.full((len(knot_s), 3, len(names)), np.nan)
    knots[:, 0] = now[0]  # Joints that a message leaves out stay where they are.
    columns = [names.index(name) for name in order.trajectory.names]
    knots[:, :, columns] = order.trajectory.points[ahead]
    if len(knot_s) and knot_s[0] == order.takeover_s:
        return knot_s, knots
    lead = now.copy()
    if len(knots):
        lead[0] = np.where(np.isnan(now[0]), knots[0, 0], now[0])
    return np.append(order.takeover_s, knot_s), np.concatenate([lead[None], knots])


def _spline(knot_s: Floats, knots: Floats, time_s: Floats) -> Floats:
    """Return (times, 3, joints): the position and its two derivatives.

    A segment is linear, cubic if both ends have velocities, and quintic if they have
    accelerations too. The last position holds.
    """
    result = np.zeros((len(time_s), *knots.shape[1:]))
    result[:, 0] = knots[-1, 0]
    if len(knot_s) == 1:
        return result
    moving = time_s <= knot_s[-1]
    k = np.clip(np.searchsorted(knot_s, time_s[moving], side="right") - 1, 0, len(knot_s) - 2)
    length = (knot_s[k + 1] - knot_s[k])[:, None]
    share = (time_s[moving] - knot_s[k])[:, None] / length
    # In units of the segment's length.
    scale = length[:, None] ** np.arange(3)[:, None]
    (p0, v0, a0), (p1, v1, a1) = ((knots[end] * scale).swapaxes(0, 1) for end in (k, k + 1))
    rise = p1 - p0
    # A line is the cubic, and a cubic the quintic, that has its own derivatives at the ends.
    linear = np.isnan(v0 + v1)
    v0, v1 = np.where(linear, rise, v0), np.where(linear, rise, v1)
    cubic = linear | np.isnan(a0 + a1)
    a0 = np.where(cubic, 6 * rise - 4 * v0 - 2 * v1, a0)
    a1 = np.where(cubic, 2 * v0 + 4 * v1 - 6 * rise, a1)
    # What the parabola from the first end misses at the second.
    dp, dv, da = rise - v0 - a0 / 2, v1 - v0 - a0, a1 - a0
    highest = 10 * dp - 4 * dv + da / 2, 7 * dv - 15 * dp - da, 6 * dp - 3 * dv + da / 2
    terms = np.array([p0, v0, a0 / 2, *highest])
    for order in range(3):
        powers = np.arange(len(terms))[:, None, None]
        result[moving, order] = (terms * share**powers).sum(axis=0) / length**order
        terms = (terms * powers)[1:]
    return result
