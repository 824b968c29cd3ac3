"""A bounded sample of a log's numbers, to judge its units by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.raw import LARGEST_VALUE
from truetwin.logs.recording import Episode
from truetwin.logs.units.encoder import NO_READINGS, Readings, readings_of

_MOST_EPISODES = 100
_MOST_FRAMES = 10_000
_FEWEST_TO_FILTER = 20
_COMPARED_EPISODES = 20  # Two streams are compared on less than it takes to see an encoder's steps.
_COMPARED_FRAMES = 1000
_LAGS_S = (0.0, 0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Survey:
    """One joint's numbers, in the log's own unit."""

    states: Readings
    commands: Readings
    smallest: float
    largest: float

    @property
    def of_states(self) -> "Survey":
        """The same, as if the log had no commands."""
        return Survey(self.states, NO_READINGS, *_extremes(self.states.values))


def survey(episodes: Sequence[Episode], *, wary: bool = False) -> list[Survey]:
    """Sample each joint.

    Replay must depend on commands and first states only. So a `wary` survey takes its extremes
    from those, and uses a joint's later states only if they follow its commands.
    """
    episodes = episodes[:: math.ceil(len(episodes) / _MOST_EPISODES)]
    states = list(_sample([episode.position for episode in episodes]).T)
    commands = list(_sample([episode.command for episode in episodes]).T)
    bounding = states
    if wary and commands:
        bounding = list(np.vstack([episode.position[:1] for episode in episodes]).astype(float).T)
        follows = _follow_commands(episodes)
        states = [states[k] if follows[k] else first for k, first in enumerate(bounding)]
    commands = commands or [np.empty(0)] * len(states)
    readings = zip(readings_of(states), readings_of(commands), bounding, strict=True)
    return [Survey(own, sent, *_extremes(values, sent.values)) for own, sent, values in readings]


def side_by_side(episodes: Sequence[Episode]) -> list[tuple[Floats, Floats]]:
    """Return some states beside their commands, at each of a few lags, without damaged rows."""
    some = [e for e in episodes[:: math.ceil(len(episodes) / _COMPARED_EPISODES)] if len(e.command)]
    if not some:
        return [(episodes[0].position[:0], episodes[0].command[:0])]
    step = math.ceil(sum(len(e.time_s) for e in some) / _COMPARED_FRAMES) or 1
    state = np.vstack([e.position[::step] for e in some]).astype(float)
    samples = []
    for lag_s in _LAGS_S:
        command = np.vstack([e.command_at(e.time_s[::step] - lag_s) for e in some]).astype(float)
        whole = (np.abs(np.hstack([state, command])) < LARGEST_VALUE).all(axis=1)
        samples.append((state[whole], command[whole]))
    return samples


def _stride(arrays: Sequence[Floats]) -> int:
    return max(sum(map(len, arrays)) // _MOST_FRAMES, 1)


def _sample(arrays: Sequence[Floats]) -> Floats:
    """Return some rows, each the median of three, so that a lone bad reading decides nothing."""
    step = _stride(arrays)
    long = [array for array in arrays if len(array) >= _FEWEST_TO_FILTER]
    rows = [array[::step] for array in arrays if len(array) < _FEWEST_TO_FILTER]
    if long:
        a, b, c = (np.vstack([x[k : len(x) - 2 + k : step] for x in long]) for k in range(3))
        rows.append(np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c)))
    return np.vstack(rows).astype(float)


def _follow_commands(episodes: Sequence[Episode]) -> list[bool]:
    commanded = [episode for episode in episodes if len(episode.command)]
    if not commanded:
        return [False] * episodes[0].position.shape[1]
    step = _stride([episode.position for episode in commanded])
    state = np.vstack([e.position[::step] for e in commanded]).astype(float)
    command = np.vstack([e.command_at(e.time_s[::step]) for e in commanded]).astype(float)
    return [_correlated(own, sent) for own, sent in zip(state.T, command.T, strict=True)]


def _correlated(a: Floats, b: Floats) -> bool:
    usable = (np.abs(a) < LARGEST_VALUE) & (np.abs(b) < LARGEST_VALUE)
    if usable.sum() < _FEWEST_TO_FILTER:
        return False
    a, b = a[usable] - a[usable].mean(), b[usable] - b[usable].mean()
    return bool(abs(np.mean(a * b)) > 0.5 * a.std() * b.std())


def _extremes(*arrays: Floats) -> tuple[float, float]:
    values = np.concatenate(arrays)
    values = values[np.abs(values) < LARGEST_VALUE]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
