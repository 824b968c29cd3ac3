"""Look ahead along the tip's reference, which a controller is given only for the present."""

from typing import Any

import numpy as np

from truetwin.control.controllers.arm import Spec
from truetwin.core.arrays import Floats


def reference_ahead(spec: Spec, obs: Any, ahead_s: float) -> Floats:
    """Return the position, velocity and acceleration a moment from now, (3, axes).

    A Taylor series gives the first terms for any path. The rest come from the minimum-jerk move
    that has the present velocity and acceleration.
    """
    now = np.array([obs["x_ref"], obs["xd_ref"], obs["xdd_ref"]], dtype=float)
    taylor = np.array([[1, ahead_s, ahead_s**2 / 2], [0, 1, ahead_s], [0, 0, 1]])
    move_s = float(spec["move_time"])
    into_s = float(obs["t"]) - obs["segment"] * (move_s + spec["dwell_time"])
    shape = _minimum_jerk(into_s, move_s)
    weights = shape * [0, 1, (move_s / 8) ** 2]
    if weights @ shape < 1e-9:
        return np.asarray(taylor @ now)
    displacement = weights @ now / (weights @ shape)
    beyond = _minimum_jerk(into_s + ahead_s, move_s) - taylor @ shape
    return np.asarray(taylor @ now + np.outer(beyond, displacement))


def _minimum_jerk(time_s: float, move_s: float) -> Floats:
    s = min(max(time_s / move_s, 0.0), 1.0)
    rise = s * (1 - s)
    return np.array(
        [
            s**3 * (10 - 15 * s + 6 * s * s),
            30 * rise**2 / move_s,
            60 * rise * (1 - 2 * s) / move_s**2,
        ]
    )
