"""Steps that no arm makes: a bad cell, two episodes saved as one, and a command that wraps."""

import math
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.logs.audit.frames import Fault, Frames
from truetwin.logs.branches import jumps_a_turn

# In travels. On real arms, a step stands out from its neighbours by under 0.03.
_SUDDEN = 0.06
_SUDDEN_COMMAND = 0.3  # Commands may jitter, and step.
_LONGEST_GLITCH = 2  # frames
_TWITCH_S = 0.4  # A bad command may have been sent, so the arm's answer is left out too.
_CAUGHT_UP_RAD = 0.3
_NEAR_RAD = 0.8


def glitches(frames: Frames, judged: Bools, is_arm: Bools) -> list[Fault]:
    """Find readings and commands that leap away for a frame or two, and come back."""
    faults = []
    for joint in np.flatnonzero(judged).tolist():
        least = _SUDDEN if is_arm[joint] else _SUDDEN_COMMAND  # A gripper may well flick.
        for row in _spikes(frames, frames.position[:, joint], least):
            faults.append(frames.fault("glitch", np.array([row]), joint))
        for row in (
            _spikes(frames, frames.command[:, joint], _SUDDEN_COMMAND) if is_arm[joint] else ()
        ):
            fault = frames.fault("bad_command", np.array([row]), joint)
            faults.append(replace(fault, to_s=fault.to_s + _TWITCH_S))
    return faults


def teleports(frames: Frames, is_arm: Bools) -> list[Fault]:
    """Find where the arm is suddenly elsewhere, and stays there."""
    periods_s, usual_s = np.diff(frames.time_s), frames.period_s
    clear, likely = np.zeros((2, len(periods_s)), dtype=int)
    for joint in np.flatnonzero(is_arm):
        steps = np.diff(frames.position[:, joint])
        rows = np.flatnonzero(np.abs(steps) > _SUDDEN)
        # A step across dropped frames is as much longer as it took.
        around = np.clip(rows + np.array([[-1], [0], [1]]), 0, len(steps) - 1)
        before, own, after = steps[around] * np.minimum(usual_s / periods_s[around], 1)
        before, after = before * (around[0] < rows), after * (around[2] > rows)
        pace = np.maximum(np.abs(before), np.abs(after))
        clear[rows] += np.abs(own) > _SUDDEN + 3 * pace
        likely[rows] += np.abs(own - (before + after) / 2) > _SUDDEN + pace
    # At the start an arm may well snap to its first command, as its torque comes on.
    begun = frames.since_start_s(np.arange(1, len(frames.time_s))) > _TWITCH_S
    found = ((clear > 0) | (likely > 1)) & begun
    return [frames.fault("teleport", np.array([row, row + 1])) for row in np.flatnonzero(found)]


def command_wraps(frames: Frames, hinges: Bools) -> tuple[Frames, list[Fault]]:
    """Find commands that jump a turn. Where the arm ignores that, only the log wrapped: mend it."""
    command, faults = frames.command, []
    for joint in np.flatnonzero(hinges).tolist():
        jumps = np.flatnonzero(jumps_a_turn(np.diff(command[:, joint]))) + 1
        jumps = jumps[frames.episode[jumps] == frames.episode[jumps - 1]]
        if not len(jumps):
            continue
        error = command[:, joint] - frames.position[:, joint]
        turns = np.round(error / math.tau)
        if np.mean(np.abs(error - math.tau * turns)[turns != 0] < _NEAR_RAD) > 0.9:
            command = command.copy()
            command[:, joint] -= math.tau * turns
            faults += [frames.fault("logged_wrap", np.array([row]), joint) for row in jumps]
            continue
        rows = np.arange(len(error))
        for swing in frames.stretches(rows, np.abs(error) > _CAUGHT_UP_RAD, 2 * _TWITCH_S):
            if np.isin(jumps, swing).any():
                faults.append(frames.fault("leader_wrap", swing, joint))
    return frames.with_commands(command), faults


def _spikes(frames: Frames, values: Floats, least: float) -> Ints:
    """Return the rows that are far from the median of those around them."""
    large = np.abs(np.diff(values, prepend=values[0], append=values[-1])) > least
    rows = np.flatnonzero(large[:-1] | large[1:])
    first = np.searchsorted(frames.episode, frames.episode[rows])
    stop = np.searchsorted(frames.episode, frames.episode[rows], "right")
    width = 2 * _LONGEST_GLITCH + 3
    rows, first, stop = (own[stop - first >= width] for own in (rows, first, stop))
    # At an episode's ends the window slides inward, and the motion across it counts as usual.
    begin = np.clip(rows - width // 2, first, stop - width)
    window = values[begin[:, None] + np.arange(width)]
    pace = np.quantile(np.abs(np.diff(window)), 0.6, axis=1, method="lower")
    allowed = least + pace * (3 + 2 * np.abs(rows - begin - width // 2))
    away = values[rows] - np.median(window, axis=1)
    far = np.abs(window - np.median(window, axis=1, keepdims=True)) > np.abs(away[:, None]) / 2
    return np.asarray(rows[(np.abs(away) > allowed) & (far.sum(axis=1) <= _LONGEST_GLITCH)])
