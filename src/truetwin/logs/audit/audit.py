"""Look for each kind of fault in turn, the crudest first, since each would blur the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.audit import residuals
from truetwin.logs.audit.breaks import command_wraps, glitches, teleports
from truetwin.logs.audit.clipping import unclipped
from truetwin.logs.audit.conventions import Counting, other_countings
from truetwin.logs.audit.frames import Fault, Frames
from truetwin.logs.audit.payloads import odd_payloads
from truetwin.logs.audit.residuals import Explanation
from truetwin.logs.recording import Episode, Recording
from truetwin.robots.reach import rated_speed, travel_of
from truetwin.robots.robot import Robot
from truetwin.robots.zeros import recounted

MENDED = ("clipped", "logged_wrap")
"""The kinds of fault whose commands are put right, so that nothing is left out."""

_BEFORE_S = 0.3  # A joint takes about this long to stray far enough to be noticed,
_AFTER_S = 0.3  # and to settle afterwards.
_SHORTEST_PIECE_S = 1.0
_ON_TIME = 0.9  # of the longest lags
_INSTANT = ("glitch", "teleport")


@dataclass(frozen=True, eq=False)
class Audit:
    """What was found in some episodes."""

    frames: Frames  # with the commands mended
    faults: Sequence[Fault]
    countings: Sequence[Counting]  # see `other_countings`

    def sound(self, episodes: Sequence[Episode]) -> list[Episode]:
        """Return the same episodes mended, in pieces where a fault had to be cut out."""
        result = list[Episode]()
        for episode, faults, rows in self._each(episodes):
            if any(fault.kind in MENDED for fault in faults):
                command = self.frames.command[rows] * self.frames.travel
                episode = replace(episode, command_time_s=episode.time_s, command=command)
            result += _pieces(episode, faults) if faults else [episode]
        return result

    def unscored(self, episodes: Sequence[Episode]) -> list[Bools]:
        """Return the frames of each episode that no twin could predict from its commands."""
        marks = []
        for episode, faults, _ in self._each(episodes):
            glitched = _spanned(episode, [own for own in faults if own.kind == "glitch"], 0.0, 0.0)
            others = [own for own in faults if own.kind != "glitch"]
            marks.append(glitched | _spanned(episode, others, _BEFORE_S, 3 * _AFTER_S))
        return marks

    def _each(self, episodes: Sequence[Episode]) -> list[tuple[Episode, list[Fault], slice]]:
        faults: list[list[Fault]] = [[] for _ in episodes]
        for fault in self.faults:
            faults[fault.episode].append(fault)
        edges = np.searchsorted(self.frames.episode, np.arange(len(episodes) + 1)).tolist()
        return [(own, faults[k], slice(*edges[k : k + 2])) for k, own in enumerate(episodes)]


def audit(recording: Recording, robot: Robot, lags_s: Mapping[int, float]) -> Audit:
    """Judge a recording in which every frame has a reading, by the joints that have a lag."""
    travel = travel_of(robot.slides, robot.limits)
    frames = Frames.of(recording.episodes, travel)
    follows = np.isin(np.arange(len(travel)), list(lags_s))
    judged = follows & robot.arm_joints  # An object may hold a gripper anywhere.
    lags_s = {joint: lag_s for joint, lag_s in lags_s.items() if judged[joint]}

    frames, wraps = command_wraps(frames, judged & ~robot.slides)
    swinging = frames.within([own for own in wraps if own.kind not in MENDED], _BEFORE_S, _AFTER_S)
    faults = glitches(frames, follows, robot.arm_joints)
    faults = [own for own in faults if not swinging[frames.row_of(own)]]
    frames = frames.bridged(faults)
    jumps = [own for own in teleports(frames, judged) if not swinging[frames.row_of(own)]]
    scales = {channel.joint: abs(channel.scale) for channel in recording.channels}
    units = np.array([scales.get(name, 1.0) for name in robot.joint_names]) / travel
    faults += wraps

    def faulty() -> Bools:
        left_out = [own for own in (*faults, *jumps) if own.kind not in (*MENDED, "glitch")]
        return frames.within(left_out, _BEFORE_S, _AFTER_S + max(lags_s.values(), default=0.0))

    frames, clipped = unclipped(frames, lags_s, ~faulty(), units, rated_speed(robot))
    faults += clipped
    seen = Explanation.of(frames, robot, lags_s, faulty())
    if countings := other_countings(seen, robot):
        robot = recounted(robot, countings[0].joint, countings[0].sign, countings[0].zero)
        seen = Explanation.of(frames, robot, lags_s, faulty())
    if drop_outs := residuals.drop_outs(seen, robot):
        drop_outs = [_with_snaps(own, jumps) for own in drop_outs]
        seen, inside = seen.refitted(lags_s, drop_outs), frames.within(drop_outs)
        jumps = [own for own in jumps if not inside[frames.row_of(own)]]
    seen, slow = _without_slow_loops(seen, lags_s)
    loaded = odd_payloads(seen, robot, lags_s)
    return Audit(frames, [*faults, *jumps, *drop_outs, *slow, *loaded], countings)


def _with_snaps(drop_out: Fault, jumps: Sequence[Fault]) -> Fault:
    """A joint snaps back when its torque returns. That jump is the drop-out's end."""
    near = [drop_out] + [
        own
        for own in jumps
        if own.episode == drop_out.episode
        and drop_out.from_s - 3 * _BEFORE_S < own.from_s < drop_out.to_s + 3 * _AFTER_S
    ]
    return replace(drop_out, from_s=min(f.from_s for f in near), to_s=max(f.to_s for f in near))


def _without_slow_loops(
    seen: Explanation, lags_s: Mapping[int, float]
) -> tuple[Explanation, list[Fault]]:
    """A slow loop only ever shortens a lag, so the episodes with the longest ones are on time."""
    shares, on_time = residuals.lag_shares(seen), seen
    if np.isfinite(shares).any():
        longest = float(np.nanquantile(shares, 0.85, method="higher"))
        if len(short := np.flatnonzero(shares < _ON_TIME * longest)):
            lags_s = {joint: lag_s * max(longest, 1) for joint, lag_s in lags_s.items()}
            on_time = seen.refitted(lags_s, [seen.frames.whole("", k) for k in short.tolist()])
    slow = residuals.slow_loops(replace(on_time, usable=seen.usable))
    return (seen.refitted(lags_s, slow) if slow else seen), slow


def _spanned(episode: Episode, faults: Sequence[Fault], before_s: float, after_s: float) -> Bools:
    since_s, marked = episode.time_s - episode.time_s[0], np.zeros(len(episode.time_s), dtype=bool)
    for fault in faults:
        marked |= (since_s > fault.from_s - before_s - 1e-6) & (
            since_s < fault.to_s + after_s + 1e-6
        )
    return marked


def _pieces(episode: Episode, faults: Sequence[Fault]) -> list[Episode]:
    since_s: Floats = episode.time_s - episode.time_s[0]
    lasting = [own for own in faults if own.kind not in (*MENDED, *_INSTANT)]
    gone = _spanned(episode, lasting, _BEFORE_S, _AFTER_S)
    jumps_s = [own.to_s - 1e-6 for own in faults if own.kind == "teleport"]
    piece = np.cumsum(gone) + np.searchsorted(np.sort(jumps_s), since_s)
    kept = ~gone & ~_spanned(episode, [own for own in faults if own.kind == "glitch"], 0.0, 0.0)
    pieces = []
    for rows in (kept & (piece == number) for number in np.unique(piece[kept])):
        from_s, to_s = since_s[rows][[0, -1]]
        if to_s - from_s >= min(_SHORTEST_PIECE_S, since_s[-1] / 2):
            later = (
                f"{episode.name} from {from_s:.1f} s" if from_s > _SHORTEST_PIECE_S / 10 else None
            )
            pieces.append(episode.frames(rows, later))
    return pieces
