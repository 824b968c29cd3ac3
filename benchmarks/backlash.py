"""Does backlash's 95% interval hold the planted play, and is it narrow enough to act on?

Each stand-in arm has ordinary servos, and 0.6 to 1.7° of play at one joint. Every second arm also
has one other fault. An arm in which the fit finds no backlash counts as not covered.
"""

import argparse

import numpy as np

from benchmarks.common import fit_so101, in_parallel, row
from benchmarks.discovery import PLANTS, plant
from truetwin.robots.builtin import SO101_JOINTS
from truetwin.worlds.standin import StandInArm, varied_motions


def trial(seed: int) -> tuple[float, float, float]:
    """Return the planted play, and the ends of its interval; NaN if none is found."""
    rng, motions = np.random.default_rng([seed, 4]), varied_motions(seed, 6, seconds=8)
    faults, joint = plant(seed, seed % 2, motions)[0], rng.integers(6)
    faults.play[joint] = play = rng.uniform(*PLANTS["play"][2])
    arm, rate_hz = StandInArm(seed, faults), rng.choice([30.0, 50.0])
    twin = fit_so101([arm.record(str(k), m, rate_hz) for k, m in enumerate(motions)]).twin
    interval = twin.intervals.get(f"{SO101_JOINTS[joint]}.backlash.width")
    low, high = (interval.low, interval.high) if interval else (np.nan, np.nan)
    degrees = "{:.2f}° in {:.2f} to {:.2f}°".format(*np.degrees([play, low, high]))
    print(f"  arm {seed}, {SO101_JOINTS[joint]}: {degrees}", flush=True)
    return play, low, high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--serial", action="store_true", help="use one core")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.arms)
    outcomes = list(map(trial, seeds)) if arguments.serial else in_parallel(trial, seeds)

    play, low, high = np.array(outcomes).T
    covered, widths = (low <= play) & (play <= high), (high - low) / play
    row("Backlash found", f"{np.isfinite(low).sum()}/{len(play)}")
    row(
        "95% intervals that cover the planted play",
        f"{covered.sum()}/{len(play)} = {covered.mean():.0%}",
        ">= 85%",
        covered.mean() >= 0.85,
    )
    row("Their width over the play: median", f"{np.nanmedian(widths):.2f}")
    row("  the widest", f"{np.nanmax(widths):.2f}")


if __name__ == "__main__":
    main()
