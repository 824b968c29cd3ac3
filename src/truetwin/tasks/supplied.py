"""Demonstrations that a user supplies as prototype bundles, in place of logs."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truetwin.core import storage
from truetwin.errors import TaskError
from truetwin.logs.columns import listed
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.tasks.prototypes.bundles import load_prototype
from truetwin.tasks.prototypes.prototype import SkillMotionPrototype
from truetwin.tasks.recorder.sources import BUNDLE_MANIFEST, EVIDENCE
from truetwin.twin.twin import Twin

_RECORDING, _VIDEOS = "droid/trajectory.h5", "videos"  # within a bundle's folder
_DEEPEST = 3  # folders
_ORDER = ("pick_up", "move_held_object", "place")
_MOST_GAP = 0.3  # of a joint's travel, from one bundle's end to the next one's start


@dataclass(frozen=True, eq=False)
class SuppliedBundle:
    """`first` is the row of its demonstration at which it begins."""

    folder: Path
    prototype: SkillMotionPrototype
    first: int = 0

    @property
    def evidence(self) -> tuple[Path, Path] | tuple[None, None]:
        """DROID's evidence, and the recording that it is verified against."""
        if not (self.folder / EVIDENCE).exists():
            return None, None
        if not (self.folder / _RECORDING).is_file():
            raise TaskError(
                f"{self.folder} has {EVIDENCE}, which is verified against its recording. Copy or"
                f" link that to {_RECORDING}."
            )
        return self.folder / EVIDENCE, self.folder / _RECORDING

    @property
    def videos(self) -> list[Path]:
        """The files that it was cut from, to be pinned."""
        return sorted(file for file in (self.folder / _VIDEOS).glob("[!.]*") if file.is_file())

    @property
    def digests(self) -> list[str]:
        """Of its manifest, and of any evidence."""
        files = self.folder / BUNDLE_MANIFEST, self.evidence[0]
        return [storage.file_digest(file) for file in files if file]


Supplied = dict[str, list[SuppliedBundle]]
"""By `source_id`, a demonstration's bundles in turn."""


def read_supplied(paths: Sequence[str | os.PathLike[str]]) -> Supplied:
    """Return nothing unless the paths are bundles, or folders of them."""
    found = [_manifests(Path(path)) for path in paths]
    if any(found) and not all(found):
        path = paths[[bool(own) for own in found].index(False)]
        raise TaskError(f"{path} has no {BUNDLE_MANIFEST}. Pass bundles or logs, and not both.")
    by_source = defaultdict(list)
    for manifest in dict.fromkeys(itertools.chain(*found)):
        bundle = SuppliedBundle(manifest.parent, load_prototype(manifest))
        by_source[bundle.prototype.unit.source.source_id].append(bundle)
    return {name: _in_turn(name, own) for name, own in by_source.items()}


def recording_of(supplied: Supplied, twin: Twin) -> Recording:
    """Join each demonstration's normalised samples. A bundle's commands have no stated meaning."""
    episodes, periods_s = [], set()
    for number, (name, bundles) in enumerate(supplied.items()):
        parts = []
        for bundle in bundles:
            unit = bundle.prototype.unit
            if missing := [joint for joint in twin.joint_names if joint not in unit.joint_names]:
                raise TaskError(
                    f"{bundle.folder} has the joints {listed(list(unit.joint_names))}, and lacks"
                    f" the twin's {missing[0]}. Prepare it with the twin's names."
                )
            parts.append(unit.qpos[:, [unit.joint_names.index(own) for own in twin.joint_names]])
            periods_s.add(round(float(unit.timestamps[1]), 9))
            gaps = np.abs(parts[-1][0] - parts[-2][-1]) / twin.travel if parts[:-1] else np.zeros(1)
            if gaps.max() > _MOST_GAP and unit.source.skill_id != _ORDER[0]:
                raise TaskError(
                    f"{bundle.folder} does not begin where the bundle before it ends:"
                    f" {twin.joint_names[gaps.argmax()]} jumps. Cut them from one motion."
                )
        time_s = unit.timestamps[1] * np.arange(sum(map(len, parts)))
        streams = time_s, np.vstack(parts), time_s, np.empty((len(time_s), 0))
        episodes.append(Episode(name, *streams, number=number))
    rate = 1 / min(periods_s)
    if len(periods_s) > 1 or abs(rate - round(rate)) > 1e-3:
        raise TaskError(
            "Prepare all bundles with one control_dt, for a whole number of frames a second."
        )
    slides = zip(twin.joint_names, twin.robot.slides.tolist(), strict=True)
    in_si = tuple(
        Channel(name, name, "m" if own else "rad", 1.0, slides=own) for name, own in slides
    )
    return Recording(twin.joint_names, tuple(episodes), twin.channels or in_si, "the bundles")


def _manifests(path: Path) -> list[Path]:
    if path.name == BUNDLE_MANIFEST or not path.is_dir() or (path / INFO).exists():
        return [path] * (path.name == BUNDLE_MANIFEST)
    patterns = ("*/" * depth + BUNDLE_MANIFEST for depth in range(_DEEPEST + 1))
    return sorted(file for pattern in patterns for file in path.glob(pattern))


def _in_turn(name: str, bundles: Sequence[SuppliedBundle]) -> list[SuppliedBundle]:
    """Each pick has a transport, and all but the last must have a place."""

    def began(bundle: SuppliedBundle) -> tuple[float, str]:
        source = bundle.prototype.unit.source
        return float(source.timestamps[0]), source.unit_id.zfill(80)

    picks, carries, places = kinds = [
        sorted((own for own in bundles if own.prototype.unit.source.skill_id == kind), key=began)
        for kind in _ORDER
    ]
    if (
        sum(map(len, kinds)) < len(bundles)
        or not 0 <= len(picks) - len(places) <= 1
        or len(picks) != len(carries)
    ):
        has = ", ".join(own.prototype.unit.source.skill_id for own in bundles)
        raise TaskError(
            f"The bundles of the source {name!r} are {has}. A demonstration needs a pick_up, a"
            " move_held_object and a place for each move; the last may lack its place."
        )
    turns = [own for move in itertools.zip_longest(*kinds) for own in move if own]
    firsts = np.cumsum([0, *(len(own.prototype.unit.qpos) for own in turns[:-1])]).tolist()
    return [
        SuppliedBundle(own.folder, own.prototype, k) for own, k in zip(turns, firsts, strict=True)
    ]
