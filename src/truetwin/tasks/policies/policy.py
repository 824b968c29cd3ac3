"""An arm's policy: from joint states and object poses to a chunk of actions. NumPy runs it."""

import os
from collections import deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.core.learning.network import Network
from truetwin.errors import PolicyError
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT, STATE

MANIFEST = "policy.json"
WEIGHTS = "policy.npz"

_FORMAT = storage.FileFormat("truetwin.policy", 1, PolicyError)
_MOST_BYTES = 256 * storage.MIB  # `imitate arm` writes about one.
_TRAIN_AGAIN = "Restore it, or train again."


class Description(storage.Record):
    """What a policy sees and does, in the names and units of its dataset."""

    format: str = _FORMAT.name
    version: int = _FORMAT.version
    robot_type: str | None
    fps: float = Field(gt=0)
    state: tuple[str, ...]
    environment: tuple[str, ...]
    action: tuple[str, ...] = Field(min_length=1)
    lowest: tuple[float, ...]  # of the dataset's actions, and so of the policy's
    highest: tuple[float, ...]
    relative: bool  # The network gives each action less the state, and not the action itself.
    chunk: int = Field(ge=1, le=10_000)  # actions that it predicts at once
    weights_sha256: str = ""


class Policy:
    """Call `reset` when an episode begins, and `step` once a frame.

    Every frame predicts a chunk, and the action is the mean of what the recent chunks planned for
    it. That smooths the motion, and carries it through moments in which nothing seems to change.
    """

    def __init__(self, description: Description, network: Network) -> None:
        self.description, self._network = description, network
        self._chunks: deque[Floats] = deque(maxlen=description.chunk)

    def reset(self) -> None:
        """Forget the plans made so far."""
        self._chunks.clear()

    def step(self, observation: Mapping[str, ArrayLike]) -> Floats:
        """Return the action for `observation.state` and `observation.environment_state`."""
        about = self.description
        state, scene = (
            _seen(observation, STATE, about.state),
            _seen(observation, ENVIRONMENT, about.environment),
        )
        chunk = self._network(np.append(state, scene)).reshape(about.chunk, -1)
        self._chunks.appendleft(chunk + state if about.relative else chunk)
        planned = np.array([past[age] for age, past in enumerate(self._chunks)])
        weights = np.linspace(1, 0, about.chunk, endpoint=False)[: len(planned)]
        return np.asarray(np.clip(weights @ planned / weights.sum(), about.lowest, about.highest))

    def write(self, folder: Path) -> None:
        """Fill an empty folder."""
        np.savez(folder / WEIGHTS, allow_pickle=False, **self._network.to_arrays())
        sha256 = storage.file_digest(folder / WEIGHTS)
        about = self.description.model_copy(update={"weights_sha256": sha256})
        (folder / MANIFEST).write_text(about.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Open the folder that `imitate arm` wrote. Nothing in it is run."""
    file = Path(path) / MANIFEST
    if not file.exists():
        raise PolicyError(
            f"There is no policy at {path}: {file} does not exist. `imitate arm` makes one."
        )
    content = _FORMAT.upgraded(storage.read_json(file, storage.MIB, PolicyError), file)
    about = storage.validated(Description, content, file, PolicyError, _TRAIN_AGAIN)
    weights = file.with_name(WEIGHTS)
    storage.check_digest(weights, about.weights_sha256, PolicyError, _TRAIN_AGAIN)
    arrays = storage.read_npz(weights, _MOST_BYTES, PolicyError)
    try:
        policy = Policy(about, Network.from_arrays(arrays))
        action = policy.step(
            {STATE: np.zeros(len(about.state)), ENVIRONMENT: np.zeros(len(about.environment))}
        )
        np.reshape(action, len(about.action))
    except (LookupError, TypeError, ValueError) as error:
        raise PolicyError(f"{file} does not describe {weights}. {_TRAIN_AGAIN}") from error
    policy.reset()
    return policy


def _seen(observation: Mapping[str, ArrayLike], key: str, names: tuple[str, ...]) -> Floats:
    values = np.asarray(observation.get(key, ()), dtype=float)
    if values.shape != (len(names),) or not np.isfinite(values).all():
        raise PolicyError(f"{key} must be one finite number for each of {', '.join(names)}.")
    return values
