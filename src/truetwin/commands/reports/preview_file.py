"""Commands for real hardware always come with a preview page beside them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truetwin.core import storage


def preview_of(path: Path) -> Path:
    """Return where the page goes."""
    return path.with_name(f"{path.name.removesuffix('.csv')}.preview.html")


class PreviewedOutput:
    """A file or folder of commands, and its page; see `storage.Output`."""

    def __init__(self, path: str | os.PathLike[str], force: bool, *, folder: bool = False) -> None:
        self._commands = storage.Output(path, "commands", force, folder=folder)
        self._preview = storage.Output(preview_of(Path(path)), "preview", force)
        self.path = self._commands.path

    def check(self) -> None:
        """Refuse what `publish` would."""
        self._commands.check()
        self._preview.check()

    @contextmanager
    def publish(self, page: str) -> Iterator[Path]:
        """Yield a draft for the commands. They and the page go in place if all goes well."""
        with self._preview.publish() as preview, self._commands.publish() as draft:
            preview.write_text(page, encoding="utf-8")
            yield draft
