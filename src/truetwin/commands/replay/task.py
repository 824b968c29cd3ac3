"""`replay` of a task: do the real episodes succeed in its scene?"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truetwin.commands.replay.report import render_replays
from truetwin.core import storage
from truetwin.core.progress import Progress, portion
from truetwin.errors import OutputError
from truetwin.tasks.reenactment import Reenactment
from truetwin.tasks.scene.replaying import Replayed, bear_out
from truetwin.twin.custom import MechanismFiles


@dataclass(frozen=True, eq=False)
class TaskReplayResult:
    """What became of each demonstration that the task uses."""

    report: Path
    left_out: list[str]  # the demonstrations with use: false
    _replays: Sequence[Replayed] = field(repr=False)

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """Each one's `episode`, `success`, `reason` and `detail`, and what its `moves` measured."""
        return [
            {
                "episode": own.episode,
                "success": own.fault is None,
                "reason": own.fault and own.fault.reason,
                "detail": own.fault and own.fault.detail,
                "moves": list(own.moves),
            }
            for own in self._replays
        ]

    @property
    def succeeded(self) -> int:
        """How many ended as the real one did."""
        return sum(own.fault is None for own in self._replays)

    @property
    def passed(self) -> bool:
        """Whether enough did."""
        return bear_out(self._replays)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        reasons = Counter(own.fault.reason for own in self._replays if own.fault)
        return {
            "report": str(self.report),
            "passed": self.passed,
            "succeeded": self.succeeded,
            "failures": dict(reasons.most_common()),
            "left_out": self.left_out,
            "episodes": self.episodes,
        }


def replay_task(
    file: Path,
    out: str | os.PathLike[str] | None,
    episodes: str | None,
    mechanisms: MechanismFiles,
    force: bool,
    progress: Progress,
) -> TaskReplayResult:
    """Replay the demonstrations, or those among `episodes`, and write the report."""
    report = file.with_suffix(".replay.html") if out is None else Path(out)
    if report.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"For a task, --out is the report, and must end in .html, not {report}.")
    # The usual report follows the task, as it is edited and replayed again.
    output = storage.Output(report, "replay report", force or out is None)
    play = Reenactment(file, mechanisms)
    chosen = play.chosen(episodes)
    replays = {}
    for done, k in enumerate(chosen):
        progress(f"Replaying episode {play.task.used[k].episode}", 0.6 * done / len(chosen))
        replays[k] = play.replay(k)
    left_out = [shown.episode for shown in play.task.demonstrations if not shown.use]
    result = TaskReplayResult(report, left_out, list(replays.values()))
    page = render_replays(play, replays, result.passed, portion(progress, 0.6, 1.0))
    with output.publish() as draft:
        draft.write_text(page, encoding="utf-8")
    return result
