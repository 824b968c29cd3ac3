"""How many layouts real demonstrations yield, and at what cost. Pass a folder to keep the twins."""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import mujoco

import truetwin
from benchmarks.common import SHARED, row, run_command

TAPE, DROID = SHARED / "data/so101_tape", SHARED / "data/droid/train"
FIVE = truetwin.LogOptions(episodes="0:5")
COUNT, SEED = 400, 7000


def twin_of(folder: Path, logs: Path, options=None) -> Path:
    if not folder.exists():
        truetwin.fit(logs, folder, options=options)
    return folder


def acceptance(name: str, task: Path, bar: float, **ranges) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        result = truetwin.expand(task, Path(scratch) / "out", count=COUNT, seed=SEED, **ranges)
    share, summary = result.accepted / result.attempted, result.to_dict()
    row(name, f"{share:.1%} of {result.attempted}", f">= {bar:.0%}", share >= bar)
    out_of_reach = result.unreachable / (result.attempted + result.unreachable)
    row("  out of reach", f"{out_of_reach:.1%}", "<= 10%", out_of_reach <= 0.1)
    row("  supports levelled", str(summary["levelled"]))
    print(f"  failures: {result.failures}")
    return summary


def cost(name: str, task: Path, count: int = 1000) -> None:
    """Set the whole command's CPU time against that of MuJoCo's steps in the accepted episodes."""
    step, spent = mujoco.mj_step, [0.0]

    def timed(model, data):
        start = time.perf_counter()
        step(model, data)
        spent[0] += time.perf_counter() - start

    with tempfile.TemporaryDirectory() as scratch:
        with mock.patch.object(mujoco, "mj_step", timed):
            result = truetwin.expand(task, Path(scratch) / "a", count=count, seed=SEED, workers=1)
        planned = sum(result.failures.get(k, 0) for k in ("ik", "motion_limits", "plan_collision"))
        bare_s = spent[0] / (result.attempted - planned)
        flags = "--count", count, "--seed", SEED, "--workers", 1, "--out", Path(scratch) / "b"
        cpu_s = run_command("expand", task, *flags)[0] / count
    figures = f"{cpu_s / bare_s:.1f} x ({1000 * cpu_s:.0f} / {1000 * bare_s:.0f} ms)"
    row(f"{name}: CPU an episode / bare physics", figures, "<= 3 x", cpu_s <= 3 * bare_s)


def of_others(folder: Path) -> None:
    for name, robot in (("so101_sandrini", None), ("piper", SHARED / "models/piper/piper.xml")):
        if not (twin := folder / name).exists():
            truetwin.fit(SHARED / "data" / name, twin, robot=robot)
        found = truetwin.annotate(SHARED / "data" / name, twin, folder / f"{name}.yaml", force=True)
        row(f"{name}: episodes that are used", f"{len(found.sound)}, and {len(found.flagged)} not")
        acceptance(name, found.out, 0.85)


def main(folder: Path) -> None:
    twins = {
        "all 50": twin_of(folder / "tape", TAPE),
        "those 5": twin_of(folder / "tape5", TAPE, FIVE),
        "all 7": twin_of(folder / "droid", DROID),
        "that one": twin_of(folder / "droid1", DROID / "1.json"),
    }

    def annotated(logs, twin, options=None):
        out = folder / f"task of {twin}{' all' * (logs == TAPE and not options)}.yaml"
        return truetwin.annotate(logs, twins[twin], out, options=options, force=True)

    of_others(folder)
    cost("so101_tape", annotated(TAPE, "all 50", FIVE).out)
    cost("droid", annotated(DROID / "1.json", "all 7").out)
    everything = annotated(TAPE, "all 50")
    single = sum(
        own["use"] and len(own["moves"]) == 1 for own in everything.to_dict()["demonstrations"]
    )
    row(
        "so101_tape: episodes with one sound pick and place",
        f"{single} of 50",
        ">= 48",
        single >= 48,
    )
    acceptance("so101_tape, all 50 episodes, with its ring", everything.out, 0.85)
    for twin in ("all 50", "those 5"):
        summary = acceptance(
            f"so101_tape 0:5, twin of {twin}", annotated(TAPE, twin, FIVE).out, 0.85
        )
        quarters = [
            own for key in ("object", "target") for own in summary["by"][f"{key} quarter"].values()
        ]
        worst = min(own["accepted"] / own["attempted"] for own in quarters)
        row("  worst quarter", f"{worst:.1%}", ">= 70%", worst >= 0.7)
    for twin in ("all 7", "that one"):
        task = annotated(DROID / "1.json", twin).out
        acceptance(
            f"droid 1, 3 cm and 15°, twin of {twin}", task, 0.98, xy_range=0.03, yaw_range=15
        )
        acceptance(
            f"droid 1, 12 cm and 45°, twin of {twin}", task, 0.9, xy_range=0.12, yaw_range=45
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
