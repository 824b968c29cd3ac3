"""`view`: show a twin, a task or a generated dataset in the browser."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from truetwin.commands.view.of_dataset import dataset_subject
from truetwin.commands.view.of_task import task_subject
from truetwin.commands.view.of_twin import twin_subject
from truetwin.commands.view.page import ViewerPage
from truetwin.commands.view.server import LoopbackServer, listen
from truetwin.commands.view.subject import Subject
from truetwin.core.progress import Progress, silent
from truetwin.errors import ViewError
from truetwin.logs.formats.lerobot.reader import is_dataset
from truetwin.logs.reading import LogOptions, Paths
from truetwin.tasks.recorder.manifest import MANIFEST
from truetwin.tasks.task_file import is_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

_WAKE_S = 0.2  # On Windows, Ctrl-C does not end a wait.


class Viewer:
    """A page that is served in the background, until it is closed."""

    def __init__(self, url: str, page: ViewerPage, resources: ExitStack) -> None:
        self.url, self.page, self._resources = url, page, resources
        self._closed = threading.Event()

    def wait(self) -> None:
        """Return once another thread has closed it. Ctrl-C raises `KeyboardInterrupt`."""
        while not self._closed.wait(_WAKE_S):
            pass

    def close(self) -> None:
        """Stop serving, and free the port."""
        self._resources.close()
        self._closed.set()

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        subject = self.page.subject
        return {"url": self.url, "kind": subject.kind, "episodes": len(subject.episodes)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def view(
    path: Twin | str | os.PathLike[str],
    logs: Paths | None = None,
    *,
    port: int | None = None,
    browser: bool = True,
    options: LogOptions | None = None,
    mechanisms: MechanismFiles = (),
    progress: Progress = silent,
) -> Viewer:
    """Serve a page on 127.0.0.1 that shows a twin, a task, or a dataset that `expand` generated.

    With `logs`, a twin predicts their episodes. It returns once the page is ready: call `wait`
    to keep a script running, and `close` to stop.
    """
    with ExitStack() as resources:
        listener = resources.enter_context(listen(port or 0))
        progress("Opening", 0.0)
        subject = _subject(path, logs, options or LogOptions(), mechanisms)
        server = LoopbackServer(listener)
        resources.callback(server.stop)
        progress("Drawing", 0.5)
        page = ViewerPage(server, subject)
        resources.callback(page.close)
        if browser:
            _open_browser(server.url)
        return Viewer(server.url, page, resources.pop_all())


def _subject(
    path: Twin | str | os.PathLike[str],
    logs: Paths | None,
    options: LogOptions,
    mechanisms: MechanismFiles,
) -> Subject:
    if isinstance(path, Twin):
        return twin_subject(path, path.robot.name, logs, options)
    place = Path(path)
    if not place.exists():
        raise ViewError(
            f"{place} does not exist. Name a twin's folder, a task's file, or a dataset that"
            " `expand` generated."
        )
    if is_task(place):
        if logs or replace(options, episodes=None) != LogOptions():
            raise ViewError(
                f"{place} is a task, which names its own logs. Leave out the logs, and all flags"
                " that read logs but --episodes."
            )
        return task_subject(place, options.episodes, mechanisms)
    if (place / MANIFEST).is_file():
        if logs or replace(options, episodes=None, units=None) != LogOptions():
            raise ViewError(
                f"{place} is a dataset, which has its own episodes. Leave out the logs, and all"
                " flags that read logs but --episodes and --units."
            )
        return dataset_subject(place, options, mechanisms)
    if place.is_dir() and is_dataset(place):
        raise ViewError(
            f"{place} is a dataset that truetwin did not generate, so it has no scene. Show it"
            f" beside its twin: truetwin view TWIN {place}"
        )
    return twin_subject(as_twin(path, mechanisms), place.absolute().name, logs, options)


def _open_browser(url: str) -> None:
    """From a process of its own, since a browser may print, or hold the terminal until it ends."""
    opener = subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C must not close the user's browser.
    )
    threading.Thread(target=opener.wait, daemon=True).start()
