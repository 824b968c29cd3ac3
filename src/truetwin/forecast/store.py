"""Frozen dataclasses of arrays as one NPZ file. Only the classes named by the caller are built."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.errors import ForecastError, first_line

FORMAT_VERSION = 2

_KIND = "truetwin.forecaster"  # also the first entry's name, which shows a file's format
_MOST_BYTES = 1024 * storage.MIB  # once unpacked


def is_forecaster(path: Path) -> bool:
    """Tell a saved forecaster from a table, whatever its name."""
    return storage.has_mark(path, f"{_KIND}.npy")


def write(path: Path, content: Any) -> None:
    """Write the structure as JSON in the first entry, and each array as a further entry."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if dataclasses.is_dataclass(value):
            fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
            return {"class": type(value).__name__, "fields": fields}
        return [encode(item) for item in value] if isinstance(value, tuple) else value

    header = json.dumps({"version": FORMAT_VERSION, "content": encode(content)})
    entries: dict[str, Any] = {_KIND: np.frombuffer(header.encode(), np.uint8), **arrays}
    with path.open("wb") as file:
        np.savez_compressed(file, **entries)


def read(path: Path, classes: Mapping[str, type]) -> Any:
    """Read what `write` wrote."""
    arrays = storage.read_npz(path, _MOST_BYTES, ForecastError)
    if _KIND not in arrays:
        raise ForecastError(f"{path} is not a forecaster that truetwin saved.")

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        return classes[value["class"]](**{k: decode(v) for k, v in value["fields"].items()})

    try:
        header = json.loads(arrays[_KIND].tobytes())
        if header["version"] != 1:  # That lacks only fields which have a default.
            storage.check_version(header["version"], FORMAT_VERSION, path, ForecastError)
        return decode(header["content"])
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, cause: Exception) -> ForecastError:
    """Describe a file whose content makes no sense."""
    return ForecastError(f"{path} is damaged: {first_line(cause)}. Restore it, or train again.")
