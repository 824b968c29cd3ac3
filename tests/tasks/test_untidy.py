"""Demonstrations as people record them, and bundles that they supply."""

import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.demos import PICK, PLACE, SIZE_M, TABLE_M, annotated, edited, show
from support.twins import make_twin

import truetwin
from truetwin import prototypes
from truetwin.errors import DatasetError, TaskError
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.robots.poses import upright
from truetwin.tasks.generation.units import _lattice
from truetwin.tasks.task_file import load_task

POSES, STILL = "observation.environment_state", {"xy_range": 0, "yaw_range": 0, "workers": 1}


def frames(shown, rows):
    """Return a demonstration of these rows of another."""
    rows = np.arange(len(shown.commands))[rows]
    rollout = replace(shown.rollout, readings=shown.rollout.readings[np.append(rows, rows[-1])])
    return replace(shown, rollout=rollout, commands=shown.commands[rows])


def table_of(dataset):
    return pq.read_table(next(dataset.glob("data/**/*.parquet"))).to_pydict()


def closings(table):
    gripper = np.array(table["action"])[:, 5]
    return int((np.diff((gripper > gripper.max() - 5).astype(int)) < 0).sum())


@pytest.fixture(scope="module")
def tidy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tidy")
    task = annotated(folder).out
    return task, table_of(truetwin.expand(task, folder / "out", count=1, **STILL).out)


@pytest.mark.slow
def test_a_miss_and_a_long_pause_are_left_out_of_what_is_generated(tidy, tmp_path):
    beside = (PICK[0] + 0.04, PICK[1] + 0.03, PICK[2])
    missed = show(((beside, (beside[0], beside[1] - 0.02, PICK[2]), 0.0), (PICK, PLACE, 0.0)))
    missed.rollout.readings[20:200, 5] = np.minimum(
        missed.commands[18:198, 5] * 9 - 0.9, missed.rollout.readings[20:200, 5]
    ).clip(-0.17)
    missed.commands[18:198, 5] = missed.rollout.readings[20:200, 5] - 0.01 * (
        missed.rollout.readings[20:200, 5] < -0.16
    )
    paused = frames(show(), np.r_[:56, [56] * 120, 56 : len(show().commands)])
    for name, shown in (("missed", missed), ("paused", paused)):
        result = annotated(tmp_path / name, [shown])
        (move,) = load_task(result.out)[0].used[0].moves
        assert move.pick.xy_m == pytest.approx(PICK[:2], abs=0.006)
        assert bool(move.skipped) == (name == "missed")
        made = truetwin.expand(result.out, tmp_path / name / "out", count=1, **STILL)
        table = table_of(made.out)
        assert closings(table) == closings(tidy[1])
        assert len(table["action"]) < len(tidy[1]["action"]) + 45 < len(shown.commands)
        assert truetwin.verify(made.out).passed


def test_an_episode_that_ends_while_holding_gives_what_it_has_shown(tmp_path):
    good = show()
    heights_m = good.objects[:-1, 0, 2, 3]
    down = np.flatnonzero(heights_m > heights_m[0] + 0.01)[-1]
    result = annotated(
        tmp_path, [good, frames(good, slice(heights_m.argmax())), frames(good, slice(down))]
    )
    task = load_task(result.out)[0]
    assert [own.moves[0].skill for own in task.used] == ["place", "hold", "place"]
    assert (list(task.objects), task.used[2].moves[0].frames.release) == (["object"], None)
    table = table_of(truetwin.expand(result.out, tmp_path / "out", count=3, **STILL).out)
    lasts = np.flatnonzero(np.diff(table["episode_index"], append=3))
    ends_m = np.array(table[POSES])[lasts, :3]
    assert ends_m[[0, 2]] == pytest.approx(np.tile([*PLACE[:2], TABLE_M + 0.01], (2, 1)), abs=0.008)
    assert ends_m[1, 2] > TABLE_M + 0.05
    assert np.array(table["task_index"])[lasts].tolist() == [0, 1, 0]


@pytest.mark.slow
def test_each_object_keeps_its_size_and_its_text_and_takes_the_same_place_in_an_observation(
    tmp_path,
):
    sizes_m, texts = (
        [SIZE_M, SIZE_M, (0.028, 0.03, 0.025)],
        ["Move the key.", "Move the key.", "Move the die."],
    )
    joints = Feature(make_twin().joint_names)
    episodes = [
        {
            "action": np.degrees(own.commands),
            "observation.state": np.degrees(own.rollout.readings[:-1]),
        }
        for own in (show(size_m=size_m, seed=k) for k, size_m in enumerate(sizes_m))
    ]
    (logs := tmp_path / "logs").mkdir()
    write_lerobot(
        logs, dict.fromkeys(episodes[0], joints), episodes, fps=30, task=texts, robot_type="so101"
    )
    task = truetwin.annotate(logs, make_twin(), tmp_path / "task.yaml").out
    widths_m = [own.width_m for own in load_task(task)[0].objects.values()]
    assert widths_m == pytest.approx([0.016, 0.028], abs=0.002)

    made = truetwin.expand(task, tmp_path / "out", count=3, twin=make_twin(), **STILL)
    table, stored = (
        table_of(made.out),
        pq.read_table(next(made.out.glob("meta/episodes/**/*.parquet"))),
    )
    assert stored["tasks"].to_pylist() == [[text] for text in texts]
    firsts = np.array(table[POSES])[np.array(table["frame_index"]) == 0]
    assert firsts.shape == (3, 14)
    assert firsts[:, :2] == pytest.approx(np.tile(PICK[:2], (3, 1)), abs=0.008)
    env = truetwin.TaskEnv(task, twin=make_twin())
    assert env.reset(options={"episode": 2})[0][POSES][:2] == pytest.approx(PICK[:2], abs=0.008)
    assert env.task_description == texts[2]
    again = truetwin.annotate(
        logs, make_twin(), tmp_path / "again.yaml", scene=edited(task, "own", twin=None)
    )
    assert [own.moves[0].object for own in load_task(again.out)[0].used] == [
        "object",
        "object",
        "object_2",
    ]


def test_the_steps_of_a_leader_are_found_and_none_in_a_smooth_signal():
    rng = np.random.default_rng(0)
    origin, step = _lattice(np.float32(0.3 + 0.0017 * rng.integers(-400, 400, 2000)).astype(float))
    assert (step, (origin - 0.3) / 0.0017 % 1 % 0.999) == pytest.approx(
        (0.0017, 0), abs=1e-3, rel=1e-3
    )
    assert step == pytest.approx(0.0017, rel=1e-4)
    assert _lattice(rng.normal(size=2000))[1] == 0


@pytest.fixture
def bundles(tidy, tmp_path):
    """Bundles as another program would cut them: in degrees, without poses, with true anchors."""
    shown, at = show(), load_task(tidy[0])[0].used[0].moves[0].frames
    start, end = (upright([x, y, TABLE_M + SIZE_M[2] / 2], yaw) for x, y, yaw in (PICK, PLACE))
    names, vary = make_twin().joint_names, ("retime",)
    cuts = {
        "pick_up": [
            ("approach", at.approach, "free", "object"),
            ("close", at.close, "contact", "object"),
            ("lift", at.lift, "hold", "gravity"),
            at.transport,
        ],
        "move_held_object": [("transport", at.transport, "free", "target"), at.lower],
        "place": [
            ("approach", at.lower, "free", "target"),
            ("release", at.release, "contact", "target"),
            ("retract", at.retract, "free", "target"),
            at.end,
        ],
    }
    for skill, (*phases, stop) in cuts.items():
        first, stops = phases[0][1], [*(own[1] for own in phases[1:]), stop]
        source = prototypes.Real2SimTrajectory(
            source_id="mine",
            source_revision="1",
            unit_id=skill,
            skill_id=skill,
            origin="measured",
            joint_names=names[::-1],
            joint_units=("deg",) * 6,
            qpos=np.degrees(shown.rollout.readings[first:stop, ::-1]),
            timestamps=np.arange(stop - first) / 30,
            time_unit="s",
            phases=tuple(
                prototypes.PhaseAnnotation(
                    name, a - first, b - first, kind, of, vary * (kind == "free")
                )
                for (name, a, kind, of), b in zip(phases, stops, strict=True)
            ),
            object_pose=start,
            target_pose=end,
        )
        joints = tuple(prototypes.JointSpec(name, "revolute") for name in sorted(names))
        prototypes.prepare_prototype(
            source, joints=joints, control_dt=1 / 30, directory=tmp_path / "cut" / skill
        )
    return tmp_path / "cut"


def test_a_users_own_bundles_are_expanded_kept_as_they_are_and_pinned(tidy, bundles, tmp_path):
    (bundles / "place/videos").mkdir()
    (bundles / "place/videos/front.mp4").write_bytes(b"film")
    task = truetwin.annotate(bundles, tidy[0].parent / "twin", tmp_path / "task.yaml").out
    assert load_task(task)[0].used[0].moves[0].pick.xy_m == PICK[:2]
    made = truetwin.expand(task, tmp_path / "out", count=2, workers=1)
    assert made.attempted == 2
    poses = np.array(table_of(made.out)[POSES])
    assert poses[-1, :3] == pytest.approx(poses[-1, 7:10], abs=0.006)
    kept = made.out / "truetwin/attachments/sources/0-0-place/prototype.json"
    assert kept.read_bytes() == (bundles / "place/prototype.json").read_bytes()
    assert truetwin.verify(made.out, index=tmp_path / "index.json").passed
    assert "front.mp4" in json.dumps(
        json.loads((tmp_path / "index.json").read_text())["attempts"][0]
    )

    (bundles / "place/droid").mkdir()
    (bundles / "place/droid/evidence.npz").write_bytes(b"")
    with pytest.raises(TaskError, match=r"trajectory\.h5"):
        truetwin.expand(task, tmp_path / "other", count=1)
    (bundles / "place/droid/trajectory.h5").write_bytes(b"")
    with pytest.raises(DatasetError, match="bundles"):
        truetwin.expand(task, made.out, count=3)


def test_bundles_that_are_not_one_demonstration_are_refused(tidy, bundles, tmp_path):
    twin = tidy[0].parent / "twin"
    with pytest.raises(TaskError, match="needs a pick_up, a move_held_object and a place"):
        truetwin.annotate([bundles / "pick_up", bundles / "place"], twin, tmp_path / "task.yaml")
    task = truetwin.annotate(bundles, twin, tmp_path / "task.yaml").out
    with pytest.raises(TaskError, match="not those of its bundles"):
        truetwin.expand(
            edited(task, "moved", demonstrations__0__moves__0__frames__close=70), tmp_path / "out"
        )


@pytest.mark.slow
def test_real_droid_episodes_give_their_blocks_and_their_lid(shared, tmp_path):
    twin = truetwin.fit(
        shared / "data/droid/train/1.json", tmp_path / "twin", search=False, video=False
    ).twin
    task = load_task(
        truetwin.annotate(shared / "data/droid_lab", twin, tmp_path / "task.yaml", video=False).out
    )[0]
    moves = {own.episode: own.moves[0] for own in task.used}
    assert [moves[name].skill for name in "01278"] == ["place"] * 3 + ["swing"] * 2
    # In the video, the first holds of episodes 1 and 2 lose the block.
    assert [moves[name].frames.close > first for name, first in (("1", 45), ("2", 150))] == [
        True
    ] * 2
