"""Run a model through what a recording did."""

from collections.abc import Mapping

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.lab.engine import Memo
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.stillness import estimate_first, start_state


class Replayer:
    """Starts simulators where recordings began, and counts the rollouts.

    A `draw` of None is the best estimate of a start, and each number is another plausible one.
    """

    def __init__(self, seed: int) -> None:
        self.seed, self.rollouts, self._memo = seed, 0, Memo()
        self._starts: dict[Trace, tuple[int, dict[int | None, Floats]]] = {}

    def start(
        self, physics: type[Simulator], values: Mapping[str, float], trace: Trace, draw: int | None
    ) -> Simulator:
        """Return a simulator at a recording's first frame."""
        frames, starts = self._starts.get(trace, (0, {}))
        if frames != len(trace.observations):  # More frames tell more of what has not moved.
            self._starts[trace] = frames, starts = len(trace.observations), {}
        if draw not in starts:
            rng = None if draw is None else np.random.default_rng([self.seed, draw, frames])
            starts[draw] = start_state(
                trace.scene, estimate_first(trace.scene, trace.observed), rng
            )
        self.rollouts += 1
        return physics(trace.scene, values, starts[draw], self._memo)

    def predict(
        self,
        physics: type[Simulator],
        values: Mapping[str, float],
        trace: Trace,
        draw: int | None = None,
        frames: int | None = None,
    ) -> Floats:
        """Return (frames, columns), free-running from the first frame, for all or some."""
        sim = self.start(physics, values, trace, draw)
        states = [sim.state()]
        for action in trace.actions[: None if frames is None else frames - 1]:
            sim.step(action)
            states.append(sim.state())
        return trace.scene.observe(np.array(states))
