"""`imitate courier`: from demonstrations to a submission."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.courier import demonstrations as courier_demos
from truetwin.courier.submission import Submission, write_submission
from truetwin.errors import PolicyError

_CLONING_STEPS = 3000
_ARRIVING_STEPS = 160_000  # about five CPU-minutes


@dataclass(frozen=True)
class CourierTraining:
    """How a submission was trained."""

    out: Path
    method: str  # cloning, or arrival
    own_maps: bool
    maps: int  # of the demonstrations
    steps: int
    seed: int

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return vars(self) | {"out": str(self.out)}


def imitate_courier(
    demos: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    own_maps: bool = False,
    clone: bool = False,
    steps: int | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> CourierTraining:
    """Train the prescribed network on a folder of demonstrations, and write a submission.

    By default it learns to arrive from anywhere on the demonstrations' maps. `own_maps` adds maps
    of the learner's making, and `clone` only copies the demonstrated actions.
    """
    if own_maps and clone:
        raise PolicyError("--clone only copies the demonstrations. Drop it, or --own-maps.")
    if seed < 0:
        raise PolicyError(f"--seed must not be negative, and is {seed}.")
    output = storage.Output(out, "courier submission", force)
    data = courier_demos.read_demonstrations(Path(demos))

    # Only training needs JAX.
    from truetwin.courier.learning.cloning import learn_to_copy
    from truetwin.courier.learning.navigation import learn_to_arrive

    if steps is None:
        steps = _CLONING_STEPS if clone else _ARRIVING_STEPS
    if clone:
        network = learn_to_copy(data, steps, seed, progress)
    else:
        network = learn_to_arrive(data.maps, own_maps, steps, seed, progress)
    method = "cloning" if clone else "arrival"
    result = CourierTraining(Path(out), method, own_maps, len(data.maps), steps, seed)
    manifest = {name: value for name, value in vars(result).items() if name != "out"}
    with output.publish() as draft:
        write_submission(draft, Submission(network.to_arrays(), manifest))
    return result
