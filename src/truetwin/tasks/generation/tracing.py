"""Trace each action of an episode back to the demonstration that it came from."""

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.tasks.planning.script import Script
from truetwin.tasks.recorder.attempt import Call, PlanTrace


def trace_of(script: Script, clock: Floats, samples: Ints) -> PlanTrace:
    """`clock` has each plan sample's place in the script, and `samples` each action's sample.

    An action of sample -1, or of one past the plan's end, has no source.
    """
    call_index, plan_index = np.full((2, max(len(clock), samples.max()) + 2), -1)
    calls: list[Call] = []
    for step in script.steps:
        for unit, start, places in zip(step.units, step.starts, step.places, strict=True):
            events = unit.prototype.unit.report.time_map.execution_event_indices
            within = np.flatnonzero((clock >= start) & (clock <= start + len(places) - 1))
            place = np.interp(clock[within] - start, range(len(places)), places)
            call_index[within], plan_index[within] = len(calls), np.arange(len(within))
            left, right = np.floor(place).astype(np.int64), np.ceil(place).astype(np.int64)
            calls.append(
                Call(unit.name, left, right, place - left, events, np.searchsorted(place, events))
            )
    return PlanTrace(call_index[samples], plan_index[samples], tuple(calls))
