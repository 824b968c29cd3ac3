"""Read the scene of an attempt, and its disturbance, back from its record."""

from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.robots.poses import from_vectors
from truetwin.tasks.recorder.journal import Journal
from truetwin.tasks.recorder.manifest import read_manifest
from truetwin.tasks.scene.tabletop import Arrangement

_Pose = tuple[float, float, float, float, float, float, float]


class JournalledScene(storage.Record):
    """The part of an attempt's record that places the fixed things."""

    model_config = ConfigDict(extra="ignore")

    table_m: float
    stands: tuple[_Pose, ...] = ()
    receptacles: dict[str, _Pose] = Field(default_factory=dict)

    def arrangement(self, objects: Floats) -> Arrangement:
        """Return it with objects at these poses."""
        poses = from_vectors(np.reshape([*self.receptacles.values(), *self.stands], (-1, 7)))
        receptacles = dict(zip(self.receptacles, poses, strict=False))
        return Arrangement(self.table_m, list(poses[len(receptacles) :]), objects, receptacles)


def disturbed_frames(dataset: Path) -> dict[int | None, range]:
    """Return, by episode, the frames in which the arm was pushed or got other commands."""
    found: dict[int | None, range] = {}
    for entry in Journal(dataset, read_manifest(dataset)):
        match entry.record.get("recovery"):
            case {"frame": int(first), "frames": int(count)} if entry.receipt and first >= 0:
                found[entry.episode] = range(first, first + count)
    return found
