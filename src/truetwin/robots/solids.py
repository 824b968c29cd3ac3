"""Closed triangle meshes, made by joining outlines that lie at several levels along an axis.

An outline is a simple polygon, (corners, 3): two coordinates, and the radius that rounds each
corner. Any unit of length will do.
"""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats, Ints

Mesh = tuple[Floats, Ints]  # vertices (n, 3), and faces (m, 3) that are wound outwards
Section = tuple[float, Floats]  # a level along the axis, and the outline there

_SHARPEST_FACETS = np.radians(31)  # Between an arc's facets, so that a sharper edge is a crease.
_LEAST_RADIUS = 0.2  # of a corner's own, where an inset would leave it none


def circle(radius: float, centre: Sequence[float] = (0, 0)) -> Floats:
    """Return a circle's outline: a square that is rounded all the way."""
    return np.asarray(
        radius * np.array([[-1.0, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]) + [*centre, 0]
    )


def loft(sections: Sequence[Section], axis: int, tolerance: float) -> Mesh:
    """Join outlines corner to corner, and close both ends.

    An outline's coordinates are the two other axes, in order. The facets of a rounded corner touch
    its arc, and stand off it by at most `tolerance`.
    """
    counts = np.max([_facets(o[:, 2], _turns(o), tolerance) for _, o in sections], axis=0)
    rings = [_rounded(outline, counts) for _, outline in sections]
    levels = [level for level, _ in sections]
    vertices = np.vstack(
        [np.insert(ring, axis, level, axis=1) for ring, level in zip(rings, levels, strict=True)]
    )
    size = len(rings[0])
    ids = np.arange(len(vertices)).reshape(-1, size)
    ahead = np.roll(ids, -1, axis=1)
    faces = [
        np.stack([ids[:-1], ahead[:-1], ahead[1:]], axis=-1).reshape(-1, 3),
        np.stack([ids[:-1], ahead[1:], ids[1:]], axis=-1).reshape(-1, 3),
        _triangles(rings[0])[:, ::-1],
        _triangles(rings[-1]) + len(vertices) - size,
    ]
    return outwards(vertices, np.vstack(faces))


def prism(
    outline: Floats, axis: int, span: Sequence[float], fillets: Sequence[float], tolerance: float
) -> Mesh:
    """Extrude an outline from a lower level to a higher, and round each end's rim by a radius."""
    ends = []
    for level, radius, inwards in zip(span, fillets, (1, -1), strict=True):
        count = _facets(np.array([radius]), np.array([np.pi / 2]), tolerance)[0]
        rim = radius * (1 - _arc(np.pi / 2, count)[:, ::-1])
        ends.append([(level + inwards * depth, _inset(outline, by)) for depth, by in rim.tolist()])
    return loft(ends[0][::-1] + ends[1], axis, tolerance)


def outwards(vertices: Floats, faces: Ints) -> Mesh:
    """Turn a closed mesh's faces over if it is inside out."""
    inside_out = np.linalg.det(vertices[faces]).sum() < 0
    return vertices, np.ascontiguousarray(faces[:, ::-1] if inside_out else faces)


def _cross(a: Floats, b: Floats) -> Floats:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _sides(outline: Floats) -> tuple[Floats, Floats]:
    """Return the direction and length of the side that arrives at each corner."""
    sides = outline[:, :2] - np.roll(outline[:, :2], 1, axis=0)
    lengths = np.linalg.norm(sides, axis=1)
    return sides / lengths[:, None], lengths


def _turns(outline: Floats) -> Floats:
    """Return the angle by which an outline turns left at each corner."""
    arriving, _ = _sides(outline)
    leaving = np.roll(arriving, -1, axis=0)
    return np.asarray(np.arctan2(_cross(arriving, leaving), (arriving * leaving).sum(axis=1)))


def _facets(radii: Floats, turns: Floats, tolerance: float) -> Ints:
    """Return how many vertices each arc needs."""
    widest = np.minimum(2 * np.arccos(radii / (radii + tolerance)), _SHARPEST_FACETS)
    return np.asarray(np.maximum(np.ceil(np.abs(turns) / widest) * (radii > 0), 1).astype(np.int64))


def _arc(turn: float, count: int) -> Floats:
    """Return the vertices of a polygon that touches the unit circle, from the angle 0 to `turn`."""
    step = turn / count
    angles = (np.arange(count) + 0.5) * step
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(step / 2))


def _rounded(outline: Floats, counts: Ints) -> Floats:
    """Replace each corner by so many vertices of its arc. Arcs too large for a side shrink."""
    (arriving, lengths), turns = _sides(outline), _turns(outline)
    reach = outline[:, 2] * np.tan(np.abs(turns) / 2)
    crowding = np.maximum((reach + np.roll(reach, 1)) / lengths, 1)
    shrink = np.maximum(crowding, np.roll(crowding, -1))
    points = []
    for k, along in enumerate(arriving):
        inwards = np.sign(turns[k]) * np.array([-along[1], along[0]])
        arc = (_arc(abs(turns[k]), counts[k]) - [1, 0]) @ np.array([-inwards, along])
        points.append(outline[k, :2] + (outline[k, 2] * arc - reach[k] * along) / shrink[k])
    return np.vstack(points)


def _inset(outline: Floats, distance: float) -> Floats:
    """Move every side of an outline inwards."""
    (arriving, _), turns = _sides(outline), _turns(outline)
    leftwards = distance * np.sign(turns.sum())
    left = arriving @ np.array([[0, 1], [-1, 0]])
    mitres = (left + np.roll(left, -1, axis=0)) / (1 + np.cos(turns))[:, None]
    radii = np.maximum(outline[:, 2] - leftwards * np.sign(turns), _LEAST_RADIUS * outline[:, 2])
    return np.column_stack([outline[:, :2] + leftwards * mitres, radii * (outline[:, 2] > 0)])


def _triangles(polygon: Floats) -> Ints:
    """Cut a simple polygon into triangles that are wound as it is, by clipping its ears."""
    sense = np.sign(_cross(polygon, np.roll(polygon, -1, axis=0)).sum())
    left, faces = np.arange(len(polygon)), []
    while len(left) > 2:
        ears = np.column_stack([np.roll(left, 1), left, np.roll(left, -1)])
        corners = polygon[ears]
        sides = np.roll(corners, -1, axis=1) - corners
        towards = polygon[left] - corners[:, :, None]
        inside = (sense * _cross(sides[:, :, None], towards) > -1e-9).all(axis=1)
        plumpness = sense * _cross(sides[:, 0], sides[:, 1]) / (sides**2).sum(axis=(1, 2))
        # An ear holds no vertex but its own. The plumpest goes first, which avoids slivers.
        ear = np.argmax(np.where(inside.sum(axis=1) == 3, plumpness, -np.inf))
        faces.append(ears[ear])
        left = np.delete(left, ear)
    return np.array(faces)
