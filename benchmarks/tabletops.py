"""Each agent, and whether beliefs hold the truth. Pass a folder to resume.

python -m benchmarks.tabletops [FOLDER] [--only oracle coverage ...] [--first-seed N]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import row
from truetwin.explore import Wait, Workbench, read_trace
from truetwin.explore.fitting import Fit
from truetwin.worlds.tabletops import make_world
from truetwin.worlds.tabletops.session import Session

WORLDS = ("domino", "bridge", "balloons", "boil", "fan")
FIRST_SEED, MOST_CPU_S = 9100, 480
SOLVED_BARS = {"oracle": (">=", 25), "base": ("<=", 10), "discover": (">=", 24)}
ABLATIONS = ("no-fitting", "no-uncertainty", "random-experiments")
WITHOUT_SKETCHES = """from dataclasses import replace
from truetwin.worlds.tabletops import make_world

def make(rng):
    world = make_world({!r}, {})
    stages = [replace(own, task=replace(own.task, sketches=())) for own in world.stages]
    return replace(world, stages=stages)
"""
LOOK = [Wait(24)]


class TooSlowError(Exception):
    """Not a `TimeoutError`, which is an `OSError` and would pass for a fault of the disk."""


def solved_in_time(world: str | Path, out: Path, seed: int, agent: str = "discover") -> dict:
    """A run that is still going after `MOST_CPU_S` stops at its next choice, and has failed."""
    deadline_s = time.process_time() + MOST_CPU_S

    def progress(doing: str, share: float) -> None:
        if share < 1 and time.process_time() > deadline_s:
            raise TooSlowError

    try:
        return truetwin.solve(world, out, agent=agent, seed=seed, progress=progress).to_dict()
    except TooSlowError:
        events = map(json.loads, (out / "journal.jsonl").read_text().splitlines())
        steps = max(own.get("steps", 0) for own in events)
        return {"solved": False, "stopped": True, "steps": steps, "seed": seed}


def played(agent: str, folder: Path, world: str, seed: int) -> dict:
    return solved_in_time(world, folder / f"{agent} {world} {seed}", seed, agent)


def played_without_sketches(folder: Path, world: str, seed: int) -> dict:
    (file := folder / f"{world}_{seed}.py").write_text(WITHOUT_SKETCHES.format(world, seed))
    return solved_in_time(file, folder / f"no-sketches {world} {seed}", seed)


def covered(folder: Path, world: str, seed: int) -> dict:
    """Fit the true form to the oracle's recordings of the training tasks."""
    truth, tasks = make_world(world, seed), played("oracle", folder, world, seed)["tasks"]
    scenes = [
        stage.task.scene
        for stage, own in zip(truth.stages, tasks, strict=True)
        for _ in range(own["attempts"] * own["training"])
    ]
    files = folder / f"oracle {world} {seed}" / "recordings"
    bench = Workbench([read_trace(files / f"episode_{k}.csv", s) for k, s in enumerate(scenes, 1)])
    bench.load(truth.physics)
    fit, prior = bench.fit().intervals(), Fit.prior(truth.physics).intervals()
    return {
        "constants": {
            name: {
                "inside": low <= truth.constants[name] <= high,
                "narrowed": bool(np.log(high / low) < np.ptp(np.log(prior[name])) / 2),
                "values": [low, truth.constants[name], high],
            }
            for name, (low, high) in fit.items()
        }
    }


def slid(folder: Path, world: str, seed: int) -> dict:
    """Run the two most informative probes, plan the test, and predict how far the green slides."""
    truth = make_world(world, seed)
    test = truth.stages[-1]
    practice = replace(test, task=replace(test.task, goal=(), training=True))
    session = Session(replace(truth, stages=[practice]), seed)
    bench = Workbench(session, seed=seed)
    bench.load(truth.physics)
    for _ in range(2):
        bench.execute(LOOK)
        bench.execute(bench.suggest_probes(draws=8)[0].plan)
        bench.fit()
        bench.reset()
    bench.execute(LOOK)
    plan = [replace(own, expect=()) for own in bench.refine(task=test.task, budget=200).plan]
    bench.execute(plan[:-4])  # All but the gust itself.
    low, high = bench.rehearse(plan[-4:], draws=39).interval("green.y")

    def green_m() -> float:
        scene = test.task.scene
        return scene.observe(session.truths[-1][-1][None])[0, scene.columns.index("green.y")]

    start_m = green_m()
    bench.execute(plan[-4:])
    return {"low": low - start_m, "slide": green_m() - start_m, "high": high - start_m}


def kept(job: Callable[..., dict], name: str, folder: Path, case: tuple[str, int]) -> dict:
    file, start = folder / f"{name} {case[0]} {case[1]}.json", time.process_time()
    if not file.exists():
        result = job(folder, *case) | {"world": case[0], "cpu_s": time.process_time() - start}
        (draft := file.with_suffix(".part")).write_text(json.dumps(result))
        draft.replace(file)
    return json.loads(file.read_text())


def report_agent(folder: Path, agent: str, runs: list[dict]) -> None:
    solved = sum(own["solved"] for own in runs)
    sign, count = (SOLVED_BARS | {"no-sketches": (">=", 15)}).get(agent, ("", 0))
    bar = (f"{sign} {count}", solved >= count if sign == ">=" else solved <= count) if sign else ()
    row(f"{agent}: solved", f"{solved} of {len(runs)}", *bar)
    row("  stopped for their CPU", f"{sum('stopped' in own for own in runs)}")
    for world in dict.fromkeys(own["world"] for own in runs):
        own = [run for run in runs if run["world"] == world]
        steps = np.mean([run["steps"] for run in own])
        row(f"  {world}", f"{sum(run['solved'] for run in own)} of {len(own)}, {steps:.0f} steps")
    if agent == "discover":
        least = min(
            sum(own["solved"] for own in runs if own["world"] == at)
            for at in {r["world"] for r in runs}
        )
        row("  solved in its worst world", f"{least}", ">= 3", least >= 3)
    if agent in ("discover", *ABLATIONS):
        cases = [(own["world"], own["seed"]) for own in runs]
        oracle = [kept(partial(played, "oracle"), "oracle", folder, case) for case in cases]
        ratio = sum(own["steps"] for own in runs) / sum(own["steps"] for own in oracle)
        bar = ("<= 2", ratio <= 2) if agent == "discover" else ()
        row("  steps, over the oracle's", f"{ratio:.2f}", *bar)


def report_coverage(folder: Path, name: str, runs: list[dict]) -> None:
    constants = [(run["world"], own) for run in runs for own in run["constants"].values()]
    share = np.mean([own["inside"] for _, own in constants])
    figure = f"{share:.1%} of {len(constants)}"
    row("90% intervals that hold the true constant", figure, "80 to 97%", 0.8 <= share <= 0.97)
    parts = {"under half as wide as the prior's": [own for _, own in constants if own["narrowed"]]}
    parts |= {world: [own for at, own in constants if at == world] for world, _ in constants}
    for label, own in parts.items():
        row(f"  {label}", f"{sum(one['inside'] for one in own)} of {len(own)}")


def report_gust(folder: Path, name: str, runs: list[dict]) -> None:
    inside = np.mean([own["low"] <= own["slide"] <= own["high"] for own in runs])
    width = np.median([(own["high"] - own["low"]) / 2 / abs(own["slide"]) for own in runs])
    row("gust: slides in the 90% interval", f"{inside:.0%} of {len(runs)}", ">= 80%", inside >= 0.8)
    row("  median half-width, of the slide", f"{width:.1%}", "< 40%", width < 0.4)
    row("  median slide", f"{1000 * np.median([own['slide'] for own in runs]):.0f} mm")


def main() -> None:
    jobs = {name: (partial(played, name), report_agent) for name in (*SOLVED_BARS, *ABLATIONS)}
    jobs |= {"coverage": (covered, report_coverage), "gust": (slid, report_gust)}
    jobs["no-sketches"] = played_without_sketches, report_agent
    own_cases = {"gust": (["gust"], 20)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(jobs), default=list(jobs))
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=WORLDS)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.folder or Path(scratch)).mkdir(exist_ok=True)
        for name in options.only:
            worlds, count = own_cases.get(name, (options.worlds, 5))
            cases = [(world, options.first_seed + k) for k in range(count) for world in worlds]
            job, report = jobs[name]
            with ProcessPoolExecutor(options.workers) as pool:
                runs = list(pool.map(partial(kept, job, name, folder), cases))
            report(folder, name, runs)
            row("  CPU", f"{sum(own['cpu_s'] for own in runs) / 60:.0f} minutes")


if __name__ == "__main__":
    main()
