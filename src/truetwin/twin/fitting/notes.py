"""What a fit has to tell besides its findings."""

import math
from collections.abc import Sequence

import numpy as np

from truetwin.logs.columns import listed
from truetwin.logs.recording import Episode
from truetwin.twin.firmware import firmware_of
from truetwin.twin.fitting.prepared import MOST_MOTION_S
from truetwin.twin.fitting.stalls import stalls
from truetwin.twin.fitting.strength import notes_on_strength
from truetwin.twin.mechanism import AnyMechanism
from truetwin.twin.twin import Twin


def notes_on(twin: Twin, episodes: Sequence[Episode], extra: Sequence[AnyMechanism]) -> list[str]:
    """Return the notes on a twin that was fitted to these episodes."""
    notes = []
    if sum(episode.duration_s for episode in episodes) > MOST_MOTION_S:
        notes.append(f"The fit used {MOST_MOTION_S / 3600:g} hours, spread over the recording.")
    notes += [*_firmware(twin), *_groups(twin), *_learned(twin)]
    notes += [*notes_on_strength(twin.robot, twin.effects), *_stalled(twin, episodes)]
    return notes + [_fate_of(own, twin) for own in extra]


def _named(twin: Twin, mechanism: str) -> list[str]:
    names = {channel.joint: channel.name for channel in twin.channels}
    return [names.get(e.joint, e.joint) for e in twin.effects if e.joint and e.name == mechanism]


def _firmware(twin: Twin) -> list[str]:
    firmware, joints = firmware_of(twin.robot), _named(twin, "derivative_action")
    if not (firmware and joints):
        return []
    who = (
        "All servos" if len(joints) == len(twin.joint_names) else f"The servos of {listed(joints)}"
    )
    return [
        f"{who} move as an {firmware.name} does with LeRobot's gains, so the twin keeps to that"
        " firmware at speeds that the logs lack."
    ]


def _groups(twin: Twin) -> list[str]:
    if not twin.groups:
        return []
    own, *others = twin.groups
    total = sum(len(group.episodes) for group in twin.groups)
    return [
        f"The servos had other settings in group {k}, {len(group.episodes)} of {total} episodes"
        f" ({listed(group.episodes, most=3)}): {group.tuning}. The twin takes those of"
        f" {len(own.episodes)} others; `replay --prefix` picks by what it sees."
        for k, group in enumerate(others, 1)
    ]


def _learned(twin: Twin) -> list[str]:
    gains = [e.held_out_gain or 0.0 for e in twin.effects if e.mechanism.learned]
    pairs = zip(_named(twin, "learned_residual"), gains, strict=True)
    words = [f"{math.floor(100 * gain)}% at {name}" for name, gain in pairs]
    return [f"A learned residual lowers the held-out loss by {listed(words)}."] if words else []


def _stalled(twin: Twin, episodes: Sequence[Episode]) -> list[str]:
    counts = np.sum([own.any(axis=0) for own in stalls(episodes, twin.robot)], axis=0)
    names = {channel.joint: channel.name for channel in twin.channels}
    return [
        f"{names.get(joint, joint)} is held open, as by an object, in {count} of {len(episodes)}"
        " episodes. Ignore it if it grasps things: those frames count in its errors, but are not"
        " fitted."
        for joint, count in zip(twin.joint_names, counts, strict=True)
        if count
    ]


def _fate_of(own: AnyMechanism, twin: Twin) -> str:
    if all(effect.name != own.name for effect in twin.effects):
        return (
            f"Your mechanism {own.name} was tried, and is left out: it explains too little of the"
            " frames that are fitted."
        )
    return (
        f"Your mechanism {own.name} is kept, at {listed(_named(twin, own.name) or ['the arm'])}."
        " Pass the same --mechanism wherever you use this twin."
    )
