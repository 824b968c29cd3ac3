"""Make an episode's clocks and values usable, or say why it must be skipped."""

import itertools
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.logs.raw import LARGEST_VALUE, Finding, skipped
from truetwin.logs.recording import Episode

MAX_EPISODE_S = 12 * 3600.0

_SLOWEST_PERIOD_S = 1.0
_FASTEST_PERIOD_S = 2e-5
_GAP_PERIODS = 3.5
_LEAST_GAP_S = 0.05
_BREAK_S = 60.0  # A longer pause starts a new run, which also bounds what a bad clock can cost.
_LARGEST_TIME_S = 1e15
_BAD_TIMES = {  # and the share of such rows that an episode survives
    "repeated_time": ("a repeated time", 0.6),
    "backward_time": ("a time that goes backward", 0.2),
}

_Problems = list[tuple[str, str]]  # each one's kind and text


class _DamagedError(Exception):
    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


def repair(episode: Episode) -> tuple[list[Episode], list[Finding]]:
    """Return the episode's usable runs, normally one, and what was wrong with it."""
    problems: _Problems = []
    try:
        runs = _runs(_tidy(episode, problems), problems)
    except _DamagedError as error:
        return [], [skipped(episode.name, str(error), error.kind)]
    name = episode.name
    return runs, [
        Finding(k, f"Episode {name} {text}", episode=name) for k, text in dict.fromkeys(problems)
    ]


def are_steady(time_s: Floats, starts: Ints) -> bool:
    """Tell whether clocks laid end to end, the later ones from `starts`, all need no repair."""
    periods = time_s[1:] - time_s[:-1]
    periods[starts - 1] = periods[0]
    shortest, longest = periods.min(), periods.max()
    return bool(
        shortest >= _FASTEST_PERIOD_S
        and longest <= min(_longest_period_s(shortest), _SLOWEST_PERIOD_S)
        and longest * len(periods) <= MAX_EPISODE_S
    )


def _longest_period_s(usual_s: float) -> float:
    return max(_GAP_PERIODS * usual_s, _LEAST_GAP_S)


def _tidy(episode: Episode, problems: _Problems) -> Episode:
    keep = _in_order(episode.time_s, problems)
    sent = keep
    if episode.command_time_s is not episode.time_s:
        sent = _in_order(episode.command_time_s, problems, repeats_matter=False)
    position, command = _without_infinities(episode.position), _without_infinities(episode.command)

    if np.isnan(position).any():
        missing = np.isnan(position).any(axis=1)
        problems.append(("nan", f"has NaN in {missing.sum()} states, which are not scored."))
        keep = keep & (np.cumsum(keep & ~missing) > 0)  # A run needs a whole first state.
        if not keep.any():
            raise _DamagedError("nan", "every state has NaN.")
    if np.isnan(command).any():
        count = np.isnan(command).any(axis=1).sum()
        problems.append(("nan", f"has NaN in {count} commands; the previous one is held."))
        command = held_forward(command)
        sent = sent & ~np.isnan(command).any(axis=1)
        if not sent.any():
            raise _DamagedError("nan", "every command has NaN.")
    if keep.sum() < 2:
        raise _DamagedError("damaged_episode", "it has fewer than two usable frames.")
    if command.shape[1] and not sent.any():
        raise _DamagedError("no_commands", "it has no commands.")

    if keep.all() and sent.all():
        return replace(episode, position=position, command=command)
    return replace(
        episode,
        time_s=episode.time_s[keep],
        position=position[keep],
        command_time_s=episode.command_time_s[sent],
        command=command[sent],
        rows=episode.frame_numbers[keep],
        lines=None,
    )


def held_forward(values: Floats) -> Floats:
    """Replace each NaN of (rows, columns) by the last number above it."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(rows, axis=0), axis=0)


def _without_infinities(values: Floats) -> Floats:
    if not values.size or (values.min() > -LARGEST_VALUE and values.max() < LARGEST_VALUE):
        return values
    return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)


def _in_order(time_s: Floats, problems: _Problems, repeats_matter: bool = True) -> Bools:
    """Mark the rows whose times go forward."""
    keep = np.abs(time_s) < _LARGEST_TIME_S
    if keep.all() and (time_s[1:] > time_s[:-1]).all():
        return keep
    if not keep.all():
        problems.append(("nan", f"has {np.sum(~keep)} rows whose time is NaN; they are dropped."))
    rows = np.flatnonzero(keep)
    repeated, backward = _out_of_order(time_s[rows])
    if repeats_matter:
        _note_dropped("repeated_time", rows[repeated], len(time_s), problems)
    else:  # Of commands sent at one instant, the last is the one that holds.
        repeated = np.roll(repeated, -1)
    _note_dropped("backward_time", rows[backward], len(time_s), problems)
    keep[rows[repeated | backward]] = False
    return keep


def _out_of_order(time_s: Floats) -> tuple[Bools, Bools]:
    """Mark the times that repeat, and those that go backward."""
    # A lone time far ahead is the fault, not the many rows that then seem to go backward.
    spike = np.zeros(len(time_s), dtype=bool)
    spike[:-2] = (time_s[:-2] > time_s[2:]) & (time_s[1:-1] < time_s[2:])
    time_s = np.where(spike, -np.inf, time_s)
    latest = np.append(-np.inf, np.maximum.accumulate(time_s))[:-1]
    return (time_s == latest) & ~spike, (time_s < latest) | spike


def _note_dropped(kind: str, rows: Ints, total: int, problems: _Problems) -> None:
    what, most_share = _BAD_TIMES[kind]
    if len(rows) > max(most_share * total, 1):
        raise _DamagedError(kind, f"{len(rows)} of its {total} rows have {what}.")
    if len(rows):
        text = f"has {len(rows)} rows with {what}, first at frame {rows[0]}; they are dropped."
        problems.append((kind, text))


def _runs(episode: Episode, problems: _Problems) -> list[Episode]:
    periods = np.diff(episode.time_s)
    usual = float(np.median(periods[:1000]))
    if not _FASTEST_PERIOD_S <= usual <= _SLOWEST_PERIOD_S:
        raise _DamagedError("rate", f"its frames are {usual:.3g} s apart. Check the time's unit.")
    if gaps := np.sum(periods > _longest_period_s(usual)):
        at_s = episode.time_s[np.argmax(periods)] - episode.time_s[0]
        longest = f"the longest {periods.max():.2f} s, at {at_s:.1f} s"
        text = f"has {gaps} gaps in time, {longest}; the usual step is {usual:.3f} s."
        problems.append(("gap", text))
    runs = _split(episode, np.flatnonzero(periods > _BREAK_S) + 1)
    if not runs:
        raise _DamagedError("gap", "no two usable frames are within a minute of each other.")
    if (duration_s := sum(run.duration_s for run in runs)) > MAX_EPISODE_S:
        limit = f"the limit is {MAX_EPISODE_S / 3600:g}"
        raise _DamagedError("rate", f"it spans {duration_s / 3600:.3g} hours; {limit}.")
    return runs


def _split(episode: Episode, starts: Ints) -> list[Episode]:
    """Cut an episode into runs, each from its first whole state."""
    if not len(starts):
        return [episode]
    whole = episode.has_reading
    numbered = replace(episode, rows=episode.frame_numbers)
    runs = []
    for start, stop in itertools.pairwise([0, *starts.tolist(), len(whole)]):
        if stop - start >= 2 and whole[start : stop - 1].any():
            runs.append(numbered.frames(slice(start + int(np.argmax(whole[start:stop])), stop)))
    return runs
