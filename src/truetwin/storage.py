"""Files that appear whole or not at all, and reads with a stated limit."""

import hashlib
import io
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from truetwin.errors import OutputError, TruetwinError, first_line

MIB = 2**20

Record = TypeVar("Record", bound=BaseModel)

Ownership = Callable[[Path], Collection[str]]
"""Names what truetwin wrote: a folder's entries, or a file itself. Empty if it wrote nothing."""


def read_bytes(path: Path, limit_bytes: int, error: type[TruetwinError]) -> bytes:
    """Read a regular file, refusing one above the limit before any memory is taken."""
    check_size(path, limit_bytes, error)
    try:
        return path.read_bytes()
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause


def check_size(path: Path, limit_bytes: int, error: type[TruetwinError]) -> None:
    """Refuse anything but a regular file within the limit."""
    if not path.is_file():
        raise error(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > limit_bytes:
        raise error(f"{path} has {size // MIB} MiB; the limit is {limit_bytes // MIB} MiB.")


def read_json(path: Path, limit_bytes: int, error: type[TruetwinError]) -> Any:
    """Read a JSON file of bounded size, in any Unicode encoding."""
    data = read_bytes(path, limit_bytes, error)
    if not data.strip():
        raise error(f"{path} is empty.")
    try:
        return json.loads(data)
    except json.JSONDecodeError as cause:
        place = f"line {cause.lineno}, column {cause.colno}"
        raise error(f"{path} is damaged or cut short: not JSON at {place}.") from cause
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is damaged: it is not JSON text.") from cause


def read_npz(path: Path, limit_bytes: int, error: type[TruetwinError]) -> dict[str, Any]:
    """Read an NPZ file's arrays. Nothing is unpickled, and the limit holds once unpacked too."""
    check_size(path, limit_bytes, error)
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > limit_bytes:
                raise error(
                    f"{path} unpacks to {size // MIB} MiB; the limit is {limit_bytes // MIB}."
                )
            names = archive.namelist()
            return {n.removesuffix(".npy"): array_from_npy(archive.read(n)) for n in names}
    except TruetwinError:
        raise
    except Exception as cause:  # zipfile, zlib and NumPy each have errors of their own.
        raise error(f"{path} is damaged, or not an NPZ file: {first_line(cause)}") from cause


def array_from_npy(data: bytes) -> Any:
    """Read NPY data in place, so that a false header cannot claim memory."""
    import numpy as np

    stream, npy = io.BytesIO(data), np.lib.format
    old = npy.read_magic(stream) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
        stream
    )
    values = np.frombuffer(data, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy()


def zipped(entries: Mapping[str, bytes], *, compress: bool = False, mode: int = 0o644) -> bytes:
    """Return a ZIP archive in which no clock or system shows, so that it is the same each time."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED if compress else None)
    return buffer.getvalue()


def read_manifest(
    file: Path,
    limit_bytes: int,
    error: type[TruetwinError],
    record: type[Record],
    name: str,
    version: int,
    migrations: Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]] | None = None,
) -> Record:
    """Read a JSON file whose "format" is truetwin.`name`, and check it against its `record`.

    Each of the `migrations` takes the content from its version to the next.
    """
    content, kind = read_json(file, limit_bytes, error), f"truetwin.{name}"
    if not isinstance(content, dict) or content.get("format") != kind:
        raise error(f'{file} is not a {name}: its "format" is not "{kind}".')
    for old, migrate in sorted((migrations or {}).items()):
        if content.get("version") == old:
            content = migrate(content) | {"version": old + 1}
    if content.get("version") != version:
        raise error(
            f"{file} has format version {str(content.get('version'))[:20]}, and this truetwin reads"
            f" version {version}. Upgrade truetwin."
        )
    try:
        return record.model_validate(content)
    except ValidationError as cause:
        first = cause.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise error(
            f"{file} is damaged at {place}: {first['msg'].lower()}. Restore it, or make it again."
        ) from cause


def digest(data: bytes) -> str:
    """Return the SHA-256 of the data, in hex."""
    return hashlib.sha256(data).hexdigest()


def marked_by(*marks: bytes) -> Ownership:
    """Recognise our own files by a mark near their start."""

    def owned(path: Path) -> list[str]:
        if not path.is_file():
            return []
        with path.open("rb") as file:
            head = file.read(1024)
        return [path.name] if any(mark in head for mark in marks) else []

    return owned


class Inventory:
    """The `Ownership` of a results folder whose `<verb>.json` lists what was written."""

    def __init__(self, verb: str) -> None:
        self._name, self._kind = f"{verb}.json", f"truetwin.{verb}"

    def __call__(self, folder: Path) -> list[str]:
        if not marked_by(self._kind.encode())(folder / self._name):
            return []
        try:
            return [self._name, *read_json(folder / self._name, 256 * MIB, OutputError)["files"]]
        except (OutputError, LookupError, TypeError):
            return []

    def write(self, folder: Path, result: dict[str, Any]) -> None:
        """Finish a draft folder with its list, and the result as `--json` prints it."""
        files = sorted(file.name for file in folder.iterdir())
        content = {"format": self._kind, "version": 1, "files": files, "result": result}
        (folder / self._name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def check_output(path: Path, force: bool, owned: Ownership, *, folder: bool = False) -> None:
    """Refuse an output that could not be published. Call it before the work, to fail early."""
    with _writing(path):
        parent = next(p for p in path.absolute().parents if p.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise OutputError(f"Cannot write {path}: {parent} is not a writable folder.")
        if folder and path.resolve() in (Path.cwd(), *Path.cwd().parents):
            raise OutputError(f"{path} holds the working folder. Choose a new folder for --out.")
        if not path.exists() or (folder and path.is_dir() and not any(path.iterdir())):
            return
        if not owned(path):
            raise OutputError(
                f"{path} exists, and is not an earlier output of this command, so it is kept"
                " even with --force. Choose another --out."
            )
        if not force:
            raise OutputError(
                f"{path} exists. Pass --force to replace it, or choose another --out."
            )


@contextmanager
def publish_file(path: Path, force: bool, owned: Ownership) -> Iterator[Path]:
    """Yield a draft to write, and move it into place if the block succeeds."""
    with _draft(path, force, owned, folder=False) as (draft, final):
        yield draft
        sync(draft)
        check_output(path, force, owned)
        draft.replace(final)


@contextmanager
def publish_folder(path: Path, force: bool, owned: Ownership) -> Iterator[Path]:
    """Yield a draft folder to fill, and move it into place if the block succeeds.

    Whatever the user added to an earlier output is carried over.
    """
    with _draft(path, force, owned, folder=True) as (draft, final):
        draft.mkdir()
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            sync(file)
        check_output(path, force, owned, folder=True)
        if final.exists():
            _carry_over(final, draft, owned(final))
            _swap(draft, final)
        else:
            draft.rename(final)


def _carry_over(old: Path, new: Path, ours: Collection[str]) -> None:
    for entry in sorted(old.rglob("*")):
        name = entry.relative_to(old).as_posix()
        if name in ours or (entry.is_dir() and not entry.is_symlink()):
            continue
        if (new / name).exists():
            raise OutputError(f"{entry} is not truetwin's, and would be replaced. Move it first.")
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(entry, new / name, follow_symlinks=False)


def _swap(draft: Path, final: Path) -> None:
    retired = draft.with_name(draft.name + "-old")
    try:
        final.rename(retired)
        draft.rename(final)
    finally:
        if retired.exists() and not final.exists():
            retired.rename(final)
    shutil.rmtree(retired, ignore_errors=True)


@contextmanager
def _draft(path: Path, force: bool, owned: Ownership, folder: bool) -> Iterator[tuple[Path, Path]]:
    check_output(path, force, owned, folder=folder)
    final = path.resolve()
    draft = final.with_name(f".truetwin-{secrets.token_hex(6)}")
    with _writing(path):
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft, final
        finally:
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            else:
                draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise OutputError(f"Cannot write {path}: {cause.strerror or cause}.") from cause


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():  # Windows has no call for that.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
