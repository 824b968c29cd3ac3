"""Learn from a lost episode. A rule may break on a change that is far too small to see."""

from collections.abc import Collection

import numpy as np

from truetwin.explore.discovery.footage import Footage
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import Task

Ending = tuple[Task, str]  # and why it was lost, if it was

_NUDGES = (0.1, -0.1, 0.5, -0.5, 2.0, -2.0)  # times the noise


def hidden_change(
    footage: Footage, task: Task, reason: str, quiet: Collection[str]
) -> tuple[str, float] | None:
    """Return a column that must have changed in the last step, and a value that breaks the rule.

    The rule is tried on the last frame, with each of the `quiet` columns nudged in turn.
    """
    scene = footage.scene
    rule = next((own for own in task.rules if reason.endswith(f" {own}")), None)
    noisy = [own for own in quiet if scene.noise[scene.index(own)]]
    first = {own: float(footage.values[0, scene.index(own)]) for own in noisy}

    def holds(values: dict[str, float]) -> bool:
        state = scene.state(first | values, scene.states(footage.values[-1:])[0])
        return rule is None or rule.holds(Simulator(scene, state=state))

    for nudge in _NUDGES if holds({}) else ():
        for column in noisy:
            value = float(np.round(first[column] + nudge * scene.noise[scene.index(column)], 6))
            if not holds({column: value}):
                return column, value
    return None
