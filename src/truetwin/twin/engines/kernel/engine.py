"""A compiled program, and the arrays that it runs on."""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.twin.engines.kernel.compiler import compile_program
from truetwin.twin.engines.kernel.layout import Layout, Settings
from truetwin.twin.engines.kernel.program import Program


@dataclass(frozen=True, eq=False)
class KernelRun:
    """The inputs of one rollout that all candidates share."""

    start: Floats  # see `stepping.start_values`
    streams: Floats  # (steps, streams)
    frame_step: Ints  # see `Timeline`
    frame_blend: Floats


@dataclass(frozen=True, eq=False)
class Candidates:
    """Parameter sets, packed for one kernel."""

    blocks: Floats
    count: int


class Kernel:
    """Rolls out many parameter sets at once. Threads may share it."""

    def __init__(
        self, program: Program, layout: Layout, lanes: int, dtype: type, label: str
    ) -> None:
        self.layout, self.lanes, self.dtype = layout, lanes, dtype
        self._outputs = len(program.outputs)
        self._rollout = compile_program(program, lanes, dtype, label)

    def pack(self, settings: Settings) -> Candidates:
        """Prepare candidates for any number of rollouts."""
        return Candidates(*self.layout.pack(settings, self.lanes, self.dtype))

    def prepare(self, start: Floats, streams: Floats, frame_step: Ints, blend: Floats) -> KernelRun:
        """Check and convert the inputs of a rollout; the machine code checks nothing."""
        steps = np.ascontiguousarray(frame_step, np.int64)
        assert (np.diff([0, start[0], *steps[:1]]) >= 0).all()
        assert (np.diff(steps, append=len(streams) - 1) >= 0).all()
        assert len(blend) == len(steps)
        start, streams, blend = (
            np.ascontiguousarray(a, self.dtype) for a in (start, streams, blend)
        )
        return KernelRun(start, streams, steps, blend)

    def rollout(self, candidates: Candidates, run: KernelRun) -> Floats:
        """Return the readings, (frames, joints, candidates)."""
        shape = len(run.frame_step), self._outputs, len(candidates.blocks) * self.lanes
        out: Floats = np.empty(shape, self.dtype)
        first_step = int(run.start[0])
        self._rollout(
            candidates.blocks,
            run.start,
            run.streams,
            first_step,
            run.frame_step,
            run.frame_blend,
            out,
        )
        return out[:, :, : candidates.count]
