"""The page that shows what `annotate` proposes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from truetwin.commands.reports.page import packed, render
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.task import Demonstration, TaskSpec

_MOST_FRAMES, _MOST_EPISODES = 2000, 500


def render_annotation(task: TaskSpec, everything: Sequence[Seen], heights_inferred: bool) -> str:
    """Return the page."""
    pairs = list(zip(task.demonstrations, everything, strict=True))
    return render(
        "annotate/report.html",
        sound=len(task.used),
        total=len(pairs),
        objects=task.objects,
        heights="inferred" if heights_inferred else "measured",
        rows=[["episode", "held, mm", "pick support, mm", "place support, mm", "remarks"]]
        + [_row(shown) for shown in task.demonstrations],
        episodes=[_episode(*pair) for pair in pairs[:_MOST_EPISODES]],
    )


def _row(shown: Demonstration) -> list[str]:
    columns = [
        (move.held_width_m, move.pick.support_height_m, move.place.support_height_m)
        for move in shown.moves
    ]
    cells = [", ".join(f"{1000 * values[k]:.1f}" for values in columns) for k in range(3)]
    return [
        shown.episode,
        *cells,
        " ".join([*["Left out."] * (not shown.use), *shown.flags, *shown.notes]),
    ]


def _episode(shown: Demonstration, seen: Seen) -> dict[str, Any]:
    rows = slice(None, None, math.ceil(len(seen.opening) / _MOST_FRAMES))
    return {
        "name": shown.episode,
        "use": shown.use,
        "remarks": " ".join([*shown.flags, *shown.notes]),
        "frames": packed(seen.episode.frame_numbers[rows].astype(float)),
        "measured": packed(100 * seen.opening[rows]),
        "commanded": packed(100 * seen.sent_opening[rows]),
        "tool": [packed(axis) for axis in 1000 * np.transpose(seen.tool[rows, :3, 3])],
        "moves": [move.model_dump() for move in shown.moves],
    }
