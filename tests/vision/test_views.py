"""The parts under the search for cameras, each against a truth of its own."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.films import Studio, looking

from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin
from truetwin.vision.backdrop import shift_px
from truetwin.vision.camera import Camera
from truetwin.vision.clips import Watched
from truetwin.vision.edges import Shell
from truetwin.vision.findings import spell_episodes
from truetwin.vision.moves import camera_move
from truetwin.vision.skeleton import WORLD, Skeleton
from truetwin.vision.tracks import Tracker
from truetwin.vision.view import Reel, View

FLIP = np.diag([1.0, -1.0, -1.0])


def reel_of(robot, position, shape=(240, 320)):
    time_s = np.arange(len(position)) / 10
    episode = Episode("0", time_s, position, time_s, position)
    stills = {k: np.zeros((*shape, 3), np.uint8) for k in range(len(position))}
    clip = Watched(episode, 0, time_s, shape[::-1], stills, Tracker().tracks(), 0 * time_s, 0.0)
    return Reel(Skeleton(builtin(robot)), [clip])


@pytest.mark.parametrize("robot", ["so101", "panda"])
@pytest.mark.parametrize("mounted", [False, True])
def test_slopes_agree_with_finite_differences(robot, mounted):
    rng, joints = np.random.default_rng(0), len(builtin(robot).joint_names)
    reel = reel_of(robot, np.cumsum(rng.uniform(0, 0.005, (9, joints)), axis=0))
    parent = reel.skeleton.hands[0] if mounted else WORLD
    lens, turn = np.array([5.5, 0.06, -0.1]), Rotation.random(rng=1).as_matrix()
    view = View(reel, parent, turn, rng.normal(0, 0.05, 3), 0.03, lens, np.zeros(joints))
    frame, link = rng.integers(2, 7, 30), rng.integers(0, len(reel.skeleton.bodies), 30)
    ahead_m = rng.uniform([-0.2, -0.15, 0.4], [0.2, 0.15, 0.8], (30, 3))
    rotation, origin_m = (part[frame, link] for part in view.links)
    point_m = np.einsum("pij,pi->pj", rotation, ahead_m - origin_m)

    def pixels(change):
        moved = view.moved(change)
        return moved.project(moved.ahead(frame, link, point_m))

    expected = np.stack([pixels(step) - pixels(-step) for step in 1e-6 * np.eye(10 + joints)], -1)
    # The second finger follows the first, which the slopes leave out with its tracks.
    driven = reel.skeleton.is_driven[link]
    slopes = view.slopes(frame, link, ahead_m)
    np.testing.assert_allclose(slopes[driven], expected[driven] / 2e-6, atol=1e-3)
    rays = ahead_m / np.linalg.norm(ahead_m, axis=1, keepdims=True)
    np.testing.assert_allclose(view.rays(view.project(ahead_m)), rays, atol=1e-4)


def test_the_edges_drawn_are_those_that_mujoco_renders():
    studio, pose = Studio(3, size=(640, 480)), np.array([0.3, -0.4, 0.3, 1.0, 0.5, 0.6])
    camera = studio.cameras["front"]
    is_arm = studio.silhouette(camera, pose).astype(np.uint8)
    reel, lens = (
        reel_of("so101", np.array([pose, pose]), (480, 640)),
        [np.log(camera.focal_px), 0, 0],
    )
    turn = camera.turn.as_matrix() @ FLIP
    view = View(reel, WORLD, turn, camera.position_m, 0.0, np.array(lens), np.zeros(6))
    points = Shell(reel.skeleton).edge_points(view, 0, 0.5)
    pixel = view.project(view.ahead(points.frame, points.link, points.point_m))
    column, row = pixel.round().astype(int).T
    assert cv2.dilate(is_arm, np.ones((3, 3)))[row, column].mean() > 0.99
    drawn = np.zeros_like(is_arm)
    drawn[row, column] = 1
    rim = is_arm > cv2.erode(is_arm, np.ones((3, 3)))
    assert cv2.dilate(drawn, np.ones((5, 5)))[rim].mean() > 0.85


def room(seed):
    rng = np.random.default_rng(seed)
    image = np.full((240, 320), 120, np.uint8)
    for x, y, width, height, grey in rng.integers(0, [320, 240, 40, 40, 255], (150, 5)).tolist():
        cv2.rectangle(image, (x, y), (x + width, y + height), grey, -1)
    return cv2.GaussianBlur(image, (0, 0), 1)


@pytest.mark.parametrize("planted_px", [0.0, 0.5, 2.0, 12.0, 70.0])
def test_a_backdrops_shift_is_measured_despite_light_and_moved_things(planted_px):
    matrix = np.array([[1, 0, 0.8 * planted_px], [0, 1, 0.6 * planted_px]])
    after = (0.7 * cv2.warpAffine(room(0), matrix, (320, 240), borderValue=120)).astype(np.uint8)
    after[100:190, 120:230] = room(1)[:90, :110]
    assert shift_px(room(0), after) == pytest.approx(planted_px, abs=0.15)


def test_another_room_and_a_blank_wall_have_no_shift():
    assert shift_px(room(0), room(1)) == np.inf
    assert np.isnan(shift_px(0 * room(0), room(1)))


def standing(position_m, turn, focal=500.0):
    return Camera(
        name="front",
        episodes=[0],
        determined=True,
        parent="world",
        position_m=position_m,
        quaternion_wxyz=tuple(turn.as_quat(scalar_first=True)),
        focal_px=(focal, focal),
        size_px=(640, 480),
        distortion=0.0,
        late_s=0.0,
        error_px=0.5,
        position_sd_m=(0.001,) * 3,
        rotation_sd_rad=0.001,
        focal_sd_px=1.0,
        relative_sd=(0.001, 0.001),
    )


@pytest.mark.parametrize(
    ("position_m", "target_m", "up", "advice"),
    [
        # It stood at the origin and looked along +x, so +y was to its left.
        ((0, 0.03, 0), (1, 0.03, 0), (0, 0, 1), "move it 30 mm to the right"),
        ((0.02, 0, -0.01), (1, 0, -0.01), (0, 0, 1), "move it 10 mm up, move it 20 mm back"),
        ((0, 0, 0), (1, 0.1, 0), (0, 0, 1), "pan it 5.7° to the right"),
        ((0, 0, 0), (1, 0, -0.1), (0, 0, 1), "tilt it 5.7° up"),
        ((0, 0, 0), (1, 0, 0), (0, 0.1, 1), "roll it 5.7° clockwise"),
    ],
)
def test_the_words_put_a_camera_back(position_m, target_m, up, advice):
    before = standing((0, 0, 0), looking((0, 0, 0), (1, 0, 0)))
    move = camera_move(before, standing(position_m, looking(position_m, target_m, up)))
    assert move.message.endswith(f"behind it: {advice}.")


def test_what_is_within_the_uncertainty_is_no_move_but_a_zoom_is():
    turn = looking((0, 0, 0), (1, 0, 0))
    assert not camera_move(standing((0, 0, 0), turn), standing((0, 0.0025, 0), turn)).changed
    zoomed = camera_move(standing((0, 0, 0), turn), standing((0, 0, 0), turn, focal=320.0))
    assert "90° wide, and was 65°" in zoomed.message


@pytest.mark.parametrize(
    ("numbers", "words"),
    [([3], "episode 3"), ([0, 1, 2, 5, 7, 8], "episodes 0 to 2, 5 and 7 to 8")],
)
def test_episodes_are_spelled_as_spans(numbers, words):
    assert spell_episodes(numbers) == words
