"""Compensated commands in words, and their preview."""

from collections.abc import Sequence

from truetwin.commands.reports.preview import CAUTION, describe_check, render_preview
from truetwin.commands.reports.wording import spell
from truetwin.control.compensation.learner import Compensation
from truetwin.control.compensation.shortfalls import Shortfall
from truetwin.logs.recording import Recording
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.twin import Twin

_CAUSES = {
    "range": "it is at or beyond the end of its range",
    "dynamics": "the path is too fast, abrupt or heavy for it",
}


def describe_shortfall(shortfall: Shortfall, twin: Twin, name_episode: bool) -> str:
    """Say where the path cannot be followed, and why."""
    place = f"from {shortfall.from_s:.2f} to {shortfall.to_s:.2f} s"
    place += f" of episode {shortfall.episode}" * name_episode
    if shortfall.cause == "surface":
        depth = spell(shortfall.peak_error, "m")
        return f"The path goes up to {depth} below the surface that the fit found, {place}."
    slides = twin.robot.slides[twin.joint_names.index(shortfall.joint)]
    error = spell(shortfall.peak_error, "m" if slides else "rad")
    return f"{shortfall.joint} cannot follow {place}, by up to {error}: {_CAUSES[shortfall.cause]}."


def render_compensation(
    recording: Recording, check: SafetyCheck, first: Compensation, warnings: Sequence[str]
) -> str:
    """Return the preview of the first episode."""
    path = recording.episodes[0].position
    curves = {"path": path, "command": first.command, "predicted": first.predicted}
    notes = [
        CAUTION,
        describe_check(check),
        *["Only the first episode is drawn."] * (len(recording.episodes) > 1),
        *warnings,
    ]
    return render_preview("Commands", recording, check.twin.geometry, curves, check.table_m, notes)
