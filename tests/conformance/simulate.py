"""`make conformance`: LeRobot runs in an exported task, and `grade` runs its checkpoints.

This runs in LeRobot's environment, where truetwin is installed beside it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from play import JOINTS, RANGES, UPRIGHT, run, ticks_of
from safetensors.torch import load_file, save_file
from servos import Servos

import truetwin
from truetwin.tasks.policies.checkpoint import Checkpoint

STATE, FRONT, WRIST = "observation.state", "observation.images.front", "observation.images.wrist"
CHECKPOINT = Path("act/checkpoints/last/pretrained_model")
ENV = ("env.type=envhub", "env.hub_path=moved", "env.trust_remote_code=true")
ROBOT = ("robot.type=sim", *(f"robot.{flag}" for flag in ENV))
QUIET = "play_sounds=false"


def lerobot(verb, *flags):
    command = [
        sys.executable,
        "-m",
        f"lerobot.scripts.lerobot_{verb}",
        *(f"--{own}" for own in flags),
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=900, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def prepare():
    truetwin.demonstrate_pick_place("shown", count=3)
    truetwin.fit("shown", "twin", search=False)
    task = truetwin.annotate("shown", "twin", "task.yaml").out
    task.write_text(
        task.read_text().replace("width: 320", "width: 96").replace("height: 240", "height: 64")
    )
    truetwin.expand(task, "dataset", count=2, cameras=["front", "wrist"], workers=1)
    run("export", task, "--to", "lerobot", "--out", "env")
    Path("env").rename("moved")


def calibrated(kind, name):
    """Return the flags of an arm whose calibration is that of the mock servos."""
    motors = {
        joint: {
            "id": k + 1,
            "drive_mode": 0,
            "homing_offset": 0,
            "range_min": low,
            "range_max": high,
        }
        for k, (joint, (low, high)) in enumerate(zip(JOINTS, RANGES.tolist(), strict=True))
    }
    Path(f"{name}.json").write_text(json.dumps(motors))
    return f"{kind}.id={name}", f"{kind}.calibration_dir=."


def a_leader_teleoperates_and_records():
    with Servos(RANGES, ticks_of(UPRIGHT)) as leader:
        teleop = (
            "teleop.type=so101_leader",
            f"teleop.port={leader.port}",
            *calibrated("teleop", "leader"),
        )
        lerobot("teleoperate", *ROBOT, *teleop, "fps=30", "teleop_time_s=0.5")
        dataset = (
            "repo_id=local/recorded",
            "root=recorded",
            "single_task=Rise.",
            "push_to_hub=false",
        )
        lengths = "num_episodes=2", "episode_time_s=2", "reset_time_s=0"
        lerobot(
            "record", *ROBOT, *teleop, QUIET, *(f"dataset.{own}" for own in (*dataset, *lengths))
        )
    recorded = LeRobotDataset("local/recorded", root=next(Path().glob("recorded*")))
    first, last = recorded[0], recorded[len(recorded) - 1]
    assert (recorded.num_episodes, recorded.fps, first[FRONT].shape) == (2, 30, (3, 64, 96))
    assert recorded.features["action"]["names"] == [f"{joint}.pos" for joint in JOINTS]
    assert np.abs(first[STATE].numpy() - UPRIGHT).max() > 30
    assert np.abs(last[STATE].numpy() - UPRIGHT).max() < 5, last[STATE]
    assert (first[FRONT] - last[FRONT]).abs().mean() > 0.01
    print(
        "lerobot-teleoperate and lerobot-record: the twin follows a leader, and the dataset loads."
    )


def a_demonstration_replays_to_success():
    start = 'robot.env.make_env_kwargs={"episode": 1}'
    said = lerobot(
        "replay",
        *ROBOT,
        start,
        QUIET,
        "dataset.repo_id=local/shown",
        "dataset.root=shown",
        "dataset.episode=1",
    )
    assert "Sim episode ended" in said, said[
        -2000:
    ]  # Its time limit is twice the episode's length.
    print("lerobot-replay: a real episode's commands finish the task.")


def a_checkpoint_with_images_acts_alike_in_both():
    small = (
        "dim_model=32 n_heads=2 dim_feedforward=32 n_encoder_layers=1 use_vae=false chunk_size=30"
    )
    small += (
        " n_action_steps=30 type=act device=cpu push_to_hub=false pretrained_backbone_weights=null"
    )
    flags = "output_dir=act", "steps=3", "batch_size=4", "num_workers=0", "trackio.enable=false"
    lerobot(
        "train",
        "dataset.repo_id=local/dataset",
        "dataset.root=dataset",
        *flags,
        *(f"policy.{own}" for own in small.split()),
    )
    episodes = "eval.n_episodes=2", "eval.batch_size=1", "eval.use_async_envs=true", "seed=7"
    lerobot("eval", f"policy.path={CHECKPOINT}", *ENV, *episodes, "output_dir=evaluated")
    (theirs,) = json.loads(Path("evaluated/eval_info.json").read_text())["per_task"]
    flags = "--count", 2, "--public", "--seed", 7, "--workers", 1
    graded = subprocess.run(
        [
            sys.executable,
            "-m",
            "truetwin",
            "grade",
            "task.yaml",
            "--policy",
            "act",
            *map(str, flags),
            "--json",
            "--out",
            "graded",
        ],
        capture_output=True,
        check=True,
    )
    (ours,) = json.loads(graded.stdout)["policies"]
    progress = {
        scenario: [episode["metrics"]["progress"] for episode in own["episodes"]]
        for scenario, own in ours["scenarios"].items()
    }
    evaluated = [episode["metrics"]["progress"] for episode in theirs["metrics"]["per_episode"]]
    # Where the arm ends depends on every image that the network read, and on which camera it was.
    assert np.allclose(progress["nominal"], evaluated, rtol=1e-5), (progress, evaluated)
    assert not np.allclose(progress["bumped-camera"], evaluated, rtol=1e-5), (progress, evaluated)

    env, dataset = (
        truetwin.TaskEnv("moved", cameras=["front", "wrist"]),
        LeRobotDataset("local/dataset", root="dataset"),
    )
    seen = env.reset(seed=0)[0]
    for key, other in ((FRONT, WRIST), (WRIST, FRONT)):
        image = torch.from_numpy(seen[key]).permute(2, 0, 1) / 255
        assert (image - dataset[0][key]).abs().mean() < (image - dataset[0][other]).abs().mean() / 2
    policy = Checkpoint(CHECKPOINT, "", None)
    assert policy.expectations.cameras == {"front": (96, 64), "wrist": (96, 64)}
    print("lerobot-eval and grade: a checkpoint with two cameras moves the arm alike in both.")


def a_checkpoint_is_found_on_the_hub_and_checked():
    cached = Path(os.environ["HF_HOME"], "hub/models--owner--act")
    shutil.copytree(CHECKPOINT, cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    once = "--count", 1, "--scenario", "nominal"
    assert "owner/act succeeds in" in run("grade", "moved", "--policy", "owner/act", *once)
    assert "the Hub did not give" in run("grade", "moved", "--policy", "owner/none", *once, code=2)

    shutil.copytree(CHECKPOINT, "radians")
    file = next(Path("radians").glob("policy_preprocessor*.safetensors"))
    save_file(
        {k: torch.deg2rad(v) if k.startswith(STATE) else v for k, v in load_file(file).items()},
        file,
    )
    assert "other units" in run("grade", "task.yaml", "--policy", "radians", *once, code=2)
    Path("large.yaml").write_text(Path("task.yaml").read_text().replace("width: 96", "width: 128"))
    assert "at 96x64, and here that is 128x64" in run(
        "grade", "large.yaml", "--policy", "act", code=2
    )
    print("grade: a Hub name runs from the cache; other units and image sizes are refused.")


def a_compensated_follower_is_eased_to_its_leader():
    goal = np.add(UPRIGHT, [50, 0, 0, 0, 0, 0])
    plugin = "robot.discover_packages_path=truetwin.control.lerobot", "robot.type=compensated_so101"
    with (
        Servos(RANGES, ticks_of(goal)) as leader,
        Servos(RANGES, ticks_of(UPRIGHT), goals=list(ticks_of(UPRIGHT))) as follower,
    ):
        lerobot(
            "teleoperate",
            *plugin,
            "robot.twin=mock-twin",
            f"robot.port={follower.port}",
            *calibrated("robot", "follower"),
            "teleop.type=so101_leader",
            f"teleop.port={leader.port}",
            *calibrated("teleop", "leader"),
            "fps=30",
            "teleop_time_s=3",
        )
    pans = np.array([goals[0] for _, goals, _, _ in follower.history]) * 360 / 4095
    assert np.abs(np.diff(pans)).max() < 10, pans  # A bare follower would leap all 50 degrees.
    assert abs(follower.ticks[0] - ticks_of(goal)[0]) < 25, follower.ticks
    print("lerobot-teleoperate: a compensated follower is eased to its leader.")


def twin_of_the_mock_servos():
    """The stand-in's twin would be refused for them: its calibration is another."""
    content = json.loads(
        shutil.copytree("twin", Path("mock-twin")).joinpath("twin.json").read_text()
    )
    for channel in content["channels"]:
        channel["range_ticks"] = None
    Path("mock-twin/twin.json").write_text(json.dumps(content))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        prepare()
        twin_of_the_mock_servos()
        a_leader_teleoperates_and_records()
        a_demonstration_replays_to_success()
        a_checkpoint_with_images_acts_alike_in_both()
        a_checkpoint_is_found_on_the_hub_and_checked()
        a_compensated_follower_is_eased_to_its_leader()
