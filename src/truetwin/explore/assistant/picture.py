"""Draw a simulator's state as a PNG."""

import copy
import struct
import zlib

import mujoco
import numpy as np

from truetwin.core.headless import open_renderer
from truetwin.explore.lab.simulator import Simulator

_HEIGHT, _WIDTH, _LEAST_DISTANCE_M = 480, 640, 0.5


def picture(sim: Simulator, azimuth_deg: float, elevation_deg: float, zoom: float) -> bytes:
    """Look at the middle of the things, from a distance that shows them all at a `zoom` of 1."""
    model, camera = copy.copy(sim.model), mujoco.MjvCamera()
    model.vis.headlight.ambient[:] = 0.4
    points_m = np.array([thing.position_m for thing in sim.things()])
    camera.lookat[:] = (points_m.min(axis=0) + points_m.max(axis=0)) / 2
    camera.distance = (_LEAST_DISTANCE_M + np.linalg.norm(np.ptp(points_m, axis=0))) / zoom
    camera.azimuth, camera.elevation = azimuth_deg + 180, -elevation_deg
    with open_renderer(model, _HEIGHT, _WIDTH) as renderer:
        renderer.update_scene(sim.data, camera)
        rows = renderer.render().reshape(_HEIGHT, -1)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 2, 0, 0, 0),  # 8-bit RGB
        b"IDAT" + zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),  # Rows begin with 0.
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(own) - 4) + own + struct.pack(">I", zlib.crc32(own)) for own in chunks
    )
