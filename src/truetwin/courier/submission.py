"""The courier task's submission: a zip of `manifest.json` and `policy.npz`, read strictly."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from zipfile import ZipInfo

import numpy as np

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.courier.rules import SIZES
from truetwin.errors import PolicyError

LARGEST_WEIGHT = 1000
SHAPES = {
    f"{letter}{k}": shape
    for k, layer in enumerate(pairwise(SIZES), start=1)
    for letter, shape in (("w", layer), ("b", layer[1:]))
}

_FORMAT = storage.FileFormat("truetwin.courier-submission", 1, PolicyError)
_MANIFEST = "manifest.json"
_POLICY = "policy.npz"
_ENTRY_BYTES = storage.MIB  # The task's rules allow no more.
_MOST_NAMED = 5  # entries in one message


@dataclass(frozen=True, eq=False)
class Submission:
    """The six arrays, and what their author says of them."""

    arrays: Mapping[str, Floats]
    manifest: Mapping[str, Any]


def write_submission(path: Path, submission: Submission) -> None:
    """Write a file that `read_submission` accepts. The same weights give the same bytes."""
    members = {f"{name}.npy": storage.npy_bytes(array) for name, array in submission.arrays.items()}
    policy = storage.zipped(members)
    _arrays(policy, "The trained policy")
    manifest = json.dumps({**_FORMAT.head, **submission.manifest}, indent=2)
    path.write_bytes(storage.zipped({_MANIFEST: manifest.encode() + b"\n", _POLICY: policy}))


def read_submission(path: Path) -> Submission:
    """Read anyone's submission, or say which rule it breaks. Nothing is unpickled."""
    data = storage.read_bytes(path, 3 * _ENTRY_BYTES, PolicyError)
    entries = _unzipped(data, (_MANIFEST, _POLICY), str(path))
    manifest = _manifest(entries[_MANIFEST], f"{path}: {_MANIFEST}")
    return Submission(_arrays(entries[_POLICY], f"{path}: {_POLICY}"), manifest)


def _manifest(data: bytes, place: str) -> dict[str, Any]:
    try:
        manifest = storage.parse_json(data, place, PolicyError)
    except PolicyError as error:
        raise PolicyError(f"{error} Write a JSON object; {{}} will do.") from error
    if not isinstance(manifest, dict):
        raise PolicyError(f"{place} is not a JSON object. Write one; {{}} will do.")
    return manifest


def _arrays(data: bytes, place: str) -> dict[str, Floats]:
    members, arrays = _unzipped(data, [f"{name}.npy" for name in SHAPES], place), {}
    for name, shape in SHAPES.items():
        values = storage.parse_npy(members[f"{name}.npy"], f"{place}: {name}", PolicyError)
        if values.dtype.newbyteorder("=") != np.float32:
            raise PolicyError(f"{place}: {name} is {values.dtype}. Convert it to float32.")
        if values.shape != shape:
            fix = "Transpose it to" if values.shape == shape[::-1] else "It must be"
            raise PolicyError(f"{place}: {name} has the shape {values.shape}. {fix} {shape}.")
        if len(bad := np.argwhere(~(np.abs(values) <= LARGEST_WEIGHT))):
            raise PolicyError(
                f"{place}: {name}{bad[0].tolist()} is {values[*bad[0]]}. Every value must be"
                f" finite, and from -{LARGEST_WEIGHT} to {LARGEST_WEIGHT}."
            )
        arrays[name] = values.astype(np.float32)
    return arrays


def _unzipped(data: bytes, names: Collection[str], place: str) -> dict[str, bytes]:
    def check(entries: list[ZipInfo]) -> None:
        _check_names([entry.orig_filename for entry in entries], names, place)
        for entry in entries:
            if entry.file_size > _ENTRY_BYTES:
                raise PolicyError(
                    f"{place}: {entry.filename} unpacks to {entry.file_size:,} bytes. It may have"
                    " at most 1 MiB."
                )

    return dict(storage.unzipped(data, place, PolicyError, check))


def _check_names(found: list[str], wanted: Collection[str], place: str) -> None:
    faults = {
        "has the extra entry": [name for name in found if name not in wanted],
        "repeats": [name for name, count in Counter(found).items() if count > 1],
        "lacks": [name for name in wanted if name not in found],
    }
    for fault, names in faults.items():
        if names:
            listed = ", ".join(repr(name[:80]) for name in names[:_MOST_NAMED])
            raise PolicyError(
                f"{place} {fault} {listed}. It must hold exactly {', '.join(wanted)}, at its root."
            )
