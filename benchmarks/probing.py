"""Does 30 s of `probe` teach more than 30 s of other motion?

Each stand-in arm plays the three motions, and a twin is fitted to each recording. The twins are
then tested on random moves over the workspace: within the same limits, and 2.5 times as fast.
"""

import argparse
from dataclasses import replace

import numpy as np

import truetwin
from benchmarks.common import fit_so101, in_parallel, row
from truetwin.robots.builtin import builtin
from truetwin.twin.probing.moves import Limits, straight
from truetwin.twin.scores import score
from truetwin.worlds.standin import StandInArm

RATE_HZ, FRAMES = 30, 900


def teleoperation(limits: Limits, rng) -> np.ndarray:
    """Slow, smooth moves of all joints together, within a third of the range, with pauses."""
    middle, reach = (limits.low + limits.high) / 2, (limits.high - limits.low) / 6
    poses = [middle + reach * rng.uniform(-1, 1, 6)]
    while len(poses) < FRAMES:
        start, goal = poses[-1], middle + reach * rng.uniform(-1, 1, 6)
        done = np.linspace(0, 1, round(1.875 * np.abs(goal - start).max() / 0.4 * RATE_HZ))[:, None]
        poses += [
            *(start + (goal - start) * done**3 * (10 - 15 * done + 6 * done**2)),
            *[goal] * 15,
        ]
    return np.array(poses[:FRAMES])


def multisine(limits: Limits, rng) -> np.ndarray:
    """Six harmonics of equal speed with random phases, scaled up until the first limit binds."""
    time_s = np.arange(FRAMES)[:, None, None] / RATE_HZ
    rad_s = 2 * np.pi / 30 * np.array([2, 3, 7, 13, 23, 41])[:, None] * rng.uniform(0.85, 1.15, 6)
    wave = (np.sin(rad_s * time_s + rng.uniform(0, 2 * np.pi, (6, 6))) / rad_s).sum(axis=1)
    bounds = (limits.high - limits.low) / 2, limits.speed, limits.acceleration
    room = [
        b / np.abs(np.diff(wave, k, axis=0) * RATE_HZ**k).max(axis=0) for k, b in enumerate(bounds)
    ]
    return (limits.low + limits.high) / 2 + wave * np.min(room, axis=0)


def everyday(limits: Limits, rng) -> np.ndarray:
    """Straight moves between random poses, at random paces."""
    poses = [rng.uniform(limits.low, limits.high)]
    while len(poses) < FRAMES:
        goal = poses[-1] + rng.uniform(0.1, 1) * (rng.uniform(limits.low, limits.high) - poses[-1])
        fastest = len(straight(poses[-1], goal, limits, RATE_HZ))
        poses += list(
            straight(poses[-1], goal, limits, RATE_HZ, round(fastest * rng.uniform(1, 2)))
        )
        poses += [goal] * rng.integers(15)
    return np.array(poses[:FRAMES])


def trial(seed: int) -> list[list[float]]:
    rng, arm = np.random.default_rng([seed, 4]), StandInArm(seed)
    probe = truetwin.probe(seconds=FRAMES / RATE_HZ, rate=RATE_HZ, seed=seed)
    limits = probe.limits
    motions = probe.command, teleoperation(limits, rng), multisine(limits, rng)
    twins = [fit_so101([arm.record("fit", motion, RATE_HZ)]).twin for motion in motions]
    faster = replace(limits, speed=2.5 * limits.speed, acceleration=6.25 * limits.acceleration)
    errors = []
    for pace in (limits, faster):
        test = [arm.record("test", everyday(pace, rng), RATE_HZ) for _ in range(2)]
        errors.append(
            [1000 * score(builtin("so101"), test, t.predict(test)).arm.rmse for t in twins]
        )
    print(f"  arm {seed}:", *(f"{error:.2f}" for error in np.ravel(errors)), flush=True)
    return errors


def report(errors: np.ndarray) -> None:
    probe, slow, sines = errors.mean(axis=0)
    row("Mean held-out RMSE after the probe, mrad", f"{probe:.3f}")
    row("  after slow teleoperation", f"{slow:.3f}", ">= 2 x the probe's", slow >= 2 * probe)
    row("  after a multisine", f"{sines:.3f}", "> the probe's", sines > probe)
    wins = np.sum(errors[:, 0] < errors[:, 2])
    row("Arms on which the probe beats the multisine", f"{wins}/{len(errors)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    arguments = parser.parse_args()
    errors = np.array(
        in_parallel(trial, range(arguments.first_seed, arguments.first_seed + arguments.arms))
    )
    print(f"The encoders' rounding alone leaves {1000 * 2 * np.pi / 4096 / 12**0.5:.3f} mrad.")
    for k, name in enumerate(("within the same limits", "2.5 times as fast")):
        print(f"\nTested on moves {name}")
        report(errors[:, k])


if __name__ == "__main__":
    main()
