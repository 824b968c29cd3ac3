"""Scenes and looks from video, against what was planted."""

import json

import av
import numpy as np
import pytest
from support.demos import TABLE_M, gripper
from support.tables import BRACKET_M, RIM_M, RING_M, TARGET_M, FilmedTable

import truetwin
from truetwin.errors import TaskError
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio
from truetwin.tasks.scene.replaying import arrangement_of
from truetwin.tasks.scene.scenery import build_scene
from truetwin.tasks.task_file import load_task

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plate():
    table = FilmedTable(10, "box", "plate", bracket=True)
    yield table, table.annotated()
    table.close()


def test_the_table_the_object_and_the_target_are_where_they_were_planted(plate):
    table, found = plate
    task = found.task
    assert found.filmed == {"table", "object", "target"}
    assert task.objects["object"].size_m == pytest.approx(table.size_m, abs=0.003)
    assert task.objects["object"].color == pytest.approx(table.rgb, abs=0.15)
    target = task.receptacles["target"]
    assert (target.shape, target.width_m) == ("cylinder", pytest.approx(TARGET_M, abs=0.004))
    for k, shown in enumerate(task.used):
        (move,) = shown.moves
        assert shown.table_m == pytest.approx(TABLE_M, abs=0.002)
        assert move.pick.xy_m == pytest.approx(table.object_pose(k, 0)[:2, 3], abs=0.0035)
        assert move.place.receptacle.xy_m == pytest.approx(table.targets_m[k], abs=0.003)
    assert [replay.fault for replay in found.replays] == [None, None]
    assert task.layouts.target.xy_m > 0


def test_the_light_the_noise_and_the_empty_background_are_the_planted_ones(plate):
    table, found = plate
    looks = found.looks
    assert np.degrees(np.arccos(min(table.lamp @ looks.light.direction, 1))) < 6
    assert looks.cameras["front"].noise == pytest.approx(2.0, abs=0.5)
    errors = np.abs(
        looks.takes[0].backdrops["front"].astype(int) - table.frame(0, "front", 0, True)
    )
    in_a_frame = np.abs(table.frame(0, "front", 0).astype(int) - table.frame(0, "front", 0, True))
    assert (errors.max(axis=2) > 30).mean() < 0.3 * (in_a_frame.max(axis=2) > 30).mean()
    cells = np.array(looks.fittings.cells)
    middles_m = looks.fittings.corner_m + looks.fittings.cell_m * (cells[:, :3] + 0.5)
    assert np.median(np.linalg.norm(middles_m - BRACKET_M, axis=1)) < 0.03


@pytest.mark.parametrize("name", ["front", "wrist"])
def test_our_frames_are_much_nearer_to_the_cameras_than_plain_ones(plate, name):
    table, found = plate
    task, shown, rows = found.task, table.shown[0], np.array([20, 70, 140, 200])
    scene = build_scene(task, gripper(), {}, 1 / task.fps, np.empty((0, 6)))
    cameras, rng = {name: pinhole_of(name, task.cameras[name], gripper())}, np.random.default_rng(0)
    real, errors = np.array([table.frame(0, name, row) for row in rows], int), []
    for looks in (found.looks, None):
        studio = Studio(scene, cameras, looks)
        setup, arrangement = studio.setups_of("0", {})[name], arrangement_of(task.used[0], scene)
        ours = list(studio.film(setup, shown.rollout.qpos, arrangement, rows * 1.0, rng))
        errors.append(np.abs(real - ours).mean())
    assert errors[0] < min(12, errors[1] / 4)


def test_a_ring_and_a_bowl_are_told_from_boxes():
    table = FilmedTable(11, "ring", "bowl", count=1)
    task = table.annotated().task
    ring, bowl = task.objects["object"], task.receptacles["target"]
    assert (ring.shape, bowl.shape) == ("ring", "bowl")
    assert ring.size_m == pytest.approx((RING_M, table.size_m[2]), abs=0.004)
    assert bowl.size_m == pytest.approx((TARGET_M, RIM_M), abs=0.005)
    with pytest.raises(TaskError, match=r"their video shows the table at -0\.02\d, 2\d mm"):
        table.annotated(table_m=TABLE_M - 0.025)
    table.close()


def test_the_rendered_recording_gives_its_truth_and_frames_like_its_own(shared, tmp_path):
    logs = shared / "data/so101_filmed"
    truth = json.loads((logs / "truth.json").read_text())
    truetwin.fit(logs, tmp_path / "twin", search=False)
    result = truetwin.annotate(logs, tmp_path / "twin", tmp_path / "task.yaml")
    task, origins = load_task(result.out)
    assert task.objects["object"].size_m == pytest.approx(truth["object"]["size_m"], abs=0.005)
    assert origins["objects.object.length_m"] == origins["cameras.front.position_m"] == "inferred"
    assert (task.receptacles, task.layouts.target.xy_m) == ({}, 0)
    for shown, episode in zip(task.used, truth["episodes"], strict=True):
        assert shown.table_m == pytest.approx(truth["table_height_m"], abs=0.003)
        assert np.linalg.norm(np.subtract(shown.moves[0].pick.xy_m, episode["start_m"][:2])) < 0.006

    out = truetwin.expand(
        result.out, tmp_path / "out", count=1, source_features=True, workers=1
    ).out
    firsts = []
    for folder in (logs, out):
        with av.open(min(folder.glob("videos/**/*front/**/*.mp4"))) as video:
            firsts.append(next(video.decode(video=0)).to_ndarray(format="rgb24").astype(int))
    assert np.abs(firsts[0] - firsts[1]).mean() < 8
    assert truetwin.verify(out).passed


def test_the_real_droid_episode_succeeds_with_its_gripper_as_it_is_mounted(shared, tmp_path):
    logs = shared / "data/droid/train"
    truetwin.fit(logs, tmp_path / "twin", search=False, video=False)
    result = truetwin.annotate(logs / "1.json", tmp_path / "twin", tmp_path / "task.yaml")
    assert load_task(result.out)[0].gripper_turn_deg == 45
    replayed = truetwin.replay(result.out)
    assert replayed.passed
    assert "real above" in replayed.report.read_text()
    made = truetwin.expand(result.out, tmp_path / "more", count=1, workers=1)
    assert "wrist: recorded above, generated below" in made.report.read_text()
