"""The courier task: record demonstrations, train a submission, and grade one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.grade.courier_report import render_courier
from truetwin.commands.grade.report_file import publish_report, report_output
from truetwin.core import storage
from truetwin.core.learning.network import Network
from truetwin.core.progress import Progress, silent
from truetwin.courier import demonstrations as courier_demos
from truetwin.courier.routes import plan
from truetwin.courier.submission import Submission, read_submission, write_submission
from truetwin.errors import DatasetError, GradeError, PolicyError
from truetwin.worlds.courier.evaluation import Played, Player, observing, play
from truetwin.worlds.courier.expert import record_expert
from truetwin.worlds.courier.scenarios import SPLITS, draw_scenarios

_MOST_DEMONSTRATIONS = 20_000
_MOST_EPISODES = 100_000
_VALIDATION_EPISODES = 200
_CLONING_STEPS, _ARRIVING_STEPS = 3000, 160_000

# Each use of a seed has a random stream of its own, so no two of them share maps.
_DEMONSTRATIONS, _VALIDATION, _PUBLIC, _HELD_OUT = range(101, 105)


@dataclass(frozen=True)
class CourierDemonstrations:
    """What was recorded."""

    out: Path
    normal: int
    recovery: int
    steps: int

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return vars(self) | {"out": str(self.out)}


@dataclass(frozen=True)
class CourierTraining:
    """How a submission was trained."""

    out: Path
    method: str  # cloning, or arrival
    own_maps: bool
    maps: int  # of the demonstrations
    steps: int
    seed: int

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return vars(self) | {"out": str(self.out)}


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


def demonstrate_courier(
    out: str | os.PathLike[str],
    *,
    normal: int = 400,
    recovery: int = 40,
    seed: int = 0,
    force: bool = False,
) -> CourierDemonstrations:
    """Write the planner's demonstrations, validation scenarios and their digests to a folder."""
    if min(normal, recovery, seed) < 0 or not 1 <= normal + recovery <= _MOST_DEMONSTRATIONS:
        raise DatasetError(
            f"--normal and --recovery must add up to between 1 and {_MOST_DEMONSTRATIONS:,}, and"
            f" neither they nor --seed be negative. They are {normal}, {recovery} and {seed}."
        )
    with storage.Output(out, "courier demonstrations", force, folder=True).publish() as draft:
        demos = record_expert(normal, recovery, np.random.default_rng([seed, _DEMONSTRATIONS]))
        rng = np.random.default_rng([seed, _VALIDATION])
        validation = draw_scenarios(SPLITS["live"], _VALIDATION_EPISODES, rng)
        entries = courier_demos.scenario_entries(validation.starts, validation.stalls)
        courier_demos.write_demonstrations(draft, demos, entries)
    return CourierDemonstrations(Path(out), normal, recovery, len(demos.actions))


def imitate_courier(
    demos: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    own_maps: bool = False,
    clone: bool = False,
    steps: int | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> CourierTraining:
    """Train the prescribed network on a folder of demonstrations, and write a submission.

    By default it learns to arrive from anywhere on the demonstrations' maps. `own_maps` adds maps
    of the learner's making, and `clone` only copies the demonstrated actions.
    """
    if own_maps and clone:
        raise PolicyError("--clone only copies the demonstrations. Drop it, or --own-maps.")
    if seed < 0:
        raise PolicyError(f"--seed must not be negative, and is {seed}.")
    output = storage.Output(out, "courier submission", force)
    data = courier_demos.read_demonstrations(Path(demos))

    # Only training needs JAX.
    from truetwin.courier.learning.cloning import learn_to_copy
    from truetwin.courier.learning.navigation import learn_to_arrive

    if steps is None:
        steps = _CLONING_STEPS if clone else _ARRIVING_STEPS
    if clone:
        network = learn_to_copy(data, steps, seed, progress)
    else:
        network = learn_to_arrive(data.maps, own_maps, steps, seed, progress)
    method = "cloning" if clone else "arrival"
    result = CourierTraining(Path(out), method, own_maps, len(data.maps), steps, seed)
    manifest = {name: value for name, value in vars(result).items() if name != "out"}
    with output.publish() as draft:
        write_submission(draft, Submission(network.to_arrays(), manifest))
    return result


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
        rng = np.random.default_rng([seed, _PUBLIC if public else _HELD_OUT, k])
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
