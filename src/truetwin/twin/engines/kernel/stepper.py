"""A program that runs a few steps at a time, on many arms that each have their own inputs.

A rollout knows all its commands beforehand, and its candidates share them. In an environment each
arm waits for its next command, so here the state lasts from call to call.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from truetwin.core.arrays import Floats, Ints
from truetwin.twin.engines.kernel.compiler import compile_block
from truetwin.twin.engines.kernel.lowering import Emitter, invariant_nodes
from truetwin.twin.engines.kernel.program import Program

_ENTRY_POINT = """\
def run(rows, history, wires, arms, first_step, steps):
    for column in range(0, arms, {lanes}):
        run_block(rows, history, wires, column, first_step, steps)
"""
_CACHE_LINE = 64  # bytes


@dataclass(frozen=True)
class StepperCode:
    """A compiled program. Its rows are a mark for new arms, and then the four `sizes`."""

    run: Any
    sizes: tuple[int, int, int, int]  # parameters, starts, states and outputs
    streams: int
    lanes: int
    dtype: type

    @classmethod
    def of(
        cls,
        program: Program,
        inputs: tuple[int, int, int],
        lanes: int,
        dtype: type,
        label: str,
    ) -> "StepperCode":
        """Compile a program with so many parameters, starts and streams."""
        parameters, starts, streams = inputs
        sizes = parameters, starts, len(program.initial), len(program.outputs)
        real, whole = numba.from_dtype(np.dtype(dtype)), numba.int64
        run = compile_block(
            partial(_lower, program, sizes, lanes),
            _ENTRY_POINT.format(lanes=lanes),
            numba.void(real[:, ::1], real[:, :, ::1], whole[:, ::1], whole, whole, whole),
            (program.digest(), sizes, str(real)),
            label,
        )
        return cls(run, sizes, streams, lanes, dtype)


class Stepper:
    """Every array is (rows, arms). Set `starts` in place, and read `outputs` after `run`.

    A stream can be read up to `remembered` steps ago. Code of one lane can also be `wire`d.
    """

    def __init__(self, code: StepperCode, arms: int, remembered: int) -> None:
        width = -(-arms // code.lanes) * code.lanes
        # Rows that lie a power of two apart would all compete for one set of the cache.
        width += _CACHE_LINE // np.dtype(code.dtype).itemsize * (width % 32 == 0)
        self._rows: Floats = np.ones((1 + sum(code.sizes), width), code.dtype)
        ring = 1 << remembered.bit_length()
        self._history: Floats = np.zeros((ring, code.streams, width), code.dtype)
        self._past = self._history[..., :arms]
        parts = np.split(self._rows[:, :arms], np.cumsum([1, *code.sizes[:-1]]))
        (self._new,), self._parameters, self.starts, self.states, self.outputs = parts
        self._arms, self._any_new = arms, True
        self._wires = np.zeros((len(self.starts) + len(self.outputs), 2), np.int64)
        self._wired: list[Floats] = []  # It keeps the memory behind each wire alive.
        for first, own in ((0, self.starts), (len(self.starts), self.outputs)):
            self.wire(first, own.T, np.arange(len(own)))
        self._run, self.step = partial(code.run, self._rows, self._history, self._wires, arms), 0

    def wire(self, first: int, array: Floats, columns: Ints) -> None:
        """Have some rows of the starts, or after them of the outputs, lie in (arms, columns).

        Copying to and from MuJoCo's arrays would take as long as its step does.
        """
        assert (len(array), array.dtype) == (self._arms, self._rows.dtype)
        assert 0 <= columns.min() <= columns.max() < array.shape[1]
        wires = self._wires[first : first + len(columns)]
        wires[:, 0], wires[:, 1] = array.ctypes.data + array.strides[1] * columns, array.strides[0]
        self._wired.append(array)

    def restart(self, arms: Ints | slice, parameters: Floats) -> None:
        """Give some arms other parameters. Their next step is their first."""
        self._parameters[:, arms], self._new[arms], self._any_new = parameters, 1, True

    def feed(self, streams: Floats, steps: int) -> None:
        """Hold (streams, arms) for the coming steps. For a new arm, they also fill the past."""
        history, ring = self._past, len(self._past)
        if self._any_new:
            new, self._any_new = np.flatnonzero(self._new), False
            history[..., new] = streams[:, new]
        # The machine code counts in 32 bits, and looks back no further than step 0.
        self.step = ring + (first := self.step % ring)
        history[first : first + steps] = streams
        if first + steps > ring:
            history[: first + steps - ring] = streams

    def run(self, steps: int) -> None:
        """Take steps that have been fed."""
        self._run(self.step, steps)
        self.step += steps

    def peek(self) -> None:
        """Get the outputs of one more step, without taking it."""
        before = self.states.copy()
        self._run(self.step, 1)
        self.states[:] = before


def _lower(program: Program, sizes: tuple[int, ...], lanes: int) -> Any:
    def typer(context, rows, history, wires, column, first_step, steps):  # type: ignore[no-untyped-def]
        return types.void(rows, history, wires, column, first_step, steps), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, history, wires = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        emitter = _StepEmitter(
            builder, context.get_value_type(signature.args[0].dtype), lanes, rows, rows, history
        )
        emitter.steps(program, sizes, wires, *arguments[3:])

    return intrinsic(typer)


class _StepEmitter(Emitter):
    def steps(
        self,
        program: Program,
        sizes: tuple[int, ...],
        wires: Any,
        column: Any,
        first_step: Any,
        count: Any,
    ) -> None:
        b, self.column, self.step = self.builder, column, first_step
        self.wires, self.starts = wires, sizes[1]
        kinds = "parameter", "start", "state", "output"
        self.first_row = dict(zip(kinds, np.cumsum([1, *sizes]).tolist(), strict=False))
        invariant = self.emit(invariant_nodes(program), {})
        is_new = b.fcmp_ordered(">", b.load(self.row(0), align=4), self.constant(0))
        b.store(self.constant(0), self.row(0), align=4)
        kept = [self.row(self.first_row["state"] + k) for k in range(len(program.initial))]
        self.states = [
            cgutils.alloca_once_value(b, b.select(is_new, first, b.load(row, align=4)))
            for first, row in zip(self.values(program.initial, invariant), kept, strict=True)
        ]
        with cgutils.for_range(b, b.add(first_step, count), start=first_step) as step:
            self.step = step.index
            new = self.values([*program.updates, *program.outputs], invariant)
            for slot, value in zip(self.states, new, strict=False):
                b.store(value, slot)
            for k, value in enumerate(new[len(self.states) :]):
                b.store(value, self.place("output", k), align=4)
        for slot, row in zip(self.states, kept, strict=True):
            b.store(self.flushed(b.load(slot)), row, align=4)

    def read(self, kind: str, slot: int, args: list[Any]) -> Any:
        if kind in ("parameter", "start"):
            return self.builder.load(self.place(kind, slot), align=4)
        return super().read(kind, slot, args)

    def sample(self, stream: int, step: Any, lane: Any = None) -> Any:
        b, shape = self.builder, self.streams.shape
        place = b.and_(step, b.sub(b.extract_value(shape, 0), step.type(1)))
        row = b.add(b.mul(place, self.stream_count), step.type(stream))
        arm = b.add(self.column, b.zext(lane, ir.IntType(64)))
        return b.load(b.gep(self.streams.data, [b.add(b.mul(row, b.extract_value(shape, 2)), arm)]))

    def place(self, kind: str, slot: int) -> Any:
        if kind == "parameter" or self.lanes > 1:
            return self.row(self.first_row[kind] + slot)
        b, wire = self.builder, slot + self.starts * (kind == "output")
        address, stride = (
            b.load(b.gep(self.wires.data, [self.column.type(2 * wire + k)])) for k in (0, 1)
        )
        return b.inttoptr(b.add(address, b.mul(stride, self.column)), self.vector.as_pointer())

    def row(self, number: int) -> Any:
        b = self.builder
        width = b.extract_value(self.parameters.shape, 1)
        return self.vector_at(self.parameters, b.add(b.mul(width, width.type(number)), self.column))
