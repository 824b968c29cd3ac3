"""A LeRobot dataset's `meta/info.json`, and where it disagrees with the data."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.errors import LogError
from truetwin.logs.raw import MAX_EPISODES, Finding
from truetwin.logs.recording import Episode
from truetwin.logs.units.kinds import UNITS

_MAX_BYTES = 16 * storage.MIB
_RATE_TOLERANCE = 0.05
# What LeRobot's port of DROID calls its robot and its columns, and the units that DROID has.
_DROID_TYPE = "Franka"
_DROID_UNITS = {**{f"joint_{k}": "rad" for k in range(7)}, "gripper": "closed-fraction"}


@dataclass(frozen=True)
class Meta:
    """What `info.json` says, if there is one. Any part of it may be absent or wrong."""

    info: Mapping[str, Any] = field(default_factory=dict)

    @property
    def version(self) -> str:
        """Such as "v3.0"."""
        return str(self.info.get("codebase_version", ""))[:10]

    @property
    def fps(self) -> float | None:
        """The nominal rate."""
        fps = self.info.get("fps")
        return fps if isinstance(fps, int | float) and 0 < fps < 1e6 else None

    @property
    def robot_type(self) -> str | None:
        """Such as "so101_follower"."""
        kind = self.info.get("robot_type")
        return kind[:60] if isinstance(kind, str) else None

    def names(self, key: str, width: int) -> tuple[tuple[str, ...], list[Finding]]:
        """Return the names of a feature's columns, or none."""
        feature = self.info.get("features", {}).get(key)
        names = feature.get("names") if isinstance(feature, dict) else None
        if isinstance(names, dict):
            names = [name for group in names.values() if isinstance(group, list) for name in group]
        if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
            names = names[0]
        if not isinstance(names, list) or not width or len(names) == 1 < width:
            return (), []
        if len(names) != width:
            claim = f"names {len(names)} joints in {key}"
            return (), [_mismatch(f"{claim}, but the data has {width}. The names are not used.")]
        return tuple(map(str, names)), []

    def has(self, key: str) -> bool:
        """Tell whether it lists a feature."""
        return key in self.info.get("features", {})

    def units(self, key: str, names: Sequence[str]) -> dict[str, str]:
        """Return the units of a feature's columns, in truetwin's own datasets and in DROID's."""
        feature = self.info.get("features", {}).get(key)
        units = feature.get("units") if isinstance(feature, dict) else None
        if not isinstance(units, list) or len(units) != len(names):
            is_droid = self.robot_type == _DROID_TYPE and tuple(names) == tuple(_DROID_UNITS)
            return dict(_DROID_UNITS) if is_droid else {}
        return {name: unit for name, unit in zip(names, units, strict=True) if unit in UNITS}

    def missing(self, present: Collection[int]) -> list[int]:
        """Return the numbers of the episodes that are listed, but not present."""
        total = self.info.get("total_episodes")
        listed = range(min(total, MAX_EPISODES) if isinstance(total, int) else 0)
        return [number for number in listed if number not in present]

    def disagreements(self, episodes: Mapping[int, Episode]) -> list[Finding]:
        """Compare the counts and the rate with a whole dataset's."""
        counts = {
            "total_episodes": len(episodes),
            "total_frames": sum(len(episode.time_s) for episode in episodes.values()),
        }
        findings = [
            _mismatch(f"gives {key} as {str(self.info[key])[:20]}, but the data has {count}.")
            for key, count in counts.items()
            if self.info.get(key, count) != count
        ]
        early = itertools.islice(episodes.values(), 20)
        steps = np.concatenate([[], *(np.diff(episode.time_s[:1000]) for episode in early)])
        if self.fps and (steps > 0).any():
            rate = 1 / float(np.median(steps[steps > 0]))
            if abs(rate / self.fps - 1) > _RATE_TOLERANCE:
                claim = f"gives {self.fps} fps, but the timestamps run at {rate:.1f} Hz"
                findings.append(_mismatch(f"{claim}. The timestamps are used."))
        return findings


def read_meta(root: Path) -> tuple[Meta, list[Finding]]:
    """Read a dataset's description."""
    file = root / "meta" / "info.json"
    if not file.exists():
        message = f"{file} is missing, so the joints have no names."
        return Meta(), [Finding("meta_mismatch", message)]
    info = storage.read_json(file, _MAX_BYTES, LogError)
    if not isinstance(info, dict) or not isinstance(info.get("features"), dict):
        raise LogError(f'{file} is damaged: it has no "features". Restore it, or remove it.')
    if info.get("storage_format") == "lance":
        raise LogError(f"{root} is stored in Lance. truetwin reads LeRobot's Parquet format.")
    return Meta(info), []


def _mismatch(text: str) -> Finding:
    return Finding("meta_mismatch", f"meta/info.json {text}")
