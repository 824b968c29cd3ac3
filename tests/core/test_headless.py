"""Rendering without a display. Each case runs in new processes, since a process gets one try."""

import os
import sys
from functools import partial

import mujoco
import numba
import numpy as np
import pytest

from truetwin.core.headless import back_end, open_renderer
from truetwin.core.workers.pool import Pool
from truetwin.core.workers.process import Process
from truetwin.errors import TaskError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="EGL and OSMesa are for Linux")

# The camera sees 1 m up and down at the box's distance. So the box spans a fifth of the image's
# height, and its centre lies a quarter of that height right of the middle, and as far above it.
SCENE = """
<mujoco>
  <visual><quality shadowsize="0" offsamples="0"/></visual>
  <worldbody>
    <camera name="top" pos="0 0 1" fovy="90"/>
    <geom type="box" pos="0.5 0.5 0" size="0.2 0.2 0.0001" rgba="1 0 0 1"/>
  </worldbody>
</mujoco>
"""
SIZES = [(120, 160), (720, 1280), (200, 240)]  # The second exceeds MuJoCo's default buffer.


class Cameras:
    """One renderer a size, all open at once."""

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(SCENE)
        self.renderers = {size: open_renderer(self.model, *size) for size in SIZES}
        self.renderers.pop(SIZES[2]).close()  # That must not harm the others.
        self.renderers[SIZES[2]] = open_renderer(self.model, *SIZES[2])

    def __call__(self, size):
        data = mujoco.MjData(self.model)
        mujoco.mj_forward(self.model, data)
        self.renderers[size].update_scene(data, "top")
        return back_end(), self.renderers[size].render()


def assert_box(image, size):
    height, width = size
    rows, columns = np.nonzero((image[..., 0] > 60) & (image[..., 1] < image[..., 0] // 2))
    edges = [rows.min(), rows.max() + 1, columns.min() - width / 2, columns.max() + 1 - width / 2]
    assert image.shape == (*size, 3)
    assert edges == pytest.approx(np.array([0.15, 0.35, 0.15, 0.35]) * height, abs=1)


@pytest.fixture
def child(monkeypatch):
    """Build a job in a new process, with these variables set."""
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    processes = []

    def build(make_job, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        processes.append(Process())
        processes[-1].build(make_job)
        return processes[-1]

    yield build
    for process in processes:
        process.stop()


def sabotage(folder, **faults):
    """Make the import of some back ends run a statement, in every process started from now on."""
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "class Finder:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name.startswith('mujoco.'): exec({faults!r}.get(name[7:], ''))\n"
        "sys.meta_path.insert(0, Finder())\n"
    )
    return folder


@pytest.mark.slow
@pytest.mark.usefixtures("child")
def test_pool_workers_draw_a_planted_box_where_it_is_at_several_sizes():
    with Pool(Cameras, 2) as pool:
        for size, (_, image) in zip(2 * SIZES, pool.map(2 * SIZES), strict=True):
            assert_box(image, size)


def cameras_between_compilations(name):
    """Mesa and Numba each bring an LLVM. And the choice comes after MuJoCo's import."""
    os.environ["MUJOCO_GL"] = name
    assert numba.njit(lambda x: x + 1)(1) == 2
    cameras = Cameras()
    assert numba.njit(lambda x: x + 2)(1) == 3
    assert cameras.model.vis.global_.offwidth == 640
    return cameras


@pytest.mark.slow
@pytest.mark.parametrize("asked", ["egl", "osmesa"])
def test_the_users_choice_is_respected(child, asked, capfd):
    process = child(partial(cameras_between_compilations, asked))
    name, image = process.run(SIZES[0])
    process.stop()
    assert (name, capfd.readouterr().err) == (asked, "")
    assert_box(image, SIZES[0])


def test_a_back_end_that_crashes_is_passed_over(child, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(sabotage(tmp_path, egl="os.kill(os.getpid(), 9)"))
    name, image = child(Cameras).run(SIZES[1])
    assert name == "osmesa"
    assert_box(image, SIZES[1])


def test_without_a_back_end_the_message_says_what_to_install(child, tmp_path, monkeypatch):
    missing = "raise AttributeError('glGetError')"
    monkeypatch.syspath_prepend(sabotage(tmp_path, egl=missing, osmesa=missing))
    with pytest.raises(TaskError, match=r"egl: .*osmesa: its library.*apt-get install libosmesa6"):
        child(Cameras)


@pytest.mark.parametrize(("asked", "fix"), [("glfw", "unset MUJOCO_GL"), ("off", "Unset it")])
def test_a_choice_that_cannot_work_is_not_overridden(child, asked, fix):
    with pytest.raises(TaskError, match=fix):
        child(Cameras, MUJOCO_GL=asked)
