"""The courier task: record demonstrations, train a submission, and grade one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.grade.courier_report import render_courier
from truetwin.commands.grade.report_file import publish_report, report_output
from truetwin.core.learning.network import Network
from truetwin.core.progress import Progress, silent
from truetwin.courier.routes import plan
from truetwin.courier.submission import read_submission
from truetwin.errors import GradeError
from truetwin.worlds.courier.evaluation import Played, Player, observing, play
from truetwin.worlds.courier.scenarios import SPLITS, Stream, draw_scenarios

_MOST_EPISODES = 100_000


@dataclass(frozen=True, eq=False)
class CourierGrade:
    """How a policy did. `played` has each split's episodes."""

    policy: str
    own_maps: bool | None  # as its manifest says, if it does
    public: bool
    played: Mapping[str, Played]
    report: Path | None

    @property
    def live(self) -> float:
        """The score on scattered maps, of 100."""
        return self.played["live"].score

    @property
    def final(self) -> float:
        """The score on barriers and rooms, from perturbed starts, of 100."""
        return self.played["final"].score

    @property
    def notes(self) -> list[str]:
        """What must be said with the scores."""
        origin = {
            True: "Its manifest says that it was also trained on self-made maps.",
            False: "Its manifest says that it was trained on the demonstrations' maps only.",
            None: "Its manifest does not say whether it was trained on self-made maps.",
        }[self.own_maps]
        return [
            "The planner searches each map, and is not trained."
            if self.policy == "planner"
            else origin,
            f"These are truetwin's {'public' if self.public else 'held-out'} scenarios, so the"
            " scores are not comparable with the official task's.",
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "world": "courier",
            "policy": self.policy,
            "own_maps": self.own_maps,
            "split": "public" if self.public else "held-out",
            **{
                name: {
                    "score": own.score,
                    "interval": own.interval,
                    "success_rate": float(own.delivered.mean()),
                    "efficiency": float(own.efficiency.mean()),
                    "episodes": len(own.steps),
                    "families": {family: part.score for family, part in own.families.items()},
                    "failed": np.flatnonzero(~own.delivered).tolist(),
                }
                for name, own in self.played.items()
            },
            "notes": self.notes,
            "report": self.report and str(self.report),
        }


def grade_courier(
    *,
    policy: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    seeds: int = 1000,
    public: bool = False,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> CourierGrade:
    """Validate a submission, and play it, or the `planner`, for `seeds` episodes of each split."""
    if policy is None:
        raise GradeError("The courier needs --policy: a submission's zip file, or planner.")
    if not 1 <= seeds <= _MOST_EPISODES or seed < 0:
        raise GradeError(
            f"--seeds must be from 1 to {_MOST_EPISODES:,}, not {seeds}, and --seed not negative."
        )
    report, (player, own_maps) = report_output(out, force), _player(policy)
    played = {}
    for k, (name, split) in enumerate(SPLITS.items()):
        progress(f"Playing the {name} split", k / len(SPLITS))
        rng = np.random.default_rng([seed, Stream.PUBLIC if public else Stream.HELD_OUT, k])
        played[name] = play(player, draw_scenarios(split, seeds, rng))
    result = CourierGrade(
        os.fspath(policy), own_maps, public, played, report.path if report else None
    )
    if report:
        publish_report(report, render_courier(result.policy, played, result.notes))
    return result


def _player(policy: str | os.PathLike[str]) -> tuple[Player, bool | None]:
    if os.fspath(policy) == "planner":
        return plan, None
    submission = read_submission(Path(policy))
    own_maps = submission.manifest.get("own_maps")
    stated = own_maps if isinstance(own_maps, bool) else None
    return observing(Network.from_arrays(submission.arrays)), stated
