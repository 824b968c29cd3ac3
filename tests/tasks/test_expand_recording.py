"""`expand` with cameras, workers and Ray, and under kills."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from support.cluster import local_ray, ray_nodes
from support.demos import annotated, edited, show
from support.expanded import episodes_of, journal_of
from support.jobs import wait_until
from support.twins import make_twin

import truetwin
from truetwin.core.workers.pool import AHEAD
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.vision.pictures.looks import CameraLooks, Looks, looks_bytes
from truetwin.vision.pictures.stage import TableDisc

COUNT = 14


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("task")).out


@pytest.fixture(scope="module")
def alone(task):
    return contents(truetwin.expand(task, task.parent / "alone", count=COUNT, workers=1).out)


def contents(dataset):
    files = filter(Path.is_file, dataset.rglob("*"))
    return {file.relative_to(dataset): file.read_bytes() for file in files}


def images(dataset, camera):
    (file,) = dataset.glob(f"videos/observation.images.{camera}/*/*.mp4")
    with av.open(file) as video:
        return np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)], int)


def started(task, out, episodes, *flags, count=COUNT):
    """Start the command, and return once it has confirmed that many attempts."""
    command = [sys.executable, "-m", "truetwin", "expand", task, "--count", count, "--out", out]
    process = subprocess.Popen([*map(str, command), *flags], stdout=subprocess.DEVNULL)
    journal = out / "truetwin/journal.jsonl"
    while not journal.exists() or journal.read_bytes().count(b"\n") < episodes:
        assert process.poll() is None
        time.sleep(0.01)
    return process


def busy_ray_workers():
    """Return the workers of the Ray that this test started, and no other process."""
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid=,ppid=,args="], text=True)
    rows = [line.split(None, 2) for line in listing.splitlines()]
    parents, ours = {int(pid): int(parent) for pid, parent, _ in rows}, {os.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in ours} - ours:
        ours |= more
    relays = {int(pid) for pid, _, args in rows if args.startswith("ray::")} & ours
    return sorted(relays & set(parents.values()))


@pytest.mark.slow
@pytest.mark.slow
def test_a_killed_run_resumes_on_two_workers_to_the_same_bytes(task, alone, tmp_path):
    out = tmp_path / "out"
    with started(task, out, 3, "--workers", "1") as process:
        process.kill()
    assert truetwin.verify(out).status == "unfinished"
    with started(task, out, 0, "--workers", "2") as process:
        assert process.wait() == 0
    assert contents(out) == alone


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it lists processes with Linux's ps")
def test_ray_gives_the_same_bytes_though_a_worker_is_killed(task, alone, tmp_path):
    out = tmp_path / "out"
    with local_ray() as address, started(task, out, 2, "--cluster", address) as process:
        os.kill(busy_ray_workers()[0], signal.SIGKILL)
        assert process.wait() == 0
    assert contents(out) == alone


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it lists processes with Linux's ps")
def test_two_nodes_give_the_same_bytes_though_one_is_lost(task, tmp_path):
    out, count = tmp_path / "out", 3 * AHEAD + 12
    with (
        ray_nodes(1, 1) as ray,
        started(task, out, 6, "--cluster", ray.address, count=count) as process,
    ):
        try:
            process.send_signal(signal.SIGSTOP)  # So that the loss comes with work left to do.
            assert len(journal_of(out)) + 2 * AHEAD < count
            assert len(busy_ray_workers()) == 2
            ray.lose_a_node()
            wait_until(lambda: len(busy_ray_workers()) == 1)
            process.send_signal(signal.SIGCONT)
            assert process.wait(600) == 0
        finally:
            process.kill()
    alone = truetwin.expand(task, tmp_path / "alone", count=count, workers=1).out
    assert contents(out) == contents(alone)


def test_a_camera_sees_the_object_where_a_pinhole_would(task, tmp_path):
    top = {
        "position_m": [0.3, 0, 0.4],
        "look_at_m": [0.3, 0, 0],
        "up": [1, 0, 0],
        "fov_deg": 40,
        "width": 160,
        "height": 128,
    }
    filmed = edited(
        task, "filmed", cameras__top=top, cameras__wrist__width=64, cameras__wrist__height=48
    )
    out = truetwin.expand(
        filmed, tmp_path / "out", count=1, cameras=["top", "wrist"], workers=1
    ).out
    poses, seen = episodes_of(out)[0]["observation.environment_state"], images(out, "top")
    assert seen.shape == (len(poses), 128, 160, 3)
    for k in (0, -1):
        (x, y, z), (red, green, _) = poses[k, :3], seen[k].transpose(2, 0, 1)
        per_m = 64 / np.tan(np.radians(20)) / (0.4 - z)
        where = np.argwhere(red > 2 * green).mean(axis=0) + 0.5
        assert where == pytest.approx([64 - per_m * (x - 0.3), 80 - per_m * y], abs=2)
    at = journal_of(out)[-1]["record"]["phases"][0]
    red, green, _ = images(out, "wrist")[at["transport"] : at["lower"]].transpose(3, 0, 1, 2)
    held = red > 2 * green
    assert held.mean() > 0.01
    assert (held != held[0]).mean() < 0.01  # It rides with the gripper.
    assert truetwin.verify(out).passed


@pytest.mark.parametrize(
    ("cameras", "warned"),
    [([], ["The demonstrations have video"]), (["wrist"], ["No real video"]), (["front"], [])],
)
def test_a_filmed_task_warns_of_dropped_video_and_of_a_guessed_camera(
    task, tmp_path, cameras, warned
):
    looks = Looks(TableDisc((0.0, 0.0, 0.0), 1.0), cameras={"front": CameraLooks()})
    task.with_name("seen.looks").write_bytes(looks_bytes(looks))
    sizes = {f"cameras__{own}__{side}": 48 for own in cameras for side in ("width", "height")}
    filmed = edited(task, "seen", looks="seen.looks", **sizes)
    result = truetwin.expand(filmed, tmp_path / "out", count=1, cameras=cameras, workers=1)
    starts = ("The demonstrations have video", "No real video")
    assert [own for own in starts if own in " ".join(result.warnings)] == warned


def test_looks_vary_between_episodes_only_on_request_and_leave_the_motion_alone(task, tmp_path):
    small = edited(task, "small", cameras__front__width=64, cameras__front__height=48)
    tables, actions = [], []
    for vary in (False, True):
        out = truetwin.expand(
            small, tmp_path / str(vary), count=2, cameras=["front"], vary_looks=vary, workers=1
        ).out
        tables.append(images(out, "front")[[0, -1], :4, :4].mean(axis=(1, 2)))
        actions.append(episodes_of(out)[1]["action"])
    assert (
        np.abs(np.diff(tables[0], axis=0)).max() < 3 < 8 < np.abs(np.diff(tables[1], axis=0)).max()
    )
    assert np.array_equal(*actions)


@pytest.fixture
def source(tmp_path):
    """A LeRobot dataset in degrees, which lists its commands backwards and has a camera."""
    shown, folder = show(), tmp_path / "source"
    names = tuple(f"{name}.pos" for name in make_twin().joint_names)
    vectors = {"action": Feature(names[::-1]), "observation.state": Feature(names)}
    frames = {
        "action": np.degrees(shown.commands)[:, ::-1],
        "observation.state": np.degrees(shown.rollout.readings[:-1]),
    }
    folder.mkdir()
    write_lerobot(folder, vectors, [frames], fps=30, task="Mine", robot_type="so_follower")
    info = json.loads((folder / "meta/info.json").read_text())
    about = {"video.codec": "h264", "video.pix_fmt": "yuv420p", "video.fps": 30}
    info["features"]["observation.images.laptop"] = {
        "dtype": "video",
        "shape": [48, 64, 3],
        "names": ["height", "width", "rgb"],
        "info": about,
    }
    (folder / "meta/info.json").write_text(json.dumps(info))
    options = truetwin.LogOptions(units="deg,gripper=deg")
    truetwin.annotate(folder, make_twin(), tmp_path / "task.yaml", options=options)
    return folder


def test_source_features_are_copied_to_the_letter(source, tmp_path):
    flags = {"count": 1, "twin": make_twin(), "source_features": True, "workers": 1}
    out = truetwin.expand(tmp_path / "task.yaml", tmp_path / "out", **flags).out
    theirs, ours = (json.loads((root / "meta/info.json").read_text()) for root in (source, out))
    assert [ours[key] for key in ("features", "fps", "robot_type")] == [
        theirs[key] for key in ("features", "fps", "robot_type")
    ]
    (frames,) = episodes_of(out)
    assert frames["action"][0, ::-1] == pytest.approx(frames["observation.state"][0], abs=4)
    assert images(out, "laptop").shape[1:] == (48, 64, 3)

    theirs["features"]["observation.force"] = {"dtype": "float32", "shape": [6], "names": None}
    (source / "meta/info.json").write_text(json.dumps(theirs))
    with pytest.raises(TaskError, match=r"observation\.force"):
        truetwin.expand(tmp_path / "task.yaml", tmp_path / "other", **flags)
