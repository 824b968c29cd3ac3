"""Changes to files that are whole or not made, and on the disk when they return.

A file is written as a draft, flushed, and then put in place by `move`.
"""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from truetwin.errors import OutputError, first_line


@contextmanager
def writing_to(path: Path, advice: str = "") -> Iterator[None]:
    """Turn the system's refusal into an `OutputError`."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else first_line(error)
        raise OutputError(f"Cannot write {path}: {cause}. {advice}".rstrip()) from error


@contextmanager
def locked(file: Path, busy: Exception) -> Iterator[None]:
    """Be a folder's only writer, or raise `busy`. The system frees the lock when a process dies."""
    try:
        lock = FileLock(file, thread_local=False).acquire(timeout=0)
    except Timeout:
        raise busy from None
    with lock:
        yield


def write(path: Path, data: bytes) -> None:
    """Write a file in a folder that has one writer. A retry reuses the draft that a crash left."""
    make_folder(path.parent)
    draft = path.with_name(path.name + ".part")
    write_from(draft, 0, data)
    move(draft, path)


def write_from(path: Path, offset: int, data: bytes) -> None:
    """Replace whatever a file holds from `offset` on, and read it back."""
    with path.open("a+b") as file:
        file.truncate(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        file.seek(offset)
        if file.read(len(data) + 1) != data:
            raise OSError(f"{path.name} did not read back as it was written")


def move(draft: Path, final: Path) -> None:
    """Put a draft in place in one step."""
    make_folder(final.parent)
    draft.replace(final)
    sync(final.parent)


def make_folder(path: Path) -> None:
    """Create a folder and those above it."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


@contextmanager
def draft_beside(final: Path) -> Iterator[Path]:
    """Yield a free name in the same folder. Whatever still has it at the end is removed."""
    draft = final.with_name(f".truetwin-{secrets.token_hex(6)}")
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def replace_folder(final: Path, draft: Path, discarded: Collection[str]) -> None:
    """Put a draft folder in place. All but the `discarded` files of the old one are kept."""
    if not final.exists():
        draft.rename(final)
        return
    _carry_over(final, draft, discarded)
    retired = draft.with_name(draft.name + "-old")
    try:
        final.rename(retired)
        draft.rename(final)
    finally:
        if retired.exists() and not final.exists():
            retired.rename(final)
    shutil.rmtree(retired, ignore_errors=True)


def _carry_over(old: Path, new: Path, discarded: Collection[str]) -> None:
    our_folders = {str(parent) for name in discarded for parent in PurePosixPath(name).parents}
    for entry in sorted(old.rglob("*")):
        name = entry.relative_to(old).as_posix()
        if entry.is_dir() and not entry.is_symlink():
            list(entry.iterdir())  # Fail on an unreadable folder, which `rglob` takes for empty.
            if name not in our_folders:
                (new / name).mkdir(parents=True, exist_ok=True)
        elif name not in discarded:
            if (new / name).exists():
                raise OutputError(
                    f"{entry} is not truetwin's, and would be replaced. Move it first."
                )
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            _link_or_copy(entry, new / name)


def _link_or_copy(source: Path, target: Path) -> None:
    """Keep the very same file where the system can: a log may still be growing."""
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():  # Windows has no call for that.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
