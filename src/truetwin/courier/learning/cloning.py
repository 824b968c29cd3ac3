"""Plain cloning of the courier's demonstrations: the baseline."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from truetwin.core.learning.network import Network
from truetwin.core.learning.trainer import jax, jnp, train
from truetwin.core.progress import Progress
from truetwin.courier.demonstrations import Demonstrations
from truetwin.courier.rules import SIZES

_BATCH = 256


def learn_to_copy(demos: Demonstrations, steps: int, seed: int, progress: Progress) -> Network:
    """Return the prescribed network, trained to give the demonstrated actions."""
    batches = _batches(demos, np.random.default_rng([seed, 1]))
    return train(
        SIZES,
        _loss,
        batches,
        steps,
        learning_rate=3e-3,
        weight_decay=0.01,
        seed=seed,
        progress=progress,
    )


def _loss(logits: jax.Array, targets: Any) -> jax.Array:
    actions, legal = targets
    log_chances = jax.nn.log_softmax(jnp.where(legal, logits, -1e4))
    return -jnp.take_along_axis(log_chances, actions[:, None], axis=1).mean()


def _batches(demos: Demonstrations, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    while True:
        rows = rng.integers(len(demos.actions), size=_BATCH)
        yield demos.observations[rows], (demos.actions[rows], demos.action_masks[rows])
