"""Does success in the twin predict success on the arm? From simulation to simulation.

The twin and its task are made from ten demonstrations on a stand-in, with every default. Each
policy then runs on the stand-in, in the twin, and in the maker's model. Pass a folder to be able
to resume, and after it the number of another stand-in.
"""

import json
import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import truetwin
from benchmarks import standin_table as real
from benchmarks.common import row
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.tasks.scene.naming import pose_names
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import library
from truetwin.twin.store import write_twin

ARM, SHOWN, LAYOUTS, STEPS = 1, 10, 100, 4000
SHOWN_WITHIN = np.array([0.02, 0.02, math.radians(12)])
TRIED_WITHIN = np.array([0.05, 0.05, math.radians(30)])  # of a demonstration, as a task has it
FROM_THE_ARM, FROM_THE_TWIN = (10, 30, 100), (30, 300)  # episodes that policies are trained on
SCRIPTED = {
    "correcting by the encoders": {"correction": 3.0},
    "open loop": {},
    "three times as fast": {"pace": 3.0},
    "five times as fast": {"pace": 5.0},
    "aiming 5 mm off at random": {"correction": 3.0, "shaky_m": 0.005},
    "aiming 12 mm off at random": {"correction": 3.0, "shaky_m": 0.012},
    "gripping 15 mm high": {"aim_m": (0.0, 0.0, 0.015)},
    "gripping loosely": {"correction": 3.0, "shut": 0.2},
}


def layouts(count: int, seed: int, within: np.ndarray, around: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return around[rng.integers(len(around), size=count)] + within * rng.uniform(
        -1, 1, (count, 2, 3)
    )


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


def record(arm: int, spots: np.ndarray, folder: Path) -> Path:
    """Keep the demonstrations that succeed, as a person would."""
    if not folder.exists():
        joints = Feature(tuple(f"{name}.pos" for name in real.JOINTS))
        features = {
            real.ACTION: joints,
            real.STATE: joints,
            real.POSES: Feature(pose_names(["object"])),
        }
        shown = (real.demonstration(arm, own) for own in spots)
        episodes = [frames for frames, succeeded in shown if succeeded]
        folder.mkdir(parents=True)
        write_lerobot(
            folder, features, episodes, fps=real.FPS, task="Move the cube.", robot_type="so101"
        )
    return folder


def main(folder: Path, arm: int) -> None:
    shown = layouts(SHOWN, 0, SHOWN_WITHIN, real.SPOTS[None])
    task, makers = folder / "task.yaml", folder / "makers.yaml"
    if not (folder / "twin").exists():
        truetwin.fit(record(arm, shown, folder / "shown"), folder / "twin")
        (folder / "stock").mkdir()
        write_twin(stock(truetwin.load_twin(folder / "twin")), folder / "stock")
    if not task.exists():
        truetwin.annotate(folder / "shown", folder / "twin", task, force=True)
        makers.write_text(task.read_text().replace("twin: twin", "twin: stock"))

    policies = {f"Scripted, {name}": real.Operator(**options) for name, options in SCRIPTED.items()}
    for source, counts in (("stand-in", FROM_THE_ARM), ("twin", FROM_THE_TWIN)):
        for count in counts:
            data, trained = folder / f"{source} {count}", folder / f"policy {source} {count}"
            if not trained.exists():
                if source == "twin":
                    truetwin.expand(task, data, count=count, workers=1)
                else:
                    record(arm, layouts(count, count, TRIED_WITHIN, shown), data)
                truetwin.imitate_arm(data, trained, steps=STEPS)
            policies[f"Trained on {count} episodes of the {source}"] = truetwin.load_policy(trained)

    env = truetwin.TaskEnv(task)
    seconds, tried = env.max_steps / env.fps, layouts(LAYOUTS, 1, TRIED_WITHIN, shown)

    def on_the_arm(policy) -> float:
        step = getattr(policy, "step", policy)
        return np.mean(
            [policy.reset() or real.succeeds(arm, spots, step, seconds) for spots in tried]
        )

    def in_task(file: Path, policy) -> float:
        graded = truetwin.grade(file, policy=policy, scenario="nominal", seeds=LAYOUTS, workers=1)
        return graded.success["nominal"]

    def kept(name: str, measure, *arguments) -> float:
        if not (file := folder / f"{name}.json").exists():
            file.write_text(json.dumps(float(measure(*arguments))))
        return json.loads(file.read_text())

    row("Success, %", "stand-in, twin, maker's")
    shares = []
    for name, policy in policies.items():
        shares.append(
            [kept(f"arm {name}", on_the_arm, policy)]
            + [kept(f"{file.stem} {name}", in_task, file, policy) for file in (task, makers)]
        )
        row(name, "".join(f"{100 * share:6.0f}" for share in shares[-1]))
    truth, *predictions = np.transpose(shares)
    for k, (name, own) in enumerate(
        zip(("The twin", "The maker's model"), predictions, strict=True)
    ):
        r, gap = np.corrcoef(truth, own)[0, 1], 100 * np.abs(truth - own).mean()
        row(f"{name}: Pearson's r", f"{r:.3f}", *(() if k else (">= 0.92", r >= 0.92)))
        row(f"{name}: mean gap, points", f"{gap:.1f}", *(() if k else ("<= 10", gap <= 10)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        place, arm = [*sys.argv[1:], *[scratch, ARM][len(sys.argv) - 1 :]]
        main(Path(place), int(arm))
