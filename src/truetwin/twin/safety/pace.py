"""How fast joints may move: |q(t) - q(s)| <= speed (t - s) + leeway, for every two times."""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Pace:
    """A speed and a leeway for each joint. The leeway admits the jitter of real commands."""

    speed: Floats
    leeway: Floats

    def excess(self, time_s: Floats, path: Floats) -> Floats:
        """Return (rows, joints): how far each position is beyond what the earlier ones allow."""
        drift = time_s[:, None] * self.speed
        gains = [own - np.minimum.accumulate(own) for own in (path - drift, -path - drift)]
        return np.asarray(np.maximum(*gains) - self.leeway)

    def slowed(self, time_s: Floats, path: Floats) -> Floats:
        """Return the path, held back wherever it uses over half of the leeway."""
        spare = self.leeway / 2
        if (self.excess(time_s, path) <= -spare).all():
            return path
        slowed, low, high = path.copy(), path[0] - spare, path[0] + spare
        for row, reach in zip(slowed[1:], np.diff(time_s)[:, None] * self.speed, strict=True):
            np.clip(row, low - reach, high + reach, out=row)
            low, high = np.maximum(low - reach, row - spare), np.minimum(high + reach, row + spare)
        return slowed
