"""The courier's three ways to train, and its planner, on held-out scenarios."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

import truetwin
from benchmarks.common import row, run_command
from truetwin.worlds.courier.maps import FAMILIES

TRAINING_SEEDS, EPISODES = (1, 2, 3), 5000
# The flags, and the bars for live and final.
METHODS = {
    "Plain cloning": (["--clone"], None),
    "The demonstrations' maps only": ([], (94, 76)),
    "Self-made maps too": (["--own-maps"], (95.5, 93.5)),
}
MOST_CPU_SECONDS = 300


def other_barrier(rng):
    """Five to seven cells of a row, with a gap or a hook in some."""
    walls = np.zeros((8, 8), bool)
    line, length = rng.integers(1, 7), rng.integers(5, 8)
    first = rng.integers(9 - length)
    walls[line, first : first + length] = True
    match rng.integers(3):
        case 0:
            walls[line, first + rng.integers(1, length - 1)] = False
        case 1:
            walls[line : line + 9 - length, first] = True
    return walls, np.zeros_like(walls)


def other_room(rng):
    """A rectangle's outline with one door, anywhere that eight walls suffice for it."""
    while True:
        inside = np.zeros((10, 10), bool)
        (top, left), (height, width) = rng.integers(1, 9, 2), rng.integers(1, 5, 2)
        inside[top : min(top + height, 9), left : min(left + width, 9)] = True
        beside = np.any([np.roll(inside, by, axis) for by in (-1, 1) for axis in (0, 1)], axis=0)
        walls, inside = (beside & ~inside)[1:9, 1:9], inside[1:9, 1:9]
        door = tuple(rng.choice(np.argwhere(walls)))
        walls[door], inside[door] = False, True
        if inside.sum() > 2 and 4 <= walls.sum() <= 8:
            return walls, inside


def scores(policy: str | Path, seed: int) -> list[float]:
    """Return live, final, final's two families, and final on the generators above."""
    result = truetwin.grade("courier", policy=policy, seeds=EPISODES, seed=seed).grades
    with patch.dict(FAMILIES, {"barrier": other_barrier, "room-like": other_room}):
        other = truetwin.grade("courier", policy=policy, seeds=EPISODES, seed=seed).grades
    families = [family.score for family in result["final"].families.values()]
    return [result["live"].score, result["final"].score, *families, other["final"].score]


def report(name: str, runs: list[list[float]], bars: tuple[float, float] | None = None) -> None:
    print(name)
    labels = ("live", "final", "  barrier", "  room-like", "final, other generators")
    for k, (label, values) in enumerate(zip(labels, np.transpose(runs), strict=True)):
        measured = f"{values.mean():.2f} ({values.min():.1f} to {values.max():.1f})"
        bar = (f">= {bars[k]}", values.mean() >= bars[k]) if bars and k < len(bars) else ()
        row(f"  {label}", measured, *bar)


def main() -> None:
    print(f"Mean and range of {len(TRAINING_SEEDS)} seeds, with {EPISODES} episodes a split each")
    report("The planner", [scores("planner", seed) for seed in TRAINING_SEEDS])
    with tempfile.TemporaryDirectory() as scratch:
        demos, out = Path(scratch, "demos"), Path(scratch, "submission.zip")
        for name, (flags, bars) in METHODS.items():
            runs, costs = [], []
            for seed in TRAINING_SEEDS:
                truetwin.demonstrate_courier(demos, seed=seed, force=True)
                options = ["--out", out, "--seed", seed, "--force", *flags]
                costs.append(run_command("imitate", "courier", demos, *options)[0])
                runs.append(scores(out, seed))
            report(name, runs, bars)
            cost = np.mean(costs)
            bar = (f"<= {MOST_CPU_SECONDS}", cost <= MOST_CPU_SECONDS) if bars else ()
            row("  CPU seconds to train, all threads", f"{cost:.0f}", *bar)


if __name__ == "__main__":
    main()
