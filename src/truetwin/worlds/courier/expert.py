"""The planner's demonstrations."""

from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.courier.demonstrations import Demonstrations
from truetwin.courier.routes import plan, shortest_delivery
from truetwin.courier.rules import DROPOFF, MOVES, States, advance, legal_actions, observe
from truetwin.worlds.courier.maps import Random
from truetwin.worlds.courier.scenarios import nominal_starts


def record_expert(normal: int, recovery: int, rng: Random) -> Demonstrations:
    """Record the normal episodes and then those of recovery, each on its own scattered map."""
    kinds = np.repeat(np.arange(2, dtype=np.int64), [normal, recovery])
    states = nominal_starts(["scattered"] * len(kinds), rng)
    states = _where(kinds == 1, _pushed(states, rng), states)
    running, steps = np.arange(len(states)), []
    while len(running):
        actions = plan(states)
        steps.append((running, observe(states), actions, legal_actions(states)))
        going = actions != DROPOFF
        states, running = advance(states, actions).take(going), running[going]
    episodes, observations, actions, masks = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(episodes, kind="stable")
    offsets = np.cumsum([0, *np.bincount(episodes)], dtype=np.int64)
    return Demonstrations(
        observations[order],
        actions[order].astype(np.int64),
        masks[order],
        kinds[episodes[order]],
        offsets,
    )


def _pushed(states: States, rng: Random) -> States:
    """Follow the expert to a random point of its route, and push it one cell off its course."""
    point = rng.integers(shortest_delivery(states))
    for step in range(point.max()):
        states = _where(step < point, advance(states, plan(states)), states)
    legal = legal_actions(states)[:, :MOVES]
    astray = np.arange(MOVES) != plan(states)[:, None]  # A dead end leaves only the expert's move.
    return advance(states, (legal * (1 + astray + rng.random(legal.shape))).argmax(axis=1))


def _where(chosen: Bools, these: States, others: States) -> States:
    return replace(
        others,
        courier=np.where(chosen, these.courier, others.courier),
        carrying=np.where(chosen, these.carrying, others.carrying),
    )
