"""The agent in worlds that are not built in. Pass a folder to resume.

python -m benchmarks.other_worlds [FOLDER] [--only blind ...] [--first-seed N]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import SHARED, row
from benchmarks.tabletops import FIRST_SEED, kept
from truetwin.explore import Wait, Workbench
from truetwin.worlds.tabletops.session import Session
from truetwin.worlds.world_file import opened

WORLDS = Path(__file__).parent / "worlds"
# By name: a folder of worlds, the seeds of each, and the agent.
SETS = {
    "cases": (SHARED / "cases/worlds", 5, "discover"),
    "blind": (WORLDS / "blind", 1, "discover"),
    "ordinary": (WORLDS / "ordinary", 1, "discover"),
    "switches": (WORLDS / "switches", 1, "discover"),
    "irreversible": (WORLDS / "irreversible", 40, "discover"),
    "irreversible-no-uncertainty": (WORLDS / "irreversible", 40, "no-uncertainty"),
}


def played(name: str, folder: Path, world: str, seed: int) -> dict:
    """Solve a world. Then predict a new experiment: the test's sketch, filled at random."""
    file, agent = SETS[name][0] / f"{world}.py", SETS[name][2]
    result = truetwin.solve(file, folder / f"{name} {world} {seed}", agent=agent, seed=seed)
    truth = opened(file, seed).world
    task = replace(truth.stages[-1].task, goal=(), training=True)
    session = Session(replace(truth, stages=[replace(truth.stages[-1], task=task)]), seed + 1)
    (bench := Workbench(session)).execute([Wait(24)])
    shares = np.random.default_rng(seed).random(len(task.sketches[0].choices))
    bench.execute(task.sketches[0].plan(bench.belief(1).estimate, shares.tolist()))
    bench.load(result.model)
    bench.load(bench.model.physics.given({k: own["value"] for k, own in result.unknowns.items()}))
    (errors,) = bench.validate().values()
    return result.to_dict() | {"error": max(errors.values())}


def report(name: str, runs: list[dict]) -> None:
    right = [own["error"] <= 2 for own in runs]
    claims = [is_right for own, is_right in zip(runs, right, strict=True) if own["explained"]]
    row(f"{name}: solved", f"{sum(own['solved'] for own in runs)} of {len(runs)}")
    row("  a new experiment predicted within twice the noise", f"{sum(right)} of {len(runs)}")
    row(
        "  of those said to explain their world",
        f"{sum(claims)} of {len(claims)}",
        "all",
        all(claims),
    )
    row("  CPU", f"{sum(own['cpu_s'] for own in runs) / 60:.0f} minutes")
    for own in runs if len(runs) <= 20 else ():
        row(
            f"  {own['world']}",
            f"{'solved' if own['solved'] else 'not solved'}, {own['error']:.1f}",
        )
        print(*(f"      {law}\n" for law in own["laws"]), sep="", end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.folder or Path(scratch)).mkdir(exist_ok=True)
        for name in options.only:
            files, count, _ = SETS[name]
            seeds = range(options.first_seed, options.first_seed + count)
            cases = [(own.stem, seed) for own in sorted(files.glob("*.py")) for seed in seeds]
            with ProcessPoolExecutor(options.workers) as pool:
                report(
                    name, list(pool.map(partial(kept, partial(played, name), name, folder), cases))
                )


if __name__ == "__main__":
    main()
