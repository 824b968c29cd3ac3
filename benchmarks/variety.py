"""Do more demonstrations, and recovery data, give a better policy? Pass a folder to resume.

Every policy is graded on the same layouts: those of the task of all 50 real demonstrations.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import SHARED, row, twin_of

TAPE, EPISODES = SHARED / "data/so101_tape", 400
LAYOUTS = {"nominal": 200, "pushes": 500}
# The episodes that are expanded, the share with recovery, and the number of trainings.
VARIANTS = {
    "All 50": (None, 0.5, 3),
    "All 50, without recovery": (None, 0.0, 3),
    "The first five": ("0:5", 0.5, 1),
    "The first": ("0:1", 0.5, 1),
}


def graded(dataset: Path, task: Path, seed: int) -> dict[str, float]:
    if not (kept := dataset.with_name(f"{dataset.name} {seed}.json")).exists():
        policy = truetwin.imitate_arm(dataset, kept.with_suffix(""), seed=seed, force=True).out
        success = {
            name: truetwin.grade(
                "pick-place", policy=policy, task=task, scenario=name, seeds=count
            ).success[name]
            for name, count in LAYOUTS.items()
        }
        kept.write_text(json.dumps(success))
    return json.loads(kept.read_text())


def main(folder: Path) -> None:
    twin_of("so101_tape", folder)
    twin, whole, means = folder / "so101_tape", folder / "task.yaml", {}
    if not whole.exists():
        truetwin.annotate(TAPE, twin, whole)
    for name, (episodes, recovery, trainings) in VARIANTS.items():
        task = folder / f"{name}.yaml" if episodes else whole
        if not task.exists():
            options = truetwin.LogOptions(episodes=episodes)
            truetwin.annotate(TAPE, twin, task, scene=whole, options=options)
        made = truetwin.expand(task, folder / name, count=EPISODES, recovery=recovery)
        row(f"{name}: accepted", f"{made.accepted} of {made.attempted}")
        runs = [graded(folder / name, whole, seed) for seed in range(trainings)]
        for scenario, bar in (("nominal", 0.9), ("pushes", 0.75)):
            shares = [run[scenario] for run in runs]
            mean = means[name, scenario] = np.mean(shares)
            figures = f"{mean:.1%} ({', '.join(f'{100 * share:g}' for share in shares)})"
            row(f"  {scenario}", figures, *(f">= {bar:.0%}", mean >= bar) * (name == "All 50"))
    own, without = (1 - means[name, "pushes"] for name in list(VARIANTS)[:2])
    row(
        "Failures with pushes: with recovery, over without",
        f"{own / without:.2f}",
        "<= 0.67",
        own <= 2 / 3 * without,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
