"""A task's recorded episodes, replayed in its scene."""

from pathlib import Path

import numpy as np

from truetwin.commands.view.subject import ShownEpisode, Subject, channels_of, path_at
from truetwin.tasks.reenactment import Reenactment
from truetwin.twin.custom import MechanismFiles

_DIVERGED = 1e3


def task_subject(file: Path, episodes: str | None, mechanisms: MechanismFiles) -> Subject:
    """Each episode is a demonstration's commands, sent to the twin."""
    play = Reenactment(file, mechanisms)
    twin, studio = play.twin, play.studio
    chosen = play.chosen(episodes)

    def load(index: int) -> ShownEpisode:
        replayed, logged = play.replay(chosen[index]), play.everything[chosen[index]].episode
        qpos, fault = replayed.rollout.qpos, replayed.fault
        sound = np.logical_and.accumulate((np.abs(qpos) < _DIVERGED).all(axis=1))
        real = path_at(logged, replayed.time_s[sound])
        note = f"The replay fails ({fault.reason}): {fault.detail}." if fault else None
        return ShownEpisode(
            replayed.time_s[sound],
            qpos[sound],
            *studio.laid(replayed.arrangement),
            play.setups(chosen[index]),
            note or "The replay succeeds.",
            succeeded=fault is None,
            logged=logged,
            real_path=None if real is None else real + twin.zeros,
        )

    channels = channels_of(twin.robot, twin.channels or play.recording.channels)
    names = [play.task.used[k].episode for k in chosen]
    return Subject(
        "task", file.name, twin.robot, studio.figure, channels, twin.limits, twin.zeros, names, load
    )
