"""Read a user's MJCF or URDF into a model that needs no file outside itself."""

import contextlib
import html
import logging
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from truetwin.core import storage
from truetwin.errors import RobotError
from truetwin.robots.robot import Robot, compile_spec, complaint, spec_to_xml
from truetwin.robots.topology import have_one_axis
from truetwin.robots.urdf_inertias import mend_inertias

logger = logging.getLogger(__name__)

MAX_MODEL_BYTES = 64 * storage.MIB
MAX_ASSET_BYTES = 256 * storage.MIB
MAX_STL_FACES = 200_000  # MuJoCo reads no more.

_MESH_SUFFIXES = {".stl", ".obj", ".msh"}
_READABLE = f"OBJ or binary STL of at most {MAX_STL_FACES} faces"
_INCLUDED = re.compile(r"""<(?:include|model)\s[^<>]*?\bfile\s*=\s*(["'])(.*?)\1""")
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)


def read_robot(path: Path) -> Robot:
    """Load a model with all its named hinge and slide joints driven, and no tool point yet."""
    spec, model, assets = _read(path)
    joints = [model.joint(index) for index in range(model.njnt)]
    names = tuple(joint.name for joint in joints if joint.name and have_one_axis(model, joint.id))
    if not names:
        raise RobotError(f"{path} has no named hinge or slide joint.")
    return Robot(path.stem, spec_to_xml(spec), names, (), assets)


def read_scenery(path: Path) -> Robot:
    """Load a model of objects or obstacles, in which nothing is driven."""
    spec, _, assets = _read(path)
    return Robot(path.stem, spec_to_xml(spec), (), (), assets)


def _read(path: Path) -> tuple[mujoco.MjSpec, mujoco.MjModel, dict[str, bytes]]:
    data = storage.read_bytes(path, MAX_MODEL_BYTES, RobotError)
    if b"<xacro:" in _COMMENT.sub(b"", data):
        raise RobotError(f"{path} is a xacro template. Run xacro on it, and pass the URDF.")
    root = _root_of(data)
    urdf = root if root is not None and root.tag == "robot" else None
    if root is not None and root.tag not in ("mujoco", "robot"):
        raise RobotError(f"{path} is neither MJCF nor URDF: its root element is <{root.tag}>.")
    edited = urdf is not None and mend_inertias(urdf)
    if urdf is not None and edited:
        data = ElementTree.tostring(urdf)
    if urdf is not None and (drawn := _with_visuals(urdf)):
        with contextlib.suppress(RobotError):  # A faulty visual is no reason to refuse the model.
            return _gather(_parse(path, drawn, is_urdf=True, edited=True), path)
    return _gather(_parse(path, data, urdf is not None, edited), path)


def _root_of(data: bytes) -> ElementTree.Element | None:
    try:
        return ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError):
        return None  # MuJoCo's parser is more lenient, and has its own message.


def _with_visuals(root: ElementTree.Element) -> bytes | None:
    """Return a URDF that keeps the visuals of links with no other shape, if it has such links.

    MuJoCo discards a URDF's visuals, and they may be all that shows a finger.
    """
    if root.find("mujoco/compiler[@discardvisual]") is not None:
        return None
    for link in root.findall("link[collision]"):
        for visual in link.findall("visual"):
            link.remove(visual)
    if root.find("link/visual") is None:
        return None
    element = root
    for tag in ("mujoco", "compiler"):
        found = element.find(tag)
        element = ElementTree.SubElement(element, tag) if found is None else found
    element.set("discardvisual", "false")
    return bytes(ElementTree.tostring(root))


def _gather(
    spec: mujoco.MjSpec, path: Path
) -> tuple[mujoco.MjSpec, mujoco.MjModel, dict[str, bytes]]:
    spec.assets = assets = _gather_assets(spec, path)
    model = compile_spec(spec, str(path))
    spec.compiler.discardvisual = spec.compiler.fusestatic = False
    return spec, model, assets


def _parse(path: Path, data: bytes, is_urdf: bool, edited: bool) -> mujoco.MjSpec:
    try:
        if path.suffix in (".xml", ".urdf") and not edited:
            spec = mujoco.MjSpec.from_file(str(path))
        else:  # MuJoCo goes by the suffix, and looks for includes beside the name it is given.
            alias = f"{path}.xml"
            spec = mujoco.MjSpec.from_file(alias, include={alias: data})
    except ValueError as error:
        raise RobotError(f"MuJoCo cannot read {path}: {complaint(error)}") from error
    _note_included(path, path.parent, set())
    if is_urdf:
        # Fusing would lose the links that mark the tool.
        spec.compiler.fusestatic = False
        _unweigh_bare_links(spec)
    elif b"<attach" in data:
        _resolve_attached(spec, path)
    return spec


def _note_included(file: Path, home: Path, seen: set[Path]) -> None:
    """Count as inputs the models that MuJoCo opens by itself, from the main one's folder `home`."""
    seen.add(file.resolve())
    text = storage.read_bytes(file, MAX_MODEL_BYTES, RobotError).decode(errors="replace")
    for _, name in _INCLUDED.findall(text):
        for part in (folder / html.unescape(name) for folder in (home, file.parent)):
            if part.is_file() and part.resolve() not in seen:
                _note_included(part, home, seen)


def _resolve_attached(spec: mujoco.MjSpec, path: Path) -> None:
    """Give assets their full paths. Only the compiler knows the folder of an attached model."""
    model = compile_spec(spec, str(path))
    kinds = {"mesh": spec.meshes, "tex": spec.textures, "hfield": spec.hfields, "skin": spec.skins}
    for kind, items in kinds.items():
        for item, start in zip(items, getattr(model, f"{kind}_pathadr"), strict=True):
            if item.file and start >= 0:
                item.file = str(Path(model.paths[start:].partition(b"\0")[0].decode()).absolute())


def _unweigh_bare_links(spec: mujoco.MjSpec) -> None:
    """In URDF, a fixed link with no inertial has no mass. MuJoCo would fill it with water."""
    if any(body.explicitinertial for body in spec.bodies):
        for geom in spec.geoms:
            if not geom.parent.explicitinertial and not geom.parent.joints:
                geom.density = 0


def _gather_assets(spec: mujoco.MjSpec, path: Path) -> dict[str, bytes]:
    """Read every file that the model names, and point the model at flat, unique names."""
    assets: dict[str, bytes] = {}

    def adopt(file: Path) -> str:
        data = storage.read_bytes(file, MAX_ASSET_BYTES, RobotError)
        name = storage.digest(data)[:16] + file.suffix.lower()
        assets[name] = data
        return name

    def require(name: str, folder: str) -> str:
        if (file := _locate(name, path.parent, folder)) is None:
            raise RobotError(f"{path} needs the file {name}, which was not found beside it.")
        return adopt(file)

    missing = []
    for mesh in _named_files(spec.meshes):
        file = _locate(mesh.file, path.parent, mesh.compiler.meshdir)
        if file is None or not _is_readable_mesh(file):
            missing.append(mesh)
        else:
            mesh.file = adopt(file)
    _drop_meshes(spec, missing, path)
    for item in _named_files([*spec.hfields, *spec.skins]):
        item.file = require(item.file, spec.meshdir)
    for texture in _named_files(spec.textures):
        texture.file = require(texture.file, spec.texturedir)
    for texture in spec.textures:
        texture.cubefiles = [f and require(f, spec.texturedir) for f in texture.cubefiles]
    spec.meshdir = spec.texturedir = spec.modelfiledir = ""
    for mesh in spec.meshes:
        mesh.compiler.meshdir = ""
    return assets


def _named_files(items: Any) -> list[Any]:
    """Return the assets that come from a file, with the names that MuJoCo would derive fixed."""
    found = [item for item in items if item.file]
    for item in found:
        item.name = item.name or Path(item.file).stem
    return found


def _locate(name: str, beside: Path, folder: str) -> Path | None:
    name = name.removeprefix("file://")
    if not name.startswith("package://"):
        candidates = [beside / folder / name]
    else:  # The ROS package is usually one of the folders that hold the URDF.
        package, _, inner = name.removeprefix("package://").partition("/")
        roots = [beside, *beside.absolute().parents[:3]]
        candidates = [root / tail for tail in (f"{package}/{inner}", inner) for root in roots]
    return next((file for file in candidates if file.is_file()), None)


def _is_readable_mesh(file: Path) -> bool:
    if file.suffix.lower() != ".stl":
        return file.suffix.lower() in _MESH_SUFFIXES
    data = storage.read_bytes(file, MAX_ASSET_BYTES, RobotError)
    faces = int.from_bytes(data[80:84], "little")
    return 0 < faces <= MAX_STL_FACES and len(data) == 84 + 50 * faces


def _moves(body: mujoco.MjsBody) -> bool:
    return body.name != "world" and (bool(body.joints) or _moves(body.parent))


def _drop_meshes(spec: mujoco.MjSpec, meshes: list[Any], path: Path) -> None:
    """Do without meshes that cannot be read, unless a body's mass comes from one."""
    names = {mesh.name: mesh.file for mesh in meshes}
    for geom in [geom for geom in spec.geoms if geom.meshname in names]:
        weighs = geom.density > 0 if math.isnan(geom.mass) else geom.mass > 0
        if weighs and _moves(geom.parent) and not geom.parent.explicitinertial:
            raise RobotError(
                f"{path} takes the mass of {geom.parent.name} from {names[geom.meshname]},"
                f" which is missing or not {_READABLE}. Add the file, or give the body an inertial."
            )
        spec.delete(geom)
    for mesh in meshes:
        spec.delete(mesh)
    if names:
        logger.warning(
            "%d meshes of %s, such as %s, are missing or not %s. They are left out: motion is"
            " unaffected, but exports lack those shapes.",
            len(names),
            path,
            next(iter(names.values())),
            _READABLE,
        )
