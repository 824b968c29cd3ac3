"""An expansion in words and rows, and its report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from truetwin.commands.expand.comparison import measures, pair
from truetwin.commands.reports.animation import Clip, animations
from truetwin.commands.reports.page import render
from truetwin.logs.formats.lerobot.schema import IMAGES
from truetwin.tasks.generation.journalled import JournalledScene
from truetwin.tasks.generation.tally import Tally
from truetwin.tasks.generation.workcell import Brief, Workcell
from truetwin.tasks.recorder.journal import Entry
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.vision.pictures.looks import Looks

CAUTION = (
    "Acceptance is in simulation, on a modelled object. It is no evidence of transfer to hardware."
)

_NOTABLE_SHARE = 0.02  # What is rarer than this is not worth a warning.


def verdict(accepted: int, attempted: int, unreachable: int) -> str:
    """Say how the attempts went."""
    share = f" ({accepted / attempted:.1%})" if attempted else ""
    more = f" {unreachable:,} more were out of the arm's reach." if unreachable else ""
    return f"Accepted {accepted:,} of {attempted:,} layouts attempted{share}.{more}"


def failure_rows(
    failures: Mapping[str, int], unreachable: int, examples: Mapping[str, str]
) -> list[list[str]]:
    """Return a header, and a row for each reason."""
    counts = {**failures, "unreachable": unreachable}
    rows = [[reason, f"{count:,}", examples[reason]] for reason, count in counts.items() if count]
    return [["reason", "layouts", "for example"], *rows]


def cautions(tally: Tally, brief: Brief, scene: Tabletop) -> list[str]:
    """Say where the episodes rest on guesses."""
    names = {channel.joint: channel.name for channel in brief.recording.channels}
    found = []
    for kind in ("pose", "speed"):
        joints = [
            f"{names[joint]} in {count / tally.accepted:.0%}"
            for (joint, exceeded), count in tally.beyond_fit.most_common()
            if exceeded == kind and count >= _NOTABLE_SHARE * tally.accepted
        ]
        if joints:
            found.append(
                f"Commands leave the {kind}s that the fit has seen: {', '.join(joints)} of the"
                " episodes. The twin is guessing there. A probe would teach it."
            )
    if tally.failures["slip"] + tally.failures["lift"] > tally.attempted / 2:
        objects = " ".join(_assumptions(scene, {}))
        found.append(f"The fingers lose the object in most layouts. Is this right? {objects}")
    layouts, places = (
        brief.task.layouts,
        [move for shown in brief.task.used for move in shown.moves],
    )
    is_unmarked = any(
        m.skill in ("place", "push") and not (m.onto or m.place.receptacle) for m in places
    )
    if brief.cameras and is_unmarked and layouts.target.xy_m and not layouts.listed:
        found.append(
            "The target moves, and nothing shows it in the videos. Give each place a receptacle"
            " like the real one, or set layouts.target.xy_m to 0."
        )
    filmed = brief.looks.cameras if brief.looks else ()
    names_used = [key.removeprefix(IMAGES) for key in brief.cameras]
    if filmed and (guessed := [name for name in names_used if name not in filmed]):
        found.append(
            f"No real video placed the camera {', '.join(guessed)}, so its view is only the task's"
            " guess."
        )
    if brief.task.looks and not brief.cameras:
        found.append(
            "The demonstrations have video, and these episodes have none. For a policy that sees,"
            " expand into another folder with --cameras. The task has"
            f" {', '.join(brief.task.cameras) or 'none yet'}."
        )
    if brief.twin.uncertainty is None:
        found.append("The twin has no belief, so every episode ran on the same arm.")
    if tally.levelled > _NOTABLE_SHARE * tally.attempted:
        found.append(
            f"In {tally.levelled:,} layouts, object and target were too close for their supports to"
            " differ in height as demonstrated, so both stood at the higher level."
        )
    return found


def render_expansion(
    tally: Tally,
    cell: Workcell,
    looks: Callable[[], Looks | None],
    origins: Mapping[str, str],
    warnings: Sequence[str],
    complete: bool,
) -> str:
    """Return the page."""
    brief, scene = cell.brief, cell.scene
    accepted = sorted(
        (e for e in tally.shown if e.receipt), key=lambda e: bool(e.record.get("recovery"))
    )
    groups = [
        [[kind, "accepted", "attempted", "share"]]
        + [
            [name, f"{a:,}", f"{b:,}", f"{a / b:.0%}"]
            for name, (a, b) in sorted(group.items())[:60]
        ]
        for kind, group in tally.groups.items()
    ]
    points: dict[str, list[Mapping[str, Any]]] = {"accepted": []}
    for reason, point in tally.points:
        points.setdefault(reason, []).append(point)
    return render(
        "expand/report.html",
        instruction=brief.task.instruction,
        verdict=verdict(tally.accepted, tally.attempted, tally.unreachable),
        complete=complete,
        notes=[CAUTION, *_assumptions(scene, origins)],
        warnings=warnings,
        obstacles=[
            box.tolist() for k in range(len(scene.obstacles)) for box in scene.obstacle_bounds_m(k)
        ],
        failures=failure_rows(
            dict(tally.failures.most_common()), tally.unreachable, tally.examples
        ),
        groups=groups,
        measures=measures(tally, cell),
        pair=pair(accepted[0], cell, looks) if accepted else None,
        points=list(points.items()),
        **animations(scene, [_clip(entry) for entry in tally.shown]),
    )


def _assumptions(scene: Tabletop, origins: Mapping[str, str]) -> list[str]:
    lines = []
    for item, points_m, mass_kg in zip(scene.items, scene.outlines_m, scene.masses_kg, strict=True):
        size = " by ".join(f"{1000 * side_m:.3g}" for side_m in np.ptp(points_m, axis=0))
        place = f"objects.{item.name}."
        assumed = [
            k.removeprefix(place)
            for k, origin in origins.items()
            if origin == "assumed" and k.startswith(place)
        ]
        lines.append(
            f"{item.name}: {item.shape.kind}, {size} mm, {1000 * mass_kg:.3g} g, friction"
            f" {item.friction:g}."
            + (f" Marked as assumed: {', '.join(assumed)}." if assumed else "")
        )
    return lines


def _clip(entry: Entry) -> Clip:
    record = entry.record
    what = f"episode {entry.episode}" if entry.receipt else f"{entry.reason}: {record['detail']}"
    return Clip(
        f"attempt {entry.number}, {what}",
        np.array(record["motion"]["qpos"]),
        record["motion"]["period_s"],
        JournalledScene.model_validate(record).arrangement(np.empty((0, 4, 4))),
        np.array(record["places"])[:, :3],
    )
