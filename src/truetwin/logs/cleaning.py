"""Take raw episodes to usable ones in SI units.

Most episodes need no repair. They are checked and converted in blocks, because in a dataset of
thousands the cost of NumPy calls on each one would pass that of reading it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.jumps import LEAST_JUMP_RAD, without_jumps
from truetwin.logs.raw import LARGEST_VALUE, Finding
from truetwin.logs.recording import Channel, Episode
from truetwin.logs.repair import are_steady, repair
from truetwin.logs.units.kinds import UNKNOWN

_BLOCK_FRAMES = 8192  # A block stays in the processor's cache.


def clean(
    episodes: Sequence[Episode], channels: Sequence[Channel], joint_names: Sequence[str]
) -> tuple[list[Episode], list[Finding]]:
    """Repair and convert episodes whose columns are `channels`, into the order of `joint_names`."""
    joints = [channel.joint for channel in channels]
    order = [joints.index(joint) for joint in joint_names]
    ordered = [channels[k] for k in order]
    states = _Converter(order, [(c.scale, c.offset) for c in ordered])
    commands = _Converter(order, [channel.command_mapping for channel in ordered])
    # One large allocation is much cheaper to fill than many small ones.
    space = np.empty((2, sum(len(episode.time_s) for episode in episodes), len(order)))

    signs = np.sign([channel.scale for channel in ordered])
    episodes = [
        replace(e, efforts=e.efforts.columns(order, signs)) if e.efforts else e for e in episodes
    ]

    result: list[Episode] = []
    findings: list[Finding] = []
    for block, rows in _blocks(episodes):
        if sound := _if_sound(block, states, commands, space[:, rows]):
            result += sound
            continue
        for episode in block:
            runs, problems = repair(episode)
            findings += problems
            for run in runs:
                run = replace(run, position=states(run.position), command=commands(run.command))
                if ordered[0].unit != UNKNOWN:
                    run, jumps = without_jumps(run, ordered)
                    findings += jumps
                result.append(run)
    return result, findings


class _Converter:
    """Reorder and scale (rows, joints)."""

    def __init__(self, order: list[int], mappings: Sequence[tuple[float, float]]) -> None:
        self._order = slice(None) if order == sorted(order) else order
        # NumPy broadcasts slowly along so short an axis, so the factors are laid out in full.
        rows = max(8 * _BLOCK_FRAMES // len(order), 1)
        self._scale, self._offset = (np.tile(x, (rows, 1)) for x in np.transpose(mappings))

    def __call__(self, values: Floats, out: Floats | None = None) -> Floats:
        if not values.shape[1]:
            return values
        out = np.empty(values.shape) if out is None else out
        for first in range(0, len(values), len(self._scale)):
            part = out[first : first + len(self._scale)]
            part[:] = values[first : first + len(part), self._order]
            part *= self._scale[: len(part)]
            part += self._offset[: len(part)]
        return out

    def largest_step(self, values: Floats, starts: Ints) -> float:
        """Return an upper bound of the change from row to row, after scaling, but at `starts`."""
        steps = np.abs(values[1:] - values[:-1])
        steps[starts - 1] = 0
        return float(steps.max()) * float(np.abs(self._scale[0]).max())


def _blocks(episodes: Sequence[Episode]) -> Iterator[tuple[Sequence[Episode], slice]]:
    """Yield neighbouring episodes, and their frames' place among all frames."""
    start = first = stop = 0
    for count, episode in enumerate(episodes, 1):
        stop += len(episode.time_s)
        if stop - first >= _BLOCK_FRAMES or count == len(episodes):
            yield episodes[start:count], slice(first, stop)
            start, first = count, stop


def _if_sound(
    block: Sequence[Episode], states: _Converter, commands: _Converter, space: Floats
) -> list[Episode]:
    """Convert a block into `space` if nothing in it needs repair; otherwise return nothing."""
    if not all(
        e.command_time_s is e.time_s and e.command.shape == e.position.shape and len(e.time_s) > 1
        for e in block
    ):
        return []
    edges = [0, *itertools.accumulate(len(episode.time_s) for episode in block)]
    starts = np.array(edges[1:-1], dtype=int)
    position = np.concatenate([episode.position for episode in block])
    command = np.concatenate([episode.command for episode in block])
    if not (
        are_steady(np.concatenate([episode.time_s for episode in block]), starts)
        and all(x.min() > -LARGEST_VALUE and x.max() < LARGEST_VALUE for x in (position, command))
        and states.largest_step(position, starts) <= LEAST_JUMP_RAD
    ):
        return []
    position, command = states(position, space[0]), commands(command, space[1])
    return [
        Episode(
            e.name,
            e.time_s,
            position[a:b],
            e.time_s,
            command[a:b],
            e.rows,
            None,
            e.footage,
            e.number,
            e.efforts,
            e.text,
        )
        for e, (a, b) in zip(block, itertools.pairwise(edges), strict=True)
    ]
