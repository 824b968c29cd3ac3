"""Render without a display.

MuJoCo picks its OpenGL back end when it is imported: by default GLFW, which needs a display. And a
process gets one try, since PyOpenGL binds to a platform for good and a bad driver can crash. So
each back end is tried in a child process, and the first that draws is handed to MuJoCo's renderer.
"""

import atexit
import importlib
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import mujoco
from mujoco.rendering.classic import gl_context

from truetwin.core.workers.process import Process
from truetwin.errors import TaskError, first_line

_OFF = ("disable", "disabled", "off", "false", "0")
_NO_CHOICE = ("", "enable", "enabled", "on", "true", "1")
_DEFAULTS = {"linux": ("egl", "osmesa"), "darwin": ("cgl", "glfw")}
_MODULES = {"glx": "glfw", "wgl": "glfw"}
_PROBE_S = 60.0
_RED_BALL = '<mujoco><worldbody><geom size="1" rgba="1 0 0 1"/></worldbody></mujoco>'
_INSTALL = (
    "Install OSMesa (Debian, Ubuntu: apt-get install libosmesa6; Fedora: dnf install"
    " mesa-libOSMesa) or EGL (apt-get install libegl1 libgl1 libgl1-mesa-dri)."
)

_opening = threading.Lock()
_renderers: weakref.WeakSet[mujoco.Renderer] = weakref.WeakSet()


def open_renderer(model: mujoco.MjModel, height: int, width: int) -> mujoco.Renderer:
    """Return a renderer of any size. Use it from one thread, and close it.

    `model.vis.quality` applies. Without a GPU, its shadows and multisampling take most of the time.
    """
    with _opening:
        name = back_end()
        try:
            renderer = _open(name, model, height, width)
        except Exception as error:
            raise TaskError(
                f"Cannot render {width}x{height} with {name}: {first_line(error).rstrip('.')}. "
                f"Try a smaller size, or set MUJOCO_GL={name} before Python starts."
            ) from error
        _renderers.add(renderer)
        # Anew, so that it runs before the back end's own clean-up.
        atexit.unregister(_close_all)
        atexit.register(_close_all)
    return renderer


@cache
def back_end() -> str:
    """Name the back end that this process renders with: `MUJOCO_GL`, or the first that works."""
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    if asked in _OFF:
        raise TaskError(f"Cannot render: MUJOCO_GL={asked} switches OpenGL off. Unset it.")
    chosen = asked not in _NO_CHOICE
    faults = []
    for name in (asked,) if chosen else _DEFAULTS.get(sys.platform, ("glfw",)):
        if (fault := _probe(name)) is None:
            return name
        faults.append(f"{name}: {fault}")
    advice = _INSTALL if sys.platform == "linux" else "Install a driver with OpenGL."
    raise TaskError(
        f"Cannot render, since no OpenGL back end works ({'; '.join(faults)}). {advice}"
        + (f" Or unset MUJOCO_GL, which allows only {asked}." if chosen else "")
    )


def _probe(name: str) -> str | None:
    """Say what goes wrong when a child process draws with a back end, if anything does."""
    process = Process()
    patience = threading.Timer(_PROBE_S, process.kill)
    patience.start()
    try:
        process.build(partial(_draw, name))
    except Exception as error:
        return first_line(error).split(". ")[0].rstrip(".")
    finally:
        patience.cancel()
        process.kill()
    return None


def _draw(name: str) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # A driver's complaints would only alarm.
    model = mujoco.MjModel.from_xml_string(_RED_BALL)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with _open(name, model, 16, 16) as renderer:
        renderer.update_scene(data)
        if not renderer.render().any():
            raise RuntimeError("it draws only black")


def _open(name: str, model: mujoco.MjModel, height: int, width: int) -> mujoco.Renderer:
    # The renderer reads all three only while it is made. A buffer that fits is also faster.
    with (
        _swapped(gl_context, "GLContext", _context_class(name)),
        _swapped(model.vis.global_, "offheight", height),
        _swapped(model.vis.global_, "offwidth", width),
    ):
        return mujoco.Renderer(model, height, width)


def _close_all() -> None:
    """A renderer that is left to the interpreter's shutdown prints a traceback."""
    for renderer in list(_renderers):
        renderer.close()


def _context_class(name: str) -> Any:
    # The import sets this variable, which would bind our child processes to the same choice.
    inherited = "PYOPENGL_PLATFORM" in os.environ
    try:
        return importlib.import_module(f"mujoco.{_MODULES.get(name, name)}").GLContext
    except AttributeError as error:  # This is how PyOpenGL meets a missing library.
        raise ImportError("its library cannot be loaded") from error
    finally:
        if not inherited:
            os.environ.pop("PYOPENGL_PLATFORM", None)


@contextmanager
def _swapped(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
