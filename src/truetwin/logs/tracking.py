"""How each joint follows its commands, and whether a fit could learn from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.branches import WRAP_RAD, jumps_a_turn
from truetwin.logs.raw import Finding
from truetwin.logs.recording import Channel, Episode, Recording

_SAMPLE_FRAMES = 100_000
_STRETCH_FRAMES = 2000
_MOST_STRETCHES = 100
_SMALL_SAMPLE_FRAMES = 4000  # enough for a lag, or to see that commands are copies
_SHIFTS_S = np.arange(-10, 11) / 20
_CLOSE_MATCH = 0.2  # of the states' variance
_LAG_STEP_S = 0.01
_LEAST_MOTION = 0.02  # rad, or this share of `_SLIDE_TRAVEL_M`
_SLIDE_TRAVEL_M = 0.05
_STOP_EXCESS = 0.1  # rad by which commands must pass a stop


@dataclass(frozen=True)
class Tracking:
    """One joint against its commands, in SI units."""

    lag_s: float | None  # None if it does not move, or does not follow
    error_rms: float | None  # None if there are no commands


def assess(recording: Recording, grippers: Bools) -> tuple[list[Tracking], list[Finding]]:
    """Return each joint's tracking, in the order of `joint_names`, and the findings.

    Every frame must have a reading.
    """
    if recording.episodes[0].command.shape[1] == 0:
        message = (
            f"{recording.source} has measured states but no commands. A twin predicts motion from"
            " commands, so record the targets that are sent to the arm too."
        )
        blank = [Tracking(None, None)] * len(recording.joint_names)
        return blank, [Finding("no_commands", message, fatal=True)]

    recording = _without_wraps(recording)
    # A stop may show in one episode only, so frames are thinned and no episode is left out.
    state, command = _side_by_side(recording.episodes, math.ceil(recording.frames / _SAMPLE_FRAMES))
    stretches = _stretches(recording)
    by_joint = {channel.joint: channel for channel in recording.channels}
    channels = [by_joint[joint] for joint in recording.joint_names]
    diagnoses = [
        _diagnose(channel, state[:, k], command[:, k], grippers[k])
        for k, channel in enumerate(channels)
    ]
    findings = [finding for finding in diagnoses if finding]
    moving = [k for k, f in enumerate(diagnoses) if f is None or f.kind == "joint_stop"]
    errors = np.sqrt(np.mean((command - state) ** 2, axis=0))
    lags_s = _lags(stretches)
    tracking = [
        Tracking(float(lag_s) if k in moving and np.isfinite(lag_s) else None, float(errors[k]))
        for k, lag_s in enumerate(lags_s)
    ]

    if all(finding and finding.kind == "joint_still" for finding in diagnoses):
        message = (
            f"The arm stands still in {recording.source}: no joint is commanded to move, so there"
            " is no motion to fit. Record it while it moves."
        )
        return tracking, [Finding("no_motion", message, fatal=True)]
    if not moving and not any(finding.fatal for finding in findings):
        message = f"No joint in {recording.source} follows its commands. Are they positions?"
        findings.append(Finding("not_following", message, fatal=True))
    copied = _copied_share(*_side_by_side(stretches, 1))
    copies = [k for k in moving if copied[k] > 0.95]
    names = [channel.name for channel in channels]
    if not copies and np.sum(lags_s[moving] < 0) > len(moving) / 2:
        message = (
            f"In {recording.source}, the states lead the commands by"
            f" {-1000 * np.nanmedian(lags_s[moving]):.0f} ms, so the two are swapped, or their"
            " clocks differ. Exchange them with --state and --command."
        )
        return tracking, [Finding("swapped", message, fatal=True)]
    return tracking, _copy_findings(recording, names, copies, moving, grippers) + findings


def _without_wraps(recording: Recording) -> Recording:
    """Put commands that jump a turn on their readings' turn. The jumps would outweigh all else."""
    hinges = [own.joint for own in recording.channels if not own.slides]
    episodes = list(recording.episodes)
    spans = np.ptp(np.concatenate([episode.command for episode in episodes]), axis=0)
    for joint in np.flatnonzero(np.isin(recording.joint_names, hinges) & (spans > WRAP_RAD[0])):
        for k, e in enumerate(episodes):
            if jumps_a_turn(np.diff(e.command[:, joint])).any():
                command = e.command.copy()
                state = np.interp(e.command_time_s, e.time_s, e.position[:, joint])
                command[:, joint] -= math.tau * np.round((command[:, joint] - state) / math.tau)
                episodes[k] = replace(e, command=command)
    return replace(recording, episodes=tuple(episodes))


def _side_by_side(episodes: Sequence[Episode], stride: int) -> tuple[Floats, Floats]:
    """Return every so many states, and the commands in force then."""
    commands = [
        e.command[::stride] if e.command_time_s is e.time_s else e.command_at(e.time_s[::stride])
        for e in episodes
    ]
    return np.concatenate([e.position[::stride] for e in episodes]), np.concatenate(commands)


def _stretches(recording: Recording) -> list[Episode]:
    """Return some unbroken stretches from all over the recording."""
    starts = [(e, k) for e in recording.episodes for k in range(0, len(e.time_s), _STRETCH_FRAMES)]
    some = starts[:: math.ceil(len(starts) / _MOST_STRETCHES)]
    return [episode.frames(slice(first, first + _STRETCH_FRAMES)) for episode, first in some]


def _copy_findings(
    recording: Recording, names: list[str], copies: list[int], moving: list[int], grippers: Bools
) -> list[Finding]:
    if copies and all(k in copies or grippers[k] for k in moving) and not grippers[copies].all():
        message = (
            f"The commands in {recording.source} are copies of the state, at most shifted by a"
            " frame, so they say nothing of how the arm responds. Record the targets that are sent."
        )
        return [Finding("commands_copy_state", message, fatal=True)]
    text = "The commands of {} are copies of its state, so its fit will mean nothing."
    return [Finding("commands_copy_state", text.format(names[k]), names[k]) for k in copies]


def _copied_share(state: Floats, command: Floats) -> Floats:
    """Return how often a changing state equals a command, at the shift that makes it most."""
    frames = np.arange(2, len(state) - 1, math.ceil(len(state) / _SMALL_SAMPLE_FRAMES))
    now = state[frames]
    changes = np.abs(now - state[frames - 1]) > 1e-5
    equal = [
        np.sum(changes & (np.abs(now - command[frames - shift]) < 1e-6), axis=0)
        for shift in (-1, 0, 1, 2)
    ]
    return np.asarray(np.max(equal, axis=0) / np.maximum(changes.sum(axis=0), 1))


def _lags(episodes: Sequence[Episode]) -> Floats:
    """Return the shift of each joint's commands that best matches its states, offsets aside.

    It is negative where the states lead, and NaN if none within the episodes' length matches best.
    """
    stride = math.ceil(sum(len(e.time_s) for e in episodes) / _SMALL_SAMPLE_FRAMES)

    def spreads(joint: int, shifts_s: Floats) -> Floats:
        spread = np.zeros(len(shifts_s))
        for episode in episodes:
            earlier = episode.time_s[::stride] - shifts_s[:, None]
            gap = np.interp(earlier, episode.command_time_s, episode.command[:, joint])
            spread += (gap - episode.position[::stride, joint]).var(axis=1) * gap.shape[1]
        return spread

    def best(joint: int, shifts_s: Floats) -> float:
        return float(shifts_s[np.argmin(spreads(joint, shifts_s))])

    lags_s, longest_s = [], max(episode.duration_s for episode in episodes) / 2
    for joint in range(episodes[0].position.shape[1]):
        # Near shifts come first, since a periodic motion matches again a period later.
        lag_s = best(joint, shifts_s := _SHIFTS_S)
        while shifts_s[-1] == abs(lag_s) < longest_s:
            lag_s = best(joint, shifts_s := 2 * shifts_s)
        step_s = shifts_s[1] - shifts_s[0]
        finer_s = np.round(lag_s + np.arange(-step_s, step_s, _LAG_STEP_S), 2) + 0.0
        is_known = abs(lag_s) < shifts_s[-1]
        lag_s = best(joint, finer_s)
        if lag_s < 0:  # A joint that stalls may seem to lead, but then matches its commands badly.
            states = [episode.position[::stride, joint] for episode in episodes]
            own = sum(state.var() * len(state) for state in states)
            is_known &= spreads(joint, np.array([lag_s]))[0] < _CLOSE_MATCH * own
        lags_s.append(lag_s if is_known else np.nan)
    return np.array(lags_s)


def _diagnose(channel: Channel, state: Floats, command: Floats, is_gripper: bool) -> Finding | None:
    name, scale = channel.name, _SLIDE_TRAVEL_M if channel.slides else 1.0
    state, command = state / scale, command / scale
    if np.ptp(command) < _LEAST_MOTION:
        return Finding(
            "joint_still", f"{name} is never commanded to move, so its values are guesses.", name
        )
    moved = state.std() > 0.1 * command.std()
    likeness = float(np.corrcoef(state, command)[0, 1]) if moved else 0.0
    if likeness < -0.6:
        message = (
            f"{name} is reversed: it moves against its commands. Pass --flip {name} to negate them."
        )
        return Finding("reversed", message, name, fatal=True)
    if likeness < 0.3 and np.ptp(command) > 5 * _LEAST_MOTION:
        message = f"{name} does not follow its commands. Check its torque switch and its column."
        return Finding("not_following", message, name)

    for outward in (-1, 1):
        edge = float((outward * state).max())
        pressed = outward * command > edge + _STOP_EXCESS
        if np.sum(pressed & (outward * state > edge - 0.02)) >= max(10, 0.3 * pressed.sum()):
            stop, sent = outward * edge, outward * float((outward * command).max())
            cause = (
                "closes on an object, or sticks at a stop," if is_gripper else "sticks at a stop"
            )
            message = (
                f"{name} {cause} at {channel.spell(stop * scale)}, though commanded to"
                f" {channel.spell(sent * scale)}."
            )
            return Finding("joint_stop", message, name)
    return None
