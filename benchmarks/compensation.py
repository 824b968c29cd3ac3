"""Does `compensate` help? Twins are fitted to stand-in arms, and their commands run on those."""

import argparse
import time

import numpy as np

from benchmarks.common import fit_so101, in_parallel, row
from truetwin import Compensator
from truetwin.control.compensation.learner import Learner
from truetwin.robots.builtin import builtin
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.safety.check import SafetyCheck
from truetwin.worlds.standin import StandInArm, varied_motions

RATE_HZ, LOOK_AHEAD = 30, 6
NO_TABLE_M = -1.0  # The stand-in hangs in free air, and some paths pass below its base.
CENTRE, REACH = np.array([0, -0.3, 0.3, 0.4, 0, 0.7]), np.array([0.8, 0.6, 0.6, 0.7, 1.0, 0.5])


def path_for(seed: int) -> np.ndarray:
    """Minimum-jerk moves between random poses at up to about 1.5 rad/s, with short dwells."""
    rng = np.random.default_rng([seed, 6])
    poses = [CENTRE + REACH * rng.uniform(-1, 1, 6)] * 10
    while len(poses) < 15 * RATE_HZ:
        start, goal = poses[-1], CENTRE + REACH * rng.uniform(-1, 1, 6)
        frames = round(1.875 * np.abs(goal - start).max() / rng.uniform(0.6, 1.5) * RATE_HZ)
        s = np.linspace(0, 1, frames)[:, None]
        poses += [*(start + (goal - start) * s**3 * (10 - 15 * s + 6 * s**2)), *[goal] * 10]
    return np.array(poses)


def fitted_twin(seed: int):
    arm = StandInArm(seed)
    return fit_so101(
        [arm.record(str(k), m) for k, m in enumerate(varied_motions(seed, 6, 10))]
    ).twin


def trial(seed: int, twin=None) -> list[float]:
    twin, arm, path = twin or fitted_twin(seed), StandInArm(seed), path_for(seed)
    time_s = np.arange(len(path)) / RATE_HZ
    learner = Learner(twin, path.mean(axis=0), 1 / RATE_HZ, (), 0)
    whole = learner.solve(time_s, path, SafetyCheck(twin).pace, None).command
    stream, began = Compensator(twin, RATE_HZ, table_height=NO_TABLE_M), time.process_time()
    streamed = np.array([stream.step(path[k : k + 1 + LOOK_AHEAD]) for k in range(len(path))])
    step_ms = 1000 * (time.process_time() - began) / len(path)

    def error_mm(command) -> float:
        reached = arm.record("run", command, RATE_HZ, start=path[0]).position
        gap = tool_positions(builtin("so101"), reached) - tool_positions(builtin("so101"), path)
        return 1000 * float(np.sqrt(np.mean(np.sum(gap**2, axis=-1))))

    errors = [error_mm(command) for command in (path, whole, streamed)]
    print(f"  arm {seed}:", *(f"{error:.2f}" for error in errors), flush=True)
    return [*errors, step_ms]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.arms)
    plain, whole, streamed, step_ms = np.transpose(in_parallel(trial, seeds))
    row("RMS error at the gripper, sending the path itself, mm", f"{plain.mean():.1f}")
    for name, own in (("compensated", whole), ("streamed, 0.2 s ahead", streamed)):
        ratios = own / plain
        measured = f"{own.mean():.2f} ({ratios.mean():.2f} x, worst {ratios.max():.2f} x)"
        row(f"  {name}", measured, "<= 1/3", ratios.mean() <= 1 / 3)
    row("One streamed step, ms of CPU", f"{np.median(step_ms):.1f}")


if __name__ == "__main__":
    main()
