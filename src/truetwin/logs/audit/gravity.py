"""What the arm's weight, and a kilogram at its tool, do to its joints."""

from functools import lru_cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Graph, Value, evaluate
from truetwin.robots.links import build_tree
from truetwin.robots.rigid_body import Pose
from truetwin.robots.robot import Robot


def weight_torques(robot: Robot, position: Floats) -> Floats:
    """Return (frames, joints) for (frames, joints) positions in SI units."""
    return evaluate(_traced(robot)[0], {"position": position})


def payload_torques(robot: Robot, position: Floats) -> Floats:
    """Return the same for 1 kg at each tool."""
    return evaluate(_traced(robot)[1], {"position": position})


@lru_cache(maxsize=8)
def _traced(robot: Robot) -> tuple[list[Value], list[Value]]:
    tree = build_tree(robot)
    pose = Pose(tree, Graph().inputs("position", len(robot.joint_names)), series_terms=6)
    pulls = [tree.gravity @ pose.tool_jacobian(tool)[:3] for tool in tree.tools]
    return list(pose.gravity(tree)), list(np.sum(pulls, axis=0)) if pulls else []
