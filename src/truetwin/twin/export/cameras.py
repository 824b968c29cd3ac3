"""A twin's cameras in exports. Each is where it last stood."""

import math
from typing import Any

import mujoco

from truetwin.twin.twin import Twin
from truetwin.vision.camera import body_names

_PIXEL_M = 1e-5  # MuJoCo takes two focal lengths only with a sensor, whose size does not matter.


def add_cameras(spec: mujoco.MjSpec, twin: Twin) -> None:
    """Add them to the twin's own model. Each replaces the model's camera of that name."""
    names = body_names(twin.robot.model)
    for name, camera in twin.cameras.items():
        assert camera.size_px
        assert camera.focal_px
        if old := spec.camera(name):
            spec.delete(old)
        added = spec.bodies[names.index(str(camera.parent))].add_camera(name=name)
        added.pos, added.quat, added.resolution = (
            camera.position_m,
            camera.quaternion_wxyz,
            camera.size_px,
        )
        if math.isclose(*camera.focal_px, rel_tol=1e-4):
            added.fovy = math.degrees(2 * math.atan(camera.size_px[1] / 2 / camera.focal_px[1]))
        else:
            added.sensor_size, added.focal_pixel = (
                [_PIXEL_M * n for n in camera.size_px],
                camera.focal_px,
            )


def camera_values(twin: Twin) -> dict[str, dict[str, Any]]:
    """Return what another simulator needs to know of each."""
    keys = {
        "parent",
        "position_m",
        "quaternion_wxyz",
        "size_px",
        "focal_px",
        "distortion",
        "late_s",
    }
    return {
        name: camera.model_dump(mode="json", include=keys) for name, camera in twin.cameras.items()
    }


def camera_notes(twin: Twin) -> list[str]:
    """Give each one's lens and delay, of which no format holds all."""
    return [
        f"Camera {name}: {values['size_px'][0]} x {values['size_px'][1]} pixels, focal lengths"
        f" {values['focal_px'][0]:.1f} and {values['focal_px'][1]:.1f}. Apply its distortion"
        f" (k1 {values['distortion']:.3f}) and delay ({1000 * values['late_s']:.0f} ms) yourself."
        for name, values in camera_values(twin).items()
    ]
