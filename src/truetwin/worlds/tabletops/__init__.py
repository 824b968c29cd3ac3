"""Tabletops whose physics the base simulator lacks. Each module has `make(rng) -> World`."""

import importlib
import zlib

import numpy as np

from truetwin.errors import WorkbenchError
from truetwin.explore.lab.world import World

NAMES = ("domino", "bridge", "balloons", "boil", "fan", "gust")


def make_world(name: str, seed: int) -> World:
    """Draw a world's hidden constants and its layouts."""
    if name not in NAMES:
        raise WorkbenchError(
            f"There is no world {name!r}. Choose from {', '.join(NAMES)}, or name a .py file."
        )
    if seed < 0:
        raise WorkbenchError(f"A seed is 0 or more, not {seed}.")
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    world: World = importlib.import_module(f"{__name__}.{name}").make(rng)
    return world
