"""A task whose recorded commands succeed in one layout and fail in another, and policies for it."""

import numpy as np

from support.demos import annotated, edited, show
from support.twins import make_twin, unsure

STATE, POSES = "observation.state", "observation.environment_state"
AS_SHOWN, ASIDE = {"id": "shown"}, {"id": "aside", "object_xyyaw": [0.0, 0.09, 0.0]}


def tasks_in(folder):
    """Return the task as annotated, with its one layout, and with a second that lies aside."""
    task = annotated(folder, twin=unsure(make_twin(), miss=0.001)).out
    return (
        task,
        edited(task, "shown", layouts={"listed": [AS_SHOWN]}),
        edited(task, "two", layouts={"listed": [AS_SHOWN, ASIDE]}),
    )


class Replaying:
    """Sends the demonstration's commands, after `change` has had them."""

    def __init__(self, name="replaying", change=None):
        self.__name__, self.actions = name, np.degrees(show().commands)
        if change:
            change(self.actions)

    def reset(self):
        self._rows = iter(self.actions)

    def __call__(self, observation):
        return next(self._rows, self.actions[-1])
