"""One time step as a graph, ready to compile."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from truetwin.core.symbolic import Graph, Symbol, Value, floor, needed_by


@dataclass
class Program:
    """A recurrence over time steps, run for many candidates at once.

    Its inputs are `parameter`s (one value a candidate), `start` values and `stream`s (shared by
    all candidates, the latter with one value a step), and its own `state`.
    """

    graph: Graph = field(default_factory=Graph)
    initial: list[Value] = field(default_factory=list)  # one a state
    updates: list[Value] = field(default_factory=list)  # one a state
    first_outputs: list[Value] = field(default_factory=list)  # before the first step
    outputs: list[Value] = field(default_factory=list)  # after each step

    def state(self, initial: Value) -> Symbol:
        """Declare a variable that lasts from step to step."""
        state = self.graph.node("state", len(self.initial))
        self.initial.append(initial)
        self.updates.append(state)
        return state

    def update(self, state: Symbol, value: Value) -> None:
        """Set what `state` holds in the next step."""
        self.updates[int(state.args[0])] = value

    @cached_property
    def steps_taken(self) -> Symbol:
        """The number of steps before this one."""
        count = self.state(0.0)
        self.update(count, count + 1)
        return count

    def delayed(self, stream: int, delay_steps: Value) -> Value:
        """Read a stream a fractional number of steps ago. Its first value fills the past."""
        whole = floor(delay_steps)
        newer = self.graph.node("past", stream, whole)
        # The older sample is last step's newer one, which saves a gather.
        older = self.state(self.graph.node("past", stream, whole + 1))
        self.update(older, newer)
        return newer + (delay_steps - whole) * (older - newer)

    def digest(self) -> str:
        """Return a hash of everything that the program computes."""
        groups = [self.initial, self.updates, self.first_outputs, self.outputs]

        def spell(values: list[Value] | tuple[Value, ...]) -> list[str]:
            return [f"%{v.index}" if isinstance(v, Symbol) else repr(float(v)) for v in values]

        nodes = needed_by(value for group in groups for value in group)
        text = repr([[(n.index, n.op, spell(n.args)) for n in nodes], list(map(spell, groups))])
        return hashlib.sha256(text.encode()).hexdigest()
