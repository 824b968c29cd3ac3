"""`expand` at scale, and killed. Pass a task; by default one is made from so101_tape."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import truetwin
from benchmarks.common import row, run_command
from benchmarks.expansion import FIVE, TAPE, twin_of

KILLS = 50


def contents(folder: Path) -> dict[str, bytes]:
    """Return LeRobot's files and the lineage."""
    parts = ("data", "meta", "videos", "truetwin/lineage")
    files = [file for part in parts for file in (folder / part).rglob("*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def scale(task: Path, folder: Path) -> None:
    def run(count: int, workers: int) -> tuple[float, float, float]:
        out = folder / f"{count} by {workers}"
        return run_command("expand", task, "--count", count, "--workers", workers, "--out", out)

    (_, one_s, small_mb), (_, two_s, _) = run(200, 1), run(200, 2)
    row(
        "Two workers against one, 200 episodes",
        f"{one_s / two_s:.2f} x",
        ">= 1.7",
        one_s >= 1.7 * two_s,
    )
    (_, long_s, large_mb), (_, both_s, _) = run(2000, 1), run(2000, 2)
    row("The same, 2,000 episodes", f"{long_s / both_s:.2f} x", ">= 1.7", long_s >= 1.7 * both_s)
    row(
        "2,000 episodes against 200: time", f"{long_s / one_s:.1f} x", "<= 11", long_s <= 11 * one_s
    )
    row(
        "  peak memory", f"{large_mb:.0f} and {small_mb:.0f} MB", "flat", large_mb < 1.15 * small_mb
    )


def kills(task: Path, folder: Path, reference: Path) -> None:
    """Kill the command at random moments, most of them after it has begun to record."""
    out, rng = folder / "killed", random.Random(0)
    flags = "--count", "2000", "--workers", "1", "--out", str(out)
    for _ in range(KILLS):
        command = [sys.executable, "-m", "truetwin", "expand", str(task), *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(1.5, 6.0))
            assert process.poll() is None, "The run ended before it was killed."
            os.kill(process.pid, signal.SIGKILL)
    before = truetwin.verify(out).episodes
    run_command("expand", task, "--count", 2000, "--out", out)
    same = truetwin.verify(out).passed and contents(out) == contents(reference)
    row(
        f"{KILLS} kills over {before} episodes, then resumed",
        "the same bytes" if same else "other",
        "",
        same,
    )


def main(folder: Path) -> None:
    if sys.argv[1:]:
        task = Path(sys.argv[1])
    else:
        task = truetwin.annotate(
            TAPE, twin_of(folder / "twin", TAPE), folder / "task.yaml", options=FIVE
        ).out
    scale(task, folder)
    kills(task, folder, folder / "2000 by 1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
