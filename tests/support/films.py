"""Datasets that MuJoCo films, with planted zeros, cameras and faults."""

import json
import shutil
from dataclasses import dataclass, field, replace

import av
import cv2
import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.transform import Rotation

from truetwin.core.headless import open_renderer
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.surfaces import surfaces

FPS = 15
TICK_RAD = 2 * np.pi / 4096
MIDDLE = np.array([0.0, -0.45, 0.35, 1.1, 0.0, 0.5])
SWING = np.array([0.6, 0.4, 0.35, 0.35, 0.6, 0.4])


@dataclass(frozen=True)
class Planted:
    """A camera, in MuJoCo's axes."""

    parent: str
    position_m: np.ndarray
    turn: Rotation
    fovy_deg: float
    size: tuple[int, int]
    late_s: float = 0.0
    distortion: float = 0.0

    @property
    def focal_px(self):
        return self.size[1] / 2 / np.tan(np.radians(self.fovy_deg) / 2)

    def turned(self, degrees_xyz):
        return replace(self, turn=self.turn * Rotation.from_rotvec(degrees_xyz, degrees=True))

    def pixels(self, points_m):
        seen = self.turn.inv().apply(points_m - self.position_m)
        flat = seen[:, :2] * [1, -1] / -seen[:, 2:]
        return (np.array(self.size) - 1) / 2 + self.focal_px * flat


def looking(position_m, target_m, up=(0, 0, 1)):
    back = np.subtract(position_m, target_m)
    return Rotation.align_vectors([back, up], [[0, 0, 1], [0, 1, 0]], [np.inf, 1])[0]


@dataclass
class Studio:
    """An SO-101 on a cluttered table. Without `model`, it has the built-in's drawn shapes."""

    seed: int
    model: str | None = None
    size: tuple[int, int] = (640, 480)
    pace: float = 1.0
    cameras: dict = field(init=False)

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        self.zeros = np.append(rng.normal(0, np.radians(3), 5), 0.0)
        bearing, rise = rng.uniform(-2.0, 2.0), rng.uniform(0.25, 0.9)
        aim_m = np.array([0.14, 0, 0.09]) + rng.normal(0, 0.015, 3)
        way = np.array(
            [np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)]
        )
        front_m = aim_m + rng.uniform(0.5, 0.75) * way
        front = Planted("world", front_m, looking(front_m, aim_m), rng.uniform(42, 60), self.size)
        wrist_m = np.array([-0.005, 0.065, -0.01]) + rng.normal(0, 0.005, 3)
        wrist_turn = looking(wrist_m, [-0.005, 0, -0.14], up=(0, 1, 0))
        wrist = Planted("gripper", wrist_m, wrist_turn, rng.uniform(55, 75), (320, 240))
        self.cameras = {
            name: replace(camera.turned(rng.normal(0, 2, 3)), late_s=rng.uniform(0, 0.08))
            for name, camera in (("front", front), ("wrist", wrist))
        }
        self._model = self._scene().compile()

    def motion(self):
        """Return a smooth motion of all joints, as a function of time."""
        hz, phase = self.rng.uniform(0.08, 0.3, (2, 6)), self.rng.uniform(0, 7, (2, 6))
        return lambda time_s: (
            MIDDLE
            + SWING
            * np.sin(2 * np.pi * self.pace * hz * time_s[:, None, None] + phase).sum(axis=1)
            / 1.5
        )

    def film(self, camera, motion, time_s):
        """Return the frames of a camera, with a webcam's blur and noise."""
        renderer, frames = open_renderer(self._model, *camera.size[::-1]), []
        for reading in motion(time_s - camera.late_s):
            self._show(renderer, camera, reading + self.zeros)
            image = cv2.GaussianBlur(renderer.render(), (0, 0), 0.7)
            noise = self.rng.integers(-3, 4, image.shape[:2], np.int16)[..., None]
            frames.append(np.clip(image + noise, 0, 255).astype(np.uint8))
        renderer.close()
        return distorted(frames, camera) if camera.distortion else frames

    def silhouette(self, camera, pose):
        renderer = open_renderer(self._model, *camera.size[::-1])
        renderer.enable_segmentation_rendering()
        self._show(renderer, camera, pose)
        geom = renderer.render()[..., 0]
        renderer.close()
        return (geom >= 0) & (self._model.geom_bodyid[geom] > 0)

    def _show(self, renderer, camera, pose):
        lens, data = self._model.camera(camera.parent), mujoco.MjData(self._model)
        lens.pos, lens.quat = camera.position_m, camera.turn.as_quat(scalar_first=True)
        lens.fovy, data.qpos[:6] = camera.fovy_deg, pose
        mujoco.mj_forward(self._model, data)
        renderer.update_scene(data, camera.parent)

    def episode(self, seconds=6.0, **cameras):
        """Return readings, and each camera's frames. `cameras` replace the studio's own."""
        motion, time_s = self.motion(), np.arange(int(seconds * FPS)) / FPS
        chosen = {name: camera for name, camera in (self.cameras | cameras).items() if camera}
        films = {name: self.film(camera, motion, time_s) for name, camera in chosen.items()}
        return np.round(motion(time_s) / TICK_RAD) * TICK_RAD, films

    def _scene(self):
        rng, robot = self.rng, builtin("so101")
        spec = mujoco.MjSpec.from_file(str(self.model)) if self.model else robot.spec()
        if not self.model:
            for geom in spec.geoms:
                geom.group = 3
            for k, surface in enumerate(surfaces(robot)):
                spec.add_mesh(
                    name=f"part{k}",
                    uservert=surface.vertices_m.ravel(),
                    userface=surface.faces.ravel(),
                )
                body = spec.body(robot.model.body(surface.body).name)
                body.add_geom(
                    type=mujoco.mjtGeom.mjGEOM_MESH, meshname=f"part{k}", rgba=[*surface.rgb, 1]
                )
        plastic = [*rng.uniform(0.45, 0.95, 3), 1]
        for material in spec.materials:
            material.rgba = plastic if material.rgba[0] > 0.5 else material.rgba
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        spec.visual.global_.offwidth, spec.visual.global_.offheight = 1280, 960
        spec.visual.quality.shadowsize, spec.visual.quality.offsamples = 1024, 0
        spec.visual.map.znear = 0.005
        spec.stat.extent, spec.stat.center = 1.0, [0.1, 0, 0]
        grain = sum(
            cv2.resize(
                rng.normal(0, size, (count, count)), (512, 512), interpolation=cv2.INTER_CUBIC
            )
            for count, size in ((8, 12), (48, 12), (200, 10))
        )
        table = np.clip(rng.uniform(60, 190, 3) + grain[..., None], 0, 255).astype(np.uint8)
        kind = mujoco.mjtTexture.mjTEXTURE_2D
        spec.add_texture(
            name="table", type=kind, width=512, height=512, nchannel=3
        ).data = table.tobytes()
        spec.add_material(name="table").textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "table"
        world, shapes = spec.worldbody, mujoco.mjtGeom
        world.add_geom(
            type=shapes.mjGEOM_PLANE,
            size=[0.8, 0.8, 1],
            pos=[0.1, 0, -0.0024],
            material="table",
            rgba=[1] * 4,
        )
        for _ in range(14):
            bearing, size_m = rng.uniform(-np.pi, np.pi), rng.uniform(0.005, 0.025, 3)
            place_m = rng.uniform(0.2, 0.5) * np.array([np.cos(bearing), np.sin(bearing), 0])
            world.add_geom(
                type=shapes.mjGEOM_BOX, size=size_m, pos=place_m, rgba=[*rng.uniform(0, 1, 3), 1]
            )
        lamp_m = np.array([*rng.uniform(-0.6, 0.6, 2), 1.2])
        world.add_light(pos=lamp_m, dir=-lamp_m, diffuse=[0.55] * 3, cutoff=50)
        for body in ("world", "gripper", "wrist"):
            spec.body(body).add_camera(name=body)
        return spec


def distorted(frames, camera):
    (width, height), focal = camera.size, camera.focal_px
    matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    source = cv2.undistortPoints(
        grid.reshape(-1, 1, 2), matrix, np.array([camera.distortion, 0, 0, 0]), P=matrix
    )
    return [
        cv2.remap(frame, source.reshape(grid.shape), None, cv2.INTER_LINEAR) for frame in frames
    ]


def write_films(folder, episodes):
    """Write (readings, films) pairs as a LeRobot v2.1 dataset in degrees."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "data/chunk-000").mkdir(parents=True)
    names = [f"{joint}.pos" for joint in SO101_JOINTS]
    features = {"observation.state": {"dtype": "float32", "shape": [6], "names": names}}
    for number, (readings, films) in enumerate(episodes):
        rows = np.arange(len(readings))
        columns = {"timestamp": rows / FPS, "frame_index": rows, "episode_index": 0 * rows + number}
        columns["observation.state"] = in_log_units(readings)
        pq.write_table(pa.table(columns), folder / f"data/chunk-000/episode_{number:06d}.parquet")
        for name, frames in films.items():
            key = f"observation.images.{name}"
            features[key] = {"dtype": "video", "shape": list(frames[0].shape)}
            write_mp4(folder / f"videos/chunk-000/{key}/episode_{number:06d}.mp4", frames)
    info = {
        "codebase_version": "v2.1",
        "robot_type": "so101_follower",
        "fps": FPS,
        "chunks_size": 1000,
        "total_episodes": len(episodes),
        "total_frames": sum(len(readings) for readings, _ in episodes),
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-000/{video_key}/episode_{episode_index:06d}.mp4",
        "features": features,
    }
    (folder / "meta").mkdir()
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def in_log_units(position):
    low, high = builtin("so101").limits[5]
    return np.column_stack(
        [np.degrees(position[:, :5]), 100 * (position[:, 5] - low) / (high - low)]
    ).tolist()


def write_mp4(file, frames):
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as container:
        stream = container.add_stream(
            "libx264", FPS, options={"crf": "25", "preset": "veryfast", "threads": "1"}
        )
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
