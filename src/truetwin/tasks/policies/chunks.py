"""Train an arm's policy to predict the coming actions of its dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.learning.network import Network
from truetwin.core.learning.trainer import jax, jnp, train
from truetwin.core.progress import Progress
from truetwin.tasks.policies.policy import Description, Policy

STEPS = 20_000

_CHUNK_S = 1.4  # Longer than the expert waits after a push, or the policy learns to wait for good.
_HIDDEN = (192, 192, 192)  # small enough to train on a CPU in minutes
_BATCH = 256
_LEARNING_RATE = 3e-3
_STATE_NOISE = 0.03  # of each input's scale; it teaches the way back from a state that is off
_SCENE_NOISE = 0.02  # of each input's scale
_LEAST_SCALE = 0.5  # of the median in the same feature
_SMOOTH_BELOW = 0.03  # The loss is rounded off here, since L1 has no gradient at zero.


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A dataset's episodes, each as (frames, width)."""

    states: Sequence[Floats]
    scenes: Sequence[Floats]
    actions: Sequence[Floats]
    names: tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]  # of those three
    fps: float
    robot_type: str | None


def train_policy(data: TrainingSet, steps: int, seed: int, progress: Progress) -> Policy:
    """Fit chunks under a loss like L1, which picks one way of doing a thing and not the mean."""
    states, scenes, actions = (
        np.vstack(episodes).astype(np.float32)
        for episodes in (data.states, data.scenes, data.actions)
    )
    lengths, chunk = [len(episode) for episode in data.actions], max(round(_CHUNK_S * data.fps), 1)
    last = np.repeat(np.cumsum(lengths) - 1, lengths)  # After it, an episode's last action holds.
    relative, width = _commands_the_state(states, actions), states.shape[1]
    inputs = np.hstack([states, scenes])
    centre, scale = inputs.mean(axis=0), np.concatenate([_scale(states), _scale(scenes)])
    noise = scale * np.repeat([_STATE_NOISE, _SCENE_NOISE], [width, scenes.shape[1]]).astype(
        np.float32
    )
    later = actions[np.minimum(np.arange(len(actions)) + chunk // 2, last)] - (
        states if relative else 0
    )
    middle, spread = later.mean(axis=0), _scale(later)

    def batches(rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        while True:
            rows = rng.integers(len(inputs), size=_BATCH)
            # The actions stay as they are, so from a state that is off they lead back.
            seen = inputs[rows] + noise * rng.standard_normal((_BATCH, len(noise)), np.float32)
            coming = actions[np.minimum(rows[:, None] + np.arange(chunk), last[rows, None])]
            coming -= seen[:, None, :width] if relative else 0
            yield (seen - centre) / scale, ((coming - middle) / spread).reshape(_BATCH, -1)

    def loss(outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return jnp.sqrt((outputs - targets) ** 2 + _SMOOTH_BELOW**2).mean()

    sizes = inputs.shape[1], *_HIDDEN, chunk * actions.shape[1]
    network = train(
        sizes,
        loss,
        batches(np.random.default_rng(seed)),
        steps,
        learning_rate=_LEARNING_RATE,
        weight_decay=0.01,
        seed=seed,
        progress=progress,
    )
    about = Description(
        robot_type=data.robot_type,
        fps=data.fps,
        state=data.names[0],
        environment=data.names[1],
        action=data.names[2],
        lowest=actions.min(axis=0).tolist(),
        highest=actions.max(axis=0).tolist(),
        relative=relative,
        chunk=chunk,
    )
    return Policy(
        about,
        _in_dataset_units(network, centre, scale, np.tile(middle, chunk), np.tile(spread, chunk)),
    )


def _commands_the_state(states: Floats, actions: Floats) -> bool:
    """Tell whether the actions are targets for the state's own columns."""
    if states.shape != actions.shape:
        return False
    return bool(
        ((actions - states).std(axis=0) <= actions.std(axis=0) + 0.1 * _scale(actions)).all()
    )


def _scale(values: Floats) -> Floats:
    """Return each column's spread. One that hardly varies is not magnified into a signal."""
    spread = values.std(axis=0, dtype=float)
    varying = spread[spread > 1e-6]
    least = _LEAST_SCALE * np.median(varying) if len(varying) else 1.0
    return np.asarray(np.maximum(spread, least), np.float32)


def _in_dataset_units(
    network: Network, centre: Floats, scale: Floats, middle: Floats, spread: Floats
) -> Network:
    """Fold the scaling of inputs and outputs into the first and the last layer."""
    weights, biases = list(network.weights), list(network.biases)
    weights[0] = weights[0] / scale[:, None]
    biases[0] = biases[0] - centre @ weights[0]
    weights[-1], biases[-1] = weights[-1] * spread, biases[-1] * spread + middle
    return Network(tuple(weights), tuple(biases))
