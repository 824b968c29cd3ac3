"""Choose the motion that a fit must not see."""

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode

_HELD_OUT_SHARE = 0.2
_FEWEST_PARTS = 5


def hold_out(episodes: tuple[Episode, ...], seed: int) -> tuple[list[Episode], list[Episode]]:
    """Return the episodes to fit and those to test on, about a fifth.

    With few episodes, a fifth of each is held out instead. Neighbouring frames are nearly
    alike, so only long blocks make a fair test.
    """
    rng = np.random.default_rng(seed)
    if len(episodes) < _FEWEST_PARTS:
        return _split_each(episodes, rng)
    count = round(_HELD_OUT_SHARE * len(episodes))
    held = set(rng.permutation(len(episodes))[:count].tolist())
    return (
        [episode for k, episode in enumerate(episodes) if k not in held],
        [episode for k, episode in enumerate(episodes) if k in held],
    )


def _split_each(
    episodes: tuple[Episode, ...], rng: np.random.Generator
) -> tuple[list[Episode], list[Episode]]:
    fitted, held = [], []
    for episode in episodes:
        frames = len(episode.time_s)
        if frames < 3 * _FEWEST_PARTS:
            fitted.append(episode)
            continue
        travel = np.abs(np.diff(episode.position, axis=0)).sum(axis=1)
        inner = np.arange(1, _FEWEST_PARTS) * frames // _FEWEST_PARTS
        edges = [0, *(_calm_frame(travel, int(near), frames // 20) for near in inner), frames]
        moved = np.add.reduceat(travel, edges[:-1])
        # A block at rest would flatter any model.
        block = rng.choice(np.flatnonzero(moved >= moved.mean() / 2))
        first, stop = edges[block], edges[block + 1]
        from_s, to_s = episode.time_s[[first, stop - 1]] - episode.time_s[0]
        held.append(
            episode.frames(slice(first, stop), f"{episode.name}, {from_s:.1f} to {to_s:.1f} s")
        )
        fitted += [episode.frames(slice(a, b)) for a, b in ((0, first), (stop, frames)) if b > a]
    return fitted, held


def _calm_frame(travel: Floats, near: int, reach: int) -> int:
    """Return the slowest frame near another, because a prediction starts from rest."""
    frames = np.arange(near - reach, near + reach + 1)
    return int(frames[np.lexsort([np.abs(frames - near), travel[frames - 1] + travel[frames]])[0]])
