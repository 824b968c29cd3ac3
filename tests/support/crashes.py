"""Step in wherever the recorder changes the disk."""

import os
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.attempts import contents

_CALLS = ("fsync", "replace", "unlink", "rmdir", "mkdir")


@contextmanager
def before_each_step(act):
    """Call `act` before each call that changes or flushes the disk. Flushing itself is skipped."""
    busy, mkdir = False, os.mkdir

    def wrap(call):
        def step(*arguments, **options):
            nonlocal busy
            if not busy and not (call is mkdir and Path(arguments[0]).is_dir()):
                busy = True
                try:
                    act()
                finally:
                    busy = False
            return call(*arguments, **options)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for name in _CALLS:
            patch.setattr(
                os, name, wrap((lambda _: None) if name == "fsync" else getattr(os, name))
            )
        yield


def states_during(folder, run):
    """Return each different set of files that a kill during `run` could have left."""
    states = []

    def look():
        if (files := contents(folder)) not in states[-1:]:
            states.append(files)

    with before_each_step(look):
        run()
    return states


def restore(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


class PowerCut:
    """Remembers what was flushed, which is all that is sure to outlast a power cut."""

    def __init__(self, patch):
        self._flushed = {}
        patch.setattr(os, "fsync", self._flush)

    def _flush(self, descriptor):
        status = os.fstat(descriptor)
        folder = stat.S_ISDIR(status.st_mode)
        entries = os.scandir(descriptor) if folder else ()
        names = {(entry.name, entry.inode()) for entry in entries}
        self._flushed[status.st_ino] = names if folder else (status.st_size, status.st_mtime_ns)

    def would_lose(self, folder):
        """Name the files and folders whose content or name is not yet safe."""
        lost = []
        for path in (folder, *folder.rglob("*")):
            status = path.stat()
            named = (path.name, status.st_ino) in self._flushed.get(path.parent.stat().st_ino, ())
            whole = self._flushed.get(status.st_ino) == (status.st_size, status.st_mtime_ns)
            if path.name != "lock" and not (named and (whole or path.is_dir())):
                lost.append(path.relative_to(folder).as_posix())
        return lost
