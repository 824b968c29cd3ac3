"""Check that logs are of a twin's own arm, and sound, before the twin uses them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.logs.raw import Finding
from truetwin.logs.reading import Logs, warn_or_refuse
from truetwin.logs.recording import Episode, Recording
from truetwin.logs.tracking import Tracking
from truetwin.logs.vetting import ANOTHER_TWIN, ONLY_FOR_A_FIT, vet
from truetwin.twin.twin import Twin

_COMPARED_FRAMES = 3000
_ANOTHER_ARM = 3.0  # times the error of taking the command itself for the prediction
_LEAST_ERROR = 0.005  # of a joint's travel


def vet_for(twin: Twin, logs: Logs) -> list[Bools]:
    """Warn of, or refuse, logs that a twin is to use. Return each episode's faulty frames."""
    episodes = logs.recording.episodes
    if logs.is_drawn:
        warn_or_refuse(logs.findings)
        return [np.zeros(len(episode.time_s), dtype=bool) for episode in episodes]
    vetted = vet(logs, may_recount=False)
    # An episode without readings still has its commands, and a stop is no news to a twin.
    new = [f for f in vetted.logs.findings if f not in logs.findings and not f.skips_episode]
    new = [f for f in new if f.kind not in (*ONLY_FOR_A_FIT, "joint_stop")]
    if vetted.audit is not None:
        new = [*_another_arm(twin, vetted.measured, vetted.tracking), *new]
    warn_or_refuse([*logs.findings, *new])

    faulty: Mapping[Episode, Bools] = {}
    if vetted.audit is not None:
        marks = vetted.audit.unscored(vetted.measured.episodes)
        faulty = dict(zip(vetted.logs.recording.episodes, marks, strict=True))
    return [_among_all_frames(episode, faulty.get(episode)) for episode in episodes]


def _among_all_frames(episode: Episode, of_measured: Bools | None) -> Bools:
    marked = np.zeros(len(episode.time_s), dtype=bool)
    if of_measured is not None:
        marked[episode.has_reading] = of_measured
    return marked


def _another_arm(twin: Twin, recording: Recording, tracking: Sequence[Tracking]) -> list[Finding]:
    """A twin predicts its own arm far better than the commands do, even a worn or loaded one."""
    some = recording.episodes[:: math.ceil(len(recording.episodes) / 5)]
    some = tuple(episode.frames(slice(_COMPARED_FRAMES)) for episode in some)
    measured = np.vstack([episode.position for episode in some])
    own = np.abs(np.vstack(twin.predict(some, workers=1)) - measured).mean(axis=0)
    plain = np.abs(np.vstack([e.command_at(e.time_s) for e in some]) - measured).mean(axis=0)
    moving = twin.robot.arm_joints & [joint.lag_s is not None for joint in tracking]
    worse = own > np.maximum(_ANOTHER_ARM * plain, _LEAST_ERROR * twin.travel)
    if worse[moving].sum() <= moving.sum() / 2:
        return []
    message = (
        f"{recording.source} is of another arm than the twin, or of other servo settings: the twin"
        f" is {own[moving].sum() / max(plain[moving].sum(), 1e-9):.0f} times as far from its states"
        f" as the commands are. {ANOTHER_TWIN}"
    )
    return [Finding("another_arm", message, fatal=True)]
