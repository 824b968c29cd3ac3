"""The grade of an arm's policy, as a page."""

from collections.abc import Mapping, Sequence

import numpy as np

from truetwin.commands.grade.report import failure_lines, gate_verdict, metric_rows, rung_rows
from truetwin.commands.reports.animation import Clip, animations
from truetwin.commands.reports.page import render
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.worlds.grading.seeds import Trials

_SHOWN_EVERY_S = 0.1


def render_pick_place(
    title: str, split: str, runs: Mapping[str, Trials], scene: Tabletop, notes: Sequence[str]
) -> str:
    """Return the page, for the trials of each scenario."""
    every = max(round(_SHOWN_EVERY_S / scene.period_s), 1)
    clips = [
        Clip(
            f"{name}, seed {outcome.seed}: {own.grade.ladder.reason(outcome) or 'succeeds'}",
            np.nan_to_num(replay.qpos[::every]),
            every * scene.period_s,
            replay.arrangement.table_m,
            np.reshape(replay.arrangement.stands, (-1, 4, 4)),
            replay.targets[:, :3, 3],
        )
        for name, own in runs.items()
        for outcome, replay in own.worst
    ]
    scenarios = [
        {
            "name": name,
            "passed": own.grade.passed,
            "verdict": gate_verdict(own.grade, split),
            "failures": failure_lines(own.grade),
            "tables": [rung_rows(own.grade), metric_rows(own.grade)],
        }
        for name, own in runs.items()
    ]
    content = {"title": title, "notes": notes, "scenarios": scenarios}
    return render("grade/pickplace.html", **content, **animations(scene, clips))
