"""A compiled model's masses and geoms as the content of URDF links."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from truetwin.core import storage
from truetwin.core.arrays import Floats, Ints
from truetwin.robots.files import MAX_STL_FACES
from truetwin.robots.surfaces import FIRST_HIDDEN_GROUP, collides, compiled_mesh, ellipsoid

_GEOM = mujoco.mjtGeom
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def numbers(values: ArrayLike) -> str:
    """Write numbers as an attribute, without the noise of the last digits."""
    return " ".join(f"{round(x, 15) + 0.0:.13g}" for x in np.ravel(values).tolist())


def rotation_of(quaternion: Floats) -> Floats:
    """Return the matrix of one of MuJoCo's quaternions."""
    return np.asarray(Rotation.from_quat(quaternion, scalar_first=True).as_matrix())


def add_origin(parent: Element, position_m: Floats, rotation: Floats) -> None:
    """Give an element its pose."""
    # Roll is read after the yaw is undone, so the pair is right even at a pitch of 90 degrees.
    upright = np.hypot(*rotation[:2, 0]) < 1e-13
    yaw = 0.0 if upright else np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = Rotation.from_rotvec([0, 0, -yaw]).as_matrix() @ rotation
    rpy = np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw
    SubElement(parent, "origin", xyz=numbers(position_m), rpy=numbers(rpy))


def add_inertial(link: Element, mass_kg: float, centre_m: Floats, inertia: Floats) -> None:
    """Give a link its mass. The inertia is in the link's axes, as some readers ignore others."""
    inertial = SubElement(link, "inertial")
    add_origin(inertial, centre_m, np.eye(3))
    SubElement(inertial, "mass", value=numbers(mass_kg))
    entries = {
        f"i{'xyz'[i]}{'xyz'[j]}": numbers(inertia[i, j]) for i in range(3) for j in range(i, 3)
    }
    SubElement(inertial, "inertia", entries)


@dataclass
class Shapes:
    """Writes geoms into links, and collects the mesh files that they name."""

    model: mujoco.MjModel
    folder: str
    assets: dict[str, bytes] = field(default_factory=dict)

    def add(self, link: Element, geom: int, link_origin_m: Floats) -> None:
        """Add a geom to its body's link, whose origin is at this point of the body."""
        model = self.model
        material = model.geom_matid[geom]
        rgba = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
        roles = {
            "visual": model.geom_group[geom] < FIRST_HIDDEN_GROUP and rgba[3] > 0,
            "collision": collides(model, geom),
        }
        rotation = rotation_of(model.geom_quat[geom])
        for kind, attributes, along_z_m in self._parts(geom) if any(roles.values()) else ():
            position_m = model.geom_pos[geom] - link_origin_m + rotation[:, 2] * along_z_m
            for role in (role for role, plays in roles.items() if plays):
                element = SubElement(link, role)
                add_origin(element, position_m, rotation)
                SubElement(SubElement(element, "geometry"), kind, attributes)
                if role == "visual":
                    levels = np.round(np.clip(rgba, 0, 1) * 255).astype(np.uint8)
                    paint = SubElement(element, "material", name=f"rgba_{levels.tobytes().hex()}")
                    SubElement(paint, "color", rgba=numbers(np.round(levels / 255, 3)))

    def _parts(self, geom: int) -> Iterator[tuple[str, dict[str, str], float]]:
        """Yield URDF shapes, each with its shift along z. Planes and terrain have none."""
        kind, size = int(self.model.geom_type[geom]), self.model.geom_size[geom]
        radius = {"radius": numbers(size[0])}
        if kind == _GEOM.mjGEOM_BOX:
            yield "box", {"size": numbers(2 * size)}, 0.0
        if kind == _GEOM.mjGEOM_SPHERE:
            yield "sphere", radius, 0.0
        if kind in (_GEOM.mjGEOM_CYLINDER, _GEOM.mjGEOM_CAPSULE):
            yield "cylinder", {**radius, "length": numbers(2 * size[1])}, 0.0
        if kind == _GEOM.mjGEOM_CAPSULE:
            yield from (("sphere", radius, end) for end in (-size[1], size[1]))
        if kind == _GEOM.mjGEOM_ELLIPSOID:
            yield "mesh", self._file(*ellipsoid(size)), 0.0
        if kind in (_GEOM.mjGEOM_MESH, _GEOM.mjGEOM_SDF):
            yield "mesh", self._file(*compiled_mesh(self.model, self.model.geom_dataid[geom])), 0.0

    def _file(self, vertices: Floats, faces: Ints) -> dict[str, str]:
        large = len(faces) > MAX_STL_FACES
        data = _obj(vertices, faces) if large else _stl(vertices[faces])
        name = storage.digest(data)[:16] + (".obj" if large else ".stl")
        self.assets[name] = data
        return {"filename": f"{self.folder}/{name}"}


def _stl(corners: Floats) -> bytes:
    faces = np.zeros(len(corners), _STL_FACE)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    faces["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    faces["corners"] = corners
    return bytes(80) + len(faces).to_bytes(4, "little") + faces.tobytes()


def _obj(vertices: Floats, faces: Ints) -> bytes:
    lines = [f"v {x:.8g} {y:.8g} {z:.8g}\n" for x, y, z in vertices.tolist()]
    lines += [f"f {a} {b} {c}\n" for a, b, c in (faces + 1).tolist()]
    return "".join(lines).encode()
