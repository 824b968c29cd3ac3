"""`truetwin/lineage/`: one row an episode, with its terminal observation and its trace."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot.stream import row_groups
from truetwin.tasks.recorder.attempt import Call, PlanTrace

Lineage = dict[str, Any]
"""A row of the table, as plain lists."""

_INTS = pa.list_(pa.int32())
_FLOATS = pa.list_(pa.float64())
_CALL = {
    "left": _INTS,
    "right": _INTS,
    "weight": _FLOATS,
    "source_events": _INTS,
    "plan_events": _INTS,
}
_SCHEMA = pa.schema(
    {
        "episode_index": pa.int64(),
        "attempt": pa.int64(),
        "terminal": pa.list_(pa.struct({"key": pa.string(), "values": _FLOATS})),
        "step_call_index": _INTS,
        "step_plan_index": _INTS,
        "calls": pa.list_(pa.struct({"source": pa.string(), **_CALL})),
    }
)


def make_lineage(
    episode: int, attempt: int, terminal: Mapping[str, Floats], trace: PlanTrace
) -> Lineage:
    """Return an episode's row."""

    def plain(values: Any, kind: pa.DataType) -> Any:
        return np.asarray(values, float if kind == _FLOATS else int).tolist()

    return {
        "episode_index": episode,
        "attempt": attempt,
        "terminal": [{"key": k, "values": plain(terminal[k], _FLOATS)} for k in sorted(terminal)],
        "step_call_index": plain(trace.step_call_index, _INTS),
        "step_plan_index": plain(trace.step_plan_index, _INTS),
        "calls": [
            {"source": call.source}
            | {k: plain(getattr(call, k), kind) for k, kind in _CALL.items()}
            for call in trace.calls
        ],
    }


def untraced(frames: int) -> PlanTrace:
    """Return the trace of an episode that follows no plan."""
    return PlanTrace(np.full(frames, -1), np.full(frames, -1), ())


def terminal_of(lineage: Lineage) -> dict[str, Floats]:
    """Return the observation after the last action."""
    return {part["key"]: np.array(part["values"]) for part in lineage["terminal"]}


def trace_of(lineage: Lineage) -> PlanTrace:
    """Return the trace."""
    calls = (Call(c["source"], *(np.array(c[key]) for key in _CALL)) for c in lineage["calls"])
    steps = np.array(lineage["step_call_index"]), np.array(lineage["step_plan_index"])
    return PlanTrace(*steps, tuple(calls))


def lineage_digest(lineage: Lineage) -> str:
    """Return the digest of a row's content."""
    return storage.digest(json.dumps(lineage, sort_keys=True).encode())


def lineage_table(rows: Sequence[Lineage]) -> pa.Table:
    """Return rows as they are stored."""
    return pa.Table.from_pylist(rows, _SCHEMA)


def read_lineage(file: Path, start: int = 0) -> Iterator[Lineage]:
    """Yield the rows of a file, from its `start`-th on."""
    rows = (group.slice(k, 1) for group in row_groups(file) for k in range(len(group)))
    return (row.to_pylist()[0] for row in islice(rows, start, None))
