"""`demonstrate courier`: the planner's deliveries."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.courier import demonstrations as courier_demos
from truetwin.errors import DatasetError
from truetwin.worlds.courier.expert import record_expert
from truetwin.worlds.courier.scenarios import SPLITS, Stream, draw_scenarios

_MOST_DEMONSTRATIONS = 20_000  # Their observations are all in memory at once.
_VALIDATION_EPISODES = 200


@dataclass(frozen=True)
class CourierDemonstrations:
    """What was recorded."""

    out: Path
    normal: int
    recovery: int
    steps: int

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return vars(self) | {"out": str(self.out)}


def demonstrate_courier(
    out: str | os.PathLike[str],
    *,
    normal: int = 400,
    recovery: int = 40,
    seed: int = 0,
    force: bool = False,
) -> CourierDemonstrations:
    """Write the planner's demonstrations, validation scenarios and their digests to a folder."""
    if min(normal, recovery, seed) < 0 or not 1 <= normal + recovery <= _MOST_DEMONSTRATIONS:
        raise DatasetError(
            f"--normal and --recovery must add up to between 1 and {_MOST_DEMONSTRATIONS:,}, and"
            f" neither they nor --seed be negative. They are {normal}, {recovery} and {seed}."
        )
    with storage.Output(out, "courier demonstrations", force, folder=True).publish() as draft:
        demos = record_expert(
            normal, recovery, np.random.default_rng([seed, Stream.DEMONSTRATIONS])
        )
        rng = np.random.default_rng([seed, Stream.VALIDATION])
        validation = draw_scenarios(SPLITS["live"], _VALIDATION_EPISODES, rng)
        entries = courier_demos.scenario_entries(validation.starts, validation.stalls)
        courier_demos.write_demonstrations(draft, demos, entries)
    return CourierDemonstrations(Path(out), normal, recovery, len(demos.actions))
