"""Demonstrations that MuJoCo films, on a table where all is planted: things, light and cameras."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from support.demos import RATE_HZ, TABLE_M, show
from support.films import Planted, looking
from support.twins import make_twin
from truetwin.core.headless import open_renderer
from truetwin.core.progress import silent
from truetwin.logs.footage import CameraFootage
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin
from truetwin.robots.surfaces import surfaces
from truetwin.tasks.annotation.scene import Annotator
from truetwin.tasks.task import SourceLogs
from truetwin.vision.camera import Camera, Rig, readings_digest

GEOM = mujoco.mjtGeom
RING_M, TARGET_M, PLATE_M, RIM_M = 0.07, 0.11, 0.004, 0.03
BRACKET_M = np.array([0.0, -0.05, -0.02])  # on the gripper's body; the model lacks it


@dataclass
class FilmedTable:
    """`shape` is box, cylinder or ring, and `target` is plate, mat, bowl or None."""

    seed: int
    shape: str = "box"
    target: str | None = None
    cameras: tuple = ("front", "wrist")
    count: int = 2
    bracket: bool = False
    size: tuple = (320, 240)

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        width_m = 0.008 if self.shape == "ring" else round(rng.uniform(0.014, 0.024), 3)
        length_m = (
            round(rng.uniform(0.025, 0.05), 3)
            if self.shape == "box"
            else max(width_m, 0.03 * (self.shape == "ring"))
        )
        self.size_m = width_m, length_m, round(rng.uniform(0.015, 0.03), 3)
        self.rgb = np.roll([0.8, 0.15, rng.uniform(0.1, 0.5)], rng.integers(3))
        self.plastic = rng.uniform(0.5, 0.9, 3)
        self.lamp = np.array([*rng.uniform(-0.6, 0.6, 2), 1.0])
        self.lamp /= np.linalg.norm(self.lamp)
        bearing, rise = rng.uniform(-1.2, 1.2), rng.uniform(0.5, 0.9)
        aim_m = np.array([0.17, 0, 0.04])
        way = [np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)]
        front_m, wrist_m = aim_m + 0.5 * np.array(way), np.array([-0.005, 0.065, -0.01])
        every = {
            "front": Planted("world", front_m, looking(front_m, aim_m), 50, self.size, 1 / RATE_HZ),
            "wrist": Planted(
                "gripper", wrist_m, looking(wrist_m, [-0.005, 0, -0.14], (0, 1, 0)), 65, self.size
            ),
        }
        self.planted = {name: every[name] for name in self.cameras}
        self.rise_m = PLATE_M if self.target in ("plate", "bowl") else 0.0
        self.shown, self.targets_m = [], []
        for _ in range(self.count):
            pick = tuple(np.array([0.22, 0.09, -0.9]) + rng.uniform(-1, 1, 3) * [0.02, 0.015, 0.2])
            place = tuple(
                np.array([0.24, -0.08, -1.4]) + rng.uniform(-1, 1, 3) * [0.02, 0.015, 0.2]
            )
            self.shown.append(
                show(((pick, place, self.rise_m),), (pick,), self.size_m, self.rise_m)
            )
            self.targets_m.append(place[:2] + rng.uniform(-0.012, 0.012, 2))
        self.model = self._scene().compile()
        self._renderer = open_renderer(self.model, *self.size[::-1])
        self.frame = cache(self._frame)

    def close(self):
        self._renderer.close()

    def object_pose(self, episode, row):
        """A ring's wall is where the box is that the physics carries."""
        pose = self.shown[episode].objects[row, 0].copy()
        pose[:3, 3] -= pose[:3, 0] * (RING_M - self.size_m[0]) / 2 * (self.shape == "ring")
        return pose

    def episodes(self):
        episodes = []
        for k, shown in enumerate(self.shown):
            time_s = np.arange(len(shown.commands)) / RATE_HZ
            footage = [
                CameraFootage(
                    name, lambda rows, k=k, name=name: ((r, self.frame(k, name, r)) for r in rows)
                )
                for name in self.planted
            ]
            streams = time_s, shown.rollout.readings[:-1], time_s, shown.commands
            episodes.append(Episode(str(k), *streams, footage=footage, number=k))
        return episodes

    def twin(self):
        """Return a twin that knows the cameras, so that only the scene is left to find."""
        cameras = [
            Camera(
                name=name,
                episodes=list(range(self.count)),
                determined=True,
                parent=own.parent,
                position_m=tuple(own.position_m),
                quaternion_wxyz=tuple(own.turn.as_quat(scalar_first=True)),
                focal_px=(own.focal_px,) * 2,
                size_px=own.size,
                distortion=0.0,
                late_s=own.late_s,
                error_px=0.3,
                position_sd_m=(0.001,) * 3,
                rotation_sd_rad=0.003,
                focal_sd_px=1.0,
                relative_sd=(0.002, 0.003),
            )
            for name, own in self.planted.items()
        ]
        numbers = {readings_digest(episode): episode.number for episode in self.episodes()}
        return replace(
            make_twin(), rig=Rig(zeros={}, cameras=cameras, findings=[], numbers=numbers)
        )

    def annotated(self, table_m=None):
        annotator = Annotator(
            self.twin(), self.episodes(), ["Move it."] * self.count, table_m, None, {}, {}
        )
        return annotator.annotate(SourceLogs(paths=("none",)), True, silent)

    def _frame(self, episode, name, row, empty=False):
        """With `empty`, the arm and the things are not there."""
        camera, data = self.planted[name], mujoco.MjData(self.model)
        shows = max(row - round(camera.late_s * RATE_HZ), 0)
        data.qpos[:6], pose = (
            self.shown[episode].rollout.qpos[shows, :6],
            self.object_pose(episode, shows),
        )
        data.mocap_pos = [pose[:3, 3], [*self.targets_m[episode], TABLE_M]]
        data.mocap_quat[0] = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
        mujoco.mj_forward(self.model, data)
        options = mujoco.MjvOption()
        options.geomgroup[1] = not empty
        self._renderer.update_scene(data, name, options)
        image = cv2.GaussianBlur(self._renderer.render(), (0, 0), 0.7)
        noise = np.random.default_rng(row).normal(0, 2.0 * (not empty), (*image.shape[:2], 1))
        return np.clip(image + noise, 0, 255).round().astype(np.uint8)

    def _scene(self):
        rng, robot = self.rng, builtin("so101")
        spec = robot.spec()
        for geom in spec.geoms:
            geom.group = 3
        for k, surface in enumerate(surfaces(robot)):
            corners_m = surface.vertices_m[surface.faces].ravel()  # apart, for flat shading
            spec.add_mesh(
                name=f"part{k}",
                uservert=corners_m,
                userface=range(len(corners_m) // 3),
                inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
            )
            rgba = [*(self.plastic if max(surface.rgb) > 0.5 else surface.rgb), 1]
            body = spec.body(robot.model.body(surface.body).name)
            body.add_geom(type=GEOM.mjGEOM_MESH, meshname=f"part{k}", rgba=rgba, group=1)
        if self.bracket:
            spec.body("gripper").add_geom(
                size=[0.015] * 3, pos=BRACKET_M, rgba=[0.1, 0.2, 0.9, 1], group=1
            )
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        spec.visual.quality.shadowsize, spec.visual.quality.offsamples = 1024, 0
        spec.visual.map.znear, spec.stat.extent, spec.stat.center = 0.01, 0.5, [0.15, 0, 0]
        spec.visual.headlight.specular = [0, 0, 0]
        grain = sum(
            cv2.resize(
                rng.normal(0, size, (count, count)), (512, 512), interpolation=cv2.INTER_CUBIC
            )
            for count, size in ((8, 8), (48, 8), (200, 8))
        )
        table = np.clip(rng.uniform(100, 150, 3) + grain[..., None], 0, 255).astype(np.uint8)
        kind, world = mujoco.mjtTexture.mjTEXTURE_2D, spec.worldbody
        spec.add_texture(
            name="table", type=kind, width=512, height=512, nchannel=3
        ).data = table.tobytes()
        spec.add_material(name="table", specular=0).textures[
            mujoco.mjtTextureRole.mjTEXROLE_RGB
        ] = "table"
        world.add_geom(
            type=GEOM.mjGEOM_PLANE,
            size=[0.6, 0.6, 1],
            pos=[0.15, 0, TABLE_M],
            material="table",
            rgba=[1] * 4,
        )
        directional = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        world.add_light(
            type=directional, pos=self.lamp, dir=-self.lamp, diffuse=[0.55] * 3, specular=[0] * 3
        )
        for name, own in self.planted.items():
            quat = own.turn.as_quat(scalar_first=True)
            spec.body(own.parent).add_camera(
                name=name, pos=own.position_m, quat=quat, fovy=own.fovy_deg
            )

        thing, target = world.add_body(mocap=True), world.add_body(mocap=True)
        half_m, white = np.divide(self.size_m, 2), [0.95, 0.95, 0.9]
        if self.shape == "ring":
            add_wall(thing, RING_M, self.size_m[0], self.size_m[2], 0.0, self.rgb)
        elif self.shape == "box":
            thing.add_geom(type=GEOM.mjGEOM_BOX, size=half_m, rgba=[*self.rgb, 1], group=1)
        else:
            thing.add_geom(
                type=GEOM.mjGEOM_CYLINDER, size=half_m[[0, 2, 2]], rgba=[*self.rgb, 1], group=1
            )
        if self.target == "mat":
            target.add_geom(
                type=GEOM.mjGEOM_BOX,
                size=[TARGET_M / 2, 0.4 * TARGET_M, 0.0004],
                rgba=[*white, 1],
                group=1,
            )
        elif self.target:
            target.add_geom(
                type=GEOM.mjGEOM_CYLINDER,
                size=[TARGET_M / 2, PLATE_M, 0],
                rgba=[*white, 1],
                group=1,
            )
        if self.target == "bowl":
            add_wall(target, TARGET_M, 0.003, RIM_M, RIM_M / 2, white)
        return spec


def add_wall(body, diameter_m, wall_m, height_m, z_m, rgb):
    for angle in np.linspace(0, 2 * np.pi, 40, endpoint=False):
        body.add_geom(
            type=GEOM.mjGEOM_BOX,
            size=[wall_m / 2, diameter_m * np.pi / 80, height_m / 2],
            pos=[*(diameter_m - wall_m) / 2 * np.array([np.cos(angle), np.sin(angle)]), z_m],
            euler=[0, 0, angle],
            rgba=[*rgb, 1],
            group=1,
        )
