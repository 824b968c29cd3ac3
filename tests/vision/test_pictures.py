"""The renderer, against MuJoCo's own, OpenCV's lens and plain geometry."""

import io
import zipfile
from dataclasses import replace

import cv2
import mujoco
import numpy as np
import pytest
from support.demos import TABLE_M, gripper, show
from support.films import Studio as MujocoStudio

from truetwin.errors import TaskError
from truetwin.robots.builtin import builtin
from truetwin.robots.poses import pose_of, upright
from truetwin.robots.surfaces import geom_surfaces, surfaces
from truetwin.tasks.filming.cameras import pinhole_of, task_camera
from truetwin.tasks.filming.studio import Studio
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop
from truetwin.tasks.task import TaskCamera
from truetwin.vision.camera import Camera
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.looks import (
    ATLAS_PX,
    ATLAS_SHAPE,
    Light,
    Looks,
    Take,
    looks_bytes,
    read_looks,
)
from truetwin.vision.pictures.painter import Painter
from truetwin.vision.pictures.stage import Exposure, TableDisc
from truetwin.vision.pictures.variety import as_found, varied
from truetwin.vision.pinhole import Pinhole

TABLE = TableDisc((0.0, 0.0, 0.0), 1.0)
ABOVE = Pinhole("world", upright([0, 0, 1.0], 0), (200.0, 200.0), (160, 120))


def figure_of(*geoms):
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody><body>{''.join(geoms)}</body></worldbody></mujoco>"
    )
    figure = Figure(model, geom_surfaces(model, [1]), 2)
    return figure, figure.poses(mujoco.MjData(model))


def drawn(figure, poses, pinhole, looks):
    setup = as_found(looks, figure, {"it": pinhole}, looks.takes[0] if looks.takes else None)["it"]
    return Painter(figure, setup, looks.table, np.random.default_rng(0)).draw(poses).astype(int)


def camera_at(pinhole, episodes=(0,)):
    sure = {
        "position_sd_m": (0.001,) * 3,
        "rotation_sd_rad": 0.002,
        "focal_sd_px": 0.5,
        "relative_sd": (0.002, 0.002),
    }
    lens = {"focal_px": pinhole.focal_px, "size_px": pinhole.size_px, "distortion": 0, "late_s": 0}
    place = {
        "parent": "world",
        "position_m": tuple(pinhole.pose[:3, 3]),
        "quaternion_wxyz": (1, 0, 0, 0),
    }
    return Camera(
        name="it", episodes=list(episodes), determined=True, error_px=0.3, **sure, **lens, **place
    )


def dotted_take(pinhole=ABOVE):
    """A white dot lies on the table at x = 0.1, y = 0.05."""
    backdrop, atlas = np.full((120, 160, 3), 60, np.uint8), np.full((*ATLAS_SHAPE, 3), 60, np.uint8)
    backdrop[48:52, 98:102] = 255
    cv2.circle(
        atlas, (round(0.55 * (ATLAS_PX - 1)), round(0.525 * (ATLAS_PX - 1))), 5, (255,) * 3, -1
    )
    return Take("0", {"it": camera_at(pinhole)}, {"it": backdrop}, atlas)


def middle_of(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


@pytest.mark.parametrize("name", ["front", "wrist"])
def test_the_arm_covers_the_pixels_that_it_does_in_mujoco(name):
    studio, robot = MujocoStudio(3, size=(320, 240)), builtin("so101")
    own, data = studio.cameras[name], mujoco.MjData(robot.model)
    data.qpos[:] = 0.3, -0.4, 0.3, 1.0, 0.5, 0.6
    figure = Figure(robot.model, surfaces(robot), robot.model.nbody)
    pinhole = Pinhole(
        own.parent, pose_of(own.turn.as_matrix(), own.position_m), (own.focal_px,) * 2, own.size
    )
    ours, theirs = (
        Exposure(figure, figure.poses(data), pinhole, TABLE).nearest >= 0,
        studio.silhouette(own, data.qpos),
    )
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.97


def test_what_reaches_behind_the_camera_is_cut_and_not_dropped():
    figure, poses = figure_of('<geom type="box" size="0.05 0.05 2" pos="0.1 0 1"/>')
    shows = Exposure(figure, poses, ABOVE, TABLE).nearest[60] >= 0
    # Its inner face runs from 2 m ahead, at 200 * 0.05 / 2 pixels, out of the picture.
    assert np.flatnonzero(shows).tolist() == list(range(85, 160))


@pytest.mark.parametrize("k1", [-0.2, 0.15])
def test_the_lens_bends_as_opencvs_does(k1):
    pinhole = replace(ABOVE, distortion=k1, focal_px=(130.0, 140.0))
    matrix = np.array([[130, 0, 79.5], [0, 140, 59.5], [0, 0, 1]])
    expected = cv2.projectPoints(
        np.array([[0.5, -0.3, 1.0]]), np.zeros(3), np.zeros(3), matrix, np.array([k1, 0, 0, 0])
    )[0].ravel()
    figure, poses = figure_of('<geom size="0.03" pos="0.5 0.3 0"/>')
    assert middle_of(Exposure(figure, poses, pinhole, TABLE).nearest >= 0) == pytest.approx(
        expected, abs=0.4
    )
    column, row = expected.round().astype(int)
    assert pinhole.rays[row, column] == pytest.approx([0.5, -0.3], abs=0.006)


def test_a_shadow_falls_on_the_table_where_the_lamp_casts_it():
    figure, poses = figure_of('<geom size="0.04" pos="0 0 0.2" rgba="1 0 0 1"/>')
    light = Light(direction=(0.6, 0.0, 0.8), darkening=0.5)
    image, empty = (
        drawn(figure, poses, ABOVE, Looks(TABLE, own))
        for own in (light, light.model_copy(update={"darkening": 0}))
    )
    assert middle_of(image[..., 1] < 0.75 * empty[..., 1]) == pytest.approx(
        [79.5 - 200 * 0.15, 59.5], abs=0.7
    )
    assert (image[..., 1] / np.maximum(empty[..., 1], 1))[60, 50] == pytest.approx(0.5, abs=0.02)


def test_a_moved_camera_and_one_on_the_arm_see_the_table_from_their_own_place():
    figure, poses = figure_of('<geom size="0.01" pos="5 5 5"/>')
    looks, pose = Looks(TABLE, takes=[dotted_take()]), upright([0.05, 0, 0.5], 0)
    assert np.array_equal(drawn(figure, poses, ABOVE, looks), looks.takes[0].backdrops["it"])
    for parent in ("world", "body_1"):
        image = drawn(figure, poses, replace(ABOVE, parent=parent, pose=pose), looks)
        assert middle_of(image[..., 0] > 160) == pytest.approx([79.5 + 20, 59.5 - 20], abs=0.7)


def test_varied_cameras_stay_within_their_doubt_and_their_bumps():
    figure, _ = figure_of('<geom size="0.01"/>')
    before = replace(ABOVE, pose=upright([0.04, 0, 1.0], 0))
    takes, rng = [dotted_take(before), dotted_take()], np.random.default_rng(0)
    looks = Looks(TABLE, takes=takes, placements=[take.cameras["it"] for take in takes])
    places_m = np.array(
        [varied(looks, figure, {"it": ABOVE}, rng)["it"].pinhole.pose[:3, 3] for _ in range(300)]
    )
    assert places_m[:, 1].std() == pytest.approx(0.002 / np.sqrt(3), rel=0.2)
    assert -0.005 < places_m[:, 0].min() < 0 < 0.03 < places_m[:, 0].max() < 0.045
    assert looks.current_takes == takes[1:]


def test_a_late_camera_shows_an_earlier_state():
    scene = Tabletop(
        gripper(), [Item("it", Shape("box", (0.016, 0.03, 0.02)), 0.8, 700)], [], 1, 1 / 30
    )
    front = TaskCamera(position_m=(0.5, 0, 0.3), look_at_m=(0.2, 0, 0), width=96, height=72)
    cameras = {
        name: pinhole_of(name, front.model_copy(update={"late_s": late_s}), gripper())
        for name, late_s in (("prompt", 0), ("late", 0.1))
    }
    studio, shown, rng = Studio(scene, cameras, None), show(), np.random.default_rng(0)
    prompt, late = (
        list(
            studio.film(
                setup,
                shown.rollout.qpos,
                Arrangement(TABLE_M, [], shown.objects[0]),
                np.array([40.0, 43]),
                rng,
            )
        )
        for setup in studio.setups(rng, False).values()
    )
    assert np.array_equal(late[1], prompt[0])
    assert not np.array_equal(late[1], prompt[1])


@pytest.mark.parametrize("parent", ["world", "gripper", "wrist"])
def test_a_camera_keeps_its_pose_and_lens_in_a_task(parent):
    pose = pose_of(cv2.Rodrigues(np.array([0.3, -1.0, 2.0]))[0], [0.1, -0.2, 0.3])
    pinhole = Pinhole(parent, pose, (131.0, 139.0), (320, 192), -0.05, 0.02)
    again = pinhole_of("it", task_camera(pinhole, gripper()), gripper())
    assert (again.parent, again.size_px, again.late_s) == (parent, (320, 192), 0.02)
    assert again.pose == pytest.approx(pose, abs=1e-4)
    assert again.lens == pytest.approx(pinhole.lens, abs=0.02)


def test_looks_are_read_as_they_were_written_and_damage_is_named(tmp_path):
    looks, file = Looks(TABLE, Light(darkening=0.4), takes=[dotted_take()]), tmp_path / "looks.zip"
    file.write_bytes(data := looks_bytes(looks))
    assert looks_bytes(read_looks(file)) == data
    assert np.array_equal(read_looks(file).takes[0].atlas, looks.takes[0].atlas)
    for lost, message in (
        ("0/atlas.png", r"damaged at 0/atlas\.png"),
        ("looks.json", "is not a looks"),
    ):
        with zipfile.ZipFile(io.BytesIO(data)) as whole, zipfile.ZipFile(file, "w") as damaged:
            for name in set(whole.namelist()) - {lost}:
                damaged.writestr(name, whole.read(name))
        with pytest.raises(TaskError, match=message):
            read_looks(file)
    file.write_bytes(data[:100])
    with pytest.raises(TaskError, match=r"looks\.zip"):
        read_looks(file)
    with pytest.raises(TaskError, match="delete the line"):
        read_looks(tmp_path / "absent.zip")
