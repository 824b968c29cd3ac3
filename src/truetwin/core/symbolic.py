"""Arithmetic that runs on numbers, or records itself for the kernel compiler.

Physics is written once, with ordinary operators and the functions below. Given floats it
computes. Given `Symbol`s it builds a graph, with constants folded and repeats shared.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError

Value: TypeAlias = Any
"""A float, or a `Symbol` that stands for one."""

# Operations whose operands may be swapped, so that a + b and b + a share a node.
_COMMUTATIVE = {"add", "mul"}
_CHUNK_ROWS = 4096  # `evaluate` keeps an array this long for every node.


class Graph:
    """The nodes recorded so far, each after its operands."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], Symbol] = {}

    def node(self, op: str, *args: Value) -> Symbol:
        """Return the one node for this operation on these operands."""
        operands = [arg if isinstance(arg, Symbol) else float(arg) for arg in args]
        names = [f"%{arg.index}" if isinstance(arg, Symbol) else repr(arg) for arg in operands]
        key = (op, *(sorted(names) if op in _COMMUTATIVE else names))
        if key not in self._nodes:
            self._nodes[key] = Symbol(self, len(self._nodes), op, tuple(operands))
        return self._nodes[key]

    def inputs(self, kind: str, count: int) -> list[Symbol]:
        """Return the first `count` inputs of one kind."""
        return [self.node(kind, slot) for slot in range(count)]


class Symbol:
    """A number that is known only when the kernel runs."""

    __slots__ = ("args", "graph", "index", "op")

    def __init__(self, graph: Graph, index: int, op: str, args: tuple[Value, ...]) -> None:
        self.graph, self.index, self.op, self.args = graph, index, op, args

    def __add__(self, other: Value) -> Value:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if _equals(other, 0):
            return self
        if _is_negated(other):
            return self - other.args[0]
        return other - self.args[0] if _is_negated(self) else self.graph.node("add", self, other)

    def __sub__(self, other: Value) -> Value:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if other is self:
            return 0.0
        if _is_negated(other):
            return self + other.args[0]
        return self if _equals(other, 0) else self.graph.node("sub", self, other)

    def __rsub__(self, other: Value) -> Value:
        return -self if _equals(other, 0) else self.graph.node("sub", other, self)

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if _equals(other, 0):
            return 0.0
        if _equals(other, 1) or _equals(other, -1):
            return self if other > 0 else -self
        if _is_negated(self):
            return -(self.args[0] * other)
        if _is_negated(other):
            return -(self * other.args[0])
        return self.graph.node("mul", self, other)

    def __truediv__(self, other: Value) -> Value:
        # A reciprocal of parameters alone moves out of the time loop; a quotient would not.
        return self * (1.0 / other)

    def __rtruediv__(self, other: Value) -> Value:
        return self.graph.node("reciprocal", self) * other

    def __pow__(self, exponent: int) -> Value:
        if not isinstance(exponent, int) or exponent < 0:
            raise TwinError("In a mechanism, ** takes a whole power of 0 or more. Use sqrt or /.")
        return math.prod([self] * exponent)

    def __neg__(self) -> Value:
        return self.args[0] if _is_negated(self) else self.graph.node("neg", self)

    def __abs__(self) -> Value:
        return self.graph.node("abs", self)

    def __lt__(self, other: Value) -> Value:
        return self.graph.node("less", self, other)

    def __gt__(self, other: Value) -> Value:
        return self.graph.node("less", other, self)

    def __le__(self, other: Value) -> Value:
        return 1.0 - (self > other)

    def __ge__(self, other: Value) -> Value:
        return 1.0 - (self < other)

    def __bool__(self) -> bool:
        raise TwinError(
            "A mechanism runs on many candidates at once, so it cannot branch with if, min or max."
            " Use where, minimum, maximum or clip."
        )

    __radd__ = __add__
    __rmul__ = __mul__


def _equals(value: Value, number: float) -> bool:
    return not isinstance(value, Symbol) and bool(value == number)


def _is_negated(value: Value) -> bool:
    return isinstance(value, Symbol) and value.op == "neg"


def _apply(op: str, on_floats: Callable[..., float], *args: Value) -> Value:
    for arg in args:
        if isinstance(arg, Symbol):
            return arg.graph.node(op, *args)
    return on_floats(*args)


def minimum(a: Value, b: Value) -> Value:
    """Return the smaller value."""
    return _apply("min", min, a, b)


def maximum(a: Value, b: Value) -> Value:
    """Return the larger value."""
    return _apply("max", max, a, b)


def clip(value: Value, low: Value, high: Value) -> Value:
    """Return the nearest value between `low` and `high`."""
    return minimum(maximum(value, low), high)


def shrink(value: Value, amount: Value) -> Value:
    """Move `value` towards zero by `amount`, stopping at zero."""
    return value - clip(value, -amount, amount)


def sqrt(value: Value) -> Value:
    """Return the square root."""
    return _apply("sqrt", math.sqrt, value)


def floor(value: Value) -> Value:
    """Return the largest whole number that is not above `value`."""
    return _apply("floor", math.floor, value)


def switch(enabled: Value, if_on: Value, if_off: Value) -> Value:
    """Choose by a parameter that all candidates share. The kernel skips the work for `if_on`."""
    if not isinstance(enabled, Symbol) or if_on is if_off:
        return if_on if enabled is not False else if_off
    return enabled.graph.node("switch", enabled, if_on, if_off)


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    """Choose by a comparison. Both branches are always computed."""
    if not isinstance(condition, Symbol):
        return if_true if condition else if_false
    if if_true is if_false:
        return if_true
    return condition.graph.node("where", condition, if_true, if_false)


def sin_cos(angle_rad: Value, terms: int = 11) -> tuple[Value, Value]:
    """Return sine and cosine from Taylor series; a library call would not vectorise.

    Six terms reach float32 precision, and eleven reach float64.
    """
    half = 0.5 * angle_rad - math.pi * floor(angle_rad / math.tau + 0.5)
    square = half * half
    sine: Value = 0.0
    cosine: Value = 0.0
    for k in reversed(range(terms)):
        sine = sine * square + (-1) ** k / math.factorial(2 * k + 1)
        cosine = cosine * square + (-1) ** k / math.factorial(2 * k)
    sine = sine * half
    return 2 * sine * cosine, 1 - 2 * sine * sine


def sin(angle_rad: Value) -> Value:
    """Return the sine."""
    return sin_cos(angle_rad)[0]


def cos(angle_rad: Value) -> Value:
    """Return the cosine."""
    return sin_cos(angle_rad)[1]


def exp(value: Value) -> Value:
    """Return e to a power, which is held within ±30."""
    small = clip(value, -30.0, 30.0) / 32
    result: Value = 1.0
    for k in range(12, 0, -1):
        result = 1 + result * small / k
    for _ in range(5):
        result = result * result
    return result


def tanh(value: Value) -> Value:
    """Return the hyperbolic tangent."""
    return 1 - 2 / (exp(2 * value) + 1)


def needed_by(outputs: Iterable[Value]) -> list[Symbol]:
    """Return every node that the outputs depend on, each after its operands."""
    found: dict[int, Symbol] = {}
    pending = list(outputs)
    while pending:
        node = pending.pop()
        if isinstance(node, Symbol) and node.index not in found:
            found[node.index] = node
            pending.extend(node.args)
    return [found[index] for index in sorted(found)]


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "reciprocal": lambda value: 1 / value,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "less": lambda a, b: np.less(a, b) * 1.0,
    "where": lambda condition, a, b: np.where(condition > 0, a, b),
}


def evaluate(outputs: Sequence[Value], inputs: Mapping[str, Floats]) -> Floats:
    """Compute (rows, outputs) with NumPy, from each kind of input as (rows, slots)."""
    nodes = needed_by(outputs)
    table = np.empty((len(next(iter(inputs.values()))), len(outputs)))
    for first in range(0, len(table), _CHUNK_ROWS):
        rows = slice(first, first + _CHUNK_ROWS)
        known: dict[int, Any] = {}
        for node in nodes:
            args = [known[a.index] if isinstance(a, Symbol) else a for a in node.args]
            if node.op in inputs:
                known[node.index] = inputs[node.op][rows, int(args[0])]
            else:
                known[node.index] = _ON_ARRAYS[node.op](*args)
        for column, output in enumerate(outputs):
            table[rows, column] = known[output.index] if isinstance(output, Symbol) else output
    return table
