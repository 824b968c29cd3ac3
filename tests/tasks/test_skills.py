"""Each skill from demonstrations to a dataset, against the stand-in's known things."""

import json
import math
from functools import cache

import mujoco
import numpy as np
import pyarrow.parquet as pq
import pytest
from support.demos import PICK, PLACE, TABLE_M, annotated, edited, show
from support.twins import make_twin

import truetwin
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.robots.poses import from_vectors, inverse, tilt_of, upright, yaw_of
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop
from truetwin.tasks.task_file import load_task
from truetwin.twin.store import write_twin
from truetwin.worlds.pickplace.chores import CHORES, gripper
from truetwin.worlds.pickplace.world import StandInWorld

POSES, STATE = "observation.environment_state", "observation.state"
FOUND = {name: "place" if name == "side" else name for name in CHORES}
TEXTS = {
    "drop": "Put the cube in the box.",
    "stack": "Stack the red cube.",
    "push": "Push the box.",
    "swing": "close_the_lid",
    "slide": "Open the drawer.",
}


@cache
def frames_of(skill):
    return StandInWorld(1, skill=skill).demonstration(0, 0)


def task_of(folder, skill, poses=True, text=None):
    world, frames = StandInWorld(1, skill=skill), frames_of(skill)
    features = {key: own for key, own in world.features.items() if poses or key != POSES}
    for name in ("shown", "twin"):
        (folder / name).mkdir()
    shown = [{key: frames[key] for key in features}]
    write_lerobot(
        folder / "shown", features, shown, fps=30, task=text or "Do it.", robot_type="so101"
    )
    write_twin(make_twin(), folder / "twin")
    return truetwin.annotate(folder / "shown", folder / "twin", folder / "task.yaml")


def episodes_in(dataset):
    table = pq.read_table(next(dataset.glob("data/**/*.parquet")))
    numbers = table["episode_index"].to_numpy()
    columns = {key: np.array(table[key].to_pylist()) for key in (POSES, STATE, "action")}
    return [{key: own[numbers == k] for key, own in columns.items()} for k in np.unique(numbers)]


def has_happened(skill, poses):
    """Judge the stored poses of an episode, by the stand-in's true sizes."""
    first, last = from_vectors(poses[[0, -1], :7].astype(float))
    way_m, target_m = (inverse(first) @ last)[:3, 3], poses[-1, poses.shape[1] // 2 :][:3]
    return {
        "hold": last[2, 3] > first[2, 3] + 0.04,
        "stack": math.dist(last[:3, 3], poses[-1, 7:10] + [0, 0, 0.0275]) < 0.012,
        "push": way_m[1] < -0.04 and poses[:, 2].max() < first[2, 3] + 0.002,
        "swing": tilt_of(first) > 0.9 and tilt_of(last) < 0.2,
        "slide": math.dist(way_m, [0, -0.06, 0]) < 0.012,
        "drop": np.ptp(poses[:, 2]) > 0.04 and math.dist(last[:3, 3], target_m) < 0.04,
    }.get(skill, math.dist(last[:3, 3], target_m) < 0.01)


@pytest.mark.parametrize(
    "skill",
    [
        own if own in ("hold", "push", "swing") else pytest.param(own, marks=pytest.mark.slow)
        for own in CHORES
    ],
)
def test_a_skill_is_found_replayed_expanded_and_graded(tmp_path, skill):
    result = task_of(tmp_path, skill)
    (move,) = load_task(result.out)[0].used[0].moves
    assert (move.skill, result.succeeded) == (FOUND[skill], ["0"])
    assert truetwin.replay(result.out).passed

    made = truetwin.expand(result.out, tmp_path / "out", count=3, recovery=0.5, workers=1)
    assert made.attempted <= 4
    assert all(has_happened(skill, own[POSES]) for own in episodes_in(made.out))
    assert truetwin.verify(made.out).passed

    env = truetwin.TaskEnv(result.out, episode=0)
    told = env.reset()[0][POSES]
    assert told[:7] == pytest.approx(frames_of(skill)[POSES][0, :7], abs=0.03)
    actions = np.pad(frames_of(skill)["action"], ((0, 20), (0, 0)), "edge")
    assert any(env.step(action)[2] for action in actions)
    graded = truetwin.grade(
        result.out, policy=lambda seen: seen[STATE], seeds=1, scenario="nominal"
    )
    assert graded.policies[0].failures("nominal")["reach"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("skill", TEXTS)
def test_without_poses_the_tasks_words_tell_the_skill(tmp_path, skill):
    result = task_of(tmp_path, skill, poses=False, text=TEXTS[skill])
    assert load_task(result.out)[0].used[0].moves[0].skill == skill
    made = truetwin.expand(result.out, tmp_path / "out", count=3, workers=1)
    assert made.attempted <= 4
    assert pq.read_table(made.out / "meta/tasks.parquet").num_rows == 1
    assert TEXTS[skill] in json.dumps(pq.read_table(made.out / "meta/tasks.parquet").to_pylist())


def test_a_sweep_that_nothing_calls_a_push_is_none(tmp_path):
    assert "--instruction" in task_of(tmp_path, "push", poses=False).flagged["0"][0]


@pytest.mark.parametrize(
    "joint",
    [
        Articulation(kind="hinge", axis=(0, 0, 2), pivot_m=(0.05, 0.01, 0), range=(-0.2, 0.8)),
        Articulation(kind="slide", axis=(1, 1, 0), range=(-0.01, 0.05)),
    ],
)
def test_a_part_stays_until_it_is_forced_and_then_follows_its_joint_to_its_stop(joint):
    item = Item(
        "door", Shape("box", (0.1, 0.01, 0.05), offset_m=(0.1, 0, 0)), 0.8, 700, joint=joint
    )
    scene, mount = Tabletop(gripper(), [item], [], 1, 0.02), upright([0.6, 0.3, 0.1], 0.7)
    data, start = mujoco.MjData(scene.model), mount @ joint.pose(0.02)
    scene.begin(data, Arrangement(0.0, [], start[None], mounts={0: mount}), np.zeros(6))
    way = mount[:3, :3] @ joint.sweep_m(np.array([0.1, 0, 0]))
    ends = []
    for newtons in (0.0, 1.0):
        data.xfrc_applied[scene.object_bodies[0][0], :3] = newtons * way / np.linalg.norm(way)
        mujoco.mj_step(scene.model, data, 300)
        ends.append(from_vectors(data.qpos[scene.object_qpos])[0])
    assert ends[0] == pytest.approx(start, abs=1e-4)
    if joint.kind == "hinge":
        assert yaw_of(ends[1]) == pytest.approx(0.7 + 0.8, abs=0.01)
        assert ends[1] @ [0.05, 0.01, 0, 1] == pytest.approx(mount @ [0.05, 0.01, 0, 1], abs=3e-4)
    else:
        assert (inverse(mount) @ ends[1])[:3, 3] == pytest.approx([0.0354, 0.0354, 0], abs=5e-4)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("task"), [show()]).out


def test_a_pole_that_is_too_tall_to_pass_over_is_gone_around(task, tmp_path):
    x, y = np.add(PICK[:2], PLACE[:2]) / 2 + [0.025, 0]
    pole = {
        "shape": "cylinder",
        "width_m": 0.016,
        "height_m": 1.0,
        "position_m": [float(x), float(y), TABLE_M],
    }
    barred = edited(task, "pole", obstacles={"pole": pole})
    made = truetwin.expand(barred, tmp_path / "out", count=1, xy_range=0, yaw_range=0, workers=1)
    path_m = episodes_in(made.out)[0][POSES][:, :3]
    assert made.attempted == 1
    assert path_m[np.abs(path_m[:, 1] - y).argmin(), 0] < x - 0.035
    assert path_m[-1, :2] == pytest.approx(PLACE[:2], abs=0.008)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"skill": "throw"}, "there is no skill 'throw'. Choose from swing"),
        ({"skill": "push"}, "the skill push has the frames approach, close, transport"),
        ({"onto": "object"}, "`onto` must be another object"),
    ],
)
def test_a_move_that_does_not_suit_its_skill_is_named(task, tmp_path, changes, message):
    wrong = edited(
        task, "wrong", **{f"demonstrations__0__moves__0__{k}": v for k, v in changes.items()}
    )
    with pytest.raises(TaskError, match=message):
        truetwin.expand(wrong, tmp_path / "out")


@pytest.mark.slow
def test_a_policy_from_five_demonstrations_succeeds_on_the_stand_in(tmp_path):
    shown = truetwin.demonstrate_pick_place(tmp_path / "shown", arm=1, skill="hold").out
    truetwin.fit(shown, tmp_path / "twin", search=False)
    task = truetwin.annotate(shown, tmp_path / "twin", tmp_path / "task.yaml").out
    truetwin.expand(task, tmp_path / "dataset", count=150, recovery=0.3, workers=1)
    policy = truetwin.imitate_arm(tmp_path / "dataset", tmp_path / "policy", steps=5000).out
    graded = truetwin.grade("pick-place", policy=policy, seeds=20, scenario="nominal", workers=1)
    assert graded.success["nominal"] >= 0.8
