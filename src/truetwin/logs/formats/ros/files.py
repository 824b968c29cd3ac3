"""Recognise the files of a bag, and unpack them within a limit."""

import bz2
import importlib
import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from truetwin.core import storage
from truetwin.errors import LogError, first_line
from truetwin.logs.formats.format import LogPath, head_of

ROS1_MARK = b"#ROSBAG V"
MCAP_MARK = b"\x89MCAP"
SQLITE_MARK = b"SQLite format 3\0"
ZSTD_MARK = b"\x28\xb5\x2f\xfd"
_SUFFIXES = (".bag", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")

MAX_CHUNK_BYTES = 1024 * storage.MIB

_LZ4_MARK = b"\x04\x22\x4d\x18"
_BZ2_MARK = b"BZh"
_METADATA = "metadata.yaml"
_METADATA_KEY = "rosbag2_bagfile_information"
_MAX_METADATA_BYTES = 16 * storage.MIB
_SPARE_DISK_BYTES = 256 * storage.MIB


def is_bag(found: LogPath) -> bool:
    """Tell a ROS 1 bag, a ROS 2 bag's folder, or one of its storage files."""
    if found.is_folder:
        file = found.path / _METADATA
        return file.is_file() and _METADATA_KEY.encode() in head_of(file)
    # Of all SQLite databases, only a bag has this column; the schema is on the first page.
    is_database = found.head.startswith(SQLITE_MARK) and b"serialization_format" in found.head
    is_marked = is_database or found.head.startswith((ROS1_MARK, MCAP_MARK))
    return is_marked or found.path.name.lower().endswith(_SUFFIXES)


@contextmanager
def blamed_on(file: Path, fix: str = "Copy or record it again.") -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into our own error."""
    try:
        yield
    except (LogError, PermissionError):
        raise
    except Exception as error:  # rosbags lets assertions, KeyError and MemoryError through
        cause = first_line(error).rstrip(".")
        raise LogError(f"{file} is damaged or cut short: {cause}. {fix}") from error


def files_of(path: Path) -> list[Path]:
    """Return the files that hold a bag's messages, in the order of recording."""
    from ruamel.yaml import YAML

    if not path.is_dir():
        return [path]
    text = storage.read_bytes(path / _METADATA, _MAX_METADATA_BYTES, LogError)
    with blamed_on(path / _METADATA, "Remove it, or run `ros2 bag reindex`."):
        names = YAML(typ="safe").load(text)[_METADATA_KEY]["relative_file_paths"]
        if not isinstance(names, list) or not names:
            raise ValueError("it lists no files")
        # Old recorders wrote the folder's name too, and it may have been renamed since.
        files = list(dict.fromkeys(path / PurePosixPath(name).name for name in names))
        if missing := [file for file in files if not file.is_file()]:
            raise LogError(
                f"{missing[0]} is missing, though {_METADATA} lists it. Restore it, or pass the"
                " bag's other files."
            )
    return files


def unpacked(data: bytes, limit_bytes: int = MAX_CHUNK_BYTES) -> bytes:
    """Return a chunk or a message, decompressed if its first bytes say that it is compressed."""
    if not data.startswith((ZSTD_MARK, _LZ4_MARK, _BZ2_MARK)):
        return data
    whole = io.BytesIO()
    with _decompressing(io.BytesIO(data), data) as stream:
        if not _copy(stream, whole, limit_bytes):
            raise ValueError(f"a part unpacks to over the limit of {limit_bytes:,} bytes")
    return whole.getvalue()


def unpack_file(file: Path, target: Path) -> None:
    """Decompress a whole storage file, since its readers need to seek."""
    room = shutil.disk_usage(target.parent).free - _SPARE_DISK_BYTES
    with (
        file.open("rb") as packed,
        _decompressing(packed, ZSTD_MARK) as stream,
        target.open("wb") as whole,
    ):
        if not _copy(stream, whole, room):
            raise LogError(
                f"There is no room to unpack {file} in {target.parent.parent}. Set TMPDIR to a"
                " larger disk."
            )


def _decompressing(packed: IO[bytes], head: bytes) -> IO[bytes]:
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    name = zstd if head.startswith(ZSTD_MARK) else "lz4.frame"
    codec = bz2 if head.startswith(_BZ2_MARK) else importlib.import_module(name)
    stream: IO[bytes] = codec.open(packed, "rb")
    return stream


def _copy(source: IO[bytes], target: IO[bytes], limit_bytes: int) -> bool:
    while block := source.read(storage.MIB):
        if target.tell() + len(block) > limit_bytes:
            return False
        target.write(block)
    return True
