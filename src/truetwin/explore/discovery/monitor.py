"""Watch a plan run, and say when the world does what no draw from the belief would."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from truetwin.explore.lab.arm import READINGS
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.stillness import estimate_first
from truetwin.explore.workbench import Workbench

_DRAWS, _FRAMES, _SURPRISING = 6, 6, 5.0  # The last is in standard errors.
_TELLING = 2.5  # times the noise
LEARNED = "what has happened so far narrows the belief"
_EXACT = 0.01  # by which a feature without noise may be off


def about_to_win(bench: Workbench, steps: int) -> str:
    """Say so if the goal seems to have held for twice so many steps, if all were at rest."""
    scene, observed = bench.task.scene, bench.recordings[-1].observed
    for ago in (0, steps, 2 * steps):
        frames = observed[: max(len(observed) - ago, 1)][::-1]
        values = zip(scene.columns, estimate_first(scene, frames).mean.tolist(), strict=True)
        sim = Simulator(scene, state=scene.state(dict(values)))
        if not all(claim.holds(sim) for claim in bench.task.goal):
            return ""
    return "it is about to win by luck, which would end the practice"


class Monitor:
    """Draws follow the plan's actions, and are never corrected.

    If `eager`, it also stops once what was observed tells the draws apart, or the `rivals`.
    """

    def __init__(
        self, bench: Workbench, doubtful: bool, eager: bool, rivals: Sequence[Simulator]
    ) -> None:
        self._eager, self._own = eager, 1 + _DRAWS * doubtful
        self._trace, belief = bench.recordings[-1], bench.belief(_DRAWS)
        self._sims = [belief.estimate, *belief.states * doubtful, *rivals]
        self._recent = [deque([own.state()], _FRAMES) for own in self._sims]
        self._followed = len(self._trace.actions)

    def __call__(self) -> str:
        """Return what is surprising, or nothing."""
        scene, actions = self._trace.scene, self._trace.actions[self._followed :]
        self._followed += len(actions)
        for sim, recent in zip(self._sims, self._recent, strict=True):
            for action in actions:
                sim.step(action)
                recent.append(sim.state())
        predicted = np.nan_to_num([scene.observe(np.array(own)) for own in self._recent])
        observed = np.array(self._trace.observations[-predicted.shape[1] :])
        gaps = scene.difference(predicted, observed)
        told = (np.ptp(gaps.mean(axis=1), axis=0) > _TELLING * scene.noise) & (scene.noise > 0)
        gaps = gaps[: self._own]
        low, high = gaps.mean(axis=1).min(axis=0), gaps.mean(axis=1).max(axis=0)
        allowed = _SURPRISING * scene.noise / np.sqrt(len(observed)) + (high - low) / 2
        # A flag may flip a step or two from when it was due.
        exact = np.abs(gaps[:, -3:]).min(axis=(0, 1)) > _EXACT + (high - low)
        wrong = np.where(scene.noise > 0, np.maximum(low, -high) > allowed, exact)
        columns = [own for own, bad in zip(scene.columns, wrong, strict=True) if bad]
        first = next((own for own in columns if own not in READINGS), "")
        return (
            f"{first} is not as the model predicted"
            if first
            else LEARNED * bool(self._eager and told.any())
        )
