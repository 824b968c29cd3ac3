"""The report of a grade: a section for each scenario, and a figure of the worst episodes."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from truetwin.commands.reports.animation import Clip, animations
from truetwin.commands.reports.page import packed, render
from truetwin.courier.rules import PLACES
from truetwin.worlds.courier.evaluation import Played
from truetwin.worlds.grading.grade import Grade
from truetwin.worlds.grading.ladder import EpisodeOutcome
from truetwin.worlds.grading.options import GradeOptions
from truetwin.worlds.grading.suite import Graded, Suite
from truetwin.worlds.pickplace.suite import PickPlaceSuite
from truetwin.worlds.pickup.episode import PickupEpisode
from truetwin.worlds.pickup.rules import PERIOD_S

_MOST_ROUTES = 24  # of each split: four rows of maps
_SHOWN_EVERY_S = 0.1  # More frames would only make the page larger.


def render_grade(suite: Suite[Any], options: GradeOptions, grades: Mapping[str, Graded]) -> str:
    """Return the page."""
    return render(
        "grade/report.html",
        title=f"{suite.name} on {options.world}",
        split=options.split,
        notes=suite.notes,
        grades=grades,
        **(_FIGURES[suite.figure](suite, grades) if suite.figure else {"figure": None}),
    )


def _tracking(_: Suite[Grade], grades: Mapping[str, Grade]) -> dict[str, Any]:
    episodes = [_trace(grade, *pair) for grade in grades.values() for pair in grade.traces]
    return {"figure": "grade/tracking", "period_s": PERIOD_S, "episodes": episodes}


def _trace(grade: Grade, outcome: EpisodeOutcome, episode: PickupEpisode) -> dict[str, Any]:
    limit, path = np.array(episode.plant.torque_limit), episode.reference[1:, 0]
    commands = np.clip(np.reshape(episode.commands, (-1, len(limit))), -limit, limit)
    return {
        "title": f"seed {outcome.seed}: {grade.ladder.reason(outcome) or 'passes every rung'}",
        "seed": outcome.seed,
        "error_mm": packed(1000 * np.array(episode.errors)),
        "torques": [packed(joint) for joint in commands.T],
        "skeleton": packed(np.array(episode.skeletons)),
        "path": packed(path[:, [0, -1]]),
    }


def _routes(_: Suite[Played], grades: Mapping[str, Played]) -> dict[str, Any]:
    splits = []
    for name, played in grades.items():
        failed = np.flatnonzero(~played.delivered)
        episodes = [_route(played, k) for k in failed[:_MOST_ROUTES]]
        splits.append({"name": name, "failed": len(failed), "episodes": episodes})
    return {"figure": "grade/routes", "splits": splits}


def _route(played: Played, k: int) -> dict[str, Any]:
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


def _tabletop(suite: PickPlaceSuite, grades: Mapping[str, Grade]) -> dict[str, Any]:
    every = max(round(_SHOWN_EVERY_S / suite.scene.period_s), 1)
    clips = [
        Clip(
            f"{name}, seed {outcome.seed}: {grade.ladder.reason(outcome) or 'succeeds'}",
            np.nan_to_num(replay.qpos[::every]),
            every * suite.scene.period_s,
            replay.arrangement,
            replay.targets[:, :3, 3],
        )
        for name, grade in grades.items()
        for outcome, replay in grade.traces
    ]
    return {"figure": "reports/animation", **animations(suite.scene, clips)}


# By `Suite.figure`. Each returns the name of an .html template, and of any .js, and their content.
_FIGURES: dict[str, Callable[[Any, Any], dict[str, Any]]] = {
    "tracking": _tracking,
    "routes": _routes,
    "tabletop": _tabletop,
}
