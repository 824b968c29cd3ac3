"""Let the states decide what a bag does not record: how its controller played the trajectories."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.errors import LogError
from truetwin.logs.formats.ros.tracks import Track
from truetwin.logs.formats.ros.trajectories import SetPoints

_STEP_S = 0.02  # of the frames on which motions are compared
_MOST_FRAMES = 100_000  # bounds the cost of a long bag
_DELAYS_S = np.arange(0, 1.01, _STEP_S)  # that a servo may have
_LAGS_S = (0.0, 0.05, 0.1, 0.2, 0.4)  # its time constant
_FACTORS = np.arange(0.02, 1.0, 0.01)  # of speed scaling
_SCALED_DELAYS_S = np.arange(0, 0.31, 0.03)  # fewer, since each is tried with every factor
_SCALED_FRAMES = 2000  # are enough for that
_MOST_RUNS = 50  # of trajectories with a factor of their own; more would fit noise
_SAME_POSITION = 0.01  # rad or m: set points this close need no decision
_CLEARLY = 3.0  # times less error, for one explanation to beat another

_RECORD = "Record the controller's state topic, which has the true set points"


@dataclass(frozen=True, eq=False)
class _Joint:
    """One joint's set points, and its readings on even frames."""

    name: str
    sent: SetPoints
    time_s: Floats
    position: Floats

    def command(self, time_s: Floats) -> Floats:
        values = self.sent.position[:, self.sent.names.index(self.name)]
        held: Floats = values[np.maximum(np.searchsorted(self.sent.time_s, time_s, "right") - 1, 0)]
        return held


def followed(
    source: Path, topic: str, candidates: Sequence[Sequence[Sequence[SetPoints]]], states: Track
) -> Sequence[SetPoints]:
    """Return the set points that the arm followed, or refuse if the states do not show which.

    `candidates` has a row for each pace, and in it an entry for each way to treat omitted joints.
    """
    row, sent = candidates[0], candidates[0][0]
    if len(candidates) > 1 or len(row) > 1:
        row, sent = min(
            ((row, sent) for row in candidates for sent in row),
            key=lambda pair: sum(map(_servo_error, _joints(pair[1], states))),
        )
    joints = _joints(sent, states)
    for track in sent:
        if factor := _hidden_factor([joint for joint in joints if joint.sent is track]):
            raise LogError(
                f"In {source}, the arm follows the trajectories of {topic} at about {factor:.0%} of"
                " their speed, and no topic of speed scaling explains that. The bag cannot tell a"
                f" slowed controller from a slow arm. {_RECORD}, or the speed scaling."
            )
    for rival in (other for other in row if other is not sent):
        if doubt := _undecided(joints, _joints(rival, states)):
            raise LogError(
                f"In {source}, a trajectory of {topic} omits {doubt[0]} while it moves, near"
                f" {doubt[1]:.1f} s. Some versions of ros2_control then stop the joint and others"
                f" let it finish, and the states show neither. {_RECORD}."
            )
    return sent


def _joints(sent: Sequence[SetPoints], states: Track) -> list[_Joint]:
    joints = []
    for track in sent:
        for name in (name for name in track.names if name in states.names):
            values = states.position[:, states.names.index(name)]
            known = np.flatnonzero(np.isfinite(values) & (states.time_s >= track.time_s[0]))
            if len(known) > 3:
                # The very ends may be wild stamps.
                known = known[np.argsort(states.time_s[known], kind="stable")][1:-1]
                first_s, last_s = states.time_s[known[[0, -1]]]
                frames = min(int((last_s - first_s) / _STEP_S) + 2, _MOST_FRAMES)
                time_s = first_s + _STEP_S * np.arange(frames)
                position = np.interp(time_s, states.time_s[known], values[known])
                joints.append(_Joint(name, track, time_s, position))
    return joints


def _misses(joint: _Joint, top_speed: float | None = None) -> Floats:
    """Return, frame by frame, the error of the best servo with a delay, a lag and an offset."""
    from scipy.signal import lfilter

    command = joint.command(joint.time_s)
    if top_speed is not None:
        reach = top_speed * _STEP_S
        limited = itertools.accumulate(
            command.tolist(), lambda old, new: min(max(new, old - reach), old + reach)
        )
        command = np.array(list(limited))
    best = np.full(len(command), np.inf)
    for lag_s in _LAGS_S:
        kept = lag_s / (lag_s + _STEP_S)
        lagged = command[0] + lfilter([1 - kept], [1, -kept], command - command[0])
        for delay_s in _DELAYS_S:
            miss = joint.position - np.interp(joint.time_s - delay_s, joint.time_s, lagged)
            miss -= miss.mean()
            best = miss if miss @ miss < best @ best else best
    return best


def _servo_error(joint: _Joint, top_speed: float | None = None) -> float:
    return float(np.square(_misses(joint, top_speed)).sum())


def _hidden_factor(joints: Sequence[_Joint]) -> float | None:
    """Return a factor of speed scaling, if that explains the states far better than a servo."""
    # A joint that stands still follows at no speed, and that is another fault.
    error = sum(min(_servo_error(j), float(j.position.var()) * len(j.position)) for j in joints)
    steps = [np.diff(joint.position) for joint in joints]
    # Being off by a frame is within what the comparison can resolve.
    if not error > sum(step @ step for step in steps):
        return None
    errors = sum(map(_scaled_errors, joints[1:]), _scaled_errors(joints[0]))
    steady = errors.sum(axis=2).min(axis=0)
    factor = float(_FACTORS[steady.argmin()])
    if _CLEARLY**2 * steady.min() < error:
        return factor
    # A factor for each trajectory would also mimic a servo's top speed, so that gets its say.
    varying = _CLEARLY**2 * errors.min(axis=1).sum(axis=1).min()
    speeds = [float(np.abs(step).max()) / _STEP_S for step in steps]
    return factor if varying < error and varying < sum(map(_servo_error, joints, speeds)) else None


def _scaled_errors(joint: _Joint) -> Floats:
    """Return the squared error of slowed set points, by delay, factor and run of trajectories."""
    starts_s, lead_in_s = joint.sent.takeover_s, np.maximum(joint.sent.lead_in_s, 1e-9)

    def slowed(k: Ints | int, played_s: Floats, behind: Floats) -> Floats:
        fading = np.maximum(1 - played_s / lead_in_s[k], 0)
        return joint.command(starts_s[k] + played_s) + behind * fading

    # A slowed trajectory may be cut short, and the next then leads in from where it was. Among
    # quick replacements that is just a lag, which a servo explains too.
    behind = np.zeros((len(starts_s), len(_FACTORS)))
    lasted_s = np.diff(starts_s)
    for k in np.flatnonzero(lasted_s > _DELAYS_S[-1]).tolist():
        reached = slowed(k, _FACTORS * lasted_s[k], behind[k])
        behind[k + 1] = reached - joint.command(starts_s[k + 1])

    stride = 1 + len(joint.time_s) // _SCALED_FRAMES
    runs = min(len(starts_s), _MOST_RUNS)
    errors = np.zeros((len(_SCALED_DELAYS_S), len(_FACTORS), runs))
    for rows, delay_s in zip(errors, _SCALED_DELAYS_S, strict=True):
        time_s = np.maximum(joint.time_s[::stride] - delay_s, starts_s[0])
        playing = np.searchsorted(starts_s, time_s, side="right") - 1
        since_s, run = time_s - starts_s[playing], playing * runs // len(starts_s)
        for row, factor, lag in zip(rows, _FACTORS, behind.T, strict=True):
            miss = joint.position[::stride] - slowed(playing, factor * since_s, lag[playing])
            row += np.bincount(run, np.square(miss - np.median(miss)), runs)
    return stride * errors


def _undecided(chosen: Sequence[_Joint], rivals: Sequence[_Joint]) -> tuple[str, float] | None:
    """Return a joint and a time at which set points differ, unless the states prefer the chosen."""
    doubt, errors = None, np.zeros(2)
    for joint, other in itertools.product(chosen, rivals):
        if joint.name != other.name:
            continue
        apart = np.abs(joint.command(joint.time_s) - other.command(joint.time_s)) > _SAME_POSITION
        if apart.any():
            doubt = doubt or (joint.name, float(joint.time_s[apart.argmax()]))
            both = joint, replace(joint, sent=other.sent)
            errors += [np.abs(_misses(one)[apart]).sum() for one in both]
    return None if _CLEARLY * errors[0] < errors[1] else doubt
