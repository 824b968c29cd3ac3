"""The checks that every command makes of the logs that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.logs.audit.audit import Audit, audit
from truetwin.logs.audit.words import describe_countings, describe_faults
from truetwin.logs.raw import Finding, skipped
from truetwin.logs.reading import Logs
from truetwin.logs.recording import Episode, Recording
from truetwin.logs.tracking import Tracking, assess
from truetwin.logs.units.kinds import UNKNOWN
from truetwin.robots.zeros import recounted

# These kinds of finding rule out a fit, but neither a replay nor a search for cameras.
ONLY_FOR_A_FIT = {
    "no_commands",
    "no_motion",
    "not_following",
    "commands_copy_state",
    "joint_still",
}
_ANOTHER_MODEL = "Recalibrate the arm, or pass --robot with a model that counts as these logs do."
ANOTHER_TWIN = "Fit a twin to these logs."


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
            advice = _ANOTHER_MODEL if may_recount else ANOTHER_TWIN
            counting = describe_countings(found.countings, measured, mended, advice)
            findings.insert(0, counting)
            findings = [
                f for f in findings if (f.kind, f.joint) != ("out_of_range", counting.joint)
            ]
            robot = recounted(robot, best.joint, best.sign, best.zero) if mended else robot
        findings += describe_faults(found.faults, measured)
    logs = replace(logs, recording=usable, robot=robot, findings=tuple(findings))
    return Vetted(logs, measured, tracking, found)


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
