"""`view`, against MuJoCo's kinematics, planted frames, and a real browser."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import demos
from support.expanded import episodes_of, journal_of
from support.films import FPS, looking, write_films
from support.twins import make_twin, waves, write_motion
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import truetwin
from truetwin.commands.view.pictures import VideoCursor
from truetwin.errors import TruetwinError, VideoError
from truetwin.logs.footage import CameraFootage
from truetwin.logs.recording import Channel
from truetwin.robots.builtin import SO101_JOINTS, builtin, without_model
from truetwin.twin.store import write_twin
from truetwin.vision.camera import Camera, Rig

RELEASED = Path(__file__).parents[1] / "fixtures/dataset-v1"
SO101 = builtin("so101")
ZEROS = np.array([0.0, 0.05, -0.08, 0.0, 0.0, 0.0])
MARKUP = "<img src=x onerror=document.title='hit'>**{1}**"


def zeroed_twin(**changes):
    twin = make_twin().rezeroed(dict(zip(SO101_JOINTS, ZEROS.tolist(), strict=True)))
    return replace(twin, **changes)


def saved(twin, folder):
    folder.mkdir()
    write_twin(twin, folder)
    return folder


def opened(*arguments, **flags):
    return truetwin.view(*arguments, browser=False, **flags)


def choose(page, control, value):
    control.value = value
    page.refresh()


def in_mujoco(links):
    data = mujoco.MjData(SO101.model)
    data.qpos[:] = links
    mujoco.mj_forward(SO101.model, data)
    return data


def assert_stands_at(nodes, links, within=1e-5):
    data = in_mujoco(links)
    for body in range(2, SO101.model.nbody):
        np.testing.assert_allclose(nodes[body].position, data.xpos[body], atol=within)
        turn = nodes[body].wxyz * np.sign(nodes[body].wxyz @ data.xquat[body])
        np.testing.assert_allclose(turn, data.xquat[body], atol=10 * within)


@pytest.fixture(scope="module")
def still():
    """A twin whose log had its own names, order and units."""
    channels = (
        Channel("claw", "gripper", "percent", 0.015, -0.1),
        Channel("elbow", "elbow_flex", "deg", -np.pi / 180),
        *(Channel(n, n, "rad", 1.0) for n in SO101_JOINTS if n not in ("gripper", "elbow_flex")),
    )
    with opened(zeroed_twin(channels=channels)) as viewer:
        yield viewer


def test_sliders_move_the_arm_in_the_users_names_and_units(still):
    claw, elbow, *_ = still.page.joints.handles
    assert (claw.label, elbow.label) == ("claw (percent)", "elbow (deg)")
    assert [elbow.min, elbow.max] == pytest.approx(-np.degrees(SO101.limits[2, ::-1]), abs=0.1)
    choose(still.page, elbow, 30.0)
    choose(still.page, claw, 40.0)
    assert_stands_at(still.page.scene.bodies, np.add([0, 0, -np.pi / 6, 0, 0, 0.5], ZEROS))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's table of sockets")
def test_it_listens_on_loopback_alone(still):
    own = {path.resolve().name for path in Path("/proc/self/fd").iterdir()}
    tables = [path.read_text().splitlines()[1:] for path in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table]
    listening = {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}
    port = f":{urlsplit(still.url).port:04X}"
    assert {address for address in listening if address.endswith(port)} == {"0100007F" + port}


def test_only_its_own_page_may_connect(still):
    port = urlsplit(still.url).port

    def status(host):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            client.request("GET", "/", headers={"Host": host})
            return client.getresponse().status

    def handshake(origin):
        with socket.create_connection(("127.0.0.1", port)) as line:
            connect(f"ws://127.0.0.1:{port}", sock=line, origin=origin).close()

    hosts = f"127.0.0.1:{port}", "localhost:9000", f"localhost.invalid:{port}"
    assert [status(host) for host in hosts] == [200, 200, 403]
    handshake(still.url)
    for origin in ("https://site.invalid", f"http://127.0.0.1:{port + 1}", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            handshake(origin)


def test_a_busy_port_is_refused_and_a_closed_one_is_free(still):
    with pytest.raises(TruetwinError, match="is in use"):
        opened(RELEASED, port=urlsplit(still.url).port)
    with opened(RELEASED) as viewer:
        port = urlsplit(viewer.url).port
    socket.create_server(("127.0.0.1", port)).close()


def test_bad_input_names_the_cause(tmp_path):
    foreign = shutil.copytree(RELEASED, tmp_path / "own", ignore=lambda *_: ["truetwin"])
    (task := tmp_path / "task.yaml").touch()
    for arguments, flags, cause in [
        ([tmp_path / "absent"], {}, "does not exist"),
        ([tmp_path], {}, "There is no twin"),
        ([foreign], {}, "did not generate"),
        ([make_twin(without_model(["a"], [False]))], {}, "has no model"),
        ([task, foreign], {}, "names its own logs"),
        ([RELEASED, foreign], {}, "has its own episodes"),
        ([make_twin()], {"options": truetwin.LogOptions(units="deg")}, "but no logs"),
        ([RELEASED], {"port": 70000}, "--port must be"),
    ]:
        with pytest.raises(TruetwinError, match=cause):
            opened(*arguments, **flags)


def test_a_released_dataset_shows_its_videos_and_with_units_its_arm():
    with opened(RELEASED) as viewer:
        assert viewer.to_dict() == {"url": viewer.url, "kind": "dataset", "episodes": 3}
        assert viewer.page.images["front"].label == "front: stored"
        assert "--units" in viewer.page.note.content
        assert not viewer.page.scene.bodies
    with opened(RELEASED, options=truetwin.LogOptions(units="deg", episodes="1:")) as viewer:
        page, stored = viewer.page, episodes_of(RELEASED)[2]["observation.state"]
        choose(page, page.picker, "2")
        choose(page, page.time, 0.2)
        assert [own.value for own in page.joints.handles[:5]] == pytest.approx(
            stored[6, :5], abs=0.06
        )


def test_play_runs_to_the_end_and_stops():
    with opened(RELEASED) as viewer:
        page, began_s = viewer.page, time.monotonic()
        page.press_play()
        while (page.time.value, page.play.label) != (0.3, "Play"):
            assert time.monotonic() < began_s + 20
            time.sleep(0.01)
        assert time.monotonic() - began_s >= 0.29


def test_a_video_is_read_in_any_order_and_opened_again_only_for_a_jump():
    starts = []

    def read(frames):
        starts.append(frames[0])
        return ((k, np.full((2, 2, 3), k, np.uint8)) for k in frames.tolist() if k < 150)

    cursor = VideoCursor(waves(SO101, rate_hz=50), CameraFootage("front", read))
    times_s = 0.0, 0.03, 0.035, 0.1, 2.0, 1.0
    assert [cursor.at(time_s)[0, 0, 0] for time_s in times_s] == [0, 1, 1, 5, 100, 50]
    assert starts == [0, 100, 50]
    with pytest.raises(VideoError, match="ends before"):
        cursor.at(3.5)
    assert cursor.at(1.0)[0, 0, 0] == 50


def test_a_log_without_commands_shows_the_logged_arm(tmp_path):
    episode = waves(SO101)
    names = [f"state_{name}" for name in SO101_JOINTS]
    log = write_motion(tmp_path / "log.csv", episode.time_s, episode.position, names)
    with opened(zeroed_twin(), log) as viewer:
        choose(viewer.page, viewer.page.time, 1.5)
        assert_stands_at(viewer.page.scene.bodies, episode.position[75] + ZEROS)
        assert not viewer.page.scene.ghosts


@contextmanager
def serving(*arguments, **environment):
    """Run the real command. Yield what it prints, and see that Ctrl-C ends it without a word."""
    command = [sys.executable, "-m", "truetwin", "view", *map(str, arguments), "--json"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            lines = []
            while lines[-1:] != ["}\n"]:
                lines.append(process.stdout.readline())
                assert lines[-1], process.stderr.read()
            yield json.loads("".join(lines))
            process.send_signal(signal.SIGINT)
            printed, errors = process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, printed) == (0, "")
    assert "Traceback" not in errors


@pytest.mark.slow
def test_the_command_opens_the_browser_and_refuses_a_busy_port(tmp_path, cli):
    browser, asked = tmp_path / "browser", tmp_path / "asked"
    browser.write_text(f'#!/bin/sh\necho noise\necho "$1" > "{asked}~"\nmv "{asked}~" "{asked}"\n')
    browser.chmod(0o755)
    with serving(RELEASED, BROWSER=str(browser)) as printed:
        second = cli("view", RELEASED, "--no-browser", "--port", urlsplit(printed["url"]).port)
        assert (second.returncode, second.stdout) == (2, "")
        assert second.stderr.startswith("Error: Port")
        eventually(asked.exists)
        assert asked.read_text().strip() == printed["url"]


@pytest.mark.slow
def test_a_task_shows_its_replay_and_the_real_arm(tmp_path):
    shown = demos.show()
    task = demos.annotated(tmp_path).out
    with opened(task) as viewer:
        page = viewer.page
        assert "succeeds" in page.note.content
        things = [node for body, node in page.scene.bodies.items() if body >= SO101.model.nbody]
        (thing,) = [node for node in things if node.visible]  # The stands are not used.
        assert thing.position[:2] == pytest.approx(demos.PICK[:2], abs=0.01)
        choose(page, page.time, page.time.max)
        assert thing.position[:2] == pytest.approx(demos.PLACE[:2], abs=0.01)
        choose(page, page.time, 3.0)
        assert_stands_at(page.scene.ghosts, shown.rollout.readings[90], within=0.005)
    with opened(demos.edited(task, "heavy.yaml", objects__object__mass_kg=20.0)) as viewer:
        assert "The replay fails" in viewer.page.note.content


@pytest.mark.slow
def test_a_dataset_shows_its_stored_frames_without_its_sources(tmp_path):
    task = demos.annotated(tmp_path / "job").out
    (task.parent / "post.xml").write_text(
        '<mujoco><asset><mesh name="m" file="post.obj"/></asset><worldbody><body name="post">'
        '<geom type="mesh" mesh="m"/></body></worldbody></mujoco>'
    )
    (task.parent / "post.obj").write_text(
        "v 0 0 0\nv .02 0 0\nv 0 .02 0\nv 0 0 .02\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    post = {"shape": "mjcf", "file": "post.xml", "body": "post", "position_m": [-0.2, 0.3, 0.0]}
    task = demos.edited(task, "post.yaml", obstacles={"post": post})
    dataset = truetwin.expand(task, tmp_path / "set", count=2, cameras=["wrist"], workers=1).out
    shutil.rmtree(task.parent)
    with opened(dataset) as viewer:
        page, frames = viewer.page, episodes_of(dataset)[1]
        choose(page, page.picker, "1")
        choose(page, page.time, 3.0)
        # The journal has the simulation's own state, ten times a second.
        record = [line["record"] for line in journal_of(dataset) if line["receipt"]][1]
        assert_stands_at(page.scene.bodies, record["motion"]["qpos"][30][:6], within=0.002)
        *_, obstacle, thing = page.scene.bodies.values()
        assert obstacle.position == pytest.approx(post["position_m"])
        pose = frames["observation.environment_state"][90]
        assert [*thing.position, *thing.wxyz] == pytest.approx(pose[:7], abs=1e-5)

        def difference():
            image = page.images["wrist"].image.astype(float)
            width = image.shape[1] // 2 - 3
            return np.abs(image[:, :width] - image[:, -width:]).mean()

        assert page.images["wrist"].label == "wrist: stored | simulated"
        assert difference() < 3
        choose(page, page.joints.handles[1], -60.0)
        assert difference() > 6


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """A twin with a camera, and a log whose frame k has the grey level 4 k."""
    folder, episode = tmp_path_factory.mktemp("filmed"), waves(SO101, 2.0, FPS)
    place_m = (0.6, -0.4, 0.4)
    camera = Camera(
        name=MARKUP,
        episodes=[0],
        determined=True,
        parent="world",
        position_m=place_m,
        quaternion_wxyz=tuple(looking(place_m, [0.1, 0, 0.1]).as_quat(scalar_first=True)),
        focal_px=(150, 150),
        size_px=(160, 120),
        **dict.fromkeys(["distortion", "late_s", "error_px", "rotation_sd_rad", "focal_sd_px"], 0),
        position_sd_m=(0, 0, 0),
        relative_sd=(0, 0),
    )
    frames = [np.full((120, 160, 3), 4 * k, np.uint8) for k in range(len(episode.time_s))]
    write_films(folder / "log", [(episode.position, {MARKUP: frames})] * 2)
    twin = zeroed_twin(rig=Rig(zeros={}, cameras=[camera], findings=[]))
    return saved(twin, folder / MARKUP), folder / "log", episode


@pytest.mark.slow
def test_a_twin_predicts_beside_the_logged_arm(tmp_path):
    twin, episode = zeroed_twin(), waves(SO101)
    predicted = twin.predict([episode], engine="mujoco")[0]
    logged = predicted + 0.02 * episode.time_s[:, None] ** 2 / 4
    names = [f"{kind}_{name}" for kind in ("state", "command") for name in SO101_JOINTS]
    rows = np.hstack([logged, episode.command])
    with opened(twin, write_motion(tmp_path / "log.csv", episode.time_s, rows, names)) as viewer:
        choose(viewer.page, viewer.page.time, 3.0)
        assert_stands_at(viewer.page.scene.bodies, predicted[150] + ZEROS, within=0.001)
        assert_stands_at(viewer.page.scene.ghosts, logged[150] + ZEROS)


@pytest.mark.slow
def test_a_frustum_looks_where_its_camera_does_and_a_lost_video_is_no_error(filmed, tmp_path):
    twin, log, _ = filmed
    bare = shutil.copytree(log, tmp_path / "log", ignore=lambda *_: ["videos"])
    with opened(twin, bare, options=truetwin.LogOptions(units="deg")) as viewer:
        frustum = viewer.page.scene.frusta[MARKUP]
        ahead = Rotation.from_quat(frustum.wxyz, scalar_first=True).apply([0, 0, 1])
        assert frustum.position + np.sqrt(0.5) * ahead == pytest.approx([0.1, 0, 0.1])
        assert (np.tan(frustum.fov / 2), frustum.aspect) == pytest.approx((60 / 150, 4 / 3))
        assert viewer.page.images[MARKUP].label == f"{MARKUP}: simulated (no video here)"


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def tab(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            chromium_sandbox=os.geteuid() != 0,
            args=[
                "--enable-unsafe-swiftshader",  # WebGL without a GPU
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        tab = browser.new_page(viewport={"width": 1280, "height": 720})
        tab.set_default_timeout(60_000)
        yield tab
        browser.close()


@pytest.mark.slow
def test_in_a_real_browser(filmed, tab):
    twin, log, episode = filmed
    addresses, errors = [], []
    tab.context.on("request", lambda request: addresses.append(request.url))
    tab.on("websocket", lambda line: addresses.append(line.url))
    tab.on("pageerror", lambda error: errors.append(error))
    # What the page's content policy blocks is reported here.
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def box(label):
        return tab.locator(f"xpath=//label[starts-with(., '{label}')]/../../..//input[@inputmode]")

    def seen():
        """Return the real image, the simulated one, and the middle of the 3-D view."""
        screen = cv2.imdecode(np.frombuffer(tab.screenshot(), np.uint8), cv2.IMREAD_COLOR)
        at = tab.locator("img[src^='blob:']").bounding_box()
        pair = screen[int(at["y"]) + 2 :, int(at["x"]) + 2 :].astype(float)
        pair = pair[: int(at["height"]) - 4, : int(at["width"]) - 4]
        width = pair.shape[1] // 2 - 4
        return pair[:, :width], pair[:, -width:], screen[200:600, 520:900].astype(float)

    def differ(before, after):
        return (np.abs(before - after).max(axis=2) > 40).mean() > 0.005

    def has_yellow_arm():
        blue, _, red = seen()[2].T
        return (red > blue + 80).mean() > 0.01

    with serving(twin, log, "--units", "deg", "--no-browser") as printed:
        tab.goto(printed["url"])
        tab.get_by_text(f"{MARKUP}: real | simulated", exact=True).wait_for()
        tab.get_by_text(MARKUP, exact=True).wait_for()
        for notice in tab.locator(".mantine-Notification-closeButton").all():  # of no GPU
            notice.click()
        eventually(has_yellow_arm)

        box("Time").fill("1")
        eventually(lambda: abs(seen()[0].mean() - 4 * FPS) < 2.5)
        pan_deg = np.degrees(episode.position[FPS, 0])
        eventually(lambda: abs(float(box("shoulder_pan").input_value()) - pan_deg) < 0.1)

        before = seen()
        slider = tab.get_by_role("slider").nth(1).bounding_box()
        tab.mouse.move(slider["x"] + slider["width"] / 2, slider["y"] + slider["height"] / 2)
        tab.mouse.down()
        tab.mouse.move(slider["x"] + 40, slider["y"], steps=2)
        tab.mouse.up()
        eventually(lambda: all(map(differ, before[1:], seen()[1:])))
        assert not differ(before[0], seen()[0])

        tab.get_by_role("button", name="Play").click()
        eventually(lambda: box("Time").input_value() == f"{episode.time_s[-1]:.2f}")

        assert not tab.locator("img[src=x]").count()
        assert tab.title() != "hit"
        assert not errors
        remote = [own for own in addresses if not own.startswith(("blob:", "data:"))]
        assert {urlsplit(own).netloc for own in remote} == {urlsplit(printed["url"]).netloc}

        # viser lets a link name another server, whose HTML it would show.
        with socket.create_server(("127.0.0.1", 0)) as other:
            tab.goto(f"{printed['url']}/?websocket=ws://127.0.0.1:{other.getsockname()[1]}")
            tab.locator("canvas").first.wait_for()
            other.settimeout(5)
            with pytest.raises(TimeoutError):
                other.accept()
