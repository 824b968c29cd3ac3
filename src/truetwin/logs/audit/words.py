"""An audit's faults as findings, in the log's own names and units, each with what to do."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from truetwin.logs.audit.conventions import Counting
from truetwin.logs.audit.frames import Fault
from truetwin.logs.columns import listed
from truetwin.logs.raw import Finding
from truetwin.logs.recording import Channel, Recording

_MOST_PLACES = 12
_WHOLE = 0.999

# For each kind of fault: the finding's kind, what was seen, and what comes of it.
_WORDS = {
    "glitch": ("glitch", "{joint} has a reading that leaps away and back", "It is not used."),
    "bad_command": ("glitch", "{joint} has a command that leaps away and back", "It is left out."),
    "teleport": (
        "episodes_joined",
        "The arm jumps to another pose, as where episodes were saved as one or recording paused,",
        "The recording is parted there.",
    ),
    "leader_wrap": (
        "leader_wrap",
        "The commands of {joint} wrap by a turn, and it swings the long way round",
        "That is left out. Recalibrate the leader with this joint in the middle of its travel.",
    ),
    "logged_wrap": (
        "leader_wrap",
        "The commands of {joint} wrap by a turn in the log, though it does not follow,",
        "They are unwrapped.",
    ),
    "clipped": (
        "commands_clipped",
        "The joints act as if no command were over {size:.2g} {unit} from their readings",
        "LeRobot's max_relative_target clips commands so after logging them; one speed limit on all"
        " servos looks alike. The commands are clipped to match. Record without that setting.",
    ),
    "drop_out": (
        "torque_drop_out",
        "{joint} stops following its commands",
        "Its torque dropped out or was switched off, or something held it. That is left out. If you"
        " did neither, look for an overload, heat or a weak power supply.",
    ),
    "slow_loop": (
        "slow_loop",
        "The recording loop ran slower than its stamps, so that lags seem {size:.0%} as long,",
        "That is left out. Record with fewer or smaller cameras, or at a lower rate.",
    ),
    "payload": (
        "payload",
        "The arm sags as under a payload of {grams:.0f} g {more} than in the others",
        "That is left out. For a twin with that load, fit it alone, with --episodes.",
    ),
}


def describe_faults(faults: Sequence[Fault], recording: Recording) -> list[Finding]:
    """Return one finding for each kind of fault and joint, with all its places."""
    groups = defaultdict(list)
    for fault in faults:
        groups[fault.kind, fault.joint, fault.size < 0].append(fault)
    findings = []
    for (kind, joint, is_less), own in groups.items():
        name = None if joint is None else _channel(recording, joint).name
        (finding_kind, what, outcome), size = _WORDS[kind], np.median([fault.size for fault in own])
        more, unit = "less" if is_less else "more", recording.channels[0].unit
        what = what.format(joint=name, size=size, unit=unit, grams=1000 * abs(size), more=more)
        episodes = {recording.episodes[fault.episode].name for fault in own}
        only = episodes.pop() if len(episodes) == 1 else None
        message = f"{what} in {_places(own, recording)}. {outcome}"
        findings.append(Finding(finding_kind, message, name, only))
    return findings


def describe_countings(
    countings: Sequence[Counting], recording: Recording, mended: bool, advice: str
) -> Finding:
    """Say which joint counts otherwise than the model, or which might. `advice` is for that."""
    names = [_channel(recording, own.joint).name for own in countings]
    ways = [
        f"{name} counts the other way than the model (it is mirrored)"
        if own.sign < 0
        else f"{name} counts from another zero than the model, {'' if mended else 'about '}"
        f"{abs(math.degrees(own.zero)):.0f}° away"
        for name, own in zip(names, countings, strict=True)
    ]
    outcome = "The twin's model is changed to count as these logs do." if mended else advice
    kind = "mirrored_joint" if countings[0].sign < 0 else "model_zero"
    message = f"By how the arm sags, {', or else '.join(ways[:3])}. {outcome}"
    return Finding(kind, message, names[0], fatal=not mended)


def _channel(recording: Recording, joint: int) -> Channel:
    return next(own for own in recording.channels if own.joint == recording.joint_names[joint])


def _places(faults: Sequence[Fault], recording: Recording) -> str:
    whole, parts = [], []
    for fault in faults:
        episode = recording.episodes[fault.episode]
        if fault.to_s - fault.from_s >= _WHOLE * episode.duration_s:
            whole.append(episode.name)
        elif fault.to_s - fault.from_s < 0.15:
            parts.append(f"episode {episode.name} at {fault.to_s:.1f} s")
        else:
            parts.append(f"episode {episode.name} from {fault.from_s:.1f} to {fault.to_s:.1f} s")
    if whole:
        parts.insert(0, f"episode{'s' * (len(whole) > 1)} {listed(whole, 50)}")
    return listed(list(dict.fromkeys(parts)), _MOST_PLACES, longest=None)
