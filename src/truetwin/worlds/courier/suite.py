"""The courier world, as `grade` runs it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from truetwin.core.learning.network import Network
from truetwin.core.progress import Progress
from truetwin.courier.routes import plan
from truetwin.courier.submission import read_submission
from truetwin.errors import GradeError
from truetwin.worlds.courier.evaluation import Played, Player, observing, play
from truetwin.worlds.courier.scenarios import SPLITS, Stream, draw_scenarios
from truetwin.worlds.grading.options import GradeOptions
from truetwin.worlds.grading.suite import Suite

# By what a submission's manifest says of `own_maps`.
_ORIGINS = {
    True: "Its manifest says that it was also trained on self-made maps.",
    False: "Its manifest says that it was trained on the demonstrations' maps only.",
    None: "Its manifest does not say whether it was trained on self-made maps.",
}


class CourierSuite(Suite[Played]):
    """A submission or the planner, on both splits. There are scores, and no gate."""

    takes = ("policy", "seeds", "public")
    defaults: ClassVar = {"seeds": 1000}
    scenarios = SPLITS
    figure = "routes"

    def __init__(self, options: GradeOptions) -> None:
        if options.policy is None:
            raise GradeError("The courier needs --policy: a submission's zip file, or planner.")
        self._options, self.name = options, os.fspath(options.policy)
        self._player, self._own_maps, origin = _open_player(self.name)
        self.notes = [
            origin,
            f"These are truetwin's {options.split} scenarios, so the scores are not comparable"
            " with the official task's.",
        ]

    def run(self, scenario: str, progress: Progress) -> Played:
        progress(f"Playing the {scenario} split", 0)
        options = self._options
        stream = Stream.PUBLIC if options.public else Stream.HELD_OUT
        rng = np.random.default_rng([options.seed, stream, list(SPLITS).index(scenario)])
        return play(self._player, draw_scenarios(SPLITS[scenario], options.seeds, rng))

    def details(self, grades: Mapping[str, Played]) -> dict[str, Any]:
        splits = {name: played.to_dict() for name, played in grades.items()}
        return {"policy": self.name, "own_maps": self._own_maps, **splits}


def _open_player(policy: str) -> tuple[Player, bool | None, str]:
    """Return the player, whether it was trained on self-made maps, and that in words."""
    if policy == "planner":
        return plan, None, "The planner searches each map, and is not trained."
    submission = read_submission(Path(policy))
    stated = submission.manifest.get("own_maps")
    own_maps = stated if isinstance(stated, bool) else None
    return observing(Network.from_arrays(submission.arrays)), own_maps, _ORIGINS[own_maps]
