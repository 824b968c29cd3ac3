"""The preview of commands that will move real hardware."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from truetwin.commands.reports.page import packed, render
from truetwin.core.arrays import Floats
from truetwin.logs.recording import Recording
from truetwin.robots.links import build_tree
from truetwin.robots.robot import Robot
from truetwin.twin.safety.check import SafetyCheck

CAUTION = (
    "This will move real hardware. Watch the preview, play it with `truetwin play`, and keep the"
    " power within reach."
)

_MOST_FRAMES = 6000


def describe_check(check: SafetyCheck) -> str:
    """Say what a motion was checked against."""
    robot = check.twin.robot
    if not robot.has_geometry:
        return "There is no model of this arm, so each joint stays within what its logs covered."
    return (
        f"It keeps clear of the arm itself and of a table {100 * check.table_m:.3g} cm above the"
        " base plane, by the model or the logs. The check knows of no camera, cable or other"
        " object, and takes any joint that the twin lacks to stand at zero."
    ) + " The distance between the arms is assumed." * (len(robot.tool_sites) > 1)


def render_preview(
    title: str,
    recording: Recording,
    robot: Robot,
    curves: Mapping[str, Floats],
    table_height_m: float,
    notes: Sequence[str],
) -> str:
    """Return the first episode's page: the first curve in motion, and each joint over time."""
    time_s = recording.episodes[0].time_s
    rows = slice(None, None, math.ceil(len(time_s) / _MOST_FRAMES))
    return render(
        "reports/preview.html",
        title=f"{title}, {time_s[-1]:.0f} s",
        notes=notes,
        has_geometry=robot.has_geometry,
        plots={
            "time": packed(time_s[rows]),
            "joints": [f"{channel.joint}, {channel.unit}" for channel in recording.channels],
            "curves": [
                (name, [packed(joint) for joint in recording.in_log_units(curve[rows]).T])
                for name, curve in curves.items()
            ],
            "table": table_height_m,
            **_skeleton(robot, next(iter(curves.values()))[rows]),
        },
    )


def _skeleton(robot: Robot, poses: Floats) -> dict[str, Any]:
    """Return the joints' and tools' positions in each frame, and which of them to join."""
    tree, data = build_tree(robot), mujoco.MjData(robot.model)
    sites = [robot.model.site(name).id for name in robot.tool_sites]
    points = []
    for data.qpos[robot.qpos_ids] in poses:
        mujoco.mj_kinematics(robot.model, data)
        points.append(np.vstack([data.xanchor[robot.joint_ids], data.site_xpos[sites]]))
    bones = [(link.parent, k) for k, link in enumerate(tree.links) if link.parent >= 0]
    bones += [(tool.link, len(tree.links) + k) for k, tool in enumerate(tree.tools)]
    return {"points": packed(np.array(points)), "bones": bones}
