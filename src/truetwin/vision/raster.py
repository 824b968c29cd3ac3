"""Depth buffers on the CPU, so that neither finding cameras nor filming needs OpenGL."""

import math

import numba
import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import compiled

NEAR_M = 0.004  # What is nearer to a camera is cut off.


@compiled(nogil=True)
def nearest_faces(pixel: Floats, depth_m: Floats, faces: Ints, height: int, width: int) -> Ints:
    """Return the face that shows at each pixel's middle, or -1. Vertices must lie ahead."""
    nearest, nearness = np.full((height, width), -1), np.zeros((height, width))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        first = pixel[a, 0], pixel[a, 1], 1 / depth_m[a]
        second = pixel[b, 0], pixel[b, 1], 1 / depth_m[b]
        third = pixel[c, 0], pixel[c, 1], 1 / depth_m[c]
        _fill(first, second, third, face, nearest, nearness)
        _fill(first, third, second, face, nearest, nearness)  # Either side shows.
    return nearest


@compiled(nogil=True)
def draw_through_lens(
    ahead_m: Floats, faces: Ints, lens: Floats, nearest: Ints, nearness: Floats
) -> None:
    """Fill in the face that shows at each pixel, and one over its depth. Backs are not drawn.

    `ahead_m` has x to the right, y down and z ahead. `lens` is as `Pinhole.lens` gives it.
    """
    seen = np.empty_like(ahead_m)
    for k in range(len(ahead_m)):
        seen[k, 0], seen[k, 1], seen[k, 2] = _seen(
            ahead_m[k, 0], ahead_m[k, 1], ahead_m[k, 2], lens
        )
    cut = np.empty((4, 3))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if min(ahead_m[a, 2], ahead_m[b, 2], ahead_m[c, 2]) >= NEAR_M:
            _fill(_row(seen, a), _row(seen, b), _row(seen, c), face, nearest, nearness)
            continue
        count = 0
        for start, end in ((a, b), (b, c), (c, a)):
            (x, y, z), (to_x, to_y, to_z) = _row(ahead_m, start), _row(ahead_m, end)
            if z >= NEAR_M:
                cut[count, 0], cut[count, 1], cut[count, 2] = _row(seen, start)
                count += 1
            if (z >= NEAR_M) != (to_z >= NEAR_M):
                share = (NEAR_M - z) / (to_z - z)
                x, y = x + share * (to_x - x), y + share * (to_y - y)
                cut[count, 0], cut[count, 1], cut[count, 2] = _seen(x, y, NEAR_M, lens)
                count += 1
        for k in range(2, count):
            _fill(_row(cut, 0), _row(cut, k - 1), _row(cut, k), face, nearest, nearness)


@compiled(nogil=True)
def draw_parallel(seen: Floats, faces: Ints, nearest: Ints, nearness: Floats) -> None:
    """Do the same for vertices that are given as column, row and a positive nearness."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        _fill(_row(seen, a), _row(seen, b), _row(seen, c), face, nearest, nearness)


_Point = tuple[float, float, float]


@numba.njit  # type: ignore[untyped-decorator]
def _row(points: Floats, k: int) -> _Point:
    return float(points[k, 0]), float(points[k, 1]), float(points[k, 2])


@numba.njit  # type: ignore[untyped-decorator]
def _seen(x: float, y: float, z: float, lens: Floats) -> _Point:
    nearness = 1 / max(z, NEAR_M)
    x, y = x * nearness, y * nearness
    bend = 1 + lens[4] * min(x * x + y * y, lens[5])
    return lens[2] + lens[0] * x * bend, lens[3] + lens[1] * y * bend, nearness


@numba.njit(error_model="numpy")  # type: ignore[untyped-decorator]
def _fill(a: _Point, b: _Point, c: _Point, face: int, nearest: Ints, nearness: Floats) -> None:
    """Draw a triangle that is wound anticlockwise as seen. Nearness is linear across it."""
    area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    height, width = nearest.shape
    top, bottom = max(min(a[1], b[1], c[1]), 0.0), min(max(a[1], b[1], c[1]), height - 1.0)
    least, most = max(min(a[0], b[0], c[0]), 0.0), min(max(a[0], b[0], c[0]), width - 1.0)
    if area < -1e-12 and top <= bottom and math.ceil(least) <= most:
        across = ((b[2] - a[2]) * (c[1] - a[1]) - (c[2] - a[2]) * (b[1] - a[1])) / area
        down = ((c[2] - a[2]) * (b[0] - a[0]) - (b[2] - a[2]) * (c[0] - a[0])) / area
        for y in range(math.ceil(top), math.floor(bottom) + 1):
            left, right = least, most
            for start, end in ((a, b), (b, c), (c, a)):
                if end[1] != start[1]:
                    x = start[0] + (y - start[1]) * (end[0] - start[0]) / (end[1] - start[1])
                    if end[1] > start[1]:
                        left = max(left, x)
                    else:
                        right = min(right, x)
            at_zero = a[2] + down * (y - a[1]) - across * a[0]
            for column in range(math.ceil(left - 1e-9), math.floor(right + 1e-9) + 1):
                near = at_zero + across * column
                if near > nearness[y, column]:
                    nearest[y, column], nearness[y, column] = face, near
