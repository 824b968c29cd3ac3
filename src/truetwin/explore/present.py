"""Joint draws of the parameters and of the present state, hidden parts included.

Each draw replays the episode so far under its own parameters, which gives it velocities, welds and
memory that agree with them. Where it then contradicts the recent observations, those win.
"""

from collections import deque

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.fitting import Fit
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.replay import Replayer
from truetwin.explore.stillness import PLAUSIBLE, estimate_first

_RECENT, _AT_REST = 8, 3  # frames


class Present:
    """Draw None is the best estimate. The same number gives the same draw.

    With `one_start`, the draws differ in their parameters alone.
    """

    def __init__(
        self, physics: type[Simulator], fit: Fit, trace: Trace, replayer: Replayer, one_start: bool
    ) -> None:
        self._physics, self._fit, self._trace, self._replayer = physics, fit, trace, replayer
        self._one_start = one_start
        self._draws: dict[int | None, Simulator] = {}

    def branch(self, draw: int | None) -> Simulator:
        """Return a simulator of the caller's own."""
        if draw not in self._draws:
            self._draws[draw] = self._replayed(draw)
        return self._draws[draw].branch()

    def values(self, draw: int) -> dict[str, float]:
        """Return a draw's unknowns."""
        return self._fit.draw(np.random.default_rng([self._replayer.seed, draw]))

    def _replayed(self, draw: int | None) -> Simulator:
        rng = None if draw is None else np.random.default_rng([self._replayer.seed, draw])
        values = self._fit.values if rng is None else self._fit.draw(rng)
        draw, rng = (None, None) if self._one_start else (draw, rng)
        sim = self._replayer.start(self._physics, values, self._trace, draw)
        recent = deque(self._replayer.follow(sim, self._trace), _RECENT)
        if not sim.engine.diverged:
            self._correct(sim, sim.scene.observe(np.array(recent)), rng)
        return sim

    def _correct(self, sim: Simulator, predicted: Floats, rng: np.random.Generator | None) -> None:
        scene, observed = sim.scene, self._trace.observed
        errors = scene.difference(predicted, observed[-len(predicted) :])
        counts = np.isfinite(errors).sum(axis=0)
        limits = (PLAUSIBLE + 1) * scene.noise * np.sqrt(counts)
        noisy = np.abs(np.nansum(errors, axis=0)) > limits
        wrong = np.flatnonzero(np.where(scene.noise > 0, noisy, np.abs(errors[-1]) > 1e-3))
        if not len(wrong):
            return
        now = estimate_first(scene, observed[::-1])
        values = now.draw(rng)
        moved = {
            scene.columns[k]: now.frames[k] for k in wrong if scene.columns[k] not in scene.slots
        }
        names = {
            column.rpartition(".")[0] for column, frames in moved.items() if frames >= _AT_REST
        }
        state = scene.state({scene.columns[k]: values[k] for k in wrong}, sim.state())
        sim.put(state, still=sorted(names & set(scene.free)))
