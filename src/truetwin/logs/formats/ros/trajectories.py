"""Turn JointTrajectory messages into the set points that their controller would follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.ros.clocks import SAME_CLOCK_S, rounded
from truetwin.logs.formats.ros.speed_scaling import ScaledClock
from truetwin.logs.formats.ros.streams import JointTrajectory, check_table
from truetwin.logs.formats.ros.tracks import Track, position_at

_STEP_S = 0.001, 0.01  # the states' period, within the usual rates of a controller


@dataclass(frozen=True, eq=False)
class SetPoints(Track):
    """What a controller sent to some joints."""

    takeover_s: Floats  # of each trajectory that it played
    lead_in_s: Floats  # the time from each takeover to its first point


@dataclass(frozen=True, eq=False)
class _Order:
    """A trajectory on the controller's clock."""

    trajectory: JointTrajectory
    takeover_s: float
    time_s: Floats  # of its points


def set_points(
    source: Path,
    trajectories: Sequence[JointTrajectory],
    arrival_s: Floats,
    start_s: Floats,
    states: Track,
    pace: ScaledClock,
    may_stop: bool,
) -> list[list[SetPoints]]:
    """Sample one topic's trajectories while there are states, in each way that is possible.

    In the first, the joints that a message omits finish their motion. If the controller `may_stop`
    them instead, as ros2_control did before it blended trajectories, that is the second.
    """
    orders = []
    scaled_s = pace.scaled(arrival_s)
    start_s = start_s + (scaled_s - arrival_s)  # The wait for a later stamp is scaled too.
    for trajectory, arrival, start in zip(trajectories, scaled_s, start_s, strict=True):
        # The controller may have had the message a little before the recorder did.
        takeover = float(rounded(start if start > arrival - SAME_CLOCK_S else arrival))
        time_s = rounded(start + trajectory.after_s)
        if not len(time_s) or time_s[-1] >= takeover:  # One that is already over is rejected.
            orders.append(_Order(trajectory, takeover, time_s))

    periods = np.diff(states.time_s[:1000])
    step_s = float(np.clip(np.median(periods) if len(periods) else 1.0, *_STEP_S))
    # One wild stamp at either end must not stretch the span that is sampled.
    ordered = np.sort(states.time_s)
    ends = ordered[[1, -2]] if len(ordered) > 3 else ordered[[0, -1]]
    span = max(ordered[0], ends[0] - 1.0), min(ordered[-1], ends[1] + 1.0)

    def follow(names: tuple[str, ...]) -> SetPoints:
        sent = [o for o in orders if not o.trajectory.names or {*names} & {*o.trajectory.names}]
        return _follow(source, sent, names, step_s, span, states, pace)

    groups = _groups(source, [order.trajectory for order in orders])
    ways = [groups, [sum(groups, ())]] if may_stop and len(groups) > 1 else [groups]
    return [[track for track in map(follow, way) if len(track.time_s)] for way in ways]


def _groups(source: Path, trajectories: Sequence[JointTrajectory]) -> list[tuple[str, ...]]:
    """Group the joints that are always commanded together."""
    lists = list(dict.fromkeys(trajectory.names for trajectory in trajectories))
    names = dict.fromkeys(name for listed in lists for name in listed)
    check_table(source, len(lists), len(names))
    groups: dict[tuple[bool, ...], list[str]] = {}
    for name in names:
        groups.setdefault(tuple(name in listed for listed in lists), []).append(name)
    return [tuple(group) for group in groups.values()]


def _follow(
    source: Path,
    orders: Sequence[_Order],
    names: tuple[str, ...],
    step_s: float,
    span: tuple[float, float],
    states: Track,
    pace: ScaledClock,
) -> SetPoints:
    # Each lasts until the first of the later messages takes over.
    takeovers = np.array([*(order.takeover_s for order in orders), np.inf])
    until = np.minimum.accumulate(takeovers[::-1])[::-1][1:]
    times: list[Floats] = [np.empty(0)]
    values: list[Floats] = [np.empty((0, len(names)))]
    played_s, lead_in_s = [], []
    now: Floats | None = None  # the set point at a takeover, with its derivatives
    rows = 0.0
    for order, scaled_until_s in zip(orders, until, strict=True):
        takeover_s, until_s = rounded(pace.unscaled(np.array([order.takeover_s, scaled_until_s])))
        if until_s <= takeover_s or takeover_s > span[1]:
            continue
        if now is None:
            if not order.trajectory.names:
                continue
            now = np.zeros((3, len(names)))
            # Only the first starts from a reading, or states would leak into the commands.
            now[0] = position_at(states, names, takeover_s)
        scaled_knot_s, knots = _knots(order, names, now)
        knot_s = rounded(pace.unscaled(scaled_knot_s))
        first_s = max(takeover_s, span[0])
        last_s = max(min(knot_s[-1], until_s, span[1]), first_s)
        rows += (last_s - first_s) / step_s + len(knot_s)
        check_table(source, rows, len(names))
        grid_s = rounded(np.append(np.arange(first_s, last_s, step_s), last_s))
        time_s = np.union1d(grid_s, knot_s[(knot_s >= first_s) & (knot_s <= last_s)])
        times.append(time_s[time_s < until_s])
        scaled_s = np.append(pace.scaled(times[-1]), min(scaled_until_s, scaled_knot_s[-1] + 1.0))
        sampled = _spline(scaled_knot_s, knots, scaled_s)
        values.append(sampled[:-1, 0])
        now = sampled[-1]
        played_s.append(takeover_s)
        ahead_s = order.time_s[order.time_s >= order.takeover_s] - order.takeover_s
        lead_in_s.append(ahead_s[0] if len(ahead_s) else 0.0)
    table = np.concatenate(times), np.concatenate(values)
    return SetPoints(names, *table, np.array(played_s), np.array(lead_in_s))


def _knots(order: _Order, names: tuple[str, ...], now: Floats) -> tuple[Floats, Floats]:
    """Lead from the set point in force to the points that still lie ahead."""
    ahead = order.time_s >= order.takeover_s
    knot_s = order.time_s[ahead]
    knots = np.full((len(knot_s), 3, len(names)), np.nan)
    knots[:, 0] = now[0]  # Joints that a message leaves out stay where they are.
    given = [k for k, name in enumerate(order.trajectory.names) if name in names]
    columns = [names.index(order.trajectory.names[k]) for k in given]
    knots[:, :, columns] = order.trajectory.points[ahead][:, :, given]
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
