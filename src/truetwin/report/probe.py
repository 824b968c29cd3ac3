"""The preview of a probe."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.logs.recording import Recording
from truetwin.report.page import packed, render
from truetwin.robots.robot import Robot
from truetwin.twin.links import build_tree

MARK = "truetwin probe preview"


def render_probe(
    recording: Recording,
    robot: Robot,
    predicted: Floats,
    table_height_m: float,
    notes: Sequence[str],
    digest: str,
) -> str:
    """Return the page: the arm in motion from two sides, and each joint over time."""
    (episode,) = recording.episodes
    return render(
        "probe.html",
        mark=f"{MARK} {digest}",
        seconds=len(episode.time_s) * float(episode.time_s[1]),
        notes=notes,
        has_geometry=robot.has_geometry,
        plots={
            "time": packed(episode.time_s),
            "joints": [f"{channel.name}, {channel.unit}" for channel in recording.channels],
            "command": [packed(row) for row in recording.in_log_units(episode.command).T],
            "predicted": [packed(row) for row in recording.in_log_units(predicted).T],
            "table": table_height_m,
            **_skeleton(robot, episode.command),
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
