"""One array in NumPy's NPY format, without pickles."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truetwin.core import storage
from truetwin.errors import TruetwinError, first_line


def serialise_npy(values: NDArray[Any]) -> bytes:
    """Return the file's bytes."""
    buffer = io.BytesIO()
    np.save(buffer, values, allow_pickle=False)
    return buffer.getvalue()


def parse_npy(data: bytes, place: str, error: type[TruetwinError]) -> NDArray[Any]:
    """Return the array, which takes no more memory than the data."""
    try:
        values: NDArray[Any] = storage.array_from_npy(data)
    except Exception as cause:  # A damaged header fails in many ways.
        raise error(
            f"{place} is not a plain NPY array ({first_line(cause)}). Save it again with NumPy, as"
            " numbers: pickled objects are never read."
        ) from cause
    return values
