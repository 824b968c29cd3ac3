"""`forecast` beside the editorial's recipe, on real recordings and at the contest's size."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import SHARED, row, run_command
from tests.support import contest
from truetwin.forecast.contest import read_states

SAGE = SHARED / "data/so101_forecast"


def both(folder: Path, train: Path, *evaluate: Path) -> list[tuple[float, float, float]]:
    """Run ours and the peer, and return what each cost."""
    os.environ["OMP_NUM_THREADS"] = "1"  # Idle OpenMP threads spin, which would inflate the peer.
    return [
        run_command("forecast", train, *evaluate, "--out", folder / "ours", "--force"),
        run_command(train, folder / "peer", *evaluate, module="benchmarks.editorial"),
    ]


def scores(folder: Path, truth: Path) -> list[float]:
    return [
        truetwin.score(folder / f"{who}/submission_val.csv", truth).score
        for who in ("ours", "peer")
    ]


def write_split(folder: Path, name: str, made, share=None) -> Path:
    table, truth = contest.rows_of(made, share)
    contest.write(folder / f"{name}_truth.csv", truth)
    return contest.write(folder / f"{name}.csv", table)


def coverage(folder: Path, table: Path, truth: Path) -> float:
    forecaster = truetwin.Forecaster.load(folder / "ours/forecaster.npz")
    forecasts = forecaster.predict(truetwin.read_trajectories(table))
    low, high = (np.vstack([getattr(f, end) for f in forecasts]) for end in ("low", "high"))
    states = read_states(truth)
    real = states.values[list(states.row_of.values())]
    return float(np.mean((low <= real) & (real <= high)))


def sage(folder: Path) -> None:
    both(folder, SAGE / "train.csv", SAGE / "val.csv")
    ours, peer = scores(folder, SAGE / "val_truth.csv")
    row("so101_forecast: score", f"{ours:.3f} (peer {peer:.3f})", ">= 0.955", ours >= 0.955)
    row(
        "  inside the 90% bands",
        f"{coverage(folder, SAGE / 'val.csv', SAGE / 'val_truth.csv'):.0%}",
    )
    training = truetwin.read_trajectories(SAGE / "train.csv")
    for result in truetwin.Forecaster().fit(training, thorough=True).validation.scores:
        row(
            f"  {result.method}, on train",
            f"{result.score:.3f} ({result.low:.3f} to {result.high:.3f})",
        )


def tape(folder: Path) -> None:
    made = [
        truetwin.Trajectory(e.name, e.time_s, e.command_at(e.time_s), e.position)
        for e in truetwin.read_logs(SHARED / "data/so101_tape").episodes
    ]
    both(
        folder, write_split(folder, "train", made[:40]), write_split(folder, "val", made[40:], 0.3)
    )
    ours, peer = scores(folder, folder / "val_truth.csv")
    ratio = (1 - ours) / (1 - peer)
    row("so101_tape, 0:40 and 40:50: score", f"{ours:.3f} (peer {peer:.3f})")
    row("  shortfall against the peer's", f"{ratio:.2f} x", "<= 0.7", ratio <= 0.7)
    row(
        "  inside the 90% bands",
        f"{coverage(folder, folder / 'val.csv', folder / 'val_truth.csv'):.0%}",
    )


def planted() -> None:
    own = {"offset": 0.05, "drift": 0.01}
    forecaster = truetwin.Forecaster().fit(contest.trajectories(60, 100, 500, 6, **own))
    test, plain = (contest.trajectories(40, 101, 500, 6, **each) for each in (own, {}))
    forecasts = forecaster.predict([t.showing(0.3) for t in test])
    fits = [
        [
            np.polyfit(t.time[150:], part - p.observed[150:], 1)
            for part in (t.observed[150:], f.states)
        ]
        for t, p, f in zip(test, plain, forecasts, strict=True)
    ]
    true, found = np.transpose(fits, (1, 2, 0, 3))
    for name, k in (("offset", 1), ("drift", 0)):
        share = 1 - np.std(found[k] - true[k]) / np.std(true[k])
        row(f"Planted {name} recovered from the prefix", f"{share:.0%}", "most", share > 0.5)


def cost(folder: Path) -> None:
    rng, whole, made = np.random.default_rng(0), truetwin.read_trajectories(SAGE / "train.csv"), []
    for k in rng.integers(len(whole), size=480):
        t = whole[k]
        rows = slice(first := rng.integers(len(t.time) - 526), first + 526)
        made.append(
            replace(t, time=t.time[rows], simulated=t.simulated[rows], observed=t.observed[rows])
        )
    files = [write_split(folder, "train", made[:336])]
    files += [
        write_split(folder, n, made[k : k + 72], 0.3) for n, k in (("val", 336), ("test", 408))
    ]
    (ours, _, peak_mb), (peer, _, _) = both(folder, *files)
    row("336 trajectories, 177 k rows: CPU seconds", f"{ours:.0f} (peer {peer:.0f})")
    row("  against the peer", f"{ours / peer:.2f} x", "<= 3", ours <= 3 * peer)
    row("  peak memory, MB", f"{peak_mb:.0f}", "<= 2000", peak_mb <= 2000)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (tape, cost, sage):
            measure(Path(scratch))
    planted()


if __name__ == "__main__":
    main()
