"""A recording of a scene: what was observed and what was done, and its CSV file."""

import csv
import io
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.text import as_cell
from truetwin.errors import LogError
from truetwin.explore.lab.scene import Scene
from truetwin.logs.formats.table.cells import Cells, read_cells

_TIME = "time"
_JITTER = 0.3  # of a step


@dataclass(eq=False)
class Trace:
    """Action k leads from observation k to k + 1. NaN is not observed.

    It begins at rest, and has one observation a step. A tracker's has a `clock_s` instead.
    """

    name: str
    scene: Scene
    observations: list[Floats]  # each (columns,)
    actions: list[list[float]] = field(default_factory=list)  # each (commands,)
    skills: dict[int, str] = field(default_factory=dict)  # by the step at which each began
    clock_s: Floats | None = None  # the time of each observation, from zero

    @property
    def times_s(self) -> Floats:
        """The time of each observation."""
        if self.clock_s is None:
            return np.arange(len(self.observations), dtype=float) * self.scene.period_s
        return self.clock_s

    @property
    def observed(self) -> Floats:
        """(steps + 1, columns)."""
        return np.array(self.observations)

    def __getitem__(self, column: str) -> Floats:
        return self.observed[:, self.scene.index(column)]

    def skill_at(self, step: int) -> str:
        """Name the skill that led to an observation, if any did."""
        return self.skills.get(max((k for k in self.skills if k < step), default=-1), "")

    def to_csv(self) -> str:
        """Return the text that `read_trace` reads."""
        scene, sent = self.scene, len(self.scene.commands) - len(self.scene.inputs)
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow([_TIME, *map(as_cell, (*scene.columns, *scene.commands[:sent]))])
        for k, (time_s, seen) in enumerate(zip(self.times_s, self.observations, strict=True)):
            action = self.actions[k][:sent] if k < len(self.actions) else [""] * sent
            writer.writerow([round(float(time_s), 6), *seen.tolist(), *action])
        return text.getvalue()


def read_trace(path: str | os.PathLike[str], scene: Scene) -> Trace:
    """Read a CSV with one row a step, in SI units.

    Its header names any of `scene.columns`, all of `scene.commands`, and optionally "time".
    """
    known = {name.casefold(): name for name in (_TIME, *scene.columns, *scene.commands)}
    cells = read_cells(
        Path(path),
        lambda header: any(cell.strip().casefold() in known for cell in header),
    )
    names = [known.get(cell.strip().casefold(), "") for cell in cells.header]
    for name, cell in zip(names, cells.header, strict=True):
        if (not name and "." in cell) or (name and names.count(name) > 1):
            raise LogError(
                f"{path}: the column {cell!r} is {'there twice' if name else 'not in the scene'}."
                f" The scene has {', '.join(known.values())}."
            )
    if missing := [name for name in scene.commands if name not in names]:
        raise LogError(f"{path} has no column {missing[0]!r}, which a replay needs.")
    rows = len(cells.line_numbers)
    values = {name: _numbers(cells, k) for k, name in enumerate(names) if name}
    if not set(values) & set(scene.columns) - set(scene.inputs):
        raise LogError(f"{path} has none of the scene's columns: {', '.join(scene.columns)}.")
    if rows < 2:
        raise LogError(f"{path} needs at least two rows.")
    if _TIME in values:
        _check_times(cells, names.index(_TIME), values[_TIME], scene.period_s)
    actions = np.empty((rows - 1, len(scene.commands)))
    for k, name in enumerate(scene.commands):
        # An input is seen at the end of the step in which it arrives.
        first = (name in scene.inputs) * (1 + scene.latency_steps)
        actions[:, k] = np.pad(values[name], (0, first), "edge")[first:][: rows - 1]
        if len(gaps := np.flatnonzero(np.isnan(actions[:, k]))):
            raise cells.error(min(int(gaps[0]) + first, rows - 1), names.index(name), "is missing")
    observed = np.column_stack([values.get(c, np.full(rows, np.nan)) for c in scene.columns])
    return Trace(Path(path).stem, scene, list(observed), actions.tolist())


def _check_times(cells: Cells, column: int, times: Floats, period_s: float) -> None:
    late = np.abs((times - times[0]) / period_s - np.arange(len(times)))
    if not len(off := np.flatnonzero(~(late < _JITTER))):
        return
    usual = float(np.median(np.diff(times)))
    if abs(usual / period_s - 1) > 1e-3 and usual > 0:
        raise LogError(
            f"{cells.path} has a row every {usual:g}, and the scene a step every {period_s:g} s."
            " Give the times in seconds, and the same period_s to the Scene."
        )
    raise cells.error(int(off[0]), column, f"is not {period_s:g} s after the row before it")


def _numbers(cells: Cells, column: int) -> Floats:
    values = cells.numbers(column)
    if len(huge := np.flatnonzero(np.abs(values) > 1e12)):
        raise cells.error(int(huge[0]), column, "is not a finite number")
    return values
