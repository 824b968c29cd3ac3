"""Train an arm's policy to predict the coming actions of its dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.learning.network import Network
from truetwin.core.learning.trainer import jax, jnp, train
from truetwin.core.progress import Progress
from truetwin.tasks.policies.policy import Description, Policy
from truetwin.tasks.scene.naming import objects_named

STEPS = 20_000

_CHUNK_S = 0.93  # Shorter ones stall while the fingers close, and longer ones answer a push late.
_LEAD_S = 0.067  # A mean of many plans lags, so each is of actions this much later.
_AFTER_S, _MORE_OFTEN = 1.0, 3  # The way back from a disturbance is rare, and is shown more often.
_HIDDEN = (192, 192, 192)  # small enough to train on a CPU in minutes
_BATCH = 256
_LEARNING_RATE = 3e-3
_STATE_NOISE = 0.03  # of each input's scale; it teaches the way back from a state that is off
_SCENE_NOISE = 0.02  # of each input's scale
_MOVED_M, _TURNED, _AHEAD_S = 0.02, 0.2, 0.33  # The turn is of a quaternion's parts.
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
    disturbed: Sequence[range] = ()  # by episode, the frames in which its actions were overruled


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

    unneeded = np.vstack([_unneeded(scene, data.names[1], data.fps) for scene in data.scenes])

    ahead, after = round(_LEAD_S * data.fps) + np.arange(chunk), round(_AFTER_S * data.fps)
    known = _known(lengths, data.disturbed, ahead[-1] + 1)
    backs = zip(np.cumsum([0, *lengths]), lengths, data.disturbed, strict=False)
    again = [
        first + np.arange(own.stop, min(own.stop + after, n)) for first, n, own in backs if own
    ]
    usable = np.concatenate([np.flatnonzero(known > ahead[0]), *again * _MORE_OFTEN])

    def batches(rng: np.random.Generator) -> Iterator[tuple[Floats, tuple[Floats, Floats]]]:
        while True:
            rows = usable[rng.integers(len(usable), size=_BATCH)]
            seen = inputs[rows]
            others = scenes[rng.integers(len(inputs), size=_BATCH)]
            seen[:, width:] = np.where(unneeded[rows], others, seen[:, width:])
            # The actions stay as they are, so from a state that is off they lead back.
            seen += noise * rng.standard_normal((_BATCH, len(noise)), np.float32)
            coming = actions[np.minimum(rows[:, None] + ahead, last[rows, None])]
            coming -= seen[:, None, :width] if relative else 0
            weights = (ahead < known[rows, None]).astype(np.float32)
            yield (seen - centre) / scale, ((coming - middle) / spread, weights)

    def loss(outputs: jax.Array, targets: tuple[jax.Array, jax.Array]) -> jax.Array:
        coming, weights = targets
        errors = jnp.sqrt((outputs.reshape(coming.shape) - coming) ** 2 + _SMOOTH_BELOW**2)
        return (errors * weights[..., None]).mean()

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


def _known(lengths: Sequence[int], disturbed: Sequence[range], chunk: int) -> Ints:
    """Return how many of each frame's coming actions follow from what it sees.

    An expert waits while it is disturbed. Nothing foretells that, so it would teach waiting.
    """
    counts = [np.full(length, chunk) for length in lengths]
    for own, frames in zip(counts, disturbed, strict=False):
        own[: frames.stop] = np.clip(frames.start - np.arange(len(own)), 0, chunk)[: frames.stop]
    return np.concatenate(counts)


def _unneeded(scene: Floats, names: tuple[str, ...], fps: float) -> Bools:
    """Mark each object's target until the object is about to move. Training shuffles those.

    An episode's target tells which episode it is. A network would learn from it how that one
    operator happened to reach, in place of where the object is.
    """
    marked, objects = np.zeros(scene.shape, bool), objects_named(names)
    for k in range(len(objects)):
        pose, target = scene[:, 7 * k : 7 * k + 7], 7 * (len(objects) + k)
        has_moved = (np.abs(pose - pose[0]) > [_MOVED_M] * 3 + [_TURNED] * 4).any(axis=1)
        marked[: max(int(has_moved.argmax()) - round(_AHEAD_S * fps), 0), target : target + 7] = (
            True
        )
    return marked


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
