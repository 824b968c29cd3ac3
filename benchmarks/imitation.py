"""From five demonstrations to a policy, on a stand-in arm. Pass a folder to be able to resume."""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import row
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import library

ARM, EPISODES, LAYOUTS, SEEDS = 0, 400, 200, (0, 1, 2)


def stock(twin: truetwin.Twin) -> truetwin.Twin:
    """Return the maker's model. It keeps the log's units and ranges, which it needs to be used."""
    model = twin.robot.model
    effects = [
        Effect(library()[name], joint, {key: float(value)})
        for k, joint in enumerate(twin.joint_names)
        for name, key, value in (
            ("servo", "gain", model.actuator_gainprm[k, 0]),
            ("damping", "coefficient", model.dof_damping[k] - model.actuator_biasprm[k, 2]),
            ("armature", "inertia", model.dof_armature[k]),
            ("dry_friction", "threshold", model.dof_frictionloss[k]),
            ("torque_limit", "limit", model.actuator_forcerange[k, 1]),
        )
    ]
    return replace(twin, effects=tuple(effects), native_effects=(), uncertainty=None)


def datasets(folder: Path) -> dict[str, Path]:
    shown, twin, task = folder / "shown", folder / "twin", folder / "task.yaml"
    if not task.exists():
        truetwin.demonstrate_pick_place(shown, count=5, arm=ARM, force=True)
        truetwin.fit(shown, twin, force=True)
        truetwin.annotate(shown, twin, task)
    variants = {
        "twin, with recovery": {"recovery": 0.5},
        "twin, no recovery": {},
        "stock model, with recovery": {"recovery": 0.5, "twin": stock(truetwin.load_twin(twin))},
    }
    for name, options in variants.items():
        made = truetwin.expand(task, folder / name, count=EPISODES, **options)
        row(f"Expanded in the {name}", f"{made.accepted} of {made.attempted}")
    return {name: folder / name for name in variants} | {"the 5 demonstrations": shown}


def graded(dataset: Path, seed: int) -> dict[str, float]:
    kept = dataset.with_name(f"{dataset.name} {seed}.json")
    if not kept.exists():
        start = time.process_time()
        policy = truetwin.imitate_arm(dataset, kept.with_suffix(""), seed=seed, force=True).out
        cpu_s = time.process_time() - start
        success = truetwin.grade("pick-place", policy=policy, seeds=LAYOUTS).success
        kept.write_text(json.dumps(success | {"cpu_s": cpu_s}))
    return json.loads(kept.read_text())


def main(folder: Path) -> None:
    for k, (name, dataset) in enumerate(datasets(folder).items()):
        runs = [graded(dataset, seed) for seed in SEEDS]
        for scenario, bar in (("nominal", 0.85), ("pushes", 0.7)):
            shares = [run[scenario] for run in runs]
            figures = f"{np.mean(shares):.1%} ({', '.join(f'{100 * share:g}' for share in shares)})"
            verdict = () if k else (f">= {bar:.0%}", np.mean(shares) >= bar)
            row(f"{name}: {scenario}", figures, *verdict)
        row("  training", f"{np.mean([run['cpu_s'] for run in runs]):.0f} CPU-s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
