"""An expansion in words and rows, and its report."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.expansion.generator import Brief
from truetwin.expansion.tally import Tally
from truetwin.motion.poses import apply, from_vectors, inverse, pose_of
from truetwin.motion.shapes import outline, solid_geoms
from truetwin.motion.tabletop import PREFIX, Tabletop
from truetwin.recorder.journal import Entry
from truetwin.report.page import packed, render

CAUTION = (
    "Acceptance is in simulation, on an assumed object. It is no evidence of transfer to hardware."
)

_MOST_CORNERS = 40  # of one shape, in the animation
_NOTABLE_SHARE = 0.02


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


def cautions(tally: Tally, brief: Brief) -> list[str]:
    """Say where the episodes rest on guesses."""
    names = {channel.joint: channel.name for channel in brief.recording.channels}
    found = []
    for kind in ("pose", "speed"):
        joints = [
            f"{names[joint]} in {count / tally.accepted:.0%}"
            for (joint, own), count in tally.beyond_fit.most_common()
            if own == kind and count >= _NOTABLE_SHARE * tally.accepted
        ]
        if joints:
            found.append(
                f"Commands leave the {kind}s that the fit has seen: {', '.join(joints)} of the"
                " episodes. The twin is guessing there. A probe would teach it."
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
    tally: Tally, brief: Brief, scene: Tabletop, origins: Mapping[str, str], complete: bool
) -> str:
    """Return the page."""
    groups = [
        [[kind, "accepted", "attempted", "share"]]
        + [[name, f"{a:,}", f"{b:,}", f"{a / b:.0%}"] for name, (a, b) in sorted(own.items())[:60]]
        for kind, own in tally.groups.items()
    ]
    points: dict[str, list[Mapping[str, Any]]] = {"accepted": []}
    for reason, point in tally.points:
        points.setdefault(reason, []).append(point)
    return render(
        "expand.html",
        instruction=brief.task.instruction,
        verdict=verdict(tally.accepted, tally.attempted, tally.unreachable),
        complete=complete,
        notes=[CAUTION, *_assumptions(scene, origins)],
        warnings=cautions(tally, brief),
        failures=failure_rows(
            dict(tally.failures.most_common()), tally.unreachable, tally.examples
        ),
        groups=groups,
        points=list(points.items()),
        **_animations(scene, tally.shown),
    )


def _assumptions(scene: Tabletop, origins: Mapping[str, str]) -> list[str]:
    lines = []
    for item, points_m, mass_kg in zip(scene.items, scene.outlines_m, scene.masses_kg, strict=True):
        size = " by ".join(f"{1000 * own:.3g}" for own in np.ptp(points_m, axis=0))
        place = f"objects.{item.name}."
        assumed = [
            k.removeprefix(place)
            for k, own in origins.items()
            if own == "assumed" and k.startswith(place)
        ]
        lines.append(
            f"{item.name}: {item.shape.kind}, {size} mm, {1000 * mass_kg:.3g} g, friction"
            f" {item.friction:g}."
            + (f" Marked as assumed: {', '.join(assumed)}." if assumed else "")
        )
    return lines


def _animations(scene: Tabletop, entries: list[Entry]) -> dict[str, Any]:
    """Return each solid shape's corners in its own frame, and their poses through each episode."""
    model, data = scene.model, mujoco.MjData(scene.model)
    ground = [b for b in range(model.nbody) if model.body_mocapid[b] >= 0]
    geoms = solid_geoms(model, set(range(model.nbody)) - set(ground))

    def poses() -> Floats:
        mujoco.mj_kinematics(model, data)
        return pose_of(data.geom_xmat[geoms].reshape(-1, 3, 3), data.geom_xpos[geoms])

    shapes = [
        {
            "corners": packed(_few(apply(inverse(pose), outline(model, data, [geom])))),
            "loose": any(model.geom_bodyid[geom] in own for own in scene.object_bodies),
            "arm": not model.body(model.geom_bodyid[geom]).name.startswith(PREFIX),
        }
        for geom, pose in zip(geoms, poses(), strict=True)
    ]
    square_m = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]]) * [*scene.stand_half_m, 0]
    episodes = []
    for entry in entries:
        record, frames = entry.record, []
        for data.qpos[:] in record["motion"]["qpos"]:
            frames.append(poses()[:, :3])
        tops = from_vectors(np.reshape(record["stands"], (-1, 7)))
        what = (
            f"episode {entry.episode}" if entry.receipt else f"{entry.reason}: {record['detail']}"
        )
        episodes.append(
            {
                "title": f"attempt {entry.number}, {what}",
                "period": record["motion"]["period_s"],
                "poses": packed(np.array(frames)),
                "table": record["table_m"],
                "stands": apply(tops, square_m).tolist(),
                "targets": [place[:3] for place in record["places"]],
            }
        )
    return {"shapes": shapes, "episodes": episodes}


def _few(points_m: Floats) -> Floats:
    """Return the outermost points, in directions all around."""
    if len(points_m) <= _MOST_CORNERS:
        return points_m
    directions = np.random.default_rng(0).normal(size=(3, 2 * _MOST_CORNERS))
    return np.asarray(points_m[np.unique(np.argmax(points_m @ directions, axis=0))])
