"""Label commands that name no joints, so that pairing matches them by order or refuses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.logs.columns import key_of, listed
from truetwin.logs.formats.ros.tracks import Track
from truetwin.logs.raw import Finding, unnamed

_MOST_COMPARED_ROWS = 200


def labelled(
    commands: Sequence[tuple[str, Track]], states: Track, states_named: bool
) -> tuple[list[Track], list[Finding]]:
    """Give every column a name. `commands` has each track's topic."""
    nameless = [(topic, track) for topic, track in commands if not track.names]
    if not nameless:
        return [track for _, track in commands], []
    taken = {key_of(name) for _, track in commands for name in track.names}
    free = [name for name in states.names if key_of(name) not in taken]
    width = sum(track.position.shape[1] for _, track in nameless)
    # Pairing goes by name first, and many arms call their joints joint_1 to joint_6.
    clash = states_named and not set(unnamed(width)).isdisjoint(map(key_of, states.names))

    if width != len(free) and (taken or clash):
        # No column may match by name, or the rest would be left out instead of asked for.
        return [_by_topic(topic, track) for topic, track in commands], []
    labels = iter(free if taken or clash else unnamed(width))
    tracks = [
        track if track.names else replace(track, names=tuple(next(labels) for _ in range(columns)))
        for track, columns in ((track, track.position.shape[1]) for _, track in commands)
    ]
    topics = ", ".join(topic for topic, _ in nameless)
    order = f"the states: {listed(free)}" if width == len(free) else "the states that are kept"
    message = (
        f"The commands of {topics} name no joints. Unless --command-joints names them, they are"
        f" assumed to be in the order of {order}."
    )
    if width == len(free) and (better := _likelier([t for _, t in nameless], states, free)):
        rest = iter(better)
        names = [
            name
            for _, track in commands
            for name in track.names or [next(rest) for _ in range(track.position.shape[1])]
        ]
        message += f" Their values suggest another: --command-joints {','.join(names)}"
    return tracks, [Finding("assumed_order", message)]


def _by_topic(topic: str, track: Track) -> Track:
    columns = track.names or range(track.position.shape[1])
    return replace(track, names=tuple(f"{topic}[{column}]" for column in columns))


def _likelier(tracks: Sequence[Track], states: Track, joints: Sequence[str]) -> list[str] | None:
    """Return the joints that the columns are closest to, if the assumed order is far worse.

    ros2_control often publishes its states in another order than its controllers take commands.
    """
    from scipy.optimize import linear_sum_assignment

    rows = slice(None, None, len(states.time_s) // _MOST_COMPARED_ROWS + 1)
    measured = states.position[rows][:, [states.names.index(joint) for joint in joints]]
    latest = (np.searchsorted(track.time_s, states.time_s[rows], "right") - 1 for track in tracks)
    sent = np.hstack([t.position[k.clip(0)] for t, k in zip(tracks, latest, strict=True)])
    distance = np.median(np.abs(sent[:, :, None] - measured[:, None, :]), axis=0)
    if not np.isfinite(distance).all():
        return None
    columns, closest = linear_sum_assignment(distance)
    clear = distance[columns, closest].sum() < np.trace(distance) / 2
    return [joints[k] for k in closest.tolist()] if clear else None
