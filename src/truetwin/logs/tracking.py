"""How each joint follows its commands, and whether a fit could learn from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.arrays import Bools, Floats
from truetwin.logs.raw import Finding
from truetwin.logs.recording import Channel, Episode, Recording

_SAMPLE_FRAMES = 200_000
_LAGS_S = np.arange(0.0, 0.601, 0.01)
_LEAST_MOTION = 0.02  # rad, or this share of `_SLIDE_TRAVEL_M`
_SLIDE_TRAVEL_M = 0.05
_STOP_EXCESS = 0.1  # rad by which commands must pass a stop


@dataclass(frozen=True)
class Tracking:
    """One joint against its commands, in SI units."""

    lag_s: float | None  # None if it does not move, or does not follow
    error_rms: float | None  # None if there are no commands


def assess(recording: Recording, grippers: Bools) -> tuple[list[Tracking], list[Finding]]:
    """Return each joint's tracking, in the order of `joint_names`, and the findings."""
    if recording.episodes[0].command.shape[1] == 0:
        message = (
            f"{recording.source} has measured states but no commands. A twin predicts motion from"
            " commands, so record the targets that are sent to the arm too."
        )
        blank = [Tracking(None, None)] * len(recording.joint_names)
        return blank, [Finding("no_commands", message, fatal=True)]

    stride = math.ceil(recording.frames / _SAMPLE_FRAMES)
    episodes = recording.episodes[:: min(stride, len(recording.episodes))]
    state = np.vstack([episode.position for episode in episodes])
    known = ~np.isnan(state).any(axis=1)
    command = np.vstack([e.command_at(e.time_s) for e in episodes])[known]
    shifted = [_copied_share(episodes, shift) for shift in (0, 1, -1, 2)]
    state, lags_s = state[known], _lags(episodes)
    channels = {channel.joint: channel for channel in recording.channels}

    tracking, findings, moving, copies = [], [], [], []
    for k, joint in enumerate(recording.joint_names):
        channel = channels[joint]
        scale = _SLIDE_TRAVEL_M if channel.slides else 1.0
        finding = _diagnose(channel, state[:, k] / scale, command[:, k] / scale, scale, grippers[k])
        if finding is None or finding.kind == "joint_stop":
            moving.append(k)
            if max(share[k] for share in shifted) > 0.95:
                copies.append(k)
        error = float(np.sqrt(np.mean((command[:, k] - state[:, k]) ** 2)))
        tracking.append(Tracking(float(lags_s[k]) if k in moving else None, error))
        findings += [finding] if finding else []

    names = [channels[joint].name for joint in recording.joint_names]
    if all(finding.kind == "joint_still" for finding in findings) and len(findings) == len(names):
        message = (
            f"The arm stands still in {recording.source}: no joint is commanded to move, so there"
            " is no motion to fit. Record it while it moves."
        )
        return tracking, [Finding("no_motion", message, fatal=True)]
    if not moving and not any(finding.fatal for finding in findings):
        message = f"No joint in {recording.source} follows its commands. Are they positions?"
        findings.append(Finding("not_following", message, fatal=True))
    return tracking, _copy_findings(recording, names, copies, moving, grippers) + findings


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


def _copied_share(episodes: Sequence[Episode], shift: int) -> Floats:
    """Return how often a changing state equals the command `shift` frames before it."""
    equal, changing = np.zeros((2, episodes[0].position.shape[1]))
    for episode in episodes:
        state = episode.position[2:-2]
        command = np.roll(episode.command_at(episode.time_s), shift, axis=0)[2:-2]
        changes = np.abs(state - episode.position[1:-3]) > 1e-5
        equal += np.sum(changes & (np.abs(state - command) < 1e-6), axis=0)
        changing += changes.sum(axis=0)
    return np.asarray(equal / np.maximum(changing, 1))


def _lags(episodes: Sequence[Episode]) -> Floats:
    """Return the shift of each joint's commands that best matches its states, offsets aside."""
    joints = episodes[0].position.shape[1]
    spread = np.zeros((len(_LAGS_S), joints))
    stride = math.ceil(sum(len(e.time_s) for e in episodes) / 20_000)
    for episode in episodes[:: math.ceil(len(episodes) / 100)]:
        earlier = episode.time_s[::stride] - _LAGS_S[:, None]
        for k in range(joints):
            gap = np.interp(earlier, episode.command_time_s, episode.command[:, k])
            gap = np.nan_to_num(gap - episode.position[::stride, k])
            spread[:, k] += gap.var(axis=1) * gap.shape[1]
    return np.asarray(_LAGS_S[np.argmin(spread, axis=0)])


def _diagnose(
    channel: Channel, state: Floats, command: Floats, scale: float, is_gripper: bool
) -> Finding | None:
    name = channel.name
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
