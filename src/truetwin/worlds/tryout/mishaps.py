"""Say where an episode went wrong: at which stage, when, and at which spot on the table."""

import math
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, from_vectors
from truetwin.tasks.environment.dealer import Deal
from truetwin.tasks.scene.acceptance import Acceptance
from truetwin.tasks.scene.referee import WITHDRAWN_M
from truetwin.tasks.scene.tabletop import Tabletop

STAGES = {
    "fault": "The policy or the simulation stops",
    "reach": "The gripper never gets to the object",
    "grasp": "It gets there, and does not lift the object, or move it",
    "carry": "It drops the object, or never puts it down",
    "place": "The object ends off its target, or tipped",
    "release": "The object is placed, and not left to stand",
}
"""In order, each with what it means."""

_STIRRED_M = 0.005
_FALLING_M_S = 0.3  # away from the gripper; a free fall reaches it in 5 mm


@dataclass(frozen=True)
class Mishap:
    """One episode's failure."""

    stage: str
    time_s: float
    at_m: tuple[float, float]  # where the object then was
    detail: str


def mishap_of(
    scene: Tabletop, limits: Acceptance, deal: Deal, qpos: Floats, tool_m: Floats, is_placed: bool
) -> Mishap:
    """Explain a failed episode from each frame's state, by the first object that failed."""
    found = []
    for goal in deal.goals:
        poses, middle_m = (
            from_vectors(qpos[:, scene.object_qpos[goal.item]]),
            scene.middles_m[goal.item][None],
        )
        path_m, name = apply(poses, middle_m)[:, 0], f"the {scene.items[goal.item].name}"
        gap_m = np.linalg.norm(path_m - tool_m, axis=1) - scene.radius_m(goal.item)
        rise_m = path_m[:, 2] - path_m[0, 2]
        aside_m, above_m = np.split(path_m[-1] - apply(goal.target, middle_m)[0], [2])
        off = f"{1000 * np.linalg.norm(aside_m):.0f} mm from its target"
        sinking = np.diff(tool_m[:, 2] - path_m[:, 2], prepend=tool_m[0, 2] - path_m[0, 2])
        was_lifted = np.maximum.accumulate(rise_m) >= min(limits.lift_m, goal.lift_m)
        falls = was_lifted & (
            np.minimum(sinking, -np.gradient(rise_m)) > _FALLING_M_S * scene.period_s
        )
        is_off, last = math.hypot(*aside_m) > limits.placement_xy_m, len(qpos) - 1
        has_moved = np.linalg.norm(path_m - path_m[0], axis=1).max() > _STIRRED_M
        if not (was_lifted[-1] if goal.lift_m else has_moved) and gap_m.min() > WITHDRAWN_M:
            detail = f"the gripper stays {1000 * gap_m.min():.0f} mm from {name}"
            stage, frame = "reach", int(gap_m.argmin())
        elif not goal.lift_m:
            left_mm = 1000 * math.hypot(*aside_m, *above_m)
            stage, frame = ("place", last) if has_moved else ("grasp", int(gap_m.argmin()))
            detail = (
                f"{name} ends {left_mm:.0f} mm from its target" if has_moved else f"{name} stays"
            )
            is_off = True
        elif goal.is_aloft and was_lifted[-1]:
            stage, frame, detail = "carry", int(rise_m.argmax()), f"{name} is not kept in the air"
        elif not was_lifted[-1]:
            moved_m = np.linalg.norm(path_m[-1, :2] - path_m[0, :2])
            detail = f"{name} rises {1000 * rise_m.max():.0f} mm, and moves {1000 * moved_m:.0f} mm"
            stage, frame = "grasp", int(gap_m.argmin())
        elif is_placed:
            stage, frame, detail = (
                "release",
                last,
                f"the gripper is still at {name} when time is up",
            )
        elif gap_m[-1] < WITHDRAWN_M and above_m[0] > limits.placement_height_m:
            stage, frame, detail = "carry", last, f"{name} is still in the air, {off}"
        elif falls.any() and is_off:
            stage, frame, detail = "carry", int(falls.argmax()), f"{name} falls, and ends {off}"
        else:
            frame = int(np.flatnonzero(np.append(True, np.abs(np.diff(rise_m)) > 1e-4))[-1])
            stage, detail = (
                "place",
                f"{name} ends {off}" if is_off else f"{name} does not stand upright",
            )
        x, y = path_m[frame, :2].tolist()
        found.append(
            (stage == "place" and not is_off, Mishap(stage, frame * scene.period_s, (x, y), detail))
        )
    return min(found, key=lambda pair: pair[0])[1]
