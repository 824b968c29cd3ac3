"""Whether `discover` finds a fan and a drag in a tracker's recordings, and its intervals' coverage.

python -m benchmarks.tracker [--first-seed N]
"""

import argparse
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import row

EXAMPLE = Path(__file__).parents[1] / "examples/puck"


def trial(seed: int) -> tuple[list[bool], float]:
    """Return whether each interval holds the truth, or nothing unless just these laws are found."""
    rng, record = np.random.default_rng(seed), runpy.run_path(str(EXAMPLE / "record.py"))["record"]
    fan_n, drag, noise_m = rng.uniform([0.035, 0.04, 0.0005], [0.08, 0.16, 0.002])
    on_s, start = rng.uniform(0.3, 0.7), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "blown.csv"), Path(folder, "thrown.csv")
        record(files[0], rng, fan_n, drag, noise_m, fan_s=(on_s, on_s + rng.uniform(1, 1.8)))
        record(files[1], rng, fan_n, drag, noise_m, throw=rng.uniform(0.6, 1.2))
        laws = truetwin.discover(EXAMPLE / "scene.xml", files, seed=seed).laws
    numbers = [own for law in laws for own in law.unknowns.values()]
    truths = {"N": fan_n, "N s^2/m^2": drag}
    right = sorted(own["unit"] for own in numbers) == sorted(truths)
    if not right:
        print(f"Seed {seed}:", *(law.words for law in laws))
    inside = [own["low"] <= truths[own["unit"]] <= own["high"] for own in numbers if right]
    return inside, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=9200)
    parser.add_argument("--count", type=int, default=20)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        runs = list(pool.map(trial, range(options.first_seed, options.first_seed + options.count)))
    found = sum(bool(inside) for inside, _ in runs)
    row("both laws found, and no other", f"{found} of {len(runs)}", "all", found == len(runs))
    share = sum(sum(inside) for inside, _ in runs) / (2 * len(runs))
    row(
        "90% intervals that hold the truth",
        f"{share:.0%} of {2 * len(runs)}",
        ">= 80%",
        share >= 0.8,
    )
    row("CPU for a pair of recordings", f"{np.median([own for _, own in runs]):.0f} s")


if __name__ == "__main__":
    main()
