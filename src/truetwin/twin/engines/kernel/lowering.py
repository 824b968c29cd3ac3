"""Turn a `Program` into a Numba intrinsic made of explicit SIMD instructions.

Python source of this size takes Numba many seconds to type, and whether its loop vectorises is up
to LLVM's heuristics. Vector instructions compile several times faster and always vectorise.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from truetwin.core.symbolic import Symbol, Value, needed_by
from truetwin.twin.engines.kernel.program import Program

_INT = ir.IntType(32)
_FUSE = ("contract",)  # Allows fused multiply-add and no other change to the arithmetic.
_TINY = 1e-18  # Adding and removing it flushes subnormals, which are slow on many processors.


def lower(program: Program, lanes: int) -> Any:
    """Return an intrinsic that rolls one block of candidates through one episode.

    Its arguments are parameters (parameters, lanes), start (starts,), streams (steps, streams),
    the first step, each frame's step and blend (frames,), out (frames, outputs, candidates) and
    the block's first candidate. Frame f is the output on reaching `frame_step[f]`, blended
    towards the step before by `frame_blend[f]`.
    """

    def typer(  # type: ignore[no-untyped-def]
        context, parameters, start, streams, first_step, frame_step, frame_blend, out, column
    ):
        arguments = (parameters, start, streams, first_step, frame_step, frame_blend, out, column)
        return types.void(*arguments), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        unpacked = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        scalar = context.get_value_type(signature.args[0].dtype)
        Emitter(builder, scalar, lanes, *unpacked[:3]).rollout(program, *unpacked[3:])

    return intrinsic(typer)


class Emitter:
    """Writes the instructions of a program. `read` and `sample` say where its inputs lie."""

    def __init__(
        self, builder: Any, scalar: Any, lanes: int, parameters: Any, start: Any, streams: Any
    ) -> None:
        self.builder, self.lanes = builder, lanes
        self.vector = ir.VectorType(scalar, lanes)
        self.suffix = f"v{lanes}f{32 if isinstance(scalar, ir.FloatType) else 64}"
        self.parameters, self.start, self.streams = parameters, start, streams
        self.stream_count = builder.extract_value(streams.shape, 1)
        self.states: list[Any] = []
        self.step: Any = None

    def rollout(
        self, program: Program, first_step: Any, steps: Any, blends: Any, out: Any, column: Any
    ) -> None:
        b = self.builder
        self.step = first_step
        invariant = self.emit(invariant_nodes(program), {})
        first = self.values([*program.initial, *program.first_outputs], invariant)
        self.states = [cgutils.alloca_once_value(b, v) for v in first[: len(program.initial)]]
        latest = [cgutils.alloca_once_value(b, v) for v in first[len(program.initial) :]]
        earlier = [cgutils.alloca_once_value(b, v) for v in first[len(program.initial) :]]
        reached = cgutils.alloca_once_value(b, first_step)
        width = b.extract_value(out.shape, 2)

        with cgutils.for_range(b, b.extract_value(out.shape, 0)) as frame:
            goal = b.load(b.gep(steps.data, [frame.index]))
            with cgutils.for_range(b, goal, start=b.load(reached)) as step:
                self.step = step.index
                new = self.values([*program.updates, *program.outputs], invariant)
                for slot, value in zip(self.states, new, strict=False):
                    b.store(value, slot)
                for old, slot, value in zip(earlier, latest, new[len(self.states) :], strict=True):
                    b.store(b.load(slot), old)
                    b.store(value, slot)
            b.store(goal, reached)
            for slot in self.states:
                b.store(self.flushed(b.load(slot)), slot)
            blend = self.splat(b.load(b.gep(blends.data, [frame.index])))
            for k, (old, slot) in enumerate(zip(earlier, latest, strict=True)):
                value = b.fadd(b.load(slot), b.fmul(blend, b.fsub(b.load(old), b.load(slot))))
                row = b.add(b.mul(frame.index, width.type(len(latest))), width.type(k))
                b.store(value, self.vector_at(out, b.add(b.mul(row, width), column)), align=4)

    def values(self, outputs: Sequence[Value], known: dict[int, Any]) -> list[Any]:
        nodes = [node for node in needed_by(outputs) if node.index not in known]
        guards, done = _guards(nodes, outputs), known
        for guard, run in itertools.groupby(nodes, key=lambda node: guards[node.index]):
            if guard is None:
                done = self.emit(list(run), done)
            else:
                done = self.emit_if(self.emit([guard], done)[guard.index], list(run), done)
        return [done[v.index] if isinstance(v, Symbol) else self.constant(v) for v in outputs]

    def emit(self, nodes: list[Symbol], known: dict[int, Any]) -> dict[int, Any]:
        done = dict(known)
        for node in nodes:
            args = [done[a.index] if isinstance(a, Symbol) else self.constant(a) for a in node.args]
            done[node.index] = self.instruction(node, args)
        return done

    def emit_if(self, enabled: Any, nodes: list[Symbol], known: dict[int, Any]) -> dict[int, Any]:
        """Emit nodes behind a branch, so that a mechanism that is off costs nothing."""
        b, skipped_from = self.builder, self.builder.block
        with b.if_then(self.is_on(enabled)):
            done, computed_in = self.emit(nodes, known), b.block
        for node in nodes:
            merged = b.phi(self.vector)
            merged.add_incoming(done[node.index], computed_in)
            merged.add_incoming(self.vector(ir.Undefined), skipped_from)
            done[node.index] = merged
        return done

    def flushed(self, value: Any) -> Any:
        tiny = self.constant(_TINY)
        return self.builder.fsub(self.builder.fadd(value, tiny), tiny)

    def is_on(self, enabled: Any) -> Any:
        first = self.builder.extract_element(enabled, _INT(0))
        return self.builder.fcmp_ordered(">", first, first.type(0))

    def instruction(self, node: Symbol, args: list[Any]) -> Any:
        b = self.builder
        match node.op:
            case "add" | "sub" | "mul":
                return getattr(b, f"f{node.op}")(*args, flags=_FUSE)
            case "neg":
                return b.fneg(*args)
            case "reciprocal":
                return b.fdiv(self.constant(1), *args)
            case "abs" | "sqrt" | "floor":
                name = f"llvm.{'fabs' if node.op == 'abs' else node.op}.{self.suffix}"
                kind = ir.FunctionType(self.vector, [self.vector])
                return b.call(cgutils.get_or_insert_function(b.module, kind, name), args)
            case "min" | "max":
                return b.select(b.fcmp_ordered("<" if node.op == "min" else ">", *args), *args)
            case "less":
                return b.select(b.fcmp_ordered("<", *args), self.constant(1), self.constant(0))
            case "switch":
                return b.select(self.is_on(args[0]), *args[1:])
            case "where":
                return b.select(b.fcmp_ordered(">", args[0], self.constant(0)), *args[1:])
        return self.read(node.op, int(node.args[0]), args)

    def read(self, kind: str, slot: int, args: list[Any]) -> Any:
        b = self.builder
        match kind:
            case "parameter":
                return b.load(self.vector_at(self.parameters, _INT(slot * self.lanes)), align=4)
            case "start":
                return self.splat(b.load(b.gep(self.start.data, [_INT(slot)])))
            case "state":
                return b.load(self.states[slot])
            case "stream":
                return self.splat(self.sample(slot, self.step))
            case "past":
                return self.gather(slot, args[1])
        raise AssertionError(f"unknown operation {kind}")

    def gather(self, stream: int, steps_ago: Any) -> Any:
        b = self.builder
        # Clamped as floats, so that no delay, not even NaN, can read outside the stream.
        zero, most = self.constant(0), self.constant(2**24)
        steps_ago = b.select(b.fcmp_ordered(">", steps_ago, zero), steps_ago, zero)
        steps_ago = b.select(b.fcmp_ordered("<", steps_ago, most), steps_ago, most)
        back = b.fptosi(steps_ago, ir.VectorType(_INT, self.lanes))
        now = self.splat(b.trunc(self.step, _INT))
        steps = b.sub(now, b.select(b.icmp_signed("<", back, now), back, now))
        result = self.vector(ir.Undefined)
        for lane in map(_INT, range(self.lanes)):
            step = b.zext(b.extract_element(steps, lane), self.step.type)
            result = b.insert_element(result, self.sample(stream, step, lane), lane)
        return result

    def sample(self, stream: int, step: Any, lane: Any = None) -> Any:
        b = self.builder
        index = b.add(b.mul(step, self.stream_count), step.type(stream))
        return b.load(b.gep(self.streams.data, [index]))

    def vector_at(self, array: Any, index: Any) -> Any:
        b = self.builder
        return b.bitcast(b.gep(array.data, [index]), self.vector.as_pointer())

    def splat(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, self.lanes)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, _INT(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_INT, self.lanes)(None))

    def constant(self, value: float) -> Any:
        return self.vector([float(value)] * self.lanes)


def _guards(nodes: list[Symbol], outputs: Sequence[Value]) -> dict[int, Symbol | None]:
    """Return for each node the switch without which nothing uses it, if there is one."""
    guards: dict[int, Symbol | None] = {v.index: None for v in outputs if isinstance(v, Symbol)}
    for node in reversed(nodes):
        for place, arg in enumerate(node.args):
            if isinstance(arg, Symbol):
                guard = node.args[0] if node.op == "switch" and place == 1 else guards[node.index]
                guards[arg.index] = guard if guards.get(arg.index, guard) is guard else None
    return guards


def invariant_nodes(program: Program) -> list[Symbol]:
    """Return the nodes of a step that are the same in every step."""
    invariant: dict[int, Symbol] = {}
    for node in needed_by([*program.updates, *program.outputs]):
        operands = (arg.index for arg in node.args if isinstance(arg, Symbol))
        if node.op not in ("state", "stream", "past") and all(i in invariant for i in operands):
            invariant[node.index] = node
    return list(invariant.values())
