"""Cameras and zeros from footage that MuJoCo filmed with a planted truth, and from real footage."""

import json
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.films import FPS, Studio, looking, write_films

import truetwin
from truetwin.errors import LogError, TwinError, VideoError
from truetwin.robots.builtin import builtin
from truetwin.robots.zeros import with_zeros
from truetwin.vision.calibration import find_rig

SMALL = (320, 240)
BRISK = 1.7  # so that a few seconds hold enough motion


@pytest.fixture(scope="module")
def studio():
    return Studio(5, size=SMALL, pace=BRISK)


@pytest.fixture(scope="module")
def episode(studio):
    return studio.episode(5.0)


@pytest.fixture(scope="module")
def found(episode, tmp_path_factory):
    home = tmp_path_factory.mktemp("filmed")
    return truetwin.cameras(write_films(home / "logs", [episode]), home / "cameras")


def assert_is(camera, planted):
    assert camera.determined
    assert camera.parent == planted.parent
    # So few small frames leave about 15 mm of doubt, and rounding moves the result within that.
    assert np.linalg.norm(camera.position_m - planted.position_m) < 0.02
    assert (camera.rotation.inv() * planted.turn).magnitude() < np.radians(2)
    assert camera.focal_px == pytest.approx([planted.focal_px] * 2, rel=0.03)
    assert camera.late_s == pytest.approx(planted.late_s, abs=0.25 / FPS)


def as_seen(planted, result, studio):
    """Without the first zero, a fixed camera is right only relative to the moving arm."""
    if planted.parent != "world" or result.rig.zeros["shoulder_pan"].determined:
        return planted
    data = mujoco.MjData(builtin("so101").model)
    mujoco.mj_kinematics(builtin("so101").model, data)
    anchor_m, back = data.xanchor[0], Rotation.from_rotvec(-studio.zeros[0] * data.xaxis[0])
    position_m = anchor_m + back.apply(planted.position_m - anchor_m)
    return replace(planted, position_m=position_m, turn=back * planted.turn)


def told(result):
    return [(finding.kind, finding.camera, finding.episodes) for finding in result.rig.findings]


def test_planted_cameras_and_zeros_are_found(found, studio):
    for camera in found.cameras:
        assert_is(camera, studio.cameras[camera.name])
        assert camera.distortion == 0
    errors_deg = np.degrees(np.abs(list(found.zeros_rad.values()) - studio.zeros))
    assert (errors_deg <= [1.5, 0.5, 0.5, 0.5, 1.5, 0]).all()
    assert told(found) == []


def test_the_folder_holds_an_offline_report_and_opens_again(found):
    page = (found.folder / "report.html").read_text()
    assert page.count("data:image/jpeg;base64") == 8
    same = truetwin.compare(found.folder, found.folder / "cameras.json")
    assert not same.changed
    assert [camera.camera for camera in same.cameras] == ["front", "wrist"]
    content = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert content["zeros_rad"] == found.zeros_rad
    keys = "name episodes parent position_m quaternion_wxyz focal_px late_s error_px determined"
    assert set(keys.split()) <= set(content["cameras"][0])


def test_compare_reads_a_move_from_two_folders(found, tmp_path):
    content = json.loads((found.folder / "cameras.json").read_text())
    content["rig"]["cameras"][0]["position_m"][2] += 0.3
    content["rig"]["zeros"]["elbow_flex"]["value"] += 0.1
    (tmp_path / "cameras.json").write_text(json.dumps(content))
    changed = truetwin.compare(found.folder, tmp_path)
    assert changed.cameras[0].message.endswith("move it 300 mm down.")
    assert not changed.cameras[1].changed
    assert [words.split(":")[0] for words in changed.zeros] == ["elbow_flex"]
    del content["rig"]["cameras"][0]["focal_px"]
    (tmp_path / "cameras.json").write_text(json.dumps(content))
    with pytest.raises(VideoError, match="needs focal_px"):
        truetwin.compare(found.folder, tmp_path)


def test_a_camera_that_sees_nothing_gets_no_pose(episode, tmp_path, cli):
    readings, films = episode
    write_films(tmp_path / "logs", [(readings, {"<b>wall": [films["front"][0]] * len(readings)})])
    result = cli("cameras", "logs", "--json")
    content = json.loads(result.stdout)
    assert result.returncode == 1
    assert [(c["determined"], c["position_m"]) for c in content["cameras"]] == [(False, None)]
    assert set(content["zeros_rad"].values()) == {0}
    assert "<b>wall" not in (tmp_path / "cameras/report.html").read_text()


def test_logs_without_usable_video_or_a_model_are_refused(episode, tmp_path):
    readings, films = episode
    with pytest.raises(VideoError, match="has no video"):
        truetwin.cameras(write_films(tmp_path / "logs", [(readings, {})]))
    logs = write_films(tmp_path / "logs", [(readings, {"front": films["front"][:2]})])
    with pytest.raises(LogError, match="--robot"):
        truetwin.cameras(logs, robot="none", options=truetwin.LogOptions(units="deg"))
    next(logs.rglob("*.mp4")).write_bytes(b"not a video")
    with pytest.raises(VideoError, match=r"can be read.*000000\.mp4 is damaged"):
        truetwin.cameras(logs, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_video_of_another_motion_gives_no_pose(episode, tmp_path):
    readings, films = episode
    result = truetwin.cameras(write_films(tmp_path / "logs", [(readings[::-1], films)]))
    assert not result.determined
    assert set(result.zeros_rad.values()) == {0}


@pytest.mark.slow
def test_bumps_freezes_and_damage_are_each_told(tmp_path):
    studio = Studio(6, size=SMALL, pace=BRISK)
    front, wrist = (
        studio.cameras["front"].turned([0, 4, 0]),
        studio.cameras["wrist"].turned([4, 0, 0]),
    )
    episodes = [studio.episode(), studio.episode(front=front)]
    episodes += [studio.episode(front=front, wrist=wrist) for _ in range(2)]
    frames = episodes[1][1]["front"]
    frames[30:55] = [frames[30]] * 25
    logs = write_films(tmp_path / "logs", episodes)
    next(logs.rglob("*front/episode_000003.mp4")).write_bytes(b"damaged")
    result = truetwin.cameras(logs)
    assert told(result) == [
        ("unreadable", "front", [3]),
        ("bumped", "front", [0, 1]),
        ("frozen", "front", [1]),
        ("bumped", "wrist", [1, 2]),
    ]
    assert str(tmp_path) not in result.rig.model_dump_json()
    _, bump, freeze, knock = result.rig.findings
    assert bump.size == pytest.approx(front.focal_px * np.radians(4), rel=0.2)
    assert "to the right" in bump.message
    assert freeze.size == pytest.approx(24 / FPS, abs=0.2)
    assert "° down" in knock.message
    planted = [studio.cameras["front"], front, studio.cameras["wrist"], wrist]
    for camera, truth in zip(result.cameras, planted, strict=True):
        assert_is(camera, as_seen(truth, result, studio))


@pytest.mark.slow
@pytest.mark.parametrize("other", ["wrist", "side"])
def test_swapped_cameras_are_told(other, tmp_path):
    studio = Studio(7, size=SMALL, pace=BRISK)
    side_m = np.array([0.3, 0.5, 0.4])
    side = replace(studio.cameras["front"], position_m=side_m, turn=looking(side_m, [0.15, 0, 0.1]))
    first, second = studio.cameras["front"], side if other == "side" else studio.cameras["wrist"]
    episodes = [
        studio.episode(**{"wrist": None, "front": a, other: b})
        for a, b in ((first, second), (second, first))
    ]
    result = truetwin.cameras(write_films(tmp_path / "logs", episodes))
    assert told(result) == [("swapped", "front", [0, 1]), ("swapped", other, [0, 1])]
    for camera, truth in zip(result.cameras, (first, second, second, first), strict=True):
        assert_is(camera, as_seen(truth, result, studio))


@pytest.mark.slow
def test_a_late_distorted_camera_that_hangs_upside_down(tmp_path):
    studio = Studio(8, pace=BRISK)
    front = replace(studio.cameras["front"].turned([0, 0, 180]), late_s=0.4, distortion=-0.25)
    episodes = [studio.episode(front=front, wrist=None) for _ in range(2)]
    result = truetwin.cameras(write_films(tmp_path / "logs", episodes))
    assert_is(result.cameras[0], as_seen(front, result, studio))
    assert result.cameras[0].distortion == pytest.approx(-0.25, abs=0.07)
    assert told(result) == [("late", "front", [0, 1])]


@pytest.mark.slow
def test_a_camera_on_the_forearm_alone_fixes_no_first_zero(tmp_path):
    studio, place_m = Studio(9, size=SMALL, pace=BRISK), np.array([0.06, -0.04, 0.02])
    turn = looking(place_m, [0.03, -0.2, 0.02], up=(1, 0, 0))
    camera = replace(studio.cameras["wrist"], parent="wrist", position_m=place_m, turn=turn)
    episodes = [studio.episode(front=None, wrist=camera) for _ in range(2)]
    result = truetwin.cameras(write_films(tmp_path / "logs", episodes))
    assert result.cameras[0].parent == "wrist"
    # A chance fit on the same link is 0.2 m off, with half the field of view.
    assert np.linalg.norm(result.cameras[0].position_m - place_m) < 0.04
    assert result.cameras[0].focal_px == pytest.approx([camera.focal_px] * 2, rel=0.05)
    pan, lift, elbow = (result.rig.zeros[joint] for joint in builtin("so101").joint_names[:3])
    assert (pan.determined, pan.value) == (False, 0)
    assert elbow.determined
    for zero, planted in zip((lift, elbow), studio.zeros[1:3], strict=True):
        assert zero.value == pytest.approx(planted, abs=3 * zero.sd)


@pytest.fixture(scope="module")
def filmed(shared):
    folder = shared / "data/so101_filmed"
    return folder, json.loads((folder / "truth.json").read_text())


@pytest.fixture(scope="module")
def twin_folder(filmed, tmp_path_factory):
    return truetwin.fit(filmed[0], tmp_path_factory.mktemp("filmed") / "twin", search=False).folder


@pytest.mark.slow
def test_a_fit_stores_the_true_zeros_and_cameras(filmed, twin_folder):
    twin, truth = truetwin.load_twin(twin_folder), filmed[1]
    errors_deg = np.degrees(np.abs(twin.zeros - list(truth["zeros_rad"].values())))
    assert (errors_deg <= [1.5, 0.5, 0.5, 0.5, 1.5, 0]).all()
    for name, within_m in (("front", 0.008), ("wrist", 0.005)):
        camera, true = twin.cameras[name], truth["cameras"][name]
        assert np.linalg.norm(np.subtract(camera.position_m, true["position_m"])) < within_m
        assert camera.late_s == pytest.approx(1 / 30, abs=0.5 / 30)
    zero, interval = twin.rig.zeros["elbow_flex"], twin.intervals["elbow_flex.zero_angle.angle"]
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * zero.sd, rel=0.02)
    assert "data:image/jpeg" in (twin_folder / "report.html").read_text()

    # It moves as the twin that was fitted, on a model with those zeros built in.
    effects = tuple(effect for effect in twin.effects if effect.name != "zero_angle")
    fitted = replace(twin, robot=with_zeros(twin.robot, twin.zeros), effects=effects)
    episodes = truetwin.read_logs(filmed[0]).episodes[:1]
    assert np.abs(twin.predict(episodes)[0] - fitted.predict(episodes)[0]).mean() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
def test_exports_carry_the_cameras(twin_folder, tmp_path, suffix):
    twin = truetwin.load_twin(twin_folder)
    model = mujoco.MjModel.from_xml_path(
        str(truetwin.export(twin, tmp_path / f"twin{suffix}").file)
    )
    data = mujoco.MjData(model)
    data.qpos[:] = 0.3
    mujoco.mj_forward(model, data)
    for name, camera in twin.cameras.items():
        if suffix == ".xml":
            placed, flip = data.camera(name), [1, 1, 1]
            half_rad = np.radians(model.camera(name).fovy[0]) / 2
            assert camera.size_px[1] / 2 / np.tan(half_rad) == pytest.approx(camera.focal_px[1])
        else:
            placed, flip = data.body(f"{name}_optical_frame"), [1, -1, -1]
        stock, true = builtin("so101").model, mujoco.MjData(builtin("so101").model)
        true.qpos[:] = 0.3 + twin.zeros
        mujoco.mj_kinematics(stock, true)
        parent = true.body(camera.parent)
        turn = Rotation.from_matrix(parent.xmat.reshape(3, 3))
        np.testing.assert_allclose(
            placed.xpos, parent.xpos + turn.apply(camera.position_m), atol=1e-6
        )
        expected = (turn * camera.rotation).as_matrix() * flip
        np.testing.assert_allclose(placed.xmat.reshape(3, 3), expected, atol=1e-6)


@pytest.mark.slow
def test_absent_or_unwanted_video_costs_only_the_cameras(filmed, twin_folder, tmp_path):
    logs = shutil.copytree(filmed[0], tmp_path / "logs", ignore=shutil.ignore_patterns("*.mp4"))
    absent = truetwin.fit(logs, search=False).twin
    unwanted = truetwin.fit(filmed[0], search=False, video=False).twin
    assert absent.parameters == unwanted.parameters
    assert absent.cameras == unwanted.cameras == {}
    assert [note[:23] for note in absent.notes if note not in unwanted.notes] == [
        "The twin has no cameras"
    ]


@pytest.mark.slow
def test_a_twin_whose_camera_is_on_no_body_is_refused(twin_folder, tmp_path):
    file = shutil.copytree(twin_folder, tmp_path / "twin") / "twin.json"
    file.write_text(file.read_text().replace('"parent": "gripper"', '"parent": "hand"'))
    with pytest.raises(TwinError, match="'wrist' is on a body that the robot lacks"):
        truetwin.load_twin(file)


@pytest.mark.slow
def test_zeros_planted_in_a_real_frankas_readings_are_found(shared):
    planted = np.radians([0, 4, -3, 4, -4, 0, 0, 0])
    episodes = truetwin.read_logs(shared / "data/droid_lab").episodes[:2]
    shifted = [replace(episode, position=episode.position - planted) for episode in episodes]
    zeros = list(find_rig(builtin("panda"), shifted).rig.zeros_rad.values())
    assert zeros[1:5] == pytest.approx(planted[1:5], abs=np.radians(1))


@pytest.mark.slow
def test_real_cameras_have_their_lenses_focal_length_and_their_bumps(shared):
    result = truetwin.cameras(
        shared / "data/droid_lab", options=truetwin.LogOptions(episodes="3:5")
    )
    fixed = [camera for camera in result.cameras if camera.parent == "world"]
    assert [camera.episodes for camera in fixed] == [[3], [4], [3, 4]]
    assert [camera.focal_px[0] for camera in fixed] == pytest.approx([131] * 3, rel=0.04)
    assert told(result) == [("bumped", "exterior_1", [3, 4])]
    assert set(result.zeros_rad.values()) == {0}
