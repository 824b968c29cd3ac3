"""The 3-D part of the page. Nodes are named by number, since a body's name may hold a slash."""

import math

import numpy as np
import viser

from truetwin.commands.view.subject import ShownEpisode, Subject
from truetwin.core.arrays import Floats, Ints, Pixels
from truetwin.robots.poses import apply, inverse, to_vectors
from truetwin.robots.reach import reach_m
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.looks import ATLAS_PX
from truetwin.vision.pictures.painter import PLAIN_TABLE
from truetwin.vision.pinhole import TO_OPENCV

GHOST_RGB = (11, 107, 203)

_GHOST_OPACITY = 0.35
_GHOST_INSET_M = 0.0003  # Where the two arms agree, their faces would flicker through each other.
_PUT_ASIDE_M = 2.5  # What an episode does not use is parked or sunk further off than this.
_LEAST_REACH_M = 0.2
_FRUSTUM_REACHES = 0.09
_FIRST_VIEW = np.array([1.25, -1.75, 1.15])  # from the middle of the motion, in reaches
_SKY = ((176, 187, 203), (236, 239, 243))  # from top to bottom. Many arms are white.
_FADE = 0.15  # the outer share of the table's radius, over which it fades out


class SceneView:
    """`bodies` and `ghosts` have a node for each body that is drawn, by its id."""

    def __init__(self, server: viser.ViserServer, subject: Subject, first: ShownEpisode) -> None:
        self._server, self._scene, self._subject = server, server.scene, subject
        self._reach_m = max(reach_m(subject.robot), _LEAST_REACH_M)
        self.twin, self.ghost, self.cameras, self.table = (
            self._node(name) for name in ("/twin", "/real", "/cameras", "/table")
        )
        figure = subject.figure
        self.bodies = {
            body: self._node(f"/{'twin' if body < figure.first_thing else 'things'}/{body}")
            for body in np.unique(figure.part_bodies).tolist()
        }
        self.ghosts: dict[int, viser.MeshHandle] = {}
        self.frusta: dict[str, viser.CameraFrustumHandle] = {}
        for part in range(len(figure.part_bodies)):
            self._add_part(first, part, figure.vertices_m)
        self._aim(first)
        self._scene.set_background_image(np.linspace(*_SKY, 64).astype(np.uint8)[:, None], "png")

    def lay(self, episode: ShownEpisode) -> None:
        """Draw what stays the same through an episode."""
        figure, poses = self._subject.figure, self._subject.poses(episode, episode.qpos[0])
        for part, body in enumerate(figure.part_bodies.tolist()):
            if figure.model.body_mocapid[body] >= 0:  # A stand reaches far below the table.
                world_m = apply(poses[body], figure.vertices_m)
                world_m[:, 2] = world_m[:, 2].clip(episode.table.middle_m[2], None)
                self._add_part(episode, part, apply(inverse(poses[body]), world_m))
        if episode.real_path is not None and not self.ghosts:
            self._add_ghost()
        self._add_table(episode)
        self._add_frusta(episode)

    def show(self, episode: ShownEpisode, qpos: Floats, real_path: Floats | None) -> None:
        """Move everything to a state, and the ghost to the real arm's joint positions."""
        subject = self._subject
        poses = subject.poses(episode, qpos)
        away_m = np.linalg.norm(poses[:, :3, 3] - episode.table.middle_m, axis=1)
        for body, node in self.bodies.items():
            _place(node, poses[body])
            node.visible = body < subject.figure.first_thing or bool(away_m[body] < _PUT_ASIDE_M)
        for name, frustum in self.frusta.items():
            pinhole = episode.setups[name].pinhole
            parent = poses[subject.figure.body_names.index(pinhole.parent)]
            _place(frustum, parent @ pinhole.pose @ TO_OPENCV)
        if real_path is not None:
            poses = subject.poses(episode, subject.posed(qpos, real_path))
        for body, ghost in self.ghosts.items():
            _place(ghost, poses[body])
            ghost.visible = real_path is not None

    def _aim(self, episode: ShownEpisode) -> None:
        """Set the view with which a page opens."""
        subject, some = self._subject, episode.qpos[:: max(len(episode.qpos) // 20, 1)]
        places_m = np.vstack([subject.poses(episode, qpos)[:, :3, 3] for qpos in some])
        is_arm = np.arange(len(places_m)) % subject.figure.model.nbody < subject.figure.first_thing
        low_m, high_m = places_m[is_arm].min(axis=0), places_m[is_arm].max(axis=0)
        size_m = max(self._reach_m, float(np.max(high_m - low_m)))
        camera = self._server.initial_camera
        camera.look_at = middle_m = (low_m + high_m) / 2
        camera.position = middle_m + size_m * _FIRST_VIEW
        camera.fov = math.radians(45)

    def _node(self, name: str) -> viser.FrameHandle:
        return self._scene.add_frame(name, show_axes=False)

    def _add_part(self, episode: ShownEpisode, part: int, vertices_m: Floats) -> None:
        figure = self._subject.figure
        self._scene.add_mesh_simple(
            f"{self.bodies[figure.part_bodies[part]].name}/{part}",
            *_mesh(vertices_m, figure.faces[figure.face_parts == part]),
            color=_colour(episode, figure, part),
            flat_shading=True,
        )

    def _add_ghost(self) -> None:
        figure = self._subject.figure
        outwards = np.zeros_like(figure.vertices_m)
        np.add.at(outwards, figure.faces, figure.normals)
        outwards /= np.maximum(np.linalg.norm(outwards, axis=1, keepdims=True), 1e-9)
        inset_m = figure.vertices_m - _GHOST_INSET_M * outwards
        self.ghosts = {
            body: self._scene.add_mesh_simple(
                f"{self.ghost.name}/{body}",
                *_mesh(inset_m, figure.faces[figure.face_bodies == body]),
                color=GHOST_RGB,
                opacity=_GHOST_OPACITY,
                flat_shading=True,
                cast_shadow=False,
                receive_shadow=False,
            )
            for body in self.bodies
            if body < figure.first_thing
        }

    def _add_table(self, episode: ShownEpisode) -> None:
        take = next((setup.take for setup in episode.setups.values() if setup.take), None)
        middle_m, width_m = np.array(episode.table.middle_m), 2 * episode.table.radius_m
        is_known = self._subject.figure.first_thing < self._subject.figure.model.nbody
        if is_known:  # A twin alone has only its base plane, and the arm may reach below that.
            top = take.atlas[:, :ATLAS_PX] if take else np.full((256, 256, 3), PLAIN_TABLE)
            self._scene.add_image(
                f"{self.table.name}/top",
                _disc(top),
                *(width_m, width_m),
                position=middle_m - [0, 0, 0.001],
                cast_shadow=False,
            )
        # The picture takes no shadows, and the grid does.
        self._scene.add_grid(
            f"{self.table.name}/grid",
            *(width_m, width_m),
            cell_size=0.05,
            section_size=0.25,
            cell_thickness=0.0 if is_known else 1.0,
            section_thickness=0.0 if is_known else 1.0,
            shadow_opacity=0.2,
            position=middle_m,
        )

    def _add_frusta(self, episode: ShownEpisode) -> None:
        for frustum in self.frusta.values():
            frustum.remove()
        self.frusta = {}
        for k, (name, setup) in enumerate(episode.setups.items()):
            half = np.divide(setup.pinhole.size_px, setup.pinhole.focal_px) / 2
            self.frusta[name] = frustum = self._scene.add_camera_frustum(
                f"{self.cameras.name}/{k}",
                fov=2 * math.atan(half[1]),
                aspect=half[0] / half[1],
                scale=_FRUSTUM_REACHES * self._reach_m,
                thickness=1.5,
                thickness_units="screen",
                color=(214, 92, 20),
                cast_shadow=False,
            )
            self._scene.add_label(f"{frustum.name}/name", name)


def _place(node: viser.SceneNodeHandle, pose: Floats) -> None:
    node.position, node.wxyz = np.split(to_vectors(pose[None])[0], [3])


def _mesh(vertices_m: Floats, faces: Ints) -> tuple[Floats, Ints]:
    used, renumbered = np.unique(faces, return_inverse=True)
    return vertices_m[used], renumbered.reshape(-1, 3)


def _colour(episode: ShownEpisode, figure: Figure, part: int) -> tuple[int, int, int]:
    """Prefer the colours that a camera saw to the model's own."""
    setup = next(iter(episode.setups.values()), None)
    rgb = (setup.colours if setup else figure.part_colours)[part]
    red, green, blue = np.rint(255 * rgb.clip(0, 1)).astype(int).tolist()
    return red, green, blue


def _disc(square: Pixels) -> Pixels:
    across = np.linspace(-1, 1, len(square))
    opacity = np.clip((1 - np.hypot(across, across[:, None])) / _FADE, 0, 1)
    return np.dstack([square, 255 * opacity]).astype(np.uint8)
