"""Read the scene of an attempt back from its record."""

import numpy as np
from pydantic import ConfigDict, Field

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.robots.poses import from_vectors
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
