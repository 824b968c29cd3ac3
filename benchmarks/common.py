"""What several benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import truetwin
from truetwin.logs.recording import Episode, Recording
from truetwin.robots.builtin import builtin
from truetwin.twin.fitting.fit import Calibration, calibrate

SHARED = Path(os.environ.get("TRUETWIN_SHARED", Path(__file__).parents[2] / "shared"))


def row(what: str, measured: str, bar: str = "", met: bool | None = None) -> None:
    """Print one figure beside its bar."""
    verdict = {None: "", True: "met", False: "MISSED"}[None if met is None else bool(met)]
    print(f"{what:<58}{measured:>24}  {bar:<22}{verdict}".rstrip(), flush=True)


def cpu_seconds(job: Callable[[], Any]) -> float:
    """Return the CPU time of a job, over all its threads."""
    start = time.process_time()
    job()
    return time.process_time() - start


def run_command(*arguments: object, module: str = "truetwin") -> tuple[float, float, float]:
    """Run `truetwin` in a process of its own. Return its CPU seconds, wall seconds and peak MB."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak_bytes / 1e6


def fit_so101(episodes: Sequence[Episode], **options: Any) -> Calibration:
    """Fit episodes of a stand-in arm on one thread."""
    robot = builtin("so101")
    return calibrate(robot, Recording(robot.joint_names, tuple(episodes), ()), workers=1, **options)


def in_parallel(job: Callable[[int], Any], seeds: Sequence[int]) -> list[Any]:
    """Run a job for each seed, one process a core."""
    with ProcessPoolExecutor() as pool:
        return list(pool.map(job, seeds))


def twin_of(name: str, folder: Path, **options: Any) -> truetwin.Twin:
    """Fit a recording of the shared data, unless `folder` has its twin from an earlier run."""
    if not (kept := folder / name.replace("/", "_")).exists():
        truetwin.fit(SHARED / "data" / name, kept, **options)
    return truetwin.load_twin(kept)
