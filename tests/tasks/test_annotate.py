import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from support.demos import PICK, PLACE, SIZE_M, TABLE_M, annotated, edited, show, write_log
from support.twins import make_twin

import truetwin
from truetwin.errors import OutputError, TaskError
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.robots.builtin import builtin
from truetwin.robots.poses import to_vectors, upright
from truetwin.tasks.scene.naming import pose_names
from truetwin.tasks.task_file import load_task


def only_move(result):
    (demonstration,) = result.to_dict()["demonstrations"]
    (move,) = demonstration["moves"]
    return move


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("task")).out


@pytest.mark.parametrize("size_m", [SIZE_M, (0.008, 0.03, 0.01)])
def test_finds_the_true_width_places_and_moments(tmp_path, size_m):
    shown = show(size_m=size_m)
    move = only_move(annotated(tmp_path, [shown]))
    assert move["held_width_m"] == pytest.approx(size_m[0], abs=0.0015)
    for spot, truth in ((move["pick"], PICK), (move["place"], PLACE)):
        assert spot["xy_m"] == pytest.approx(truth[:2], abs=0.005)
        assert spot["yaw_deg"] == pytest.approx(math.degrees(truth[2]), abs=2)
        assert spot["support_height_m"] == pytest.approx(TABLE_M, abs=0.004)
    aloft = np.flatnonzero(shown.objects[:, 0, 2, 3] > TABLE_M + size_m[2] / 2 + 0.003)
    frames = move["frames"]
    assert frames["close"] < frames["lift"] <= aloft[0] < frames["transport"]
    assert frames["lower"] < aloft[-1] <= frames["release"] + 3 < frames["retract"]


def test_pick_and_place_have_their_own_support_heights(tmp_path):
    move = only_move(annotated(tmp_path, [show(((PICK, PLACE, 0.03),), stand_m=0.03)]))
    heights_m = [move[spot]["support_height_m"] - TABLE_M for spot in ("pick", "place")]
    assert heights_m == pytest.approx([0, 0.03], abs=0.004)


def test_every_guess_is_marked_and_a_measured_table_wins(tmp_path, task):
    _, origins = load_task(task)
    assert origins["objects.object.width_m"] == "inferred"
    assert {origins[f"objects.object.{key}"] for key in ("height_m", "friction")} == {"assumed"}
    assert origins["demonstrations.0.moves.0.place.support_height_m"] == "inferred"
    measured, origins = load_task(annotated(tmp_path, table_height=TABLE_M - 0.002).out)
    move = measured.demonstrations[0].moves[0]
    assert move.pick.support_height_m == move.place.support_height_m == round(TABLE_M - 0.002, 4)
    assert origins["demonstrations.0.moves.0.pick.support_height_m"] == "measured"


def test_only_episodes_that_show_nothing_whole_are_left_out(tmp_path):
    good = show()

    def cut(frames):
        rollout = replace(
            good.rollout, readings=good.rollout.readings[frames.start : frames.stop + 1]
        )
        return replace(good, rollout=rollout, commands=good.commands[frames])

    missed = show(objects=((0.3, 0.15, 0.0),))
    missed.rollout.readings[:-1, 5] = missed.commands[:, 5]  # Nothing stops the jaw.
    episodes = [
        good,
        show(seed=1),
        missed,
        cut(slice(0, 170)),
        cut(slice(130, 280)),
        show(size_m=(0.03, 0.03, 0.02)),
    ]
    result = annotated(tmp_path, episodes)
    assert result.sound == ["0", "1", "3", "5"]
    assert all("No hold" in result.flagged[name][0] for name in "24")
    assert "begins with something" in result.to_dict()["demonstrations"][4]["notes"][0]


@pytest.mark.slow
def test_the_command_exits_1_without_a_sound_episode(cli, tmp_path):
    annotated(tmp_path)
    write_log(tmp_path / "early.csv", [show()], slice(0, 80))
    done = cli("annotate", "early.csv", "--out", "early.yaml", "--json")
    assert (done.returncode, json.loads(done.stdout)["sound"]) == (1, 0)


def test_force_replaces_a_task_only_while_it_is_unedited(tmp_path):
    task = annotated(tmp_path).out
    again = tmp_path / "demos.csv", tmp_path / "twin", task
    with pytest.raises(OutputError, match="--force"):
        truetwin.annotate(*again)
    truetwin.annotate(*again, force=True)
    mine = task.read_text().replace("{assumed: 0.8}", "0.5")
    task.write_text(mine)
    with pytest.raises(OutputError, match="your edits"):
        truetwin.annotate(*again, force=True)
    assert task.read_text() == mine


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("{assumed: 0.8}", "8e-1").replace("'0'", "0").encode(),
        lambda text: text.replace("obstacles: {}", "obstacles:").encode(),
        lambda text: json.dumps(yaml.safe_load(text)).encode(),
    ],
)
def test_a_task_reads_the_same_however_it_is_saved(tmp_path, task, rewrite):
    (tmp_path / "saved.yaml").write_bytes(rewrite(task.read_text()))
    assert load_task(tmp_path / "saved.yaml")[0] == load_task(task)[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "friction:",
            "fricton:",
            "objects.object.fricton: there is no such key here. Is it friction?",
        ),
        ("{assumed: 0.8}", "0,8", "objects.object.friction: it should be a valid number"),
        ("{assumed: 0.8}", ".nan", "objects.object.friction"),
        ("{assumed: 0.8}", "yes", "objects.object.friction"),
        ("{assumed: 0.8}", "0.8\n    friction: 0.3", "friction is given twice"),
        ("{assumed: box}", "mjcf", "the shape mjcf needs file"),
        ("lift_m: 0.03", "lift_m: -1", "acceptance.lift_m"),
        ("- object: object", "- object: cup", "cup is not one of the objects"),
        ("version: 2", "version: 3", "Upgrade truetwin"),
        ("  authority:", "\tauthority:", "is not valid YAML at line"),
        ("format: truetwin.task", "format: !!python/name:os.getcwd", "is not valid YAML"),
    ],
)
def test_a_mistake_in_a_task_is_named(tmp_path, task, old, new, message):
    assert old in task.read_text()
    (tmp_path / "wrong.yaml").write_text(task.read_text().replace(old, new, 1))
    with pytest.raises(TaskError, match=re.escape(message)):
        load_task(tmp_path / "wrong.yaml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": "1"}, "logs.options has 'speed'"),
        ({"episodes": 5}, "logs.options.episodes is not valid"),
        ({"flip": "elbow_flex"}, "logs.options.flip is not valid"),
    ],
)
def test_a_mistake_in_the_logs_options_is_named(task, tmp_path, options, message):
    with pytest.raises(TaskError, match=message):
        truetwin.expand(edited(task, "options", logs__options=options), tmp_path / "out", count=1)


def test_aliases_cannot_make_a_small_task_huge(tmp_path):
    levels = [f"a{k}: &a{k} [{', '.join([f'*a{k - 1}' if k else '1'] * 9)}]" for k in range(12)]
    (tmp_path / "huge.yaml").write_text("\n".join(levels))
    with pytest.raises(TaskError, match="too large"):
        load_task(tmp_path / "huge.yaml")


def test_bare_values_of_the_user_are_taken_as_they_stand(task):
    mine, origins = load_task(edited(task, "mine", objects__object__width_m=0.02))
    assert mine.objects["object"].width_m == 0.02
    assert "objects.object.width_m" not in origins


def test_the_real_droid_block_is_picked_7_cm_higher_than_it_is_placed(shared, tmp_path):
    twin = make_twin(builtin("panda"))
    log, task = shared / "data/droid/train/1.json", tmp_path / "task.yaml"
    move = only_move(truetwin.annotate(log, twin, task, video=False))
    assert load_task(task)[0].instruction == "Put the blue block in the green bowl"
    assert move["held_width_m"] == pytest.approx(0.045, abs=0.001)
    assert (
        move["frames"]["close"] < 159 < move["frames"]["release"] < 205 <= move["frames"]["retract"]
    )
    drop_m = move["pick"]["support_height_m"] - move["place"]["support_height_m"]
    assert drop_m == pytest.approx(0.07, abs=0.005)


@pytest.mark.slow
def test_a_leaning_jaw_does_not_widen_the_object(tmp_path):
    size_m = (0.03, 0.03, 0.035)
    task = annotated(tmp_path, [show(size_m=size_m)]).out
    (move,) = truetwin.replay(task).to_dict()["episodes"][0]["moves"]
    assert move["held_width_m"] == pytest.approx(move["real_held_width_m"], abs=0.0008)
    assert load_task(task)[0].objects["object"].width_m == pytest.approx(0.03, abs=0.0015)


@pytest.mark.parametrize("quarters", [0, 1])
def test_poses_in_the_dataset_give_the_heights_and_the_objects_axes(tmp_path, quarters):
    shown, joints = show(), Feature(make_twin().joint_names)
    poses = to_vectors(shown.objects[:-1, 0] @ upright(0, quarters * np.pi / 2))
    frames = {
        "action": np.degrees(shown.commands),
        "observation.state": np.degrees(shown.rollout.readings[:-1]),
        "observation.environment_state": np.hstack(
            [poses, np.broadcast_to(poses[-1], poses.shape)]
        ),
    }
    features = dict(zip(frames, (joints, joints, Feature(pose_names(["cube"]))), strict=True))
    (dataset := tmp_path / "dataset").mkdir()
    write_lerobot(dataset, features, [frames], fps=30, task="Move it.", robot_type="so101")
    task = truetwin.annotate(dataset, make_twin(), tmp_path / "task.yaml").out
    env = truetwin.TaskEnv(task, twin=make_twin(), episode=0)
    told = env.reset()[0]["observation.environment_state"]
    true = frames["observation.environment_state"][0]
    assert told[[2, 9]] == pytest.approx(true[[2, 9]], abs=3e-4)
    assert told == pytest.approx(true, abs=0.03)
    assert env.model.geom_size[-1, quarters] * 2 == pytest.approx(SIZE_M[0], abs=0.002)
