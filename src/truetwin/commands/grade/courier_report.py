"""A courier's scores in rows, and the report that shows its failures on their maps."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from truetwin.commands.reports.page import render
from truetwin.courier.rules import PLACES
from truetwin.worlds.courier.evaluation import Played

_MOST_SHOWN = 24  # of each split


def score_rows(played: Mapping[str, Played]) -> list[list[str]]:
    """Return a header, a row for each split, and one for each family of a mixed split."""
    rows = [["split", "episodes", "score", "95% interval", "delivered", "efficiency"]]
    for name, own in played.items():
        mixed = own.families if len(own.families) > 1 else {}
        for label, part in ({name: own} | {f"  {f}": p for f, p in mixed.items()}).items():
            low, high = part.interval
            rows.append(
                [
                    label,
                    f"{len(part.steps):,}",
                    f"{part.score:.1f}",
                    f"{low:.1f} to {high:.1f}",
                    f"{part.delivered.mean():.1%}",
                    f"{part.efficiency.mean():.1%}",
                ]
            )
    return rows


def render_courier(policy: str, played: Mapping[str, Played], notes: Sequence[str]) -> str:
    """Return the page."""
    failed = {name: np.flatnonzero(~own.delivered) for name, own in played.items()}
    return render(
        "grade/courier.html",
        title=f"{policy} on courier",
        verdict=", ".join(f"{name} {own.score:.1f}" for name, own in played.items()),
        notes=notes,
        rows=score_rows(played),
        splits=[
            {
                "name": name,
                "failed": len(failed[name]),
                "episodes": [_episode(own, k) for k in failed[name][:_MOST_SHOWN]],
            }
            for name, own in played.items()
        ],
    )


def _episode(played: Played, k: int) -> dict[str, Any]:
    starts, points = played.scenarios.starts, PLACES[:, ::-1]  # as x and y
    route = [cell for cell, _ in groupby(played.cells[k, : played.steps[k]])]
    # Without memory, a policy that comes back to a cell goes round the same loop until the end.
    loop = (
        route[len(route) - 2 - route[-2::-1].index(route[-1]) :] if route[-1] in route[:-1] else []
    )
    return {
        "number": int(k),
        "family": played.scenarios.families[k],
        "picked_up": played.picked_up[k],
        "walls": points[starts.walls[k]].tolist(),
        "depots": points[starts.depots[k]].tolist(),
        "package": points[starts.package_cell[k]].tolist(),
        "destination": points[starts.destination_cell[k]].tolist(),
        "route": points[route].tolist(),
        "loop": points[loop].tolist(),
    }
