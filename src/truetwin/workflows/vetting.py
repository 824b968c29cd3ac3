"""The checks that every command makes of the logs that it is given."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from truetwin.arrays import Bools
from truetwin.audit.audit import Audit, audit
from truetwin.audit.words import describe_countings, describe_faults
from truetwin.logs.raw import Finding, skipped
from truetwin.logs.recording import Episode, Recording
from truetwin.logs.tracking import Tracking, assess
from truetwin.logs.units import UNKNOWN
from truetwin.robots.zeros import recounted
from truetwin.workflows.logs import Logs, warn_or_refuse

if TYPE_CHECKING:
    from truetwin.twin.twin import Twin

# A twin's commands may come with any states, or none. These kinds only rule out a fit.
_ONLY_FOR_A_FIT = {
    "no_commands",
    "no_motion",
    "not_following",
    "commands_copy_state",
    "joint_still",
}
_ANOTHER_MODEL = "Recalibrate the arm, or pass --robot with a model that counts as these logs do."
_ANOTHER_TWIN = "Fit a twin to these logs."
_COMPARED_FRAMES = 3000
_ANOTHER_ARM = 3.0  # times the error of taking the command itself for the prediction
_LEAST_ERROR = 0.005  # of a joint's travel


@dataclass(frozen=True, eq=False)
class Vetted:
    """Logs, and what is wrong with them."""

    logs: Logs  # with all findings, the model that counts as they do, and their usable episodes
    measured: Recording  # the same episodes, with only the frames that have a reading
    tracking: Sequence[Tracking]
    audit: Audit | None  # None if the joints do not follow their commands

    @property
    def sound(self) -> Recording:
        """What a fit may use."""
        if self.audit is None:
            return self.measured
        return replace(self.measured, episodes=tuple(self.audit.sound(self.measured.episodes)))


def vet(logs: Logs, *, may_recount: bool = True) -> Vetted:
    """Check logs. If a joint clearly counts otherwise than the model, the model `may_recount`."""
    recording, robot = logs.recording, logs.robot
    usable, measured, findings = _measured(recording)
    tracking, found = [Tracking(None, None)] * len(recording.joint_names), None
    if measured.episodes and UNKNOWN not in {channel.unit for channel in recording.channels}:
        tracking, problems = assess(measured, ~robot.arm_joints)
        findings += problems
    lags_s = {k: own.lag_s for k, own in enumerate(tracking) if own.lag_s is not None}
    findings = [*logs.findings, *findings]
    if lags_s and not any(finding.fatal for finding in findings):
        found = audit(measured, robot, lags_s)
        if found.countings:
            best = found.countings[0]
            mended = may_recount and len(found.countings) == 1 and best.is_exact
            advice = _ANOTHER_MODEL if may_recount else _ANOTHER_TWIN
            counting = describe_countings(found.countings, measured, mended, advice)
            findings.insert(0, counting)
            findings = [
                f for f in findings if (f.kind, f.joint) != ("out_of_range", counting.joint)
            ]
            robot = recounted(robot, best.joint, best.sign, best.zero) if mended else robot
        findings += describe_faults(found.faults, measured)
    logs = replace(logs, recording=usable, robot=robot, findings=tuple(findings))
    return Vetted(logs, measured, tracking, found)


def vet_for(twin: "Twin", logs: Logs) -> list[Bools]:
    """Warn of, or refuse, logs that a twin is to use. Return each episode's faulty frames."""
    episodes = logs.recording.episodes
    if logs.is_drawn:
        warn_or_refuse(logs.findings)
        return [np.zeros(len(episode.time_s), dtype=bool) for episode in episodes]
    vetted = vet(logs, may_recount=False)
    # An episode without readings still has its commands, and a stop is no news to a twin.
    new = [f for f in vetted.logs.findings if f not in logs.findings and not f.skips_episode]
    new = [f for f in new if f.kind not in (*_ONLY_FOR_A_FIT, "joint_stop")]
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


def _another_arm(twin: "Twin", recording: Recording, tracking: Sequence[Tracking]) -> list[Finding]:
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
        f" as the commands are. {_ANOTHER_TWIN}"
    )
    return [Finding("another_arm", message, fatal=True)]


def _measured(recording: Recording) -> tuple[Recording, Recording, list[Finding]]:
    """Return the episodes with enough readings: whole, and with only the frames that have one."""
    whole: list[Episode] = []
    measured: list[Episode] = []
    findings = []
    for episode in recording.episodes:
        if not np.isnan(episode.position.min()):
            measured.append(episode)
        elif (known := episode.has_reading).mean() > 0.5 and known.sum() >= 2:
            measured.append(episode.frames(known))
        else:
            findings.append(skipped(episode.name, "most of its states have NaN.", "nan"))
            continue
        whole.append(episode)
    return (
        replace(recording, episodes=tuple(whole)),
        replace(recording, episodes=tuple(measured)),
        findings,
    )
