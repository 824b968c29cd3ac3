"""Run a model through what a recording did."""

from collections.abc import Iterator, Mapping

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.circumstances import Circumstances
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
        self._circumstances: dict[Trace, Circumstances] = {}

    def circumstances(self, trace: Trace) -> Circumstances | None:
        """Return what a tracker's recording leaves open, as it is now estimated."""
        if trace.clock_s is not None and trace not in self._circumstances:
            self._circumstances[trace] = Circumstances(trace)
        return self._circumstances.get(trace)

    def start(
        self, physics: type[Simulator], values: Mapping[str, float], trace: Trace, draw: int | None
    ) -> Simulator:
        """Return a simulator at a recording's first frame."""
        self.rollouts += 1
        if circumstances := self.circumstances(trace):
            return circumstances.start(physics, values)
        frames, starts = self._starts.get(trace, (0, {}))
        if frames != len(trace.observations):  # More frames tell more of what has not moved.
            self._starts[trace] = frames, starts = len(trace.observations), {}
        if draw not in starts:
            rng = None if draw is None else np.random.default_rng([self.seed, draw, frames])
            starts[draw] = start_state(
                trace.scene, estimate_first(trace.scene, trace.observed), rng
            )
        return physics(trace.scene, values, starts[draw], self._memo)

    def follow(self, sim: Simulator, trace: Trace) -> Iterator[Floats]:
        """Take a started simulator through a recording, and yield its state at each frame."""
        yield sim.state()
        if (circumstances := self.circumstances(trace)) is None:
            for action in trace.actions:
                sim.step(action)
                yield sim.state()
            return
        model, period_s = sim.scene.model, sim.scene.period_s
        for actions, time_s in zip(circumstances.steps(), trace.times_s[1:], strict=True):
            for action in actions:
                sim.step(action)
            state, late_s = sim.state(), time_s - sim.steps * period_s
            mujoco.mj_integratePos(model, state[: model.nq], sim.engine.data.qvel, late_s)
            yield state

    def predict(
        self,
        physics: type[Simulator],
        values: Mapping[str, float],
        trace: Trace,
        draw: int | None = None,
    ) -> Floats:
        """Return (frames, columns), free-running from the first frame."""
        sim = self.start(physics, values, trace, draw)
        states = np.array(list(self.follow(sim, trace)))
        sim.engine.retire()
        return trace.scene.observe(states)
