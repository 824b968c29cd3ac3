"""Jumps that no arm can make: an encoder that wraps, and lone bad readings."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.raw import Finding
from truetwin.logs.recording import Channel, Episode

LEAST_JUMP_RAD = 2.0

_WRAP_SLACK_RAD = 0.5  # for the true motion in the frame of a wrap


def without_jumps(episode: Episode, channels: Sequence[Channel]) -> tuple[Episode, list[Finding]]:
    """Mend an episode in SI units, whose columns are `channels`."""
    gaps = not episode.has_reading.all()
    jumpy = (np.abs(np.diff(episode.position, axis=0)) > LEAST_JUMP_RAD).any(axis=0) | gaps
    if not jumpy.any():
        return episode, []
    position, command = episode.position.copy(), episode.command.copy()
    findings = []

    def report(kind: str, joint: str, frame: int, what: str) -> None:
        at_s = episode.time_s[frame] - episode.time_s[0]
        message = f"In episode {episode.name}, {joint} at {at_s:.1f} s {what}"
        findings.append(Finding(kind, message, joint, episode.name))

    for k in np.flatnonzero(jumpy).tolist():
        frames = np.flatnonzero(~np.isnan(position[:, k]))
        turns = _turns(position[frames, k])
        if turns.any() and not channels[k].slides:
            position[frames, k] -= math.tau * turns
            if command.shape[1]:
                command[:, k] -= math.tau * _turns(command[:, k])
                command[:, k] += math.tau * _whole_turns(position[:1, k] - command[0, k])
            what = "jumps a full turn: the encoder wraps. It is unwrapped; recalibrate to avoid it."
            report("encoder_wrap", channels[k].name, frames[np.argmax(turns != 0)], what)
        if len(lone := frames[_lone(position[frames, k])]):
            position[lone, k] = np.nan
            what = f"jumps away for one frame. Such readings, {len(lone)} in all, are not scored."
            report("glitch", channels[k].name, lone[0], what)
    return replace(episode, position=position, command=command), findings


def _whole_turns(steps: Floats) -> Floats:
    """Return 1 or -1 for each step of about a turn, and 0 for any other."""
    return np.where(np.abs(np.abs(steps) - math.tau) < _WRAP_SLACK_RAD, np.sign(steps), 0.0)


def _turns(angles: Floats) -> Floats:
    return np.cumsum(_whole_turns(np.diff(angles, prepend=angles[:1])))


def _lone(values: Floats) -> list[int]:
    """Return where a value is far from its neighbours, though they agree with each other."""
    far = np.abs(values[1:-1] - values[:-2]) > LEAST_JUMP_RAD
    agree = np.abs(values[2:] - values[:-2]) < LEAST_JUMP_RAD / 4
    lone = far & agree
    lone[1:] &= ~lone[:-1]  # A good reading between two bad ones looks the same.
    return [int(index) + 1 for index in np.flatnonzero(lone)]
