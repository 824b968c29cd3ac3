"""Drawings of the built-in robots' parts, which are closer to the real ones than their geoms are.

`models/NAME_shapes.yaml` lists each body's parts, in millimetres in the body's frame. A part is:

    box: [[x0, x1], [y0, y1], [z0, z1]]
    cylinder: AXIS, span: [low, high], radius: R, centre: [u, v]
    prism: AXIS, span: [low, high], outline: OUTLINE
    lathe: AXIS, radii: {LEVEL: R, ...}, centre: [u, v]
    loft: AXIS, sections: {LEVEL: OUTLINE, ...}     joined corner to corner
    parts: [PART, ...]                              a group

An outline lists corners as [u, v], or [u, v, radius] if rounded; u and v are the two other axes, in
alphabetical order. In a loft, a corner is rounded in all sections or in none. A part may also have:

    fillet: [low, high]     the radii of a cylinder's or prism's two rims
    symmetric: {AXIS: C}    its outlines are halves, to be reflected in the plane AXIS = C
    mirror: {AXIS: C}       there is a second such part, reflected in that plane
    quat, pos               it is then turned and moved, as in MJCF
    colour: NAME            one of the file's `colours`; else its group's, or the file's first
    tolerance: T            how far facets may stand off an arc; else its group's, or the file's
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.robots.solids import Mesh, circle, loft, outwards, prism

Rgb = tuple[float, float, float]
_Part = Mapping[str, Any]

_AXES = "xyz"


@cache
def drawing(name: str) -> dict[str, list[tuple[Mesh, Rgb]]]:
    """Return the parts of each body of a built-in robot, in metres. The arrays are shared."""
    file = resources.files("truetwin.robots").joinpath(f"models/{name}_shapes.yaml")
    content = yaml.safe_load(file.read_text(encoding="utf-8"))
    colours, tolerance_mm = content["colours"], content["tolerance"]
    bodies: dict[str, list[tuple[Mesh, Rgb]]] = {}
    for body, parts in content["bodies"].items():
        placed = _placed({"parts": parts}, next(iter(colours)), tolerance_mm)
        for (vertices_mm, faces), colour in placed:
            vertices_m = vertices_mm / 1000
            vertices_m.flags.writeable = faces.flags.writeable = False
            bodies.setdefault(body, []).append(((vertices_m, faces), tuple(colours[colour])))
    return bodies


def _placed(part: _Part, colour: str, tolerance_mm: float) -> Iterator[tuple[Mesh, str]]:
    """Yield the solids of a part or group, each with its colour's name."""
    colour, tolerance_mm = part.get("colour", colour), part.get("tolerance", tolerance_mm)
    if "parts" in part:
        solids = [solid for each in part["parts"] for solid in _placed(each, colour, tolerance_mm)]
    else:
        solids = [(_solid(part, tolerance_mm), colour)]
    for axis, level in part.get("mirror", {}).items():
        solids += [
            (outwards(_reflected(vertices, _AXES.index(axis), level), faces), paint)
            for (vertices, faces), paint in solids
        ]
    turn = Rotation.from_quat(part.get("quat", [1, 0, 0, 0]), scalar_first=True)
    for (vertices, faces), paint in solids:
        yield (turn.apply(vertices) + part.get("pos", 0), faces), paint


def _solid(part: _Part, tolerance_mm: float) -> Mesh:
    centre = part.get("centre", (0, 0))
    if "box" in part:
        (x0, x1), (y0, y1), span = part["box"]
        part = {"prism": "z", "span": span, "outline": [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]}
    if "cylinder" in part:
        part = {**part, "prism": part["cylinder"], "outline": circle(part["radius"], centre)}
    if "lathe" in part:
        circles = {level: circle(radius, centre) for level, radius in part["radii"].items()}
        part = {"loft": part["lathe"], "sections": circles}
    axis, symmetric = part.get("prism") or part["loft"], part.get("symmetric", {})
    if "prism" in part:
        outline, fillets = _outline(part["outline"], axis, symmetric), part.get("fillet", (0, 0))
        return prism(outline, _AXES.index(axis), part["span"], fillets, tolerance_mm)
    sections = [(level, _outline(o, axis, symmetric)) for level, o in part["sections"].items()]
    return loft(sections, _AXES.index(axis), tolerance_mm)


def _outline(
    corners: Sequence[Sequence[float]], axis: str, symmetric: Mapping[str, float]
) -> Floats:
    outline = np.array([[*corner, 0][:3] for corner in corners], dtype=float)
    for across, level in symmetric.items():
        column = _AXES.replace(axis, "").index(across)
        off_plane = outline[outline[:, column] != level]
        outline = np.vstack([outline, _reflected(off_plane, column, level)[::-1]])
    return outline


def _reflected(points: Floats, column: int, level: float) -> Floats:
    points = points.copy()
    points[:, column] = 2 * level - points[:, column]
    return points
