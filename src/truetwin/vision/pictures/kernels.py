"""The loops over vertices and pixels. Cameras have x to the right, y down and z ahead."""

import math

import numba
import numpy as np

from truetwin.core.arrays import Floats, Ints, Pixels
from truetwin.core.machine_code import compiled

_OFF_SURFACE = 2.0  # texels along the normal, so that a surface does not shade itself


@compiled(nogil=True, fastmath=True)
def in_world(vertices_m: Floats, bodies: Ints, poses: Floats, floors_m: Floats) -> Floats:
    """Place each vertex with its body, but no lower than that body's floor."""
    placed_m = np.empty_like(vertices_m)
    for k in range(len(vertices_m)):
        body, (x, y, z) = bodies[k], _row(vertices_m, k)
        for axis in range(3):
            turned_m = (
                poses[body, axis, 0] * x + poses[body, axis, 1] * y + poses[body, axis, 2] * z
            )
            placed_m[k, axis] = turned_m + poses[body, axis, 3]
        placed_m[k, 2] = max(placed_m[k, 2], floors_m[body])
    return placed_m


@compiled(nogil=True, fastmath=True)
def mapped(matrix: Floats, points: Floats) -> Floats:
    """Apply a matrix of three rows or more. NumPy would start BLAS's threads, at twice the cost."""
    moved = np.empty_like(points)
    for k in range(len(points)):
        moved[k, 0], moved[k, 1], moved[k, 2] = _mapped(matrix, _row(points, k))
    return moved


@compiled(nogil=True, fastmath=True, error_model="numpy")
def light_solids(
    nearest: Ints,
    nearness: Floats,
    rays: Floats,
    ahead_m: Floats,
    faces: Ints,
    normals: Floats,
    face_bodies: Ints,
    turns: Floats,
    glow_and_sun: Floats,
    to_map: Floats,
    sun_nearness: Floats,
    terms: Floats,
) -> None:
    """Fill in how far each drawn pixel faces the glow, the camera and the sun, if it sees that.

    `turns` takes each body's axes to the camera's, and `to_map` takes its points to `sun_nearness`.
    """
    texel_m = 1 / math.sqrt(to_map[0, 0] ** 2 + to_map[0, 1] ** 2 + to_map[0, 2] ** 2)
    glow, sun = _row(glow_and_sun, 0), _row(glow_and_sun, 1)
    for y in range(nearest.shape[0]):
        for x in range(nearest.shape[1]):
            face = nearest[y, x]
            if face < 0:
                continue
            ray = float(rays[y, x, 0]), float(rays[y, x, 1]), 1.0
            a, b, c = (
                _row(ahead_m, faces[face, 0]),
                _row(ahead_m, faces[face, 1]),
                _row(ahead_m, faces[face, 2]),
            )
            # Each corner counts by the volume that the ray spans with the other two.
            shares = abs(_spanned(ray, b, c)), abs(_spanned(ray, c, a)), abs(_spanned(ray, a, b))
            own, turn = normals[face], turns[face_bodies[face]]
            local = (
                _dot(shares, _column(own, 0)),
                _dot(shares, _column(own, 1)),
                _dot(shares, _column(own, 2)),
            )
            unit = 1 / math.sqrt(_dot(local, local) + 1e-60)
            normal = (
                unit * _dot(_row(turn, 0), local),
                unit * _dot(_row(turn, 1), local),
                unit * _dot(_row(turn, 2), local),
            )
            sunlit = max(_dot(normal, sun), 0.0)
            if sunlit > 0:
                depth_m, off_m = 1 / nearness[y, x], _OFF_SURFACE * texel_m
                point_m = (
                    depth_m * ray[0] + off_m * normal[0],
                    depth_m * ray[1] + off_m * normal[1],
                    depth_m + off_m * normal[2],
                )
                column, row, near = _mapped(to_map, point_m)
                sunlit *= 1 - _nearer(sun_nearness, column, row, near + texel_m)
            terms[y, x, 0] = (1 + _dot(normal, glow)) / 2
            terms[y, x, 1] = max(-_dot(normal, ray), 0.0) / math.sqrt(_dot(ray, ray))
            terms[y, x, 2] = sunlit


@compiled(nogil=True, fastmath=True, error_model="numpy")
def shade_table(
    rays: Floats, camera: Floats, table: Floats, to_map: Floats, cover: Floats, shade: Floats
) -> None:
    """Fill in how far the table is in shadow at each pixel. `table` is x, y, z and the radius."""
    most_row, most_column = cover.shape[0] - 1, cover.shape[1] - 1
    # Tuples stay in registers, where arrays would be read again for each pixel.
    turn, start_m, radius_m = _turn(camera), _from_middle(camera, table), table[3]
    onto, corner = _turn(to_map), _column(to_map, 3)
    for y in range(rays.shape[0]):
        for x in range(rays.shape[1]):
            shade[y, x] = 0
            ray = float(rays[y, x, 0]), float(rays[y, x, 1]), 1.0
            far = _to_table(_turned(turn, ray), start_m, radius_m)
            if far > 0:
                column, row = (
                    far * _dot(onto[0], ray) + corner[0],
                    far * _dot(onto[1], ray) + corner[1],
                )
                if 0 <= column < most_column and 0 <= row < most_row:
                    i, j = int(row), int(column)
                    upper = cover[i, j] + (column - j) * (cover[i, j + 1] - cover[i, j])
                    lower = cover[i + 1, j] + (column - j) * (cover[i + 1, j + 1] - cover[i + 1, j])
                    shade[y, x] = upper + (row - i) * (lower - upper)


@compiled(nogil=True, fastmath=True, error_model="numpy")
def atlas_places(rays: Floats, camera: Floats, table: Floats, side: int, dome: float) -> Floats:
    """Return (height, width, 2): the column and the row of an atlas that each pixel sees."""
    places = np.empty_like(rays)
    turn, from_middle, radius_m = _turn(camera), _from_middle(camera, table), table[3]
    inside, texels_a_m = (
        (dome * radius_m) ** 2 - _dot(from_middle, from_middle),
        (side - 1) / 2 / radius_m,
    )
    for y in range(rays.shape[0]):
        for x in range(rays.shape[1]):
            ray = float(rays[y, x, 0]), float(rays[y, x, 1]), 1.0
            way = _turned(turn, ray)
            far = _to_table(way, from_middle, radius_m)
            if far > 0:
                places[y, x, 0] = (from_middle[0] + far * way[0] + radius_m) * texels_a_m
                places[y, x, 1] = (from_middle[1] + far * way[1] + radius_m) * texels_a_m
                continue
            length, along = _dot(way, way), _dot(way, from_middle)
            far = (math.sqrt(max(along * along + length * inside, 0.0)) - along) / length
            point = (
                from_middle[0] + far * way[0],
                from_middle[1] + far * way[1],
                from_middle[2] + far * way[2],
            )
            # The dome is unfolded as an octahedron, with the zenith in the middle.
            size = abs(point[0]) + abs(point[1]) + abs(point[2]) + 1e-12
            u, v = point[0] / size, point[1] / size
            if point[2] < 0:
                u, v = math.copysign(1 - abs(v), u), math.copysign(1 - abs(u), v)
            places[y, x, 0] = (u + 1) / 2 * (side // 2 - 1) + side
            places[y, x, 1] = (v + 1) / 2 * (side // 2 - 1)
    return places


@compiled(nogil=True, fastmath=True)
def paint(
    image: Pixels,
    nearest: Ints,
    face_parts: Ints,
    colours: Floats,
    terms: Floats,
    response: Floats,
    shade: Floats,
    darkening: float,
) -> None:
    """Draw the solids and their shadows over a background. Colours are up to 255."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            face = nearest[y, x]
            if face >= 0:
                lit = response[0] + response[1] * terms[y, x, 0] + response[2] * terms[y, x, 1]
                lit += response[3] * terms[y, x, 2]
                for channel in range(3):
                    image[y, x, channel] = min(lit * colours[face_parts[face], channel] + 0.5, 255)
            elif shade[y, x] > 0:
                for channel in range(3):
                    image[y, x, channel] = (
                        image[y, x, channel] * (1 - darkening * shade[y, x]) + 0.5
                    )


@compiled(nogil=True, error_model="numpy")
def gather(
    points_m: Floats, back: Floats, lens: Floats, image: Pixels, weights: Floats, sums: Floats
) -> None:
    """Add what a frame shows of each point to its sums of red, green, blue and weight."""
    for i in range(points_m.shape[0]):
        for j in range(points_m.shape[1]):
            point = float(points_m[i, j, 0]), float(points_m[i, j, 1]), float(points_m[i, j, 2])
            x, y, z = _mapped(back, point)
            squared = (x * x + y * y) / (z * z)
            if not (z > 0 and squared < lens[5]):
                continue
            bend = (1 + lens[4] * squared) / z
            column, row = lens[2] + lens[0] * x * bend, lens[3] + lens[1] * y * bend
            if not (0 <= column < image.shape[1] - 1 and 0 <= row < image.shape[0] - 1):
                continue
            top, left = int(row), int(column)
            # A steep power of the resolution, so that views which disagree hardly mix.
            weight = (weights[top, left] * (lens[0] / (1000 * z)) ** 3) ** 4
            for down in range(2):
                for across in range(2):
                    share = weight * abs(1 - down - row + top) * abs(1 - across - column + left)
                    for channel in range(3):
                        sums[i, j, channel] += share * image[top + down, left + across, channel]
            sums[i, j, 3] += weight


_Vector = tuple[float, float, float]
_helper = numba.njit(fastmath=True, error_model="numpy")


@_helper  # type: ignore[untyped-decorator]
def _row(matrix: Floats, k: int) -> _Vector:
    return float(matrix[k, 0]), float(matrix[k, 1]), float(matrix[k, 2])


@_helper  # type: ignore[untyped-decorator]
def _column(matrix: Floats, k: int) -> _Vector:
    return float(matrix[0, k]), float(matrix[1, k]), float(matrix[2, k])


@_helper  # type: ignore[untyped-decorator]
def _dot(a: _Vector, b: _Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_helper  # type: ignore[untyped-decorator]
def _spanned(a: _Vector, b: _Vector, c: _Vector) -> float:
    across = b[1] * c[2] - b[2] * c[1], b[2] * c[0] - b[0] * c[2], b[0] * c[1] - b[1] * c[0]
    return a[0] * across[0] + a[1] * across[1] + a[2] * across[2]


@_helper  # type: ignore[untyped-decorator]
def _mapped(matrix: Floats, point: _Vector) -> _Vector:
    return (
        _dot(_row(matrix, 0), point) + matrix[0, 3],
        _dot(_row(matrix, 1), point) + matrix[1, 3],
        _dot(_row(matrix, 2), point) + matrix[2, 3],
    )


@_helper  # type: ignore[untyped-decorator]
def _turn(matrix: Floats) -> tuple[_Vector, _Vector, _Vector]:
    return _row(matrix, 0), _row(matrix, 1), _row(matrix, 2)


@_helper  # type: ignore[untyped-decorator]
def _turned(turn: tuple[_Vector, _Vector, _Vector], way: _Vector) -> _Vector:
    return _dot(turn[0], way), _dot(turn[1], way), _dot(turn[2], way)


@_helper  # type: ignore[untyped-decorator]
def _from_middle(camera: Floats, table: Floats) -> _Vector:
    return camera[0, 3] - table[0], camera[1, 3] - table[1], camera[2, 3] - table[2]


@_helper  # type: ignore[untyped-decorator]
def _to_table(way: _Vector, start_m: _Vector, radius_m: float) -> float:
    """Return how far along a ray the table is, or 0 if it misses."""
    far = -start_m[2] / min(way[2], -1e-9)
    x, y = start_m[0] + far * way[0], start_m[1] + far * way[1]
    return far if far > 0 and x * x + y * y < radius_m * radius_m else 0.0


@_helper  # type: ignore[untyped-decorator]
def _nearer(nearness: Floats, column: float, row: float, near: float) -> float:
    """Return the share of the four texels around a place that are nearer to the sun."""
    i, j = (
        min(max(int(row), 0), nearness.shape[0] - 2),
        min(max(int(column), 0), nearness.shape[1] - 2),
    )
    down, across = min(max(row - i, 0.0), 1.0), min(max(column - j, 0.0), 1.0)
    upper = (1 - across) * (nearness[i, j] > near) + across * (nearness[i, j + 1] > near)
    lower = (1 - across) * (nearness[i + 1, j] > near) + across * (nearness[i + 1, j + 1] > near)
    return float(upper + down * (lower - upper))
