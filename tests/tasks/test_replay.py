"""One scene for all demonstrations, and their recorded commands in it."""

import json
import math
import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import yaml
from support.demos import PICK, PLACE, SIZE_M, TABLE_M, annotated, edited, gripper, show, write_log
from support.expanded import episodes_of, journal_of

import truetwin
from truetwin.errors import LogError, OutputError, TaskError
from truetwin.robots.builtin import builtin
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.grippers.mounting import with_gripper_turned
from truetwin.robots.poses import upright, yaw_of
from truetwin.tasks.briefing import open_task
from truetwin.tasks.reenactment import Reenactment
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop
from truetwin.tasks.task_file import load_task

FIRST = "demonstrations__0__moves__0__"
ELSEWHERE = (0.19, 0.1, -0.7)


def moved(pick, place=PLACE, rise_m=0.0):
    return show(((pick, place, rise_m),), (pick,), stand_m=rise_m)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("task"), [show(), moved(ELSEWHERE)]).out


def reasons(task):
    play = Reenactment(task)
    return [(own := play.replay(k).fault) and own.reason for k in range(len(play.task.used))]


def test_the_object_goes_where_the_real_one_went_and_the_fingers_stall_on_it(task):
    play, real = Reenactment(task), show()
    assert len({shown.table_height_m for shown in play.task.used}) == 1
    assert play.task.used[0].table_m == pytest.approx(TABLE_M, abs=0.003)
    replay = play.replay(0)
    assert replay.fault is None
    path_m = replay.rollout.objects(play.scene)[: len(real.objects), 0, :3, 3]
    errors_m = np.linalg.norm(path_m - real.objects[:, 0, :3, 3], axis=1)
    assert np.median(errors_m) < 0.006
    assert errors_m[-1] < 0.008
    assert path_m[:, 2].max() > TABLE_M + 0.04
    assert replay.moves[0]["held_width_m"] == pytest.approx(
        play.task.used[0].moves[0].held_width_m, abs=0.0005
    )
    assert play.task.objects["object"].width_m == pytest.approx(SIZE_M[0], abs=0.0007)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({FIRST + "pick__xy_m": [PICK[0] + 0.03, PICK[1] + 0.03]}, {"grasp"}),
        ({FIRST + "place__xy_m": [PLACE[0], PLACE[1] + 0.04]}, {"placement"}),
        ({"objects__object__friction": 0.001}, {"grasp", "slip"}),
        ({"objects__object__mass_kg": 5}, {"grasp", "slip"}),
    ],
)
def test_a_scene_that_is_not_the_real_one_fails_and_says_why(task, changes, reason):
    assert reasons(edited(task, "wrong", **changes))[0] in reason


@pytest.mark.slow
def test_the_command_lists_the_episodes_and_exits_1_if_too_few_succeed(cli, task):
    for _ in range(2):  # Its own report is no obstacle.
        done = cli("replay", task, "--json")
    episodes = json.loads(done.stdout)["episodes"]
    assert done.returncode == 0
    assert [(e["episode"], e["success"], e["reason"]) for e in episodes] == [
        ("0", True, None),
        ("1", True, None),
    ]
    assert "data:video/mp4" in task.with_suffix(".replay.html").read_text()
    aside = edited(task, "aside", **{FIRST + "pick__xy_m": [0.3, 0.2]})
    done = cli("replay", aside)
    assert (done.returncode, "Episode 0, grasp" in done.stdout) == (1, True)
    assert cli("replay", aside, "--episodes", "1").returncode == 0


def test_what_a_replay_cannot_take_is_refused(task, tmp_path):
    with pytest.raises(TaskError, match="names its own logs"):
        truetwin.replay(task, task.parent / "demos.csv")
    with pytest.raises(LogError, match="Name the logs"):
        truetwin.replay(task.parent / "twin")
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(OutputError):
        truetwin.replay(task, out=tmp_path / "mine.html", force=True)
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_a_raised_target_is_one_stand_for_all_episodes(tmp_path):
    episodes = [moved(PICK, place, 0.03) for place in (PLACE, (0.21, -0.1, -1.2))]
    result = annotated(tmp_path, episodes)
    task = load_task(result.out)[0]
    assert result.succeeded == ["0", "1"]
    assert task.receptacles["stand"].height_m == pytest.approx(0.03, abs=0.004)
    assert [shown.moves[0].place.receptacle.name for shown in task.used] == ["stand"] * 2
    taller = load_task(edited(result.out, "taller", receptacles__stand__height_m=0.05))[0]
    assert taller.used[0].moves[0].place.support_height_m == pytest.approx(
        task.used[0].table_m + 0.05
    )


def test_expand_puts_the_object_into_a_bowl_that_moves_with_the_target(task, tmp_path):
    bowl = {"shape": "bowl", "width_m": 0.13, "height_m": 0.025, "wall_m": 0.003}
    under = {
        f"demonstrations__{k}__moves__0__place__receptacle": {
            "name": "bowl",
            "xy_m": list(PLACE[:2]),
        }
        for k in (0, 1)
    }
    filled = edited(task, "bowl", receptacles={"bowl": bowl}, **under)
    assert reasons(filled) == [None, None]
    out = truetwin.expand(filled, tmp_path / "out", count=3, workers=1, xy_range=0.02).out
    records = [entry["record"] for entry in journal_of(out) if "metrics" in entry["record"]]
    bowls_m = np.array([record["receptacles"]["bowl"][:3] for record in records[-3:]])
    ends_m = np.array([e["observation.environment_state"][-1, :3] for e in episodes_of(out)])
    assert np.ptp(bowls_m[:, :2], axis=0).max() > 0.01
    assert ends_m[-1, :2] == pytest.approx(bowls_m[-1, :2], abs=0.015)
    spec = load_task(filled)[0]
    assert ends_m[:, 2] == pytest.approx(
        spec.used[0].table_m + 0.003 + spec.objects["object"].height_m / 2, abs=0.001
    )


@pytest.mark.parametrize(
    ("shape", "floor_m"),
    [
        (Shape("ring", (0.08, 0.03), wall_m=0.008), 0.0),
        (Shape("bowl", (0.08, 0.03), wall_m=0.008), 0.008),
        (Shape("bin", (0.08, 0.1, 0.03), wall_m=0.008), 0.008),
    ],
)
def test_hollow_shapes_are_open_at_the_top_and_have_their_wall_all_around(shape, floor_m):
    scene = Tabletop(gripper(), [Item("hollow", shape, 0.8, 700)], [], 1, 0.02)
    data, pose = mujoco.MjData(scene.model), upright([1, 0, 0.015], 0)[None]
    scene.arrange(data, Arrangement(0.0, [], pose))
    data.qpos = scene.qpos(np.zeros((1, 6)), pose[None])[0]
    mujoco.mj_forward(scene.model, data)

    def distance_m(start_m, way):
        return mujoco.mj_ray(scene.model, data, np.array(start_m), np.array(way), None, 1, -1, None)

    assert distance_m([1, 0, 0.1], [0, 0, -1.0]) == pytest.approx(0.1 - floor_m)
    for angle in np.linspace(0, 2 * np.pi, 50) if shape.kind != "bin" else (0, np.pi):
        way = np.array([math.cos(angle), math.sin(angle), 0])
        assert distance_m([1, 0, 0.02], way) == pytest.approx(0.032, abs=0.001)
        assert distance_m([1, 0, 0.02] + 0.1 * way, -way) == pytest.approx(0.06, abs=0.001)


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        ({"shape": "ring", "width_m": 0.05, "height_m": 0.02}, "the shape ring needs wall_m"),
        ({"shape": "bowl", "width_m": 0.05, "height_m": 0.04, "wall_m": 0.03}, "less than half"),
    ],
)
def test_a_hollow_shape_needs_a_wall_that_fits(task, thing, message):
    with pytest.raises(TaskError, match=message):
        load_task(edited(task, "hollow", objects__object=thing))


def with_wrong_zero(shown, joint, angle_rad):
    error = angle_rad * np.eye(6)[joint]
    rollout = replace(shown.rollout, readings=shown.rollout.readings - error)
    return replace(shown, rollout=rollout, commands=shown.commands - error)


@pytest.mark.slow
def test_zeros_are_found_that_make_a_sloping_table_flat(tmp_path):
    picks = [
        (0.1 + radius_m, y_m, -0.9) for radius_m in (0.04, 0.08, 0.13, 0.17) for y_m in (0.05, 0.09)
    ]
    episodes = [with_wrong_zero(moved(pick, (pick[0], -0.08, -1.4)), 1, 0.13) for pick in picks]
    result = annotated(tmp_path, episodes)
    task, origins, twin = open_task(result.out, None, ())
    assert origins["zeros_rad"] == "inferred"
    lifts = [
        own.rollout.readings[s.moves[0].frames.lift]
        for own, s in zip(episodes, task.used, strict=True)
    ]
    before, after = (
        np.ptp(gripper().poses(np.array(lifts) + by)[:, 2, 3]) for by in (0, twin.zeros)
    )
    assert before > 0.014
    assert after < 0.5 * before
    assert len(result.succeeded) == len(picks)


def test_a_measured_table_within_the_zeros_doubt_gives_the_zeros(tmp_path):
    wrong = with_wrong_zero(show(), 1, -0.07)  # By its readings, the gripper is 15 mm too low.
    result = annotated(tmp_path, [wrong], table_height=TABLE_M)
    assert result.succeeded == ["0"]
    out = truetwin.expand(result.out, tmp_path / "out", count=1, workers=1).out
    # The dataset reads as this arm does, and keeps the zeros once.
    ours = np.radians(episodes_of(out)[0]["observation.state"])
    lowest_m = [gripper().poses(path)[:, 2, 3].min() for path in (ours, wrong.rollout.readings)]
    assert lowest_m[0] == pytest.approx(lowest_m[1], abs=0.006)
    kept = open_task(out / "truetwin/attachments/task-as-used.yaml", None, ())[2]
    assert kept.zeros == pytest.approx(open_task(result.out, None, ())[2].zeros)
    assert np.abs(kept.zeros).max() > 0.01


@pytest.mark.parametrize(("off_m", "expected_mm"), [(0.07, 64), (-0.12, 126)])
def test_a_table_that_the_logs_contradict_is_refused_with_the_size(tmp_path, off_m, expected_mm):
    with pytest.raises(TaskError, match="contradicts the logs") as refusal:
        annotated(tmp_path, table_height=round(TABLE_M + off_m, 3))
    assert int(re.search(r"(\d+) mm", str(refusal.value))[1]) == pytest.approx(expected_mm, abs=4)
    assert not (tmp_path / "task.yaml").exists()


def test_the_scene_of_another_task_is_kept_with_the_users_own_values(task, tmp_path):
    mine = {"shape": "box", "width_m": 0.016, "length_m": 0.03, "height_m": 0.021, "mass_kg": 0.02}
    content = yaml.safe_load(
        edited(task, "mine", objects__object=mine)
        .read_text()
        .replace("object: object", "object: tile")
    )
    content["objects"] = {"tile": content["objects"]["object"]}
    (given := task.with_name("given.yaml")).write_text(yaml.safe_dump(content))
    log = write_log(tmp_path / "more.csv", [moved((0.25, 0.05, -1.0))])
    result = truetwin.annotate(log, task.parent / "twin", tmp_path / "more.yaml", scene=given)
    (ours, origins), theirs = load_task(result.out), load_task(given)[0]
    assert (ours.objects, ours.used[0].table_m) == (theirs.objects, theirs.used[0].table_m)
    assert "objects.tile.height_m" not in origins
    assert ours.used[0].moves[0].pick.xy_m == pytest.approx((0.25, 0.05), abs=0.005)
    assert result.succeeded == ["0"]


def test_logs_without_commands_can_be_expanded_but_not_replayed(task, tmp_path):
    rows = [line.split(",")[:8] for line in (task.parent / "demos.csv").read_text().splitlines()]
    (tmp_path / "states.csv").write_text("\n".join(map(",".join, rows)))
    result = truetwin.annotate(tmp_path / "states.csv", task.parent / "twin", tmp_path / "a.yaml")
    move = load_task(result.out)[0].used[0].moves[0]
    assert move.pick.xy_m == pytest.approx(PICK[:2], abs=0.005)
    assert truetwin.expand(result.out, tmp_path / "out", count=1, workers=1).complete
    with pytest.raises(TaskError, match="no commands"):
        truetwin.replay(result.out)


def test_a_turned_gripper_closes_along_another_line_about_the_same_point():
    robot, pose = builtin("panda"), np.array([[0.1, 0.2, 0, -2.2, 0, 2.4, 0.3, 0.02]])
    before, after = (
        Gripper(own).poses(pose)[0] for own in (robot, with_gripper_turned(robot, 0.5))
    )
    assert after[:3, 3] == pytest.approx(before[:3, 3], abs=1e-6)
    assert after == pytest.approx(Gripper(robot).poses(pose + 0.5 * np.eye(8)[6])[0], abs=1e-6)
    assert abs(yaw_of(np.linalg.inv(before) @ after)) == pytest.approx(0.5)


def test_real_tape_episodes_succeed_in_one_scene_but_not_with_the_object_aside(
    shared, tape_twin, tmp_path
):
    result = truetwin.annotate(shared / "data/so101_tape", tape_twin, tmp_path / "task.yaml")
    task = load_task(result.out)[0]
    moves = [move for shown in task.used for move in shown.moves]
    assert [move.held_width_m for move in moves] == pytest.approx([0.0083] * 50, abs=5e-4)
    assert len({spot.support_height_m for shown in task.used for spot in shown.spots}) == 1
    assert reasons(result.out).count(None) >= 45
    aside = {
        f"demonstrations__{k}__moves__0__pick__xy_m": [move.pick.xy_m[0], move.pick.xy_m[1] + 0.04]
        for k, move in enumerate(moves)
    }
    assert reasons(edited(result.out, "aside", **aside)).count(None) <= 5
