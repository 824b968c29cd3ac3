"""The one trainer: fit a `Network` to a stream of batches, under any loss.

Importing this module without the `imitate` extra raises an error that names the fix, so import
`jax` and `jnp` from here to write a loss.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from truetwin.core.extras import needing
from truetwin.core.learning.network import Network
from truetwin.core.progress import Progress, silent
from truetwin.errors import PolicyError

with needing("imitate", "Training", PolicyError):
    import jax
    import jax.numpy as jnp
    import optax

__all__ = ["Layers", "jax", "jnp", "train"]

Layers = list[tuple[jax.Array, jax.Array]]

_STEPS_A_CALL = 20  # A small network's step costs little more than a call into JAX.
_WARM_UP = 0.02


def _dense(layers: Layers, inputs: jax.Array) -> jax.Array:
    values = inputs @ layers[0][0] + layers[0][1]
    for weight, bias in layers[1:]:
        values = jax.nn.relu(values) @ weight + bias
    return values


def train(
    sizes: Sequence[int],
    loss: Callable[[jax.Array, Any], jax.Array],
    batches: Iterator[tuple[Any, Any]],
    steps: int,
    *,
    learning_rate: float = 1e-3,
    weight_decay: float = 0.0,
    seed: int = 0,
    forward: Callable[[Layers, Any], jax.Array] = _dense,
    progress: Progress = silent,
) -> Network:
    """Minimise `loss(network(inputs), targets)` over `steps` batches of (inputs, targets).

    A batch is any tree of NumPy arrays, whose shapes stay the same. The optimiser is AdamW, and
    its rate rises briefly and then falls to zero in a line. `forward(layers, inputs)` may
    compute the same network in another way, where the inputs' structure makes that cheaper.
    """
    if steps < 1:
        raise PolicyError(f"--steps must be at least 1, not {steps}.")

    def rate(step: Any) -> jax.Array:
        return learning_rate * jnp.minimum((step + 1) / (_WARM_UP * steps + 1), 1 - step / steps)

    layers = _initial(sizes, seed)
    optimiser = optax.adamw(
        rate, b2=0.99, weight_decay=weight_decay, mask=[(True, False)] * len(layers)
    )

    def cost(layers: Layers, inputs: Any, targets: Any) -> jax.Array:
        return loss(forward(layers, inputs), targets)

    def step(state: tuple[Layers, Any], batch: tuple[Any, Any]) -> tuple[Any, jax.Array]:
        layers, moments = state
        value, gradient = jax.value_and_grad(cost)(layers, *batch)
        updates, moments = optimiser.update(gradient, moments, layers)
        return (optax.apply_updates(layers, updates), moments), value

    advance = jax.jit(partial(jax.lax.scan, step))
    state = (layers, optimiser.init(layers))
    for done in range(0, steps, _STEPS_A_CALL):
        progress("Training", done / steps)
        state, values = advance(state, _stack(batches, min(_STEPS_A_CALL, steps - done)))
        if not np.isfinite(values).all():
            raise PolicyError(
                f"Training diverged near step {done:,}: the loss is not finite. Check the data"
                " for extreme values."
            )
    weights, biases = zip(*state[0], strict=True)
    return Network(tuple(map(np.array, weights)), tuple(map(np.array, biases)))


def _initial(sizes: Sequence[int], seed: int) -> Layers:
    """Draw He's weights with NumPy, whose streams do not change with JAX's version."""
    rng = np.random.default_rng(seed)
    weights = [rng.normal(0, math.sqrt(2 / shape[0]), shape) for shape in pairwise(sizes)]
    weights[-1] *= 0.1  # Outputs that start near zero have nothing to unlearn.
    return [(jnp.asarray(w, jnp.float32), jnp.zeros(w.shape[1], jnp.float32)) for w in weights]


def _stack(batches: Iterator[tuple[Any, Any]], count: int) -> Any:
    taken = list(islice(batches, count))
    if len(taken) < count:
        raise ValueError("The batches ran out before the last step.")
    return jax.tree.map(lambda *leaves: np.stack(leaves), *taken)
