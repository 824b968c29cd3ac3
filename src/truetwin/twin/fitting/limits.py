"""The model's limits, loosened to admit what the arm really did."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Channel, Episode
from truetwin.robots.reach import travel_of
from truetwin.robots.robot import Robot
from truetwin.twin.sightings import trusted
from truetwin.twin.units import spell_position

# Of the model's range. A log that passes a limit shows that it is wrong, not where the real one is.
_MARGIN = 0.02
_ROUNDING = 1e-3  # of the model's range


def widen_limits(
    robot: Robot, episodes: Sequence[Episode], channels: Sequence[Channel] = ()
) -> tuple[Floats, list[str]]:
    """Return the limits, (joints, 2), and a note if any were widened."""
    names = {channel.joint: channel.name for channel in channels}
    travel = travel_of(robot.slides, robot.limits)
    position = np.vstack([episode.position[trusted(episode, travel)] for episode in episodes])
    seen = np.column_stack([position.min(axis=0), position.max(axis=0)])
    limits, passed = robot.limits, []
    for k, name in enumerate(robot.joint_names):
        span = limits[k, 1] - limits[k, 0]
        for side, outward in enumerate((-1, 1)):
            excess = outward * (seen[k, side] - limits[k, side])
            if excess > _ROUNDING * span:
                by = spell_position(excess, robot.slides[k])
                passed.append(f"{names.get(name, name)} by {by} {'above' if side else 'below'}")
                limits[k, side] = seen[k, side] + outward * _MARGIN * span
            elif excess > 0:
                limits[k, side] = seen[k, side]
    note = (
        f"The arm goes past the model's limits, so the twin's are widened: {', '.join(passed)}."
        " Ignore a few degrees; for more, recalibrate the joint."
    )
    return limits, [note] if passed else []
