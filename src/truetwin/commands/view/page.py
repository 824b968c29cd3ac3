"""The page's controls, and the one thread that redraws it when they change.

viser writes labels and options as text. Only `_say` writes HTML, and it escapes what it is given.
"""

import html
import threading
import time
from collections.abc import Sequence

import numpy as np
import viser

from truetwin.commands.view.pictures import CameraPictures, camera_names
from truetwin.commands.view.scene import GHOST_RGB, SceneView
from truetwin.commands.view.sliders import JointSliders, assign
from truetwin.commands.view.subject import ShownEpisode, Subject
from truetwin.errors import TruetwinError

_FRAME_S = 1 / 30  # while it plays
_STEP_S = 0.01  # of the time's slider
_CONTROLS_PX, _CAMERAS_PX = 340, 480
_JPEG_QUALITY = 88
_NOTE_COLOURS = {True: "#1a7f37", False: "#c62828", None: "inherit"}
_POSED = "Posed with the sliders, without physics. Scrub or play to return to the episode."


class ViewerPage:
    """Every browser that opens it sees the same moment."""

    def __init__(self, server: viser.ViserServer, subject: Subject) -> None:
        self._server, self.subject, gui = server, subject, server.gui
        self._changed, self._drawing = threading.Event(), threading.Lock()
        self._closed = self._play_pressed = False
        self._origin_s: float | None = None  # the clock's time at the episode's start, in play
        self._moved: dict[int, float] = {}  # readings that sliders have set, by joint
        first = subject.load(0)

        gui.configure_theme(show_logo=False, show_share_button=False, brand_color=GHOST_RGB)
        gui.set_panel_label(subject.name)
        gui.main_panel.dock_right()
        gui.main_panel.set_width(_CONTROLS_PX)
        self.scene = SceneView(server, subject, first)
        self._labels, plays = _distinct(subject.episodes or [""]), bool(subject.episodes)
        self.picker = gui.add_dropdown("Episode", self._labels, visible=plays)
        self.time = gui.add_slider("Time (s)", 0.0, 1.0, _STEP_S, 0.0, visible=plays)
        self.play = gui.add_button("Play", icon=viser.Icon.PLAYER_PLAY, visible=plays)
        self.note = gui.add_html("")
        with gui.add_folder("Joints", visible=bool(subject.channels)):
            self.joints = JointSliders(gui, subject)
        with gui.add_folder("Show"):
            self._add_switch("Twin", self.scene.twin, bool(subject.channels))
            self._add_switch("Real arm (blue)", self.scene.ghost, first.real_path is not None)
            self._add_switch("Cameras", self.scene.cameras, bool(first.setups))
            self._add_switch("Table", self.scene.table, True)
        self._panel = gui.add_panel(visible=False)
        self._tab = self._panel.add_tab("Cameras")
        self._panel.dock_left()
        self._panel.set_width(_CAMERAS_PX)
        self.images: dict[str, viser.GuiImageHandle] = {}

        self._picked, self._time_s = self.picker.value, 0.0
        self._open(first)
        self._draw()
        self.picker.on_update(lambda _: self._changed.set())
        for slider in (self.time, *self.joints.handles):
            slider.on_update(lambda _: self._changed.set())
        self.play.on_click(lambda _: self.press_play())
        self._thread = threading.Thread(target=self._run, name="truetwin view", daemon=True)
        self._thread.start()

    def press_play(self) -> None:
        """Play, or pause."""
        self._play_pressed = True
        self._changed.set()

    def refresh(self) -> None:
        """Bring the scene and the pictures into line with the controls."""
        with self._drawing:
            if self._follow_controls():
                self._draw()

    def close(self) -> None:
        """Stop redrawing."""
        self._closed = True
        self._changed.set()
        self._thread.join()

    def _run(self) -> None:
        # Changes that come during a drawing are taken together, so that none queue up.
        while not self._closed:
            began_s = time.monotonic()
            self._changed.clear()
            self.refresh()
            time.sleep(max(began_s + _FRAME_S - time.monotonic(), 0.0))
            if self._origin_s is None and not self._closed:
                self._changed.wait()

    def _follow_controls(self) -> bool:
        """Tell whether anything has changed. A control is compared with what it was last set to."""
        changed = False
        if (picked := self.picker.value) != self._picked and picked in self._labels:
            self._set_playing(False)
            try:
                self._open(self.subject.load(self._labels.index(picked)))
            except TruetwinError as error:
                assign(self.picker, self._picked)
                self._say(str(error), False)
                return False
            self._picked, changed = picked, True
        if (time_s := self.time.value) != self._time_s:
            self._time_s, self._moved, changed = time_s, {}, True
            self._set_playing(False)
        if moved := self.joints.moved():
            self._moved, changed = self._moved | moved, True
            self._set_playing(False)
        if self._play_pressed:
            self._play_pressed = False
            self._set_playing(self._origin_s is None)
        if self._origin_s is not None:
            time_s = min(round(time.monotonic() - self._origin_s, 2), self.time.max)
            self._time_s = assign(self.time, time_s)
            self._moved, changed = {}, True
            if time_s == self.time.max:
                self._set_playing(False)
        return changed

    def _set_playing(self, playing: bool) -> None:
        start_s = self._time_s if self._time_s < self.time.max else 0.0
        self._origin_s = time.monotonic() - start_s if playing else None
        self.play.label = "Pause" if playing else "Play"
        self.play.icon = viser.Icon.PLAYER_PAUSE if playing else viser.Icon.PLAYER_PLAY

    def _open(self, episode: ShownEpisode) -> None:
        names = camera_names(episode)
        self._cameras = {name: CameraPictures(name, self.subject, episode) for name in names}
        self._episode, self._moved = episode, {}
        self._time_s = assign(self.time, 0.0)
        self.time.max = max(round(float(np.ptp(episode.time_s)), 2), _STEP_S)
        self.scene.lay(episode)
        for name in set(self.images) - set(names):
            self.images.pop(name).remove()
        with self._tab:
            for name in (name for name in names if name not in self.images):
                self.images[name] = self._server.gui.add_image(
                    np.zeros((1, 1, 3), np.uint8), format="jpeg", jpeg_quality=_JPEG_QUALITY
                )

    def _draw(self) -> None:
        subject, episode = self.subject, self._episode
        sample = episode.sample_at(episode.time_s[0] + self._time_s)
        readings, posed = subject.readings(episode.qpos[sample]), None
        if self._moved:
            readings[list(self._moved)] = list(self._moved.values())
            posed = subject.posed(episode.qpos[sample], readings + subject.zeros)
        else:
            self.joints.show(readings)
        pictures = {name: camera.at(sample, posed) for name, camera in self._cameras.items()}
        real_path = None if episode.real_path is None else episode.real_path[sample]
        with self._server.atomic():
            self.scene.show(episode, episode.qpos[sample] if posed is None else posed, real_path)
            for name, (image, caption) in pictures.items():
                self.images[name].visible, self.images[name].label = image is not None, caption
                if image is not None:
                    self.images[name].image = image
            self._panel.visible = any(image is not None for image, _ in pictures.values())
            if self._moved and subject.episodes:
                self._say(_POSED, None)
            else:
                self._say(episode.note, episode.succeeded)

    def _say(self, text: str, good: bool | None) -> None:
        style = f"margin: 0 0.8em 0.6em; font-size: 0.8em; color: {_NOTE_COLOURS[good]}"
        self.note.content = f'<p style="{style}; overflow-wrap: anywhere">{html.escape(text)}</p>'

    def _add_switch(self, label: str, node: viser.SceneNodeHandle, offered: bool) -> None:
        switch = self._server.gui.add_checkbox(label, True, visible=offered)
        switch.on_update(lambda _: setattr(node, "visible", switch.value))


def _distinct(names: Sequence[str]) -> list[str]:
    """A list of options cannot hold one twice."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"{k}: {name}" for k, name in enumerate(names)]
