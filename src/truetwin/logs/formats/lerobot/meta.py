"""What a log takes from a dataset's `info.json`, and where that disagrees with the data."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from truetwin.errors import LogError
from truetwin.logs.formats.lerobot.layout import INFO, Info, read_info
from truetwin.logs.raw import MAX_EPISODES, Finding
from truetwin.logs.recording import Episode
from truetwin.logs.units.kinds import UNITS

_RATE_TOLERANCE = 0.05  # Measured timestamps run a little off the nominal rate.
# What LeRobot's port of DROID calls its robot and its columns, and the units that DROID has.
_DROID_TYPE = "Franka"
_DROID_UNITS = {**{f"joint_{k}": "rad" for k in range(7)}, "gripper": "closed-fraction"}


def read_meta(root: Path) -> tuple[Info, list[Finding]]:
    """Read a dataset's description, which is empty if the dataset has none."""
    if not (root / INFO).exists():
        message = f"{root / INFO} is missing, so the joints have no names."
        return Info(), [Finding("meta_mismatch", message)]
    info = read_info(root / INFO, LogError)
    if info.storage_format == "lance":
        raise LogError(f"{root} is stored in Lance. truetwin reads LeRobot's Parquet format.")
    return info, []


def column_names(info: Info, key: str, width: int) -> tuple[tuple[str, ...], list[Finding]]:
    """Return the names of a feature's columns, or none."""
    names = info.feature(key).names
    if names is None or not width or len(names) == 1 < width:
        return (), []
    if len(names) != width:
        claim = f"names {len(names)} joints in {key}"
        return (), [mismatch(f"{claim}, but the data has {width}. The names are not used.")]
    return tuple(names), []


def column_units(info: Info, key: str, names: Sequence[str]) -> dict[str, str]:
    """Return the units of a feature's columns, in truetwin's datasets and in DROID's."""
    units = info.feature(key).units
    if units is None or len(units) != len(names):
        is_droid = info.robot_type == _DROID_TYPE and tuple(names) == tuple(_DROID_UNITS)
        return dict(_DROID_UNITS) if is_droid else {}
    return {name: unit for name, unit in zip(names, units, strict=True) if unit in UNITS}


def missing_episodes(info: Info, present: Collection[int]) -> list[int]:
    """Return the numbers of the episodes that are counted, but not present."""
    total = info.total_episodes if isinstance(info.total_episodes, int) else 0
    return [number for number in range(min(total, MAX_EPISODES)) if number not in present]


def disagreements(info: Info, episodes: Mapping[int, Episode]) -> list[Finding]:
    """Compare the counts and the rate with a whole dataset's."""
    counts = {
        "total_episodes": len(episodes),
        "total_frames": sum(len(episode.time_s) for episode in episodes.values()),
    }
    findings = [
        mismatch(f"gives {key} as {str(getattr(info, key))[:20]}, but the data has {count}.")
        for key, count in counts.items()
        if key in info.model_fields_set and getattr(info, key) != count
    ]
    early = itertools.islice(episodes.values(), 20)
    steps = np.concatenate([[], *(np.diff(episode.time_s[:1000]) for episode in early)])
    if info.fps and (steps > 0).any():
        rate = 1 / float(np.median(steps[steps > 0]))
        if abs(rate / info.fps - 1) > _RATE_TOLERANCE:
            claim = f"gives {info.fps} fps, but the timestamps run at {rate:.1f} Hz"
            findings.append(mismatch(f"{claim}. The timestamps are used."))
    return findings


def mismatch(text: str) -> Finding:
    """Report what `info.json` does wrong."""
    return Finding("meta_mismatch", f"{INFO} {text}")
