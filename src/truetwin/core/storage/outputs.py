"""What a command may write, and what `--force` may replace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from truetwin.core.storage.disk import draft_beside, move, replace_folder, sync, writing_to
from truetwin.core.storage.inputs import Inputs, spare_inputs
from truetwin.core.storage.reading import file_digest
from truetwin.core.storage.receipts import RECEIPT, Receipt
from truetwin.errors import OutputError

_KEPT = "so it is kept even with --force. Choose another --out."


class Output:
    """A file or folder that a command will write. Make it before reading anything.

    It refuses at once a place that cannot be written, and takes every file that is read from then
    on for an input. `force` replaces an earlier output of the same `kind`, if its receipt proves
    it unchanged and it is no input. An output of no kind has no receipt, and is never replaced.
    `leaves` names a subfolder of an earlier output that this command does not write again.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        kind: str | None = None,
        force: bool = False,
        *,
        folder: bool = False,
        leaves: str | None = None,
    ) -> None:
        self.path, self._kind, self._force = Path(path), kind, force
        self._is_folder, self._leaves = folder, leaves
        self._inputs = Inputs()
        self.check()

    def check(self) -> None:
        """Refuse what `publish` would. Call it between reading the inputs and a long job."""
        with writing_to(self.path):
            self._replaced()

    @contextmanager
    def publish(self) -> Iterator[Path]:
        """Yield a draft to write, or an empty folder to fill. It goes in place if all goes well.

        Whatever the user added to an earlier folder is carried over.
        """
        self.check()
        with writing_to(self.path), draft_beside(final := self._final()) as draft:
            if self._is_folder:
                draft.mkdir()
                yield draft
                self._place_folder(draft, final)
            else:
                yield draft
                self._place_file(draft, final)

    @contextmanager
    def record(self) -> Iterator[TextIO]:
        """Yield a new text file in its final place, for a log that must outlast an interruption.

        Each line reaches the system as it is written. A file that stays empty is removed.
        """
        assert self._kind is None, "A recording cannot be made again, so nothing may replace it."
        self.check()
        with writing_to(self.path):
            (final := self._final()).parent.mkdir(parents=True, exist_ok=True)
            file = final.open("x", buffering=1, encoding="utf-8", newline="")
        try:
            yield file  # An OSError here may be the arm's, so it is not called a failed write.
        finally:
            with writing_to(self.path):
                file.close()
                if final.stat().st_size:
                    sync(final)
                else:
                    final.unlink()

    def _place_file(self, draft: Path, final: Path) -> None:
        sync(draft)
        digests = {final.name: file_digest(draft)}
        self._replaced()
        move(draft, final)
        if self._kind:
            Receipt.start(self._receipt().file, self._kind).add(digests)

    def _place_folder(self, draft: Path, final: Path) -> None:
        files = sorted(filter(Path.is_file, draft.rglob("*")))
        for file in files:
            sync(file)
        replaced = self._replaced()
        if self._kind:
            old = self._receipt()
            left = [name for name in old.digests if self._is_left(name) and old.proves(name)]
            receipt = Receipt.start(draft / RECEIPT, self._kind)
            receipt.add({file.relative_to(draft).as_posix(): file_digest(file) for file in files})
            receipt.add({name: file_digest(final / name) for name in left})
        replace_folder(final, draft, {RECEIPT, *replaced})

    def _replaced(self) -> list[str]:
        """Name the files that publishing would replace, or refuse."""
        path, final, receipt = self.path, self._final(), self._receipt()
        if self._kind or self._is_folder:
            receipt.check_replaceable()
        # `rm folder/*` leaves the receipt.
        is_empty = self._is_folder and final.is_dir() and set(final.iterdir()) <= {receipt.file}
        if is_empty or not final.exists():
            return []
        if self._kind is None or receipt.kind != self._kind:
            raise OutputError(
                f"{path} exists, and is not an earlier output of this command, {_KEPT}"
            )
        listed = receipt.digests if self._is_folder else [final.name]
        home = receipt.file.parent
        names = [n for n in listed if os.path.lexists(home / n) and not self._is_left(n)]
        spare_inputs((home / name for name in names), self._inputs.files)
        for name in names:
            if not receipt.proves(name):
                raise OutputError(
                    f"{home / name} has changed since truetwin wrote it, and may hold your edits,"
                    f" {_KEPT}"
                )
        if not self._force:
            raise OutputError(
                f"{path} exists. Pass --force to replace it, or choose another --out."
            )
        return names

    def _final(self) -> Path:
        """Return the place behind every link and `..`, if it can be written."""
        try:
            final = self.path.resolve()
        except RuntimeError as cause:
            raise OutputError(f"Cannot write {self.path}: its links form a loop.") from cause
        if final in (Path.cwd(), *Path.cwd().parents):
            raise OutputError(f"{self.path} holds the working folder. Choose a new name for --out.")
        parent = next(above for above in final.parents if above.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise OutputError(f"Cannot write {self.path}: {parent} is not a writable folder.")
        return final

    def _receipt(self) -> Receipt:
        final = self._final()
        return Receipt(
            final / RECEIPT if self._is_folder else final.with_name(f".{final.name}{RECEIPT}")
        )

    def _is_left(self, name: str) -> bool:
        return self._leaves is not None and name.startswith(f"{self._leaves}/")
