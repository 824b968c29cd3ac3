"""What was found in a user's recordings, as a page."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from truetwin.commands.reports.page import packed, render
from truetwin.commands.solve.report import telling_curves, unknown_rows
from truetwin.explore.account import Account
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.workbench import Workbench


def render_discovery(
    name: str, summary: Mapping[str, Any], bench: Workbench, account: Account, model: str
) -> str:
    """Return the page."""
    recordings, errors = [], bench.validate()
    for trace, predicted in zip(bench.recordings, account.predictions, strict=True):
        plain = bench.replayer.predict(Simulator, {}, trace)
        curves = telling_curves(trace, np.array(predicted), plain)
        recordings.append({"name": trace.name, "times": packed(trace.times_s), "curves": curves})
    rows = [
        [
            own.name,
            f"{len(own.observations):,}",
            f"{max(errors[own.name].values()):.1f}",
            f"{held:.1f}" if (held := summary["held_out"].get(own.name)) else "not tested",
        ]
        for own in bench.recordings
    ]
    scene = bench.recordings[0].scene
    return render(
        "discover/report.html",
        title=f"The physics that {name} lacks",
        summary=summary,
        laws=[(own["words"], unknown_rows(own)) for own in summary["laws"]],
        errors=[["recording", "frames", "worst error", "when fitted without it"], *rows],
        noise=[["column", "noise"]]
        + [[k, f"{own:.2g} {scene.unit(k)}"] for k, own in summary["noise"].items()],
        recordings=recordings,
        model=model,
    )
