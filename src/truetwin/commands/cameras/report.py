"""Cameras and zeros in words, in tables and as a page."""

import base64
from typing import Any

import numpy as np

from truetwin.commands.reports.page import render
from truetwin.logs.recording import Recording
from truetwin.robots.robot import Robot
from truetwin.vision.calibration import RigFit
from truetwin.vision.camera import Camera, Rig, body_names
from truetwin.vision.edges import Shell
from truetwin.vision.findings import spell_episodes
from truetwin.vision.skeleton import WORLD, Skeleton

_Z_95 = 1.96
_FRUSTUM = 0.15  # of the reach: how long a camera is drawn
_MOST_FACES = 20_000  # A model with more is drawn as its links' convex hulls.
_POSES = 300


def camera_rows(rig: Rig) -> list[list[str]]:
    """Return a header, and a row for each camera that is determined."""
    rows = [
        ["camera", "episodes", "on", "position, mm", "± 95%", "focal, px", "late, ms", "error, px"]
    ]
    for camera in (camera for camera in rig.cameras if camera.determined):
        rows.append(
            [
                camera.name,
                spell_episodes(camera.episodes).partition(" ")[2],
                str(camera.parent),
                " ".join(f"{x:.0f}" for x in np.round(1000 * np.array(camera.position_m)) + 0.0),
                f"{1000 * _Z_95 * np.max(np.array(camera.position_sd_m)):.0f}",
                " x ".join(dict.fromkeys(f"{x:.0f}" for x in camera.focal_px or ())),
                f"{round(1000 * (camera.late_s or 0.0))}",
                f"{camera.error_px:.2f}",
            ]
        )
    return rows


def zero_rows(rig: Rig) -> list[list[str]]:
    """Return a header, and a row for each zero that is determined."""
    return [["joint", "zero", "± 95%"]] + [
        [joint, zero.spell(zero.value), zero.spell(_Z_95 * zero.sd)]
        for joint, zero in rig.zeros.items()
        if zero.determined
    ]


def undetermined(rig: Rig) -> list[str]:
    """Say what the video does not determine, and why."""
    lost: dict[tuple[str, str | None], list[int]] = {}
    for camera in (camera for camera in rig.cameras if not camera.determined):
        lost.setdefault((camera.name, camera.reason), []).extend(camera.episodes)
    lines = [
        f"{name} is not determined in {spell_episodes(numbers)}: {reason}."
        for (name, reason), numbers in lost.items()
    ]
    if joints := [joint for joint, zero in rig.zeros.items() if not zero.determined]:
        lines.append(
            f"The video gives no zero for {', '.join(joints)}, so the model's own is kept."
        )
    return lines


def render_cameras(fitted: RigFit, robot: Robot, recording: Recording) -> str:
    """Return the page."""
    return render(
        "cameras/report.html", robot=robot.name, video=video_section(fitted, robot, recording)
    )


def video_section(fitted: RigFit, robot: Robot, recording: Recording) -> dict[str, Any]:
    """Return what `cameras/section.html` and `section.js` show."""
    rig, skeleton = fitted.rig, Skeleton(robot)
    found = {camera.name for camera in rig.cameras if camera.determined}
    position = np.vstack(
        [
            e.position[e.has_reading]
            for e in recording.episodes[:: len(recording.episodes) // 20 + 1]
        ]
    )
    position = position[:: len(position) // _POSES + 1] + list(rig.zeros_rad.values())
    tools_m = skeleton.tools_in_world(poses := skeleton.at(position))
    shown = int(
        np.argmax(tools_m[:, 0, 2])
    )  # With the tool highest, the arm hides least of itself.
    verdict = f"Found {len(found)} of {len({camera.name for camera in rig.cameras})} cameras."
    if any(rig.zeros_rad.values()):
        stock_m = skeleton.tools_in_world(skeleton.at(position - list(rig.zeros_rad.values())))
        gap_mm = 1000 * np.median(np.linalg.norm(tools_m - stock_m, axis=-1))
        verdict += (
            f" The true zeros put the gripper {gap_mm:.0f} mm from where the encoders say it is."
        )
    vertices_m, faces, links = Shell(skeleton).simplified(_MOST_FACES)
    rotation, origin_m = poses.rotation[shown], poses.origin_m[shown]
    vertices_m = np.einsum("vij,vj->vi", rotation[links], vertices_m) + origin_m[links]

    def frustum(camera: Camera) -> dict[str, Any]:
        link = skeleton.link_of_body[body_names(robot.model).index(str(camera.parent))]
        half = np.array(camera.size_px) / np.array(camera.focal_px) / 2
        a, b, c, d = (
            [x * half[0], y * half[1], -1] for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))
        )
        apex, top = [0, 0, 0], [0, 1.4 * half[1], -1]
        size_m = _FRUSTUM * skeleton.reach_m * (1 if link == WORLD else 0.4)
        path_m = size_m * np.array([apex, a, b, c, d, a, top, b, apex, c, apex, d])
        path_m = (camera.rotation.apply(path_m) + np.array(camera.position_m)) @ rotation[
            link
        ].T + origin_m[link]
        return {
            "name": camera.name,
            "episodes": spell_episodes(camera.episodes),
            "path": path_m.T.round(4).tolist(),
        }

    return {
        "verdict": verdict,
        "found": bool(found),
        "cameras": camera_rows(rig),
        "zeros": zero_rows(rig),
        "undetermined": undetermined(rig),
        "findings": [finding.message for finding in rig.findings],
        "has_before": any(rig.zeros_rad.values()),
        "pictures": [
            {
                "camera": overlay.camera.name,
                "place": f"episode {overlay.episode}, frame {overlay.frame}",
                "held_out": overlay.camera.held_out is not None,
                "before": base64.b64encode(overlay.before).decode(),
                "after": base64.b64encode(overlay.after).decode(),
            }
            for overlay in fitted.overlays
        ],
        "scene": {
            "vertices": vertices_m.T.round(4).tolist(),
            "faces": faces.T.tolist(),
            "tool": tools_m.reshape(-1, 3).T.round(4).tolist(),
            "cameras": [frustum(camera) for camera in rig.cameras if camera.determined],
        },
    }
