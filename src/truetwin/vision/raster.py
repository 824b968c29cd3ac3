"""A depth buffer on the CPU, so that finding cameras needs no OpenGL."""

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import compiled


@compiled(nogil=True)
def nearest_faces(pixel: Floats, depth_m: Floats, faces: Ints, height: int, width: int) -> Ints:
    """Return the face that shows at each pixel's middle, or -1. Vertices must lie ahead."""
    nearest, nearness = np.full((height, width), -1), np.zeros((height, width))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by = pixel[a, 0], pixel[a, 1], pixel[b, 0], pixel[b, 1]
        cx, cy = pixel[c, 0], pixel[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0:
            continue
        left, right = max(0, int(min(ax, bx, cx))), min(width - 1, int(max(ax, bx, cx)))
        top, bottom = max(0, int(min(ay, by, cy))), min(height - 1, int(max(ay, by, cy)))
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                of_a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                of_b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                of_c = 1 - of_a - of_b
                # Inverse depth is linear across a face in the picture.
                near = of_a / depth_m[a] + of_b / depth_m[b] + of_c / depth_m[c]
                if min(of_a, of_b, of_c) >= -1e-9 and near > nearness[y, x]:
                    nearest[y, x], nearness[y, x] = face, near
    return nearest
