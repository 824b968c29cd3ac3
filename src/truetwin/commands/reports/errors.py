"""Errors in words and rows, the same in the terminal and in reports."""

import math
from collections.abc import Mapping

from truetwin.twin.scores import Error, HeldOutScores, Score

TOOL_CAVEAT = "Millimetres at the gripper are agreement with the encoders, not with a ruler."


def error_rows(scores: Mapping[str, Score]) -> list[list[str]]:
    """Return a header and a row for each joint, the arm and the gripper's position."""
    columns = list(scores.values())
    lines = [(name, [score.joints[name] for score in columns]) for name in columns[0].joints]
    lines.append(("arm joints", [score.arm for score in columns]))
    if tools := [score.tool for score in columns if score.tool]:
        lines.append(("gripper position", tools))
    header = ["", "unit", *(f"{label} {kind}" for label in scores for kind in ("MAE", "RMSE"))]
    return [header] + [
        [name, "m" + errors[0].unit, *(f"{1000 * x:.1f}" for e in errors for x in (e.mae, e.rmse))]
        for name, errors in lines
    ]


def verdict(validation: HeldOutScores) -> str:
    """Say in a sentence or two how much the twin helps."""
    before, after = validation.before, validation.after
    ratio = before.arm.mae / max(after.arm.mae, 1e-12)
    gain = f"{ratio:.1f} times closer" if ratio >= 1.1 else "no closer"
    text = (
        f"On motion it had not seen, the twin is {gain} to the arm than the {validation.baseline}:"
        f" {_spell(after.arm)} a joint against {_spell(before.arm)}"
    )
    if before.tool and after.tool:
        text += f", and {_spell(after.tool)} at the gripper against {_spell(before.tool)}"
    return text + ("." if ratio >= 1.1 else ". Check the logs with `truetwin inspect`.")


def _spell(error: Error) -> str:
    return (
        f"{math.degrees(error.mae):.{2 if error.mae > 1e-3 else 3}f}°"
        if error.unit == "rad"
        else f"{1000 * error.mae:.1f} mm"
    )
