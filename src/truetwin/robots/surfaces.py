"""What a camera would see of a robot: coloured triangle meshes, each fixed to a body."""

from collections.abc import Collection
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.builtin import BUILTIN_NAMES, builtin
from truetwin.robots.drawings import drawing
from truetwin.robots.robot import Robot
from truetwin.robots.solids import Mesh, circle, loft, outwards, prism

FIRST_HIDDEN_GROUP = 3  # MuJoCo's viewers do not show these at first.

_GEOM = mujoco.mjtGeom
_UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)  # Any other colour of a geom overrides its material's.
_ROUNDNESS = 0.005  # how far facets stand off a round primitive, in radii: 32 make a circle
_CAP_RINGS = 8  # from a capsule's side to its pole, so that these facets are as fine
_ONLY_ROUGHLY = ("left_finger", "right_finger")  # A Robotiq's swing, and the built-in's slide.
_SAME_AS_BUILTIN = ("body_pos", "geom_type", "geom_size", "geom_pos", "geom_quat", "geom_rgba")


@dataclass(frozen=True, eq=False)
class VisibleSurface:
    """One part of a robot. Parts may overlap, and their arrays may be shared and read-only."""

    body: int  # MuJoCo's id in `robot.model`
    vertices_m: Floats  # (n, 3) in the body's frame
    faces: Ints  # (m, 3), wound outwards; neighbours share their vertices
    rgb: tuple[float, float, float]


def surfaces(robot: Robot, whole: bool = False) -> list[VisibleSurface]:
    """Return a model's visible geoms, or else its collision geoms, without planes and terrain.

    A built-in robot's geoms are only rough, so the drawing of its real parts replaces them. What
    is too unlike the real part to be matched with frames is drawn only for the `whole` robot.
    """
    model = robot.model
    if prefixes := _builtin_prefixes(robot):
        return [
            VisibleSurface(model.body(prefix + body).id, *mesh, rgb)
            for prefix in prefixes
            for body, parts in drawing(robot.name).items()
            if whole or body not in _ONLY_ROUGHLY
            for mesh, rgb in parts
        ]
    return geom_surfaces(model, range(model.nbody))


def geom_surfaces(model: mujoco.MjModel, bodies: Collection[int]) -> list[VisibleSurface]:
    """Return the same of some bodies of any model."""
    unbounded = int(_GEOM.mjGEOM_PLANE), int(_GEOM.mjGEOM_HFIELD)
    own = np.flatnonzero(np.isin(model.geom_bodyid, list(bodies))).tolist()
    solids = [geom for geom in own if model.geom_type[geom] not in unbounded]
    visible = [g for g in solids if model.geom_group[g] < FIRST_HIDDEN_GROUP and _rgba(model, g)[3]]
    return [_surface(model, geom) for geom in visible or [g for g in solids if collides(model, g)]]


def collides(model: mujoco.MjModel, geom: int) -> bool:
    """Tell whether a geom can take part in contacts."""
    paired = geom in model.pair_geom1 or geom in model.pair_geom2
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom] or paired)


def compiled_mesh(model: mujoco.MjModel, mesh: int) -> Mesh:
    """Return a mesh as its geom places it: scaled and centred, whatever its source was."""
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]


def ellipsoid(radii_m: Floats) -> Mesh:
    """Return a mesh whose vertices lie on the ellipsoid with these radii along x, y and z."""
    height = np.linspace(-1, 1, 300)
    turn = np.arange(len(height)) * np.pi * (3 - np.sqrt(5))  # The golden angle spreads them.
    ring = np.sqrt(1 - height**2)
    vertices = np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])
    faces = ConvexHull(vertices).simplices.astype(np.int64)
    inward = np.linalg.det(vertices[faces]) < 0
    return vertices * radii_m, np.where(inward[:, None], faces[:, ::-1], faces)


def _builtin_prefixes(robot: Robot) -> tuple[str, ...]:
    """Return the prefix of each arm of a built-in robot, and none for any other.

    The name does not settle it, since a user's model is named after its file. Nor does the text,
    which changes with the zeros. So the bodies and geoms must be the built-in's.
    """
    if robot.name not in BUILTIN_NAMES:
        return ()
    model, root = robot.model, builtin(robot.name).model.body(1).name
    names = [model.body(body).name for body in range(model.nbody)]
    prefixes = tuple(name.removesuffix(root) for name in names if name.endswith(root))
    if not prefixes or model.ngeom != len(prefixes) * builtin(robot.name).model.ngeom:
        return ()
    stock = builtin(robot.name, prefixes).model
    if names != [stock.body(body).name for body in range(stock.nbody)]:
        return ()
    same = all(
        np.allclose(getattr(model, key), getattr(stock, key), atol=1e-6) for key in _SAME_AS_BUILTIN
    )
    return prefixes if same else ()


def _rgba(model: mujoco.MjModel, geom: int) -> Floats:
    material, rgba = model.geom_matid[geom], model.geom_rgba[geom]
    inherits = material >= 0 and np.array_equal(rgba, _UNSET_RGBA)
    rgba = np.clip(model.mat_rgba[material] if inherits else rgba, 0, 1).astype(float)
    texture = (
        model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB] if material >= 0 else -1
    )
    if texture >= 0 and (channels := model.tex_nchannel[texture]) >= 3:  # Its mean stands for it.
        count = model.tex_width[texture] * model.tex_height[texture] * channels
        texels = model.tex_data[model.tex_adr[texture] :][:count].reshape(-1, channels)
        rgba[:3] *= texels[:: len(texels) // 4096 + 1, :3].mean(axis=0) / 255
    return np.asarray(rgba)


def _surface(model: mujoco.MjModel, geom: int) -> VisibleSurface:
    vertices_m, faces = _geom_mesh(model, geom)
    turn = Rotation.from_quat(model.geom_quat[geom], scalar_first=True)
    vertices_m = turn.apply(vertices_m) + model.geom_pos[geom]
    red, green, blue, _ = _rgba(model, geom).tolist()
    return VisibleSurface(int(model.geom_bodyid[geom]), vertices_m, faces, (red, green, blue))


def _geom_mesh(model: mujoco.MjModel, geom: int) -> Mesh:
    """Return a geom's mesh in its own frame."""
    kind, size_m = int(model.geom_type[geom]), model.geom_size[geom]
    if kind in (_GEOM.mjGEOM_MESH, _GEOM.mjGEOM_SDF):
        return _stitched(*compiled_mesh(model, model.geom_dataid[geom]))
    if kind == _GEOM.mjGEOM_BOX:
        square = np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
        vertices, faces = prism(square, 2, (-1, 1), (0, 0), _ROUNDNESS)
        return vertices * size_m, faces
    if kind == _GEOM.mjGEOM_CYLINDER:
        vertices, faces = prism(circle(1), 2, (-1, 1), (0, 0), _ROUNDNESS)
        return vertices * size_m[[0, 0, 1]], faces
    if kind == _GEOM.mjGEOM_CAPSULE:
        radius_m, half_m = size_m[:2]
        angles = np.arange(_CAP_RINGS) * np.pi / (2 * _CAP_RINGS - 1)
        cap = [(half_m + radius_m * np.sin(a), circle(radius_m * np.cos(a))) for a in angles]
        sections = [(-level_m, ring) for level_m, ring in cap[::-1]] + cap
        return loft(sections, 2, _ROUNDNESS * radius_m)
    return ellipsoid(size_m[[0, 0, 0]] if kind == _GEOM.mjGEOM_SPHERE else size_m)


def _stitched(vertices: Floats, faces: Ints) -> Mesh:
    """Merge the vertices that a file repeats at its seams, and turn a closed mesh outwards."""
    vertices, ids = np.unique(vertices.astype(float), axis=0, return_inverse=True)
    faces = ids.ravel()[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    ahead = np.roll(faces, -1, axis=1)
    edges, reverses = faces * len(vertices) + ahead, ahead * len(vertices) + faces
    closed = np.isin(edges, reverses).all()
    return outwards(vertices, faces) if closed else (vertices, faces)
