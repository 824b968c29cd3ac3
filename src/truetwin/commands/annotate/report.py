"""The page that shows what `annotate` proposes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truetwin.commands.reports.page import jpeg, packed, render
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.scene import Annotation
from truetwin.tasks.scene.replaying import NOT_BORNE_OUT, bear_out
from truetwin.tasks.task import Demonstration, Object, Solid
from truetwin.vision.pictures.looks import ATLAS_PX

_MOST_FRAMES, _MOST_EPISODES, _MOST_KINDS = 2000, 500, 8


def describe_scene(found: Annotation, origins: Mapping[str, str]) -> list[str]:
    """Say what the scene is, and what it rests on."""
    task = found.task
    if not task.used:
        return []
    source = "by the gripper's heights" if "table" not in found.filmed else "as the video shows"
    source = "by the poses in the dataset" if found.tracked else source
    source = "as measured" if origins["table_height_m"] == "measured" else source
    low, high = (f"{1000 * end(own.table_m for own in task.used):.1f}" for end in (min, max))
    height = f"{low} mm" if low == high else f"{low} to {high} mm, by the episode"
    lines = [f"The table is at {height}, {source}."]
    kinds = Counter(
        (
            ", then ".join(f"{m.skill} {m.object}" for m in s.moves),
            s.instruction or task.instruction,
        )
        for s in task.used
    )
    lines += [
        f'In {count} episode{"s" * (count > 1)}: {skills}. "{text}"'
        for (skills, text), count in kinds.most_common(_MOST_KINDS)
    ]
    if zeros := [
        f"{j} {math.degrees(by):+.1f}°" for j, by in task.zeros_rad.items() if abs(by) > 1e-3
    ]:
        why = "The video gives" if found.looks else "To agree with one flat table, the task has"
        lines.append(f"{why} other zeros than the twin: {', '.join(zeros)}.")
    if task.gripper_turn_deg:
        lines.append(
            f"The gripper is turned by {task.gripper_turn_deg:g}° on its flange, as filmed."
        )
    things: list[tuple[str, str, Solid]] = [
        ("objects", *own) for own in task.objects_in_use.items()
    ]
    things += [("receptacles", *own) for own in task.receptacles.items()]
    for key, name, thing in things:
        size = " by ".join(f"{1000 * side_m:.1f}" for side_m in thing.size_m)
        wall = f", with a wall of {1000 * thing.wall_m:.1f} mm" if thing.wall_m else ""
        if isinstance(thing, Object) and thing.joint:
            wall += f", on a {thing.joint.kind}"
        assumed = [
            own.removesuffix("_m")
            for own in ("shape", "width_m", "length_m", "height_m", "color")
            if getattr(thing, own) and origins.get(f"{key}.{name}.{own}", origins[own]) == "assumed"
        ]
        basis = "as the video shows" if name in found.filmed else "which suits the recorded motion"
        if raised_m := found.raised_m.get(name):
            basis = f"{1000 * raised_m:.0f} mm taller than the video shows, so that its grasps hold"
        lines.append(
            f"{'The ' * name.isalpha()}{name} is a {thing.shape} of {size} mm{wall}, {basis}."
            + (f" Assumed: its {', '.join(assumed)}." if assumed else "")
        )
    if found.looks:
        guessed = [name for name in task.cameras if name not in found.looks.cameras]
        lines.append(
            f"The cameras and their backgrounds are the video's: {', '.join(found.looks.cameras)}."
            + f" Assumed, since no video placed it: {', '.join(guessed)}." * bool(guessed)
        )
    return [
        *lines,
        "Mass and friction are assumed. Edit the task if you know better.",
        _tried(found),
    ]


def _tried(found: Annotation) -> str:
    if not found.replays:
        return "The logs have no commands, so the squeeze is assumed, and the scene was not tried."
    succeeded = sum(not replay.fault for replay in found.replays)
    verdict = (
        f"In this scene, the recorded commands succeed in {succeeded} of {len(found.replays)}."
    )
    return verdict if bear_out(found.replays) else f"{verdict} {NOT_BORNE_OUT}"


def render_annotation(found: Annotation, description: Sequence[str]) -> str:
    """Return the page."""
    task = found.task
    pairs = list(zip(task.demonstrations, found.everything, strict=True))
    faults = {replay.episode: replay.fault.detail for replay in found.replays if replay.fault}
    take = found.looks.takes[-1] if found.looks else None
    pictures = {**take.backdrops, "the table, from above": take.atlas[:, :ATLAS_PX]} if take else {}
    return render(
        "annotate/report.html",
        sound=len(task.used),
        total=len(pairs),
        description=description[:-1],
        tried=description[-1:],
        is_borne_out=bear_out(found.replays),
        pictures={name: jpeg(image) for name, image in pictures.items()},
        rows=[["episode", "skills", "held, mm", "pick support, mm", "place support, mm", "remarks"]]
        + [_row(shown, faults.get(shown.episode)) for shown in task.demonstrations],
        episodes=[_episode(*pair) for pair in pairs[:_MOST_EPISODES]],
    )


def _row(shown: Demonstration, fault: str | None) -> list[str]:
    columns = [
        (move.held_width_m, move.pick.support_height_m, move.place.support_height_m)
        for move in shown.moves
    ]
    cells = [", ".join(f"{1000 * values[k]:.1f}" for values in columns) for k in range(3)]
    return [
        shown.episode,
        ", ".join(move.skill for move in shown.moves),
        *cells,
        " ".join(
            [
                *["Left out."] * (not shown.use),
                *shown.flags,
                *shown.notes,
                *[f"In the twin, {fault}."] * bool(fault),
            ]
        ),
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
