"""A trace from what a user's loop knows: where in which bundle each action came from."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from truetwin.tasks.recorder.attempt import Call, PlanTrace
from truetwin.tasks.recorder.own_sources import SOURCES
from truetwin.tasks.recorder.rules import RuleError

OwnTrace = Sequence[tuple[str, float] | None]
"""For each frame, a bundle and a place among its normalized samples, or None for neither."""


def plan_trace(steps: OwnTrace, frames: int, events: Mapping[str, Sequence[int]]) -> PlanTrace:
    """Split steps into calls. One begins where the bundle changes, or restarts after its end."""
    if not isinstance(steps, Sequence) or len(steps) != frames:
        raise RuleError(f"its trace must be a list with an entry for each of its {frames} frames")
    call_index, plan_index = np.full((2, len(steps)), -1)
    plans: list[tuple[str, list[float]]] = []
    for frame, step in enumerate(steps):
        if step is None:
            continue
        name, place = _step(frame, step, events)
        if not plans or name != plans[-1][0] or place < plans[-1][1][-1] == events[name][-1]:
            plans.append((name, [place]))
        elif place < plans[-1][1][-1]:
            raise RuleError(f"its trace goes back in {name!r} at frame {frame}")
        elif place > plans[-1][1][-1]:
            plans[-1][1].append(place)
        call_index[frame], plan_index[frame] = len(plans) - 1, len(plans[-1][1]) - 1
    calls = tuple(_call(name, places, events[name]) for name, places in plans)
    return PlanTrace(call_index, plan_index, calls)


def _step(frame: int, step: Any, events: Mapping[str, Sequence[int]]) -> tuple[str, float]:
    match step:
        case [str(name), Real() as given]:
            if name not in events:
                raise RuleError(f"its trace names {name!r}, which is not among the bundles")
            if 0 <= (place := float(given)) <= events[name][-1]:
                return name, place
            raise RuleError(
                f"its trace has sample {place:g} at frame {frame}, but {name!r} has 0 to"
                f" {events[name][-1]}"
            )
    raise RuleError(f"its trace has {step!r:.40} at frame {frame}, not (bundle, sample) or None")


def _call(name: str, places: list[float], events: Sequence[int]) -> Call:
    if missed := [event for event in events if event not in places]:
        raise RuleError(
            f"its trace never falls exactly on sample {missed[0]} of {name!r}, where a phase starts"
            " or the bundle ends"
        )
    plan = np.array(places)
    left, right = np.floor(plan).astype(np.int64), np.ceil(plan).astype(np.int64)
    in_plan = np.searchsorted(plan, events)
    return Call(f"{SOURCES}/{name}", left, right, plan - left, np.array(events), in_plan)
