"""The courier task's demonstrations: five NPY files in a folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from truetwin.core import storage
from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.courier import rules
from truetwin.courier.rules import ACTIONS, OBSERVED, States
from truetwin.errors import DatasetError

_FORMAT = storage.FileFormat("truetwin.courier-demonstrations", 1, DatasetError)
_MANIFEST = "manifest.json"
_VALIDATION = "validation_scenarios.json"
_LIMIT_BYTES = 1024 * storage.MIB  # 670,000 observations
_OR_DELETE = f"Restore the file, or delete {_MANIFEST} if the change is meant."
# Each array's shape after the first axis, and NumPy's letters for the kinds of number it may have.
_LAYOUT = {
    "observations": ((OBSERVED,), "f"),
    "actions": ((), "iu"),
    "action_masks": ((len(ACTIONS),), "biu"),
    "demo_kind": ((), "biu"),
    "episode_offsets": ((), "iu"),
}


class _DemonstrationsManifest(BaseModel):
    sha256: dict[str, str]  # by the name of the file


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """N steps of E episodes. Each field is the file `train_<field>.npy`."""

    observations: Floats  # (N, 397)
    actions: Ints  # (N,)
    action_masks: Bools  # (N, 6)
    demo_kind: Ints  # (N,): 0 normal, 1 recovery
    episode_offsets: Ints  # (E + 1,)

    @property
    def maps(self) -> Bools:
        """The distinct maps, as (n, 64) walls."""
        return np.unique(self.observations[self.episode_offsets[:-1], rules.WALL_GRID] > 0, axis=0)


def write_demonstrations(folder: Path, demos: Demonstrations, validation: list[Any]) -> None:
    """Fill a folder with the arrays, the validation scenarios and the digests of both."""
    files = {_file(name): storage.npy_bytes(values) for name, values in vars(demos).items()}
    files[_VALIDATION] = json.dumps({"version": 1, "scenarios": validation}).encode()
    digests = {name: storage.digest(data) for name, data in files.items()}
    manifest = _FORMAT.head | {"sha256": digests}
    for name, data in (files | {_MANIFEST: json.dumps(manifest, indent=2).encode()}).items():
        (folder / name).write_bytes(data)


def scenario_entries(starts: States, stalls: Bools) -> list[dict[str, Any]]:
    """Describe scenarios for the validation file, with cells as [row, column]."""
    return [
        {
            "walls": rules.PLACES[starts.walls[k]].tolist(),
            "depots": rules.PLACES[starts.depots[k]].tolist(),
            "package": int(starts.package[k]),
            "destination": int(starts.destination[k]),
            "start": rules.PLACES[starts.courier[k]].tolist(),
            "stalled_steps": np.flatnonzero(stalls[k]).tolist(),
        }
        for k in range(len(starts))
    ]


def read_demonstrations(folder: Path) -> Demonstrations:
    """Read and check the five arrays. Nothing else need be there."""
    if not folder.is_dir():
        raise DatasetError(
            f"{folder} is not a folder. Pass the one that holds {_file('observations')}, or make"
            " one with `truetwin demonstrate courier`."
        )
    digests = _digests(folder / _MANIFEST)
    arrays = {name: _read(folder / _file(name), *_LAYOUT[name], digests) for name in _LAYOUT}
    _check(folder, arrays)
    return Demonstrations(
        arrays["observations"].astype(np.float32, copy=False),
        arrays["actions"].astype(np.int64),
        arrays["action_masks"].astype(bool),
        arrays["demo_kind"].astype(np.int64),
        arrays["episode_offsets"].astype(np.int64),
    )


def _file(name: str) -> str:
    return f"train_{name}.npy"


def _digests(file: Path) -> Mapping[str, str]:
    """Return the digests in our own manifest. Another's has a layout that we do not know."""
    if not storage.has_mark(file, _FORMAT.name):
        return {}
    content = _FORMAT.upgraded(storage.read_json(file, storage.MIB, DatasetError), file)
    return storage.validated(
        _DemonstrationsManifest, content, file, DatasetError, _OR_DELETE
    ).sha256


def _read(path: Path, row: tuple[int, ...], kinds: str, digests: Mapping[str, str]) -> NDArray[Any]:
    data = storage.read_bytes(path, _LIMIT_BYTES, DatasetError)
    if digests:
        storage.check_digest(path, digests.get(path.name, ""), DatasetError, _OR_DELETE)
    values = storage.parse_npy(data, path, DatasetError)
    if not values.ndim or values.shape[1:] != row or not len(values):
        wanted = " x ".join(["N", *map(str, row)])
        raise DatasetError(f"{path} has the shape {values.shape}. It must be {wanted}, with N > 0.")
    if values.dtype.kind not in kinds:
        wanted = "floats" if kinds == "f" else "integers"
        raise DatasetError(f"{path} holds {values.dtype}. Convert it to {wanted}.")
    return values


def _check(folder: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    def refuse(name: str, fault: str) -> NoReturn:
        raise DatasetError(f"{folder / _file(name)} {fault}. Export the demonstrations again.")

    def each_row(name: str, good: Any, fault: str) -> None:
        if not good.all():
            refuse(name, f"has {fault} in row {good.argmin()}")

    observations, actions, masks, kinds, offsets = arrays.values()
    count, walls = len(observations), observations[:, rules.WALL_GRID]
    for name in ("actions", "action_masks", "demo_kind"):
        if len(arrays[name]) != count:
            refuse(name, f"has {len(arrays[name]):,} rows, for {count:,} observations")
    if offsets[0] != 0 or offsets[-1] != count or (offsets[1:] <= offsets[:-1]).any():
        refuse("episode_offsets", f"does not rise from 0 to {count}, the number of observations")
    each_row("observations", (abs(observations) <= 1).all(axis=1), "a value outside -1 to 1")
    eight = ((walls == 0) | (walls == 1)).all(axis=1) & (walls.sum(axis=1) == rules.WALLS)
    each_row("observations", eight, f"first 64 values that are not a map of {rules.WALLS} walls")
    each_row("actions", (actions >= 0) & (actions < len(ACTIONS)), "an action outside 0 to 5")
    each_row("actions", masks[np.arange(count), actions] != 0, "an action that its mask forbids")
    each_row("demo_kind", (kinds == 0) | (kinds == 1), "a kind that is neither 0 nor 1")
