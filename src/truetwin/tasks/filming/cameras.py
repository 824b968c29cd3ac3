"""Between the cameras of a task file and the pinholes that are drawn from."""

import math

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import inverse, pose_of
from truetwin.tasks.task import LINK, TaskCamera
from truetwin.vision.camera import WORLD_NAME, body_names
from truetwin.vision.pinhole import Pinhole

_AHEAD_M = 0.5  # to `look_at_m`; far enough that rounding it turns nothing


def pinhole_of(name: str, camera: TaskCamera, gripper: Gripper) -> Pinhole:
    """Return a task's camera, or say what is wrong with it."""
    back = np.subtract(camera.position_m, camera.look_at_m)
    right = np.cross(camera.up, back)
    if np.linalg.norm(right) < 1e-9:
        raise TaskError(
            f"The camera {name} looks along its `up`, or at its own position. For one that looks"
            " straight down, set up: [1, 0, 0]."
        )
    axes = np.column_stack([right, np.cross(back, right), back])
    pose = pose_of(axes / np.linalg.norm(axes, axis=0), camera.position_m)
    links, parent = body_names(gripper.robot.model), camera.mount.removeprefix(LINK)
    if camera.mount == "gripper":
        pose, parent = gripper.T_hand_tool @ pose, links[gripper.fingers.hand]
    if parent not in links:
        raise TaskError(
            f"The camera {name} is on {parent}, but the links are {', '.join(links[1:])}."
        )
    down_px = camera.height / 2 / math.tan(math.radians(camera.fov_deg) / 2)
    focal_px, size_px = (camera.pixel_aspect * down_px, down_px), (camera.width, camera.height)
    return Pinhole(parent, pose, focal_px, size_px, camera.distortion, camera.late_s)


def task_camera(pinhole: Pinhole, gripper: Gripper) -> TaskCamera:
    """Reverse `pinhole_of`."""
    pose, mount = pinhole.pose, WORLD_NAME if pinhole.is_fixed else LINK + pinhole.parent
    if pinhole.parent == body_names(gripper.robot.model)[gripper.fingers.hand]:
        pose, mount = inverse(gripper.T_hand_tool) @ pose, "gripper"
    (across_px, down_px), (width, height) = pinhole.focal_px, pinhole.size_px
    return TaskCamera(
        mount=mount,
        position_m=_rounded(pose[:3, 3]),
        look_at_m=_rounded(pose[:3, 3] - _AHEAD_M * pose[:3, 2]),
        up=_rounded(pose[:3, 1]),
        fov_deg=round(2 * math.degrees(math.atan(height / 2 / down_px)), 3),
        width=width,
        height=height,
        pixel_aspect=round(across_px / down_px, 4),
        distortion=round(pinhole.distortion, 4),
        late_s=round(pinhole.late_s, 4),
    )


def _rounded(vector: Floats) -> tuple[float, float, float]:
    x, y, z = vector.round(5).tolist()
    return x, y, z
