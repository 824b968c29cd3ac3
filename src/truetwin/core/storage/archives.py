"""NPY arrays and ZIP archives, of which NPZ is one. No pickle is written or read."""

import io
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truetwin.core.storage.reading import MIB, RESTORE, check_size
from truetwin.errors import TruetwinError, first_line

# The other methods' readers unpack without a limit, whatever is asked of them.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 1  # a bit of an entry's flags
_UNIX = 3  # ZIP's number for the system that made an entry


def npy_bytes(values: NDArray[Any]) -> bytes:
    """Return an NPY file's content."""
    np.save(buffer := io.BytesIO(), values, allow_pickle=False)
    return buffer.getvalue()


def parse_npy(data: bytes, place: Path | str, error: type[TruetwinError]) -> NDArray[Any]:
    """Read NPY data in place. `np.load` would take as much memory as a false header claims."""
    stream, npy = io.BytesIO(data), np.lib.format
    try:
        is_old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        values = np.frombuffer(data, dtype, offset=stream.tell())
        return values.reshape(shape, order="F" if fortran else "C").copy()
    except Exception as cause:  # A damaged header fails in many ways.
        raise error(
            f"{place} is damaged, or not a plain NPY array ({first_line(cause)}). Save it again"
            " with NumPy, as numbers: pickled objects are never read."
        ) from cause


def zipped(entries: Mapping[str, bytes], *, compress: bool = False, mode: int = 0o644) -> bytes:
    """Return a ZIP archive in which no clock or system shows, so that it is the same each time."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = _UNIX, mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED if compress else None)
    return buffer.getvalue()


def unzipped(
    source: Path | bytes,
    place: Path | str,
    error: type[TruetwinError],
    check: Callable[[list[zipfile.ZipInfo]], None],
) -> Iterator[tuple[str, bytes]]:
    """Yield each entry's name and content, once `check` has passed their names and sizes."""
    try:
        with zipfile.ZipFile(source if isinstance(source, Path) else io.BytesIO(source)) as archive:
            check(archive.infolist())
            for entry in archive.infolist():
                if entry.compress_type not in _METHODS or entry.flag_bits & _ENCRYPTED:
                    raise error(
                        f"{place}: {entry.filename[:80]} is encrypted, or compressed in an unusual"
                        " way. Store or deflate it."
                    )
                with archive.open(entry) as file:
                    yield entry.filename, file.read(entry.file_size + 1)  # The size may lie.
    except TruetwinError:
        raise
    except Exception as cause:  # zipfile and zlib each have errors of their own.
        raise error(
            f"{place} is damaged, or not a zip or NPZ file ({first_line(cause)}). {RESTORE}"
        ) from cause


def read_npz(path: Path, limit_bytes: int, error: type[TruetwinError]) -> dict[str, Any]:
    """Read an NPZ file's arrays. The limit holds once they are unpacked too."""

    def check(entries: list[zipfile.ZipInfo]) -> None:
        if (size := sum(entry.file_size for entry in entries)) > limit_bytes:
            raise error(f"{path} unpacks to {size // MIB} MiB; the limit is {limit_bytes // MIB}.")

    check_size(path, limit_bytes, error)
    return {
        name.removesuffix(".npy"): parse_npy(data, f"{path}: {name[:80]}", error)
        for name, data in unzipped(path, path, error, check)
    }
