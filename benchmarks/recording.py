"""`expand` at scale and killed, and a user's own recording loop killed.

Pass a task; by default one is made from so101_tape. `--own-loop` runs that part alone.
"""

import hashlib
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import row, run_command
from benchmarks.expansion import FIVE, TAPE, twin_of
from truetwin import DatasetRecorder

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


def own_loop(out: Path, attempts: int, answers: Connection | None = None) -> None:
    """Record with a camera, three texts and some failures. Send each number that is answered."""
    features = {"action": 6, "observation.state": 6, "observation.images.top": (64, 64)}
    with DatasetRecorder(out, features, fps=30, task="Reach") as recorder:
        while (number := recorder.attempted) < attempts:
            rng = np.random.default_rng(number)
            path = rng.normal(size=(rng.integers(10, 30), 6)).cumsum(axis=0)
            colours = rng.integers(0, 256, (len(path), 1, 1, 3), np.uint8)
            frames = dict(
                zip(features, (path, 0.9 * path, np.tile(colours, (64, 64, 1))), strict=True)
            )
            task = (None, "Push", "Stack")[number % 3]
            recorder.add(frames, {"reached": rng.random() < 0.8}, task=task)
            if answers:
                answers.send(number)


def own_loop_kills(folder: Path) -> None:
    """Kill the loop at random moments. It is forked, so that no kill falls among the imports."""
    out, reference, rng = folder / "own killed", folder / "own undisturbed", random.Random(0)
    context, answered, lost = multiprocessing.get_context("fork"), [], 0
    for _ in range(KILLS):
        inbox, answers = context.Pipe(duplex=False)
        process = context.Process(target=own_loop, args=(out, 10**9, answers))
        process.start()
        time.sleep(rng.uniform(0.0, 1.0))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, "The loop ended before it was killed."
        while inbox.poll():
            answered.append(inbox.recv())
        journal = out / "truetwin/journal.jsonl"
        confirmed = journal.read_bytes().count(b"\n") if journal.exists() else 0
        lost += sum(number >= confirmed for number in answered)
    lost += len(answered) - len(set(answered))  # An attempt that was made again had been lost.
    for place in (out, reference):
        own_loop(place, confirmed + 10)
    found = truetwin.verify(out)
    same = found.passed and digests(out) == digests(reference)
    row(
        f"{KILLS} kills of a user's own loop, over {found.episodes} episodes",
        f"{lost} lost, {'the same' if same else 'other'} bytes",
        "0, the same",
        same and not lost,
    )


def digests(folder: Path) -> dict[Path, bytes]:
    """Name and hash every file, the journal and the manifest too."""
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder): hashlib.sha256(file.read_bytes()).digest() for file in files}


def main(folder: Path) -> None:
    own_loop_kills(folder)  # first, since a process that has threads must not fork
    if sys.argv[1:] == ["--own-loop"]:
        return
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
