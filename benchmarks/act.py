"""LeRobot's ACT, trained on an expanded dataset, in `grade` and in `lerobot-eval`.

Run it with the Python of `make conformance`. Pass a folder to be able to resume.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import truetwin
from benchmarks.common import SHARED, row, twin_of
from truetwin.worlds.grading.grade import wilson

EPISODES, STEPS, LAYOUTS = 400, 14_000, 100
SMALL_ACT = {
    "type": "act",
    "device": "cpu",
    "push_to_hub": "false",
    "dim_model": 128,
    "n_heads": 4,
    "dim_feedforward": 256,
    "n_encoder_layers": 2,
    "use_vae": "false",
    "dropout": 0,
    "chunk_size": 40,
    "n_action_steps": 40,
}
# ACT's own preset is for a hundred thousand steps. A short training needs a high rate that decays.
SCHEDULE = {
    "use_policy_training_preset": "false",
    "optimizer__type": "adamw",
    "optimizer__lr": 1e-3,
    "optimizer__weight_decay": 1e-4,
    "scheduler__type": "cosine_annealing_with_warmup",
    "scheduler__num_warmup_steps": 200,
}


def lerobot(verb: str, **flags: object) -> None:
    command = [sys.executable, "-m", f"lerobot.scripts.lerobot_{verb}"]
    command += [f"--{key.replace('__', '.')}={value}" for key, value in flags.items()]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])


def main(folder: Path) -> None:
    task, dataset, trained = folder / "task.yaml", folder / "dataset", folder / "act"
    if not task.exists():
        twin_of("so101_tape", folder)
        first = truetwin.LogOptions(episodes="0:1")
        truetwin.annotate(SHARED / "data/so101_tape", folder / "so101_tape", task, options=first)
    truetwin.expand(task, dataset, count=EPISODES, recovery=0.5)
    if not trained.exists():
        lerobot(
            "train",
            dataset__repo_id="local/dataset",
            dataset__root=dataset,
            output_dir=trained,
            batch_size=64,
            num_workers=0,
            steps=STEPS,
            trackio__enable="false",
            **SCHEDULE,
            **{f"policy__{key}": value for key, value in SMALL_ACT.items()},
        )
    result = truetwin.grade(task, out=folder / "graded", policy=trained, seeds=LAYOUTS, force=True)
    (ours,) = result.policies
    low, high = ours.interval("nominal")
    success = ours.success["nominal"]
    row("ACT in grade", f"{success:.0%} ({low:.0%} to {high:.0%})", ">= 70%", success >= 0.7)
    for scenario, share in list(ours.success.items())[1:]:
        row(f"  {scenario}", f"{share:.0%}")
    print("  Failures:", ours.failures("nominal"))

    truetwin.export(task, folder / "env", to="lerobot", force=True)
    lerobot(
        "eval",
        policy__path=trained / "checkpoints/last/pretrained_model",
        env__type="envhub",
        env__hub_path=folder / "env",
        env__trust_remote_code="true",
        env__make_env_kwargs=json.dumps({"cameras": {"front": [96, 72]}}),  # It reads no image.
        eval__n_episodes=LAYOUTS,
        eval__batch_size=10,
        eval__use_async_envs="false",
        output_dir=folder / "evaluated",
    )
    info = json.loads((folder / "evaluated/eval_info.json").read_text())
    theirs = info["overall"]["pc_success"] / 100
    least, most = wilson(theirs, LAYOUTS)
    figures = f"{theirs:.0%} ({least:.0%} to {most:.0%})"
    row("In lerobot-eval, on other layouts", figures, "overlaps", least <= high and low <= most)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
