"""`demo`: record a simulated arm, and fit a twin to the recording."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from truetwin.commands.fit.function import DEMO_LOGS, TWIN, FitResult, fit, write_fit
from truetwin.core import storage
from truetwin.core.progress import Progress, portion, silent
from truetwin.logs.formats import sage
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import SO101_JOINTS
from truetwin.worlds.standin import StandInArm, varied_motions

SIMULATED = "This data is simulated: it comes from a stand-in SO-101 with hidden faults."

_MOTIONS = [f"motion_{k}" for k in range(10)]


class DemoResult(FitResult):
    """A fit of the stand-in arm."""

    for_real_logs = "truetwin fit path/to/your/logs --out twin"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return super().to_dict() | {"simulated": True, "for_real_logs": self.for_real_logs}


def demo(
    out: str | os.PathLike[str] = "truetwin-demo",
    *,
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> DemoResult:
    """Run the main job with no data of your own. The folder gets the twin, and `logs/`."""
    output = storage.Output(out, TWIN, force, folder=True)
    arm = StandInArm(seed)
    episodes: list[Episode] = []
    for name, command in zip(_MOTIONS, varied_motions(seed, len(_MOTIONS)), strict=True):
        progress("Recording the stand-in arm", 0.2 * len(episodes) / len(_MOTIONS))
        episodes.append(arm.record(name, command))

    def write_logs(root: Path) -> None:
        for episode in episodes:
            sage.write_sage(root / episode.name, SO101_JOINTS, episode)

    with tempfile.TemporaryDirectory() as scratch:
        write_logs(Path(scratch))
        result = fit(scratch, seed=seed, workers=workers, progress=portion(progress, 0.2, 1.0))
    twin = replace(result.twin, notes=(SIMULATED, *result.twin.notes))
    calibration = replace(result.calibration, twin=twin)
    with output.publish() as draft:
        write_fit(calibration, draft)
        write_logs(draft / DEMO_LOGS)
    return DemoResult(calibration, result.logs, output.path)
