"""Film an episode from its recorded states. The images are plain, not photorealistic."""

from collections.abc import Iterator, Mapping
from typing import Any

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.headless import open_renderer
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.logs.formats.lerobot.video import Video, encode_video
from truetwin.robots.poses import pose_of, to_vectors
from truetwin.robots.robot import compile_spec
from truetwin.tasks.scene.tabletop import PREFIX, Arrangement, Tabletop
from truetwin.tasks.task import TaskCamera

_TABLE = (0.72, 0.66, 0.56)  # light wood
_STAND = (0.6, 0.55, 0.47)  # darker, to stand out from the table
_MARKER = (0.2, 0.65, 0.35)  # green
_MARKER_M = 0.0002  # thick
_TINT = 0.08  # how far looks vary in hue: so little that each thing keeps its colour
_SHADE = (0.6, 1.25)  # how far they vary in brightness


def camera_pose(name: str, camera: TaskCamera) -> Floats:
    """Return a camera in its mount's frame. It looks along its -z, with y up."""
    back = np.subtract(camera.position_m, camera.look_at_m)
    right = np.cross(camera.up, back)
    if np.linalg.norm(right) < 1e-9:
        raise TaskError(
            f"The camera {name} looks along its `up`, or at its own position. For one that looks"
            " straight down, set up: [1, 0, 0]."
        )
    axes = np.column_stack([right, np.cross(back, right), back])
    return pose_of(axes / np.linalg.norm(axes, axis=0), camera.position_m)


class Studio:
    """The scene with cameras, a light, and a flat mark on each target. Cameras go by feature."""

    def __init__(self, scene: Tabletop, cameras: Mapping[str, TaskCamera], schema: Schema) -> None:
        self._scene, self._schema, spec = scene, schema, scene.spec()
        _furnish(spec, scene)
        hand = scene.gripper.robot.model.body(scene.gripper.fingers.hand).name
        for key, camera in cameras.items():
            pose, body = camera_pose(key, camera), spec.worldbody
            if camera.mount == "gripper":
                pose, body = scene.gripper.T_hand_tool @ pose, spec.body(hand)
            position_m, quat = np.split(to_vectors(pose[None])[0], [3])
            body.add_camera(name=PREFIX + key, pos=position_m, quat=quat, fovy=camera.fov_deg)
        self._model = model = compile_spec(spec, "the scene")
        self._data, self._colors = mujoco.MjData(model), model.geom_rgba.copy()
        self._markers = [
            model.body(f"{PREFIX}target {k}").mocapid[0] for k in range(len(scene.items))
        ]
        self._light = model.light(PREFIX + "light")
        self._usual_light = self._light.dir.copy(), self._light.diffuse.copy()
        sizes = {(video.height, video.width) for video in schema.cameras.values()}
        self._renderers = {size: open_renderer(model, *size) for size in sizes}

    def film(
        self,
        qpos: Floats,
        arrangement: Arrangement,
        targets: Floats,
        rng: np.random.Generator | None,
    ) -> dict[str, Video]:
        """Return each camera's video. With `rng`, the light and the colours are drawn anew."""
        self._scene.arrange(self._data, arrangement)
        if rng is not None:
            self._vary(rng)
        rests_m = [self._scene.rest_height_m(k) for k in range(len(self._markers))]
        marks_m = targets[:, :, :3, 3] - np.outer(rests_m, [0, 0, 1])
        return {
            key: encode_video(self._images(key, qpos, marks_m), camera, self._schema.fps)
            for key, camera in self._schema.cameras.items()
        }

    def close(self) -> None:
        """Free the renderers."""
        for renderer in self._renderers.values():
            renderer.close()

    def _images(self, key: str, qpos: Floats, marks_m: Floats) -> Iterator[Any]:
        model, data, camera = self._model, self._data, self._schema.cameras[key]
        renderer = self._renderers[camera.height, camera.width]
        for data.qpos[:], data.mocap_pos[self._markers] in zip(qpos, marks_m, strict=True):
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
                stage(model, data)
            renderer.update_scene(data, PREFIX + key)
            yield renderer.render()

    def _vary(self, rng: np.random.Generator) -> None:
        """Things of one colour stay alike, and each keeps roughly its hue."""
        colors, which = np.unique(self._colors[:, :3], axis=0, return_inverse=True)
        tinted = colors * rng.uniform(*_SHADE, (len(colors), 1)) + rng.uniform(
            -_TINT, _TINT, colors.shape
        )
        self._model.geom_rgba[:, :3] = tinted.clip(0, 1)[which.ravel()]
        direction, strength = self._usual_light
        turned = direction + rng.uniform(-0.6, 0.6, 3) * [1, 1, 0]
        self._light.dir[:] = turned / np.linalg.norm(turned)
        self._light.diffuse[:] = strength * rng.uniform(*_SHADE) * rng.uniform(0.9, 1.1, 3)


def _furnish(spec: mujoco.MjSpec, scene: Tabletop) -> None:
    # Without a GPU, shadows and multisampling would take forty times as long as all the rest.
    spec.visual.quality.shadowsize = spec.visual.quality.offsamples = 0
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, 0.004, 30.0
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = [0.3] * 3, [0.25] * 3
    spec.visual.headlight.specular = [0.0] * 3
    for light in list(spec.lights):
        spec.delete(light)
    spec.worldbody.add_light(
        name=PREFIX + "light",
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        dir=[-0.3, 0.2, -1.0],
        diffuse=[0.55] * 3,
        specular=[0.0] * 3,
        castshadow=False,
    )
    for site in spec.sites:
        site.group = 5  # which is not drawn
    for geom in spec.geoms:
        if geom.name == PREFIX + "table":
            geom.size, geom.rgba = [20, 20, 20], [*_TABLE, 1]
        elif geom.name.startswith(PREFIX + "stand "):
            geom.rgba = [*_STAND, 1]
    for k, points_m in enumerate(scene.outlines_m):
        marker = spec.worldbody.add_body(name=f"{PREFIX}target {k}", mocap=True)
        radius_m = np.linalg.norm(points_m[:, :2], axis=1).max()
        disc = marker.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[radius_m, _MARKER_M, 0])
        disc.rgba, disc.contype, disc.conaffinity = [*_MARKER, 1], 0, 0
