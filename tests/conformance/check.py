"""`make conformance`: the real LeRobot loads, decodes and merges what truetwin records.

This runs in LeRobot's environment, and is given the Python of truetwin's as its argument.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lerobot
import numpy as np
import pandas as pd
import torch
from lerobot.configs import RGBEncoderConfig
from lerobot.datasets.aggregate import aggregate_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

TRUETWIN = Path(sys.argv[1]).absolute()
NAMES = ["shoulder.pos", "elbow.pos", "gripper.pos"]
CAMERAS = {"observation.images.top": (96, 128, 3), "observation.images.wrist": (64, 64, 3)}
LEVELS = 10  # of 255. Neighbouring frames and episodes differ by at least 23.


def truetwin(module, *arguments):
    command = [TRUETWIN, "-m", module, *map(str, arguments)]
    tests = str(Path(__file__).absolute().parents[1])
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": tests}, stdout=sys.stderr)


def generate(out, episodes, *options):
    """Have truetwin make a dataset, and return the frames that it should hold."""
    truetwin("conformance.write", out, episodes, *options)
    return json.loads(out.with_suffix(".json").read_text())


def record_with_lerobot(root, codec):
    """Record two episodes as `lerobot-record` does, and return their frames."""
    vector = {"dtype": "float32", "shape": (3,), "names": NAMES}
    axes = ["height", "width", "channels"]
    features = {"action": dict(vector), "observation.state": dict(vector)}
    features |= {k: {"dtype": "video", "shape": s, "names": axes} for k, s in CAMERAS.items()}
    dataset = LeRobotDataset.create(
        "local/real", 20, features, root, "an_arm", rgb_encoder=RGBEncoderConfig(vcodec=codec)
    )
    planted = []
    for episode in range(2):
        for k in range(6):
            colour = [200 - 30 * k, 60 + 90 * episode, 120]
            vectors = {key: [k, episode, 0.5] for key in ("action", "observation.state")}
            frame = {key: np.float32(values) for key, values in vectors.items()}
            frame |= {key: np.full(shape, colour, np.uint8) for key, shape in CAMERAS.items()}
            dataset.add_frame(frame | {"task": "By hand"})
            corners = dict.fromkeys(CAMERAS, (colour, colour))
            planted.append({"task": "By hand", "vectors": vectors, "corners": corners})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return planted


def write_old_dataset(root):
    """Write one episode in v2.1, which LeRobot now only converts, and return its frames."""
    frame = np.arange(4)
    columns = {
        "action": np.float32(frame[:, None] + [0, 1, 2]),
        "timestamp": np.float32(frame / 20),
    }
    columns |= {"frame_index": frame, "index": frame}
    columns |= {"episode_index": 0 * frame, "task_index": 0 * frame}
    wide = {key: values.reshape(4, -1) for key, values in columns.items()}
    features = {
        key: {"dtype": str(values.dtype), "shape": values.shape[1:], "names": None}
        for key, values in wide.items()
    }
    stats = {
        key: {name: getattr(values, name)(0).tolist() for name in ("min", "max", "mean", "std")}
        | {"count": [4]}
        for key, values in wide.items()
    }
    path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    info = {"codebase_version": "v2.1", "fps": 20, "robot_type": "an_arm", "features": features}
    info |= {f"total_{what}": 1 for what in ("episodes", "tasks", "chunks")}
    info |= {"total_frames": 4, "total_videos": 0, "data_path": path, "video_path": None}
    documents = {
        "info.json": info | {"chunks_size": 1000},
        "tasks.jsonl": {"task_index": 0, "task": "Old"},
        "episodes.jsonl": {"episode_index": 0, "tasks": ["Old"], "length": 4},
        "episodes_stats.jsonl": {"episode_index": 0, "stats": stats},
    }
    for part in ("meta", "data/chunk-000"):
        (root / part).mkdir(parents=True)
    for name, document in documents.items():
        (root / "meta" / name).write_text(json.dumps(document) + "\n")
    table = pd.DataFrame({key: list(values) for key, values in columns.items()})
    table.to_parquet(root / path.format(episode_chunk=0, episode_index=0))
    return [
        {"task": "Old", "vectors": {"action": a}, "corners": {}} for a in wide["action"].tolist()
    ]


def compare(root, planted, what, whole=True):
    """Read every frame with each of LeRobot's decoders."""
    worst = 0.0
    for backend in ("pyav", "torchcodec"):
        dataset = LeRobotDataset("local/any", root, video_backend=backend)
        assert len(dataset) == len(planted) if whole else 0 < len(dataset) < len(planted)
        for row, expected in enumerate(planted[: len(dataset)]):
            item = dataset[row]
            assert (item["index"], item["task"]) == (row, expected["task"])
            for key, values in expected["vectors"].items():
                assert item[key].tolist() == values, (row, key)
            for key, corners in expected["corners"].items():
                seen = 255 * item[key].numpy()[:, [4, -4], [4, -4]].T
                worst = max(worst, np.abs(seen - corners).max())
                assert worst <= LEVELS, (backend, row, key, seen, corners)
    size = f"{dataset.num_episodes} episodes, {len(dataset)} frames"
    print(f"ok: {what} ({size}; pixels within {worst:.0f} of 255)", flush=True)
    return dataset


def check_training_batch(root, planted):
    offsets = {"action": [0, 1 / 30, 2 / 30]}
    dataset = LeRobotDataset("local/any", root, episodes=[1, 5], delta_timestamps=offsets)
    batch = next(iter(torch.utils.data.DataLoader(dataset, batch_size=4)))
    assert batch["action"].shape == (4, 3, 6)
    assert batch["episode_index"].tolist() == [1] * 4
    actions = np.array([frame["vectors"]["action"] for frame in planted])
    np.testing.assert_allclose(dataset.meta.stats["action"]["std"], actions.std(axis=0))
    print("ok: batches chunks of actions from chosen episodes, with the right statistics")


def check_own_loop(scratch):
    """A user's loop records episodes with several texts, in two runs."""
    truetwin("conformance.own_loop", scratch / "loop")
    planted = json.loads((scratch / "loop.json").read_text())
    dataset = compare(scratch / "loop", planted, "loads a user's own loop, with several task texts")
    texts = list(dict.fromkeys(frame["task"] for frame in planted))
    assert dataset.meta.total_tasks == len(texts) > 2
    assert [dataset.meta.get_task_index(text) for text in texts] == list(range(len(texts)))
    for episode in dataset.meta.episodes:
        assert episode["tasks"] == [planted[episode["dataset_from_index"]]["task"]]
    twice = merge(scratch / "loop-twice", scratch / "loop", scratch / "loop")
    compare(twice, 2 * planted, "keeps each episode's text in a merge")


def merge(out, *roots):
    aggregate_datasets([f"local/{r.name}" for r in roots], "local/merged", list(roots), out)
    return out


def check_expansion(scratch):
    """LeRobot records a demonstration, and merges it with what truetwin makes of that."""
    truetwin("conformance.demonstrate", scratch)
    shown, real = json.loads((scratch / "shown.json").read_text()), scratch / "shown"
    vector = {"dtype": "float32", "shape": (6,), "names": shown.pop("names")}
    features = {key: dict(vector) for key in shown}
    features |= {
        k: {"dtype": "video", "shape": s, "names": ["height", "width", "channels"]}
        for k, s in CAMERAS.items()
    }
    dataset = LeRobotDataset.create("local/real", 30, features, real, "so_follower")
    for values in zip(*shown.values(), strict=True):
        frame = {key: np.float32(own) for key, own in zip(shown, values, strict=True)}
        frame |= {key: np.zeros(shape, np.uint8) for key, shape in CAMERAS.items()}
        dataset.add_frame(frame | {"task": "By hand"})
    dataset.save_episode(parallel_encoding=False)
    dataset.finalize()

    task, units = scratch / "task.yaml", "deg,gripper=deg"
    truetwin(
        "truetwin", "annotate", real, "--twin", scratch / "twin", "--units", units, "--out", task
    )
    own, alike = scratch / "expanded", scratch / "alike"
    truetwin("truetwin", "expand", task, "--count", 2, "--cameras", "front,wrist", "--out", own)
    truetwin("truetwin", "expand", task, "--count", 2, "--source-features", "--out", alike)
    for root, episodes, what in (
        (own, 2, "loads and decodes the output of expand"),
        (merge(scratch / "together", real, alike), 3, "merges that with its source"),
    ):
        dataset = LeRobotDataset("local/any", root)
        assert dataset.num_episodes == episodes
        red, green, _ = dataset[len(dataset) - 150]["observation.images.wrist"]
        assert (red > 2 * green).float().mean() > 0.01, "The wrist camera misses the held object."
        assert all(dataset[row]["action"].shape == (6,) for row in range(len(dataset)))
        print(f"ok: {what} ({episodes} episodes, {len(dataset)} frames)", flush=True)


def main(scratch):
    print(f"lerobot {lerobot.__version__}, torch {torch.__version__}", flush=True)
    planted = generate(scratch / "own", 10)
    compare(scratch / "own", planted, "loads and decodes a dataset")
    check_training_batch(scratch / "own", planted)
    planted = generate(scratch / "killed", 7, "--unfinished")
    compare(scratch / "killed", planted, "loads a dataset whose writer died", whole=False)
    check_own_loop(scratch)

    for codec in ("libsvtav1", "h264", "hevc"):
        real, ours = scratch / f"real-{codec}", scratch / f"ours-{codec}"
        by_hand = record_with_lerobot(real, codec)
        planted = generate(ours, 6, "--like", real)
        merged = merge(scratch / f"merged-{codec}", real, ours)
        compare(merged, by_hand + planted, f"merges its own {codec} recording with ours")
        again = merge(scratch / f"again-{codec}", ours, merged)
        compare(again, planted + by_hand + planted, "merges ours with that result")
        for dataset in (real, ours, merged):
            truetwin("truetwin", "verify", dataset)
        print("ok: truetwin verify passes its recording, ours, and the two merged")

    old, ours = scratch / "old", scratch / "ours-old"
    planted = write_old_dataset(old) + generate(ours, 2, "--like", old)
    truetwin("truetwin", "verify", old)
    convert_dataset("local/old", root=old, push_to_hub=False)
    compare(merge(scratch / "merged-old", old, ours), planted, "merges a converted v2.1 with ours")
    check_expansion(scratch)
    print("Conformance passed.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
