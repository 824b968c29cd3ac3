"""The commands of the whole path, and what to say of each one's `--json`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """`report` and `dataset` are what it writes to look at. `work` is its share of the time."""

    title: str
    command: str
    says: Callable[[Json], str]
    work: float
    report: str = ""
    dataset: str = ""


def _fitted(result: Json) -> str:
    found = [own["name"] for own in result["video"]["cameras"] if own["determined"]]
    return f"{result['verdict']} Cameras found in the video: {', '.join(found) or 'none'}."


def _graded(where: str) -> Callable[[Json], str]:
    return lambda result: (
        f"It succeeds in {result['success']['nominal']:.0%} of new layouts {where}."
    )


STEPS = (
    Step(
        "Record demonstrations",
        "demonstrate pick-place --count 5 --cameras front,wrist --out demos",
        lambda result: (
            f"A scripted operator gave {result['episodes']} demonstrations on a simulated SO-101"
            " with hidden faults. Your own LeRobot dataset goes here."
        ),
        work=3,
        dataset="demos",
    ),
    Step("Fit a twin", "fit demos --out twin", _fitted, work=6, report="twin/report.html"),
    Step(
        "Find the scene",
        "annotate demos --twin twin --out task.yaml",
        lambda result: f"{result['sound']} of {result['episodes']} demonstrations can be expanded.",
        work=3,
        report="task.html",
    ),
    Step(
        "Replay the demonstrations",
        "replay task.yaml --out replay.html",
        lambda result: (
            f"Sent the recorded commands, the twin succeeds in {result['succeeded']} of"
            f" {len(result['episodes'])}."
        ),
        work=1,
        report="replay.html",
    ),
    Step(
        "Film new episodes",
        "expand task.yaml --count 2 --cameras front,wrist --out filmed",
        lambda result: (
            f"{result['accepted']} new layouts, filmed in the twin with the cameras, the background"
            " and the light that were found."
        ),
        work=1,
        report="filmed/report.html",
        dataset="filmed",
    ),
    Step(
        "Make training data",
        "expand task.yaml --count 200 --recovery 0.5 --out dataset",
        lambda result: (
            f"{result['accepted']} of {result['attempted']} attempts succeeded, and were kept as a"
            " LeRobot dataset."
        ),
        work=6,
        report="dataset/report.html",
    ),
    Step(
        "Train a policy",
        "imitate arm dataset --out policy",
        lambda result: (
            f"A small policy learned from the states and poses of {result['frames']:,} frames."
        ),
        work=4,
    ),
    Step(
        "Grade it in the twin",
        "grade task.yaml --policy policy --scenario nominal --count 40 --out in-twin",
        _graded("in the twin"),
        work=2,
        report="in-twin/report.html",
    ),
    Step(
        "Try it on the arm",
        "grade pick-place --policy policy --scenario nominal --count 40 --out on-arm",
        _graded(
            "on the simulated arm that gave the demonstrations, which it never saw in training"
        ),
        work=2,
        report="on-arm/report.html",
    ),
    Step(
        "Hand it to LeRobot",
        "export task.yaml --to lerobot --out env",
        lambda result: (
            f"The folder {result['out']} is this simulator, for lerobot-eval and lerobot-record."
            " A LeRobot checkpoint is graded with the same grade command as above."
        ),
        work=1,
    ),
)
