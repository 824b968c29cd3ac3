"""Make an episode's clocks and values usable, or say why it must be skipped."""

import itertools
import math
from dataclasses import replace

import numpy as np

from truetwin.arrays import Bools, Floats
from truetwin.logs.raw import Finding, skipped
from truetwin.logs.recording import Episode

MAX_EPISODE_S = 12 * 3600.0

_MOST_BAD_SHARE = 0.2
_SLOWEST_PERIOD_S = 1.0
_FASTEST_PERIOD_S = 2e-5
_GAP_PERIODS = 3.5
_BREAK_S = 60.0  # A longer pause starts a new run, which also bounds what a bad clock can cost.
_LARGEST_VALUE = 1e9


class _DamagedError(Exception):
    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


def repair(episode: Episode) -> tuple[list[Episode], list[Finding]]:
    """Return the episode's usable runs, normally one, and what was wrong with it."""
    problems: list[tuple[str, str]] = []
    try:
        runs = _runs(_tidy(episode, problems), problems)
    except _DamagedError as error:
        return [], [skipped(episode.name, str(error), error.kind)]
    name = episode.name
    return runs, [
        Finding(k, f"Episode {name} {text}", episode=name) for k, text in dict.fromkeys(problems)
    ]


def _tidy(episode: Episode, problems: list[tuple[str, str]]) -> Episode:
    keep = _in_order(episode.time_s, problems)
    shared_clock = episode.command_time_s is episode.time_s
    sent = (
        keep if shared_clock else _in_order(episode.command_time_s, problems, repeats_matter=False)
    )
    position, command = _without_infinities(episode.position), _without_infinities(episode.command)

    if np.isnan(position).any():
        missing = np.isnan(position).any(axis=1)
        problems.append(("nan", f"has NaN in {missing.sum()} states, which are not scored."))
        keep = keep & (np.cumsum(keep & ~missing) > 0)  # A run needs a whole first state.
        if not keep.any():
            raise _DamagedError("nan", "every state has NaN.")
    if np.isnan(command).any():
        missing = np.isnan(command).any(axis=1)
        if not (sent & ~missing).any():
            raise _DamagedError("nan", "every command has NaN.")
        problems.append(("nan", f"has NaN in {missing.sum()} commands; the previous one is held."))
        command = held_forward(command)
        sent = sent & ~np.isnan(command).any(axis=1)
    if keep.sum() < 2:
        raise _DamagedError("damaged_episode", "it has fewer than two usable frames.")
    if command.shape[1] and not sent.any():
        raise _DamagedError("no_commands", "it has no commands.")

    if keep.all() and sent.all():
        return replace(episode, position=position, command=command)
    times = episode.time_s[keep], episode.command_time_s[sent]
    rows = episode.frame_numbers[keep]
    return Episode(episode.name, times[0], position[keep], times[1], command[sent], rows)


def held_forward(values: Floats) -> Floats:
    """Replace each NaN of (rows, columns) by the last number above it."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(rows, axis=0), axis=0)


def _without_infinities(values: Floats) -> Floats:
    if not values.size or (values.min() > -_LARGEST_VALUE and values.max() < _LARGEST_VALUE):
        return values
    return np.where(np.abs(values) < _LARGEST_VALUE, values, np.nan)


def _in_order(
    time_s: Floats, problems: list[tuple[str, str]], repeats_matter: bool = True
) -> Bools:
    """Mark the rows whose times go forward."""
    keep = np.abs(time_s) < 1e15
    if keep.all() and (time_s[1:] > time_s[:-1]).all():
        return keep
    if not keep.all():
        problems.append(("nan", f"has {np.sum(~keep)} rows whose time is NaN; they are dropped."))
    rows = np.flatnonzero(keep)
    times = time_s[rows]
    # A lone time far ahead is the fault, not the many rows that then seem to go backward.
    spike = np.zeros(len(times), dtype=bool)
    spike[:-2] = (times[:-2] > times[2:]) & (times[1:-1] < times[2:])
    times = np.where(spike, -np.inf, times)
    latest = np.append(-np.inf, np.maximum.accumulate(times)[:-1])[: len(times)]
    repeated, backward = (times == latest) & ~spike, (times < latest) | spike
    keep[rows[repeated | backward]] = False
    for kind, bad, what in (
        ("repeated_time", repeated & repeats_matter, "a repeated time"),
        ("backward_time", backward, "a time that goes backward"),
    ):
        if bad.sum() > max(_MOST_BAD_SHARE * len(time_s), 1) and (
            bad is backward or bad.mean() > 0.6
        ):
            raise _DamagedError(kind, f"{bad.sum()} of its {len(time_s)} rows have {what}.")
        if bad.any():
            first = rows[np.argmax(bad)]
            problems.append(
                (
                    kind,
                    f"has {bad.sum()} rows with {what}, first at frame {first}; they are dropped.",
                )
            )
    return keep


def _runs(episode: Episode, problems: list[tuple[str, str]]) -> list[Episode]:
    periods = np.diff(episode.time_s)
    usual = float(np.median(periods[:1000]))
    if not _FASTEST_PERIOD_S <= usual <= _SLOWEST_PERIOD_S:
        raise _DamagedError("rate", f"its frames are {usual:.3g} s apart. Check the time's unit.")
    gaps = periods > max(_GAP_PERIODS * usual, 0.05)
    if gaps.any():
        at_s = episode.time_s[np.argmax(periods)] - episode.time_s[0]
        longest = f"the longest {periods.max():.2f} s, at {at_s:.1f} s"
        problems.append(
            (
                "gap",
                f"has {gaps.sum()} gaps in time, {longest}; the usual step is {usual:.3f} s.",
            )
        )
    runs = [episode]
    if periods.max() > _BREAK_S:
        run_of_frame = np.append(0, np.cumsum(periods > _BREAK_S))
        whole = episode.has_reading
        edges = np.flatnonzero(np.diff(run_of_frame, prepend=-1, append=-1))
        spans = [
            (a + int(np.argmax(whole[a:b])), b)
            for a, b in itertools.pairwise(edges)
            if whole[a:b].any()
        ]
        runs = [episode.frames(slice(a, b)) for a, b in spans if b - a >= 2]
    if not runs or sum(run.duration_s for run in runs) > MAX_EPISODE_S:
        raise _DamagedError(
            "rate", f"it spans {episode.duration_s / 3600:.3g} hours; the limit is 12."
        )
    return runs


def unwrap(
    episode: Episode, joint_names: list[str], slides: Bools
) -> tuple[Episode, list[Finding]]:
    """Undo jumps of a whole turn in an episode in radians, where an encoder passed its end."""
    if (
        not episode.position.size
        or not np.nanmax(episode.position) - np.nanmin(episode.position) > 4
    ):
        return episode, []
    jumps = np.abs(np.abs(np.diff(episode.position, axis=0)) - math.tau) < 1.0
    findings = []
    position, command = episode.position, episode.command
    for joint in np.flatnonzero(jumps.any(axis=0) & ~slides):
        position, command = position.copy(), command.copy()
        known = ~np.isnan(position[:, joint])
        position[known, joint] = np.unwrap(position[known, joint])
        if command.shape[1]:
            command[:, joint] = np.unwrap(command[:, joint])
            turns = np.round((position[0, joint] - command[0, joint]) / math.tau)
            command[:, joint] += math.tau * turns
        at_s = episode.time_s[np.argmax(jumps[:, joint]) + 1] - episode.time_s[0]
        message = (
            f"In episode {episode.name}, {joint_names[joint]} jumps a full turn at {at_s:.1f} s:"
            " the encoder wraps. It is unwrapped; recalibrate to move the wrap out of reach."
        )
        findings.append(Finding("encoder_wrap", message, joint_names[joint], episode.name))
    return replace(episode, position=position, command=command), findings
